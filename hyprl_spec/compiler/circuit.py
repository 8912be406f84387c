"""A circuit of arithmetic gates and registers, evaluated once per trace step.

Terms, automata and rewards share one circuit, so a step is one compiled call at any batch size.
True is +inf and false is -inf, so `&`, `|` and `~` (min, max and negation) compute both verdicts
and robustness.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import cast

import numpy as np

from . import kernel


@dataclass(eq=False, repr=False, slots=True)
class Wire:
    circuit: "Circuit"
    gate: int
    sources: tuple["Wire", ...] = ()
    value: float = math.nan  # a constant's value, a register's initial one, or an input's row
    next: "Wire | None" = None  # a register's value at the next step

    def is_constant(self, value: float) -> bool:
        return self.gate == kernel.CONSTANT and self.value == value

    @property
    def is_infinite(self) -> bool:
        """Whether the wire is the constant true or the constant false."""
        return self.gate == kernel.CONSTANT and math.isinf(self.value)

    def __and__(self, other: "Wire | float") -> "Wire":
        return self.circuit.add_gate(kernel.MIN, self, other)

    def __or__(self, other: "Wire | float") -> "Wire":
        return self.circuit.add_gate(kernel.MAX, self, other)

    def __neg__(self) -> "Wire":
        return self.circuit.add_gate(kernel.NEGATE, self)

    __invert__ = __neg__
    clamp_max = __and__
    clamp_min = __or__

    def __add__(self, other: "Wire | float") -> "Wire":
        return self.circuit.add_gate(kernel.ADD, self, other)

    def __sub__(self, other: "Wire | float") -> "Wire":
        return self.circuit.add_gate(kernel.SUBTRACT, self, other)

    def __mul__(self, other: "Wire | float") -> "Wire":
        return self.circuit.add_gate(kernel.MULTIPLY, self, other)

    def __truediv__(self, other: "Wire | float") -> "Wire":
        return self.circuit.add_gate(kernel.DIVIDE, self, other)

    def __pow__(self, other: "Wire") -> "Wire":
        return (
            self * self
            if other.is_constant(2)
            else self.circuit.add_gate(kernel.POWER, self, other)
        )

    def __abs__(self) -> "Wire":
        return self.circuit.add_gate(kernel.ABS, self)

    def __lt__(self, other: "Wire | float") -> "Wire":
        return self.circuit.add_gate(kernel.LESS, self, other)

    def __gt__(self, other: "Wire | float") -> "Wire":
        return self.circuit.add_gate(kernel.LESS, other, self)

    def sqrt(self) -> "Wire":
        return self.circuit.add_gate(kernel.SQRT, self)

    def select(self, if_true: "Wire | float", if_false: "Wire | float") -> "Wire":
        return self.circuit.add_gate(kernel.SELECT, self, if_true, if_false)

    def delay(self, initial: float) -> "Wire":
        """Return this wire's value at the previous step, which is `initial` at step 0."""
        register = self.circuit.add_register(initial)
        register.next = self
        return register

    def running_max(self) -> "Wire":
        """Return the maximum over the steps so far. For a Boolean, that is whether it ever held."""
        register = self.circuit.add_register(-math.inf)
        register.next = register | self
        return register.next


class Circuit:
    """Creates wires, with common subexpression elimination and constant folding."""

    def __init__(self) -> None:
        self.wires: list[Wire] = []  # in topological order
        self.input_count = 0
        self._gates: dict[tuple[object, ...], Wire] = {}
        self._constants: dict[float, Wire] = {}
        self.true = self.get_constant(math.inf)
        self.false = self.get_constant(-math.inf)
        previous_step = self.add_register(-1)
        self.step = previous_step.next = previous_step + 1

    def get_constant(self, value: float) -> Wire:
        if value not in self._constants:
            self._constants[value] = self._append_wire(Wire(self, kernel.CONSTANT, value=value))
        return self._constants[value]

    def add_input(self) -> Wire:
        self.input_count += 1
        return self._append_wire(Wire(self, kernel.INPUT, value=self.input_count - 1))

    def add_register(self, initial: float) -> Wire:
        """Return a wire that is `initial` at step 0, and then the previous value of its `next`."""
        return self._append_wire(Wire(self, kernel.LOAD, value=initial))

    def all(self, wires: Iterable[Wire]) -> Wire:
        return reduce(Wire.__and__, wires, self.true)

    def any(self, wires: Iterable[Wire]) -> Wire:
        return reduce(Wire.__or__, wires, self.false)

    def sum(self, wires: Iterable[Wire]) -> Wire:
        return reduce(Wire.__add__, wires, self.get_constant(0))

    def add_gate(self, gate: int, *operands: Wire | float) -> Wire:
        key = (
            gate,
            *[
                operand if isinstance(operand, Wire) else self.get_constant(operand)
                for operand in operands
            ],
        )
        wire = self._gates.get(key)
        if not wire:
            sources = cast(tuple[Wire, ...], key[1:])
            wire = self._simplify_gate(gate, sources) or self._append_wire(
                Wire(self, gate, sources)
            )
            self._gates[key] = wire
        return wire

    def _simplify_gate(self, gate: int, sources: tuple[Wire, ...]) -> Wire | None:
        first, last = sources[0], sources[-1]
        has_constant = first.gate == kernel.CONSTANT or last.gate == kernel.CONSTANT
        if not has_constant and gate != kernel.NEGATE:  # the common case
            return first if first is last and gate in (kernel.MIN, kernel.MAX) else None
        if first.gate == last.gate == sources[len(sources) // 2].gate == kernel.CONSTANT:
            rows = np.array([[source.value] for source in sources])
            with np.errstate(all="ignore"):
                kernel.apply_gate.py_func(gate, rows, 0, 0, 1, 2, 1)
            # Do not fold NaN: the kernel reports it with its source span.
            return None if math.isnan(rows[0, 0]) else self.get_constant(float(rows[0, 0]))
        if gate == kernel.NEGATE and first.gate == kernel.NEGATE:
            return first.sources[0]
        if gate == kernel.SELECT and first.gate == kernel.CONSTANT:
            return sources[1] if first.value > 0 else last
        if gate == kernel.SUBTRACT and last.is_constant(0):
            return first
        if gate in _IDENTITY_ELEMENTS:
            for operand, other in ((first, last), (last, first)):
                if operand.is_constant(_IDENTITY_ELEMENTS[gate]):
                    return other
                if gate in (kernel.MIN, kernel.MAX) and operand.is_constant(
                    -_IDENTITY_ELEMENTS[gate]
                ):
                    return operand
        return None

    def _append_wire(self, wire: Wire) -> Wire:
        self.wires.append(wire)
        return wire


_IDENTITY_ELEMENTS = {
    kernel.MIN: math.inf,
    kernel.MAX: -math.inf,
    kernel.ADD: 0,
    kernel.MULTIPLY: 1,
}
