"""Compile the subcircuit that the requested outputs depend on to kernel instructions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import kernel
from .circuit import Circuit, Wire
from .garbage_collection import pause_garbage_collection
from .kernel import Floats

INSTRUCTION_WIDTH = 5  # an opcode, a destination and three operands


@dataclass(frozen=True)
class Assembly:
    """Kernel instructions. The monitor state's rows are the outputs, then the other registers."""

    code: NDArray[np.uint32]
    constants: Floats
    slot_count: int
    initial_state: Floats  # the monitor state of one batch element before step 0
    origins: list[Wire]  # the wire that each instruction computes


@pause_garbage_collection()
def assemble_circuit(circuit: Circuit, outputs: Sequence[Wire]) -> Assembly:
    live_wires = _find_live_wires(outputs)
    wires = _schedule_wires([wire for wire in circuit.wires if wire in live_wires])
    stored_wires, initial_state, register_rows = _allocate_state_rows(outputs, wires)
    rows_by_wire: dict[Wire, list[int]] = {}
    for row, wire in enumerate(stored_wires):
        rows_by_wire.setdefault(wire, []).append(row)

    last_use = {source: wire for wire in wires for source in (wire, *wire.sources)}
    wire_slots: dict[Wire, int] = {}
    free_slots: list[int] = []
    slot_count = 0
    code: list[int] = []
    origins: list[Wire] = []
    constants: list[float] = []
    for wire in wires:
        slot = wire_slots[wire] = free_slots.pop() if free_slots else slot_count
        slot_count = max(slot_count, slot + 1)
        if wire.gate == kernel.CONSTANT:
            operands = [len(constants)]
            constants.append(wire.value)
        elif wire.gate == kernel.LOAD:
            operands = [register_rows[wire]]
        elif wire.gate == kernel.INPUT:
            operands = [int(wire.value)]
        else:
            operands = [wire_slots[source] for source in wire.sources]
        code += [wire.gate, slot, *operands, 0, 0][:INSTRUCTION_WIDTH]
        origins.append(wire)
        for row in rows_by_wire.get(wire, ()):
            code += [kernel.STORE, row, slot, 0, 0]
            origins.append(wire)
        for used_wire in (wire, *wire.sources):
            if last_use[used_wire] is wire and used_wire in wire_slots:
                free_slots.append(wire_slots.pop(used_wire))
    instructions = np.array(code, np.uint32).reshape(-1, INSTRUCTION_WIDTH)
    return Assembly(
        instructions, np.array(constants, float), slot_count, np.c_[initial_state], origins
    )


def _find_live_wires(outputs: Sequence[Wire]) -> set[Wire]:
    live_wires: set[Wire] = set()
    stack = list(outputs)
    while stack:
        wire = stack.pop()
        if wire not in live_wires:
            live_wires.add(wire)
            stack.extend([wire.next] if wire.next else wire.sources)
    return live_wires


def _schedule_wires(wires: list[Wire]) -> list[Wire]:
    """Move each min, max and negation directly after its operands, to minimize live slots."""
    positions: dict[Wire, int] = {}
    for position, wire in enumerate(wires):
        if wire.gate in (kernel.MIN, kernel.MAX, kernel.NEGATE):
            position = max(positions[wire.sources[0]], positions[wire.sources[-1]])
        positions[wire] = position
    return sorted(wires, key=positions.__getitem__)


def _allocate_state_rows(
    outputs: Sequence[Wire], wires: list[Wire]
) -> tuple[list[Wire], list[float], dict[Wire, int]]:
    """Return each state row's wire, each row's initial value, and each register's row.

    A register whose next value is an output shares that output's row.
    """
    stored_wires, initial_state = list(outputs), [0.0] * len(outputs)
    unassigned_output_rows = {wire: row for row, wire in enumerate(outputs)}
    register_rows = {}
    for register in wires:
        if register.next:
            row = register_rows[register] = unassigned_output_rows.pop(
                register.next, len(stored_wires)
            )
            if row == len(stored_wires):
                stored_wires.append(register.next)
                initial_state.append(0.0)
            initial_state[row] = float(register.value)
    return stored_wires, initial_state, register_rows
