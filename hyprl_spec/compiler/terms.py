"""Build the wires for a formula's terms and atoms from its signals."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from ..language.syntax import (
    COMPARISONS,
    CONNECTIVES,
    PAST_OPERATORS,
    Apply,
    Boolean,
    Node,
    Number,
    Signal,
    Text,
    get_operands,
)
from ..language.traversal import fold
from ..language.type_check import reduces_components
from .circuit import Circuit, Wire
from .past import build_past_operator
from .signals import InputBinding, SignalTypes, hash_text

Vector = tuple[Wire, ...]  # a scalar has length 1

ELEMENTWISE_GATES: dict[str, Callable[[Wire, Wire], Wire]] = {
    "+": Wire.__add__,
    "sum": Wire.__add__,
    "-": Wire.__sub__,
    "*": Wire.__mul__,
    "/": Wire.__truediv__,
    "^": Wire.__pow__,
    "min": Wire.clamp_max,
    "max": Wire.clamp_min,
}
CONNECTIVE_GATES: dict[str, Callable[[Wire, Wire], Wire]] = {
    "&": Wire.__and__,
    "|": Wire.__or__,
    "->": lambda left, right: ~left | right,
    "<->": lambda left, right: (~left | right) & (~right | left),
    "xor": lambda left, right: (left & ~right) | (right & ~left),
}


class StepValue(NamedTuple):
    """The truth and the robustness of a formula at the current step."""

    truth: Wire
    robustness: Wire


class TermBuilder:
    def __init__(
        self, circuit: Circuit, used_signals: tuple[Signal, ...], types: SignalTypes
    ) -> None:
        self.circuit = circuit
        self.input_bindings: list[InputBinding] = []
        self.source_nodes: dict[Wire, Node] = {}  # to report the source span of a NaN
        self.past_state_bits: dict[Node, list[Wire]] = {}  # the Boolean state of each past operator
        self._types = types
        self._signals: dict[tuple[str, str], Vector] = {}
        self._node_values: dict[Node, Vector] = {}  # a `StepValue` for a formula
        for signal in used_signals:
            key, first_row = (signal.trace.name, signal.name), circuit.input_count
            self._signals[key] = tuple(circuit.add_input() for _ in range(types[key].width or 1))
            self.source_nodes.update(dict.fromkeys(self._signals[key], signal))
            self.input_bindings.append(
                InputBinding(signal, slice(first_row, circuit.input_count), types[key].is_text)
            )

    def build_atom(self, node: Node) -> StepValue:
        """Return the value at this step of a formula without future operators."""
        return self._to_step_value(fold(node, get_operands, self._build_node, self._node_values))

    def build_term(self, node: Node) -> Vector:
        """Return the components of a term at this step. A Boolean is 0 or 1."""
        return self._to_vector(fold(node, get_operands, self._build_node, self._node_values))

    def is_text(self, node: Node) -> bool:
        """Return True for text, which is represented by a hash and supports only equality."""
        if isinstance(node, Signal):
            return self._types[node.trace.name, node.name].is_text
        return isinstance(node, Text)

    def _build_node(self, node: Node, operands: list[Vector]) -> Vector:
        if isinstance(node, Signal):
            return self._signals[node.trace.name, node.name]
        if isinstance(node, Boolean):
            truth = self.circuit.true if node.value else self.circuit.false
            return StepValue(truth, truth)
        if isinstance(node, Number):
            return (self.circuit.get_constant(node.value),)
        if isinstance(node, Text):
            return (self.circuit.get_constant(hash_text(node.value)),)
        assert isinstance(node, Apply)
        first_new_wire = len(self.circuit.wires)
        if node.operator in CONNECTIVES or node.operator in PAST_OPERATORS:
            value: Vector = self._build_connective(
                node, [self._to_step_value(operand) for operand in operands]
            )
        elif node.operator in COMPARISONS:
            value = self._build_comparison(node, *map(self._to_vector, operands))
        else:
            value = self._build_function(node, [self._to_vector(operand) for operand in operands])
        for wire in self.circuit.wires[first_new_wire:]:
            self.source_nodes[wire] = node
        return value

    def _build_connective(self, node: Apply, operands: list[StepValue]) -> StepValue:
        truths = [operand.truth for operand in operands]
        robustness_values = [operand.robustness for operand in operands]
        if node.operator in PAST_OPERATORS:
            truth, self.past_state_bits[node] = build_past_operator(node, truths)
            return StepValue(truth, build_past_operator(node, robustness_values)[0])
        if node.operator == "!":
            return StepValue(~truths[0], -robustness_values[0])
        connective = CONNECTIVE_GATES[node.operator]
        return StepValue(reduce(connective, truths), reduce(connective, robustness_values))

    def _build_function(self, node: Apply, operands: list[Vector]) -> Vector:
        first = operands[0]
        match node.operator:
            case "dist":
                return (self._build_distance(*operands),)
            case "tuple":
                return tuple(operand[0] for operand in operands)
            case "index":
                return (first[int(operands[1][0].value)],)
            case "negate":
                return tuple(-component for component in first)
            case "abs":
                return tuple(abs(component) for component in first)
            case "sqrt":
                return tuple(component.sqrt() for component in first)
            case "norm":
                return (self.circuit.sum(component * component for component in first).sqrt(),)
        combine = ELEMENTWISE_GATES[node.operator]
        if reduces_components(node):
            return (reduce(combine, first),)
        width = max(map(len, operands))
        broadcast = (operand * (width // len(operand)) for operand in operands)
        return tuple(reduce(combine, column) for column in zip(*broadcast, strict=True))

    def _build_comparison(self, node: Apply, left: Vector, right: Vector) -> StepValue:
        operator = node.operator
        if operator in ("==", "!="):
            distance = self._build_distance(left, right)
            is_different = distance > 0
            robustness = is_different.select(1, -1) if self.is_text(node.operands[0]) else distance
            return (
                StepValue(is_different, robustness)
                if operator == "!="
                else StepValue(~is_different, -robustness)
            )
        low, high = (left[0], right[0]) if "<" in operator else (right[0], left[0])
        return StepValue(~(high < low) if "=" in operator else low < high, high - low)

    def _build_distance(self, left: Sequence[Wire], right: Sequence[Wire]) -> Wire:
        return reduce(Wire.__add__, (abs(a - b) for a, b in zip(left, right, strict=True)))

    @staticmethod
    def _to_step_value(value: Vector) -> StepValue:
        if isinstance(value, StepValue):
            return value
        truth = value[0] > 0
        return StepValue(truth, truth.select(1, -1))

    @staticmethod
    def _to_vector(value: Vector) -> Vector:
        return (value.truth.select(1, 0),) if isinstance(value, StepValue) else value
