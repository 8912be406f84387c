"""Past operators as registers. The same construction computes truth and robustness."""

import math

from ..language.syntax import Apply, get_window
from .circuit import Wire


def build_past_operator(node: Apply, operands: list[Wire]) -> tuple[Wire, list[Wire]]:
    """Return the operator's value at this step, and the state that it carries to the next step."""
    operand, window = operands[-1], get_window(node)
    if node.operator == "Y":
        return operand.delay(-math.inf), [operand]
    if node.operator == "H":  # H p is !O !p
        value, state_wires = _build_since(operand.circuit.true, ~operand, window)
        return ~value, state_wires
    return _build_since(
        operands[0] if node.operator == "S" else operand.circuit.true, operand, window
    )


def _build_since(
    left: Wire, right: Wire, window: tuple[int, int] | None
) -> tuple[Wire, list[Wire]]:
    state_wires = []
    for _ in range(window[0] if window else 0):  # delay `right` by the lower bound
        state_wires.append(right)
        right = right.delay(-math.inf) & left
    if not window:
        register = left.circuit.add_register(-math.inf)
        register.next = right | (register & left)
        return register.next, [register.next]
    # Each stage extends the window by one step, so only the latest witness is stored.
    value = right
    for _ in range(window[1] - window[0]):
        state_wires.append(value)
        value = right | (value.delay(-math.inf) & left)
    return value, state_wires
