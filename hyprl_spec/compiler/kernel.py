"""Numba kernels that execute a circuit's instructions over a batch."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .jit import jit_compile

Floats = NDArray[np.float64]

# Opcodes up to POWER can produce NaN and are checked for it. True is +inf, false -inf.
INPUT, ADD, SUBTRACT, MULTIPLY, DIVIDE, SQRT, POWER = range(7)
MIN, MAX, NEGATE, ABS, LESS, SELECT, CONSTANT, LOAD, STORE = range(7, 16)

BLOCK_SIZE = 128  # batch elements per block, so that the scratch rows fit in the CPU cache


@njit(inline="always", error_model="numpy")
def apply_gate(
    gate: int, slots: Floats, target: int, a: int, b: int, c: int, lane_count: int
) -> None:
    if gate == MIN:
        for i in range(lane_count):
            slots[target, i] = slots[a, i] if slots[a, i] < slots[b, i] else slots[b, i]
    elif gate == MAX:
        for i in range(lane_count):
            slots[target, i] = slots[a, i] if slots[a, i] > slots[b, i] else slots[b, i]
    elif gate == ADD:
        for i in range(lane_count):
            slots[target, i] = slots[a, i] + slots[b, i]
    elif gate == SUBTRACT:
        for i in range(lane_count):
            slots[target, i] = slots[a, i] - slots[b, i]
    elif gate == MULTIPLY:
        for i in range(lane_count):
            slots[target, i] = slots[a, i] * slots[b, i]
    elif gate == DIVIDE:
        for i in range(lane_count):
            slots[target, i] = slots[a, i] / slots[b, i] if slots[b, i] != 0 else math.nan
    elif gate == NEGATE:
        for i in range(lane_count):
            slots[target, i] = -slots[a, i]
    elif gate == ABS:
        for i in range(lane_count):
            slots[target, i] = abs(slots[a, i])
    elif gate == SQRT:
        for i in range(lane_count):
            slots[target, i] = np.sqrt(slots[a, i])
    elif gate == LESS:
        for i in range(lane_count):
            slots[target, i] = math.inf if slots[a, i] < slots[b, i] else -math.inf
    elif gate == SELECT:
        for i in range(lane_count):
            if_true, if_false = slots[b, i], slots[c, i]
            slots[target, i] = if_true if slots[a, i] > 0 else if_false
    elif gate == POWER:
        for i in range(lane_count):
            divides_by_zero = slots[a, i] == 0 and slots[b, i] < 0
            slots[target, i] = math.nan if divides_by_zero else slots[a, i] ** slots[b, i]


@jit_compile
def any_magnitude_reaches(values: Floats, threshold: float) -> bool:
    """Return whether any `abs(value) >= threshold`. Much faster than NumPy on small arrays."""
    is_reached = False
    for value in values.ravel():
        is_reached |= bool(abs(value) >= threshold)
    return is_reached


@jit_compile
def replace_columns(state: Floats, indices: NDArray[np.intp], columns: Floats) -> Floats:
    """Return a copy of `state` with the columns at `indices` set to `columns`.

    A single column is broadcast. NumPy would write column by column, with a cache miss per value.
    """
    updated, stride = state.copy(), np.uint64(columns.shape[1] > 1)
    for row in range(len(state)):
        for position, index in enumerate(indices):
            updated[row, np.uint64(index)] = columns[row, np.uint64(position) * stride]
    return updated


@jit_compile
def run_instructions(
    code: NDArray[np.uint32], constants: Floats, slot_count: int, state: Floats, inputs: Floats
) -> tuple[Floats, int, int]:
    """Advance `state` (rows x batch) through `inputs` (steps x rows x batch).

    Return `(new_state, -1, 0)`. If a gate produces NaN, return the state before that step, the
    instruction index and the batch index.
    """
    batch_size = state.shape[1]
    slots = np.empty((slot_count, min(batch_size, BLOCK_SIZE)))
    for step in range(inputs.shape[0]):
        updated = np.empty_like(state)
        for block_start in range(0, batch_size, BLOCK_SIZE):
            # Unsigned indices avoid the check for negative ones, which prevents SIMD.
            offset, lane_count = np.uint64(block_start), min(BLOCK_SIZE, batch_size - block_start)
            for instruction in range(code.shape[0]):
                gate, target, a = code[instruction, 0], code[instruction, 1], code[instruction, 2]
                if gate == STORE:
                    for i in range(lane_count):
                        updated[target, offset + np.uint64(i)] = slots[a, i]
                elif gate == LOAD:
                    for i in range(lane_count):
                        slots[target, i] = state[a, offset + np.uint64(i)]
                elif gate == INPUT:
                    for i in range(lane_count):
                        slots[target, i] = inputs[step, a, offset + np.uint64(i)]
                elif gate == CONSTANT:
                    constant = constants[a]
                    for i in range(lane_count):
                        slots[target, i] = constant
                else:
                    apply_gate(
                        gate,
                        slots,
                        target,
                        a,
                        code[instruction, 3],
                        code[instruction, 4],
                        lane_count,
                    )
                if gate <= POWER:
                    nan_count = 0
                    for i in range(lane_count):
                        nan_count += slots[target, i] != slots[target, i]
                    if nan_count:
                        lane = 0
                        while slots[target, lane] == slots[target, lane]:
                            lane += 1
                        return state, instruction, block_start + lane
        state = updated
    return state, -1, 0
