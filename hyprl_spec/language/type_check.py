"""Type checking: once at parse time with unknown signal types, and again with known types."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from .errors import SpecError
from .syntax import (
    COMPARISONS,
    FORMULA_OPERATORS,
    FUNCTIONS,
    FUTURE_OPERATORS,
    PAST_OPERATORS,
    Aggregate,
    Apply,
    Boolean,
    Name,
    Node,
    Number,
    Signal,
    Text,
    get_operands,
)
from .traversal import fold


class ValueType(NamedTuple):
    """The type of an expression. `width` is a vector's length, 1 for a scalar, or None."""

    width: int | None
    may_be_boolean: bool = False
    temporal: bool = False  # has a future operator
    is_text: bool = False

    def __str__(self) -> str:
        if self.is_text:
            return "text"
        if self.width == 1:
            return "a Boolean" if self.may_be_boolean else "a number"
        return f"a vector of {self.width}" if self.width else "a number or a vector"


BOOLEAN = ValueType(1, may_be_boolean=True)
TEMPORAL = ValueType(1, may_be_boolean=True, temporal=True)
NUMBER = ValueType(1)
TEXT = ValueType(1, is_text=True)
UNKNOWN = ValueType(None, may_be_boolean=True)


def check_types(
    formulas: Iterable[Node], get_signal_type: Callable[[Signal], ValueType]
) -> dict[Node, ValueType]:
    """Return the type of every node in post-order, or raise `SpecError`."""
    operator_types: dict[
        tuple[object, ...], ValueType
    ] = {}  # memoized by operator and operand types

    def infer_node_type(node: Node, operand_types: list[ValueType]) -> ValueType:
        if isinstance(node, Signal):
            return get_signal_type(node)
        if isinstance(node, Apply):
            if node.operator == "index":
                return _infer_index_type(node, operand_types[0])
            if node.operator in ("==", "!="):
                _validate_exact_literals(node)
            key = (type(node), node.operator, *operand_types)
            if key not in operator_types:
                operator_types[key] = _infer_operator_type(node, operand_types)
            return operator_types[key]
        if isinstance(node, Name):
            raise SpecError(
                f"the trace variable '{node.name}' is used as a value. "
                f"Use one of its signals, as in 'pos[{node.name}]'.",
                node.span,
            )
        if isinstance(node, Boolean):
            return BOOLEAN
        return TEXT if isinstance(node, Text) else NUMBER

    node_types: dict[Node, ValueType] = {}
    for formula in formulas:
        _validate_formula_type(formula, fold(formula, get_operands, infer_node_type, node_types))
    return node_types


def _infer_operator_type(node: Apply, operand_types: list[ValueType]) -> ValueType:
    if node.operator not in FORMULA_OPERATORS:
        return _infer_term_type(node, operand_types)
    for operand, value_type in zip(node.operands, operand_types, strict=True):
        _validate_formula_type(operand, value_type)
        if value_type.temporal and node.operator in PAST_OPERATORS:
            message = (
                f"a future operator cannot be nested under the past operator '{node.operator}'."
            )
            raise SpecError(f"{message} Move it outside.", operand.span)
    return TEMPORAL if node.operator in FUTURE_OPERATORS or TEMPORAL in operand_types else BOOLEAN


def _validate_formula_type(node: Node, value_type: ValueType) -> None:
    if not value_type.may_be_boolean or (value_type.width or 1) > 1:
        remedy = (
            "Compare it, as in '... == \"idle\"'."
            if value_type.is_text
            else "Compare it, as in '... > 0'."
        )
        if isinstance(node, Apply) and node.operator == "^":
            remedy = "'^' is a power: exclusive or is written 'xor'."
        raise SpecError(f"this is {value_type}, where a formula is needed. {remedy}", node.span)


def _validate_exact_literals(comparison: Apply) -> None:
    for operand in comparison.operands:
        if isinstance(operand, Number) and operand.is_rounded:
            message = "a float cannot hold this integer, so the comparison would be inexact."
            raise SpecError(f"{message} Subtract an offset from both sides.", operand.span)


def _infer_index_type(node: Apply, vector: ValueType) -> ValueType:
    index = node.operands[1]
    assert isinstance(index, Number)
    if vector.is_text or vector.temporal:
        raise SpecError("only a vector has components.", node.span)
    if vector.width and index.value >= vector.width:
        message = f"index {index.value:.0f} is out of range for {vector}."
        raise SpecError(f"{message} Use an index from 0 to {vector.width - 1}.", node.span)
    return ValueType(1, vector.may_be_boolean)


def _infer_term_type(node: Apply, operand_types: list[ValueType]) -> ValueType:
    operator = node.operator
    arity = FUNCTIONS.get(operator)
    if arity and arity != len(operand_types):
        noun = "argument" if arity == 1 else "arguments"
        message = f"'{operator}' takes {arity} {noun}, not {len(operand_types)}."
        raise SpecError(message, node.span)
    for operand, value_type in zip(node.operands, operand_types, strict=True):
        if value_type.temporal:
            remedy = "Put the comparison inside it."
            if operator == "sum":
                remedy = "To count members that have done p, write 'F(sum(O p for ...) >= n)'."
            raise SpecError(f"a temporal formula has no value in a term. {remedy}", operand.span)
    if TEXT in operand_types:
        return _infer_text_comparison_type(node, operand_types)

    widths = {value_type.width for value_type in operand_types if value_type.width}
    vector_widths = widths - {1}
    if vector_widths and operator in ("<", "<=", ">", ">="):
        message = f"'{operator}' compares numbers, not vectors. Use dist(...) or norm(...)."
        raise SpecError(message, node.span)
    if operator == "tuple":
        if vector_widths:
            raise SpecError("a tuple holds numbers, not vectors.", node.span)
        return ValueType(len(operand_types))
    # Arithmetic broadcasts scalars. Equality and `dist` do not, which would hide errors.
    if len(widths if operator in ("==", "!=", "dist") else vector_widths) > 1:
        type_names = " and ".join(dict.fromkeys(map(str, operand_types)))
        raise SpecError(
            f"'{operator}' needs operands of equal length, not {type_names}.", node.span
        )
    if operator in COMPARISONS:
        return BOOLEAN
    if operator in ("dist", "norm") or reduces_components(node):
        return NUMBER
    if vector_widths:
        return ValueType(vector_widths.pop())
    return NUMBER if all(value_type.width for value_type in operand_types) else ValueType(None)


def _infer_text_comparison_type(node: Apply, operand_types: list[ValueType]) -> ValueType:
    if node.operator not in ("==", "!="):
        raise SpecError("text can only be compared, with '==' or '!='.", node.span)
    if not set(operand_types) <= {TEXT, UNKNOWN}:
        type_names = " with ".join(map(str, operand_types))
        raise SpecError(
            f"this compares {type_names}. Text goes in quotes, and numbers do not.", node.span
        )
    return BOOLEAN


def reduces_components(node: Apply) -> bool:
    """Return True for a reduction such as `min(v)`, and False for elementwise `min(u, v)`."""
    is_unary = len(node.operands) == 1 and not isinstance(node, Aggregate)
    return is_unary and node.operator in ("min", "max", "sum")
