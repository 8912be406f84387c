"""Operator-precedence parsing with explicit stacks."""

from dataclasses import dataclass, replace
from itertools import product

from .errors import SourceSpan, SpecError
from .syntax import AGGREGATES, COMPARISONS, Apply, Call, Comprehension, Name, Node, Range

MAX_NESTING = 1000

OPERATORS_BY_PRECEDENCE = [
    ["->", "<->"],
    ["xor"],
    ["|"],
    ["&"],
    ["U", "R", "W", "S"],
    ["!", "X", "WX", "F", "G", "Y", "O", "H"],
    sorted(COMPARISONS),
    ["+", "-"],
    ["*", "/"],
    ["negate"],
    ["^"],
]
PRECEDENCE = {
    operator: precedence
    for precedence, operators in enumerate(OPERATORS_BY_PRECEDENCE, 1)
    for operator in operators
}
BRACKET_PRECEDENCE = 0
LEFT_ASSOCIATIVE = frozenset({"xor", "+", "-", "*", "/"})
# Adjacent operators, without parentheses, that AutoHyper associates differently.
AMBIGUOUS_PAIRS = frozenset(
    [*product("URW", "URW"), ("->", "->"), ("->", "<->"), ("->", "xor"), ("xor", "->")]
)
CLOSING_BRACKETS = {"(": ")", "{": "}", "*": "*"}


@dataclass(frozen=True)
class Subtree:
    """A parsed subtree, its character range, and its top-level conjuncts."""

    node: Node
    start: int
    end: int
    conjuncts: tuple["Subtree", ...] = ()


@dataclass
class _PendingOperator:
    operator: str
    span: SourceSpan
    precedence: int
    arity: int
    bounds: tuple[Node, ...] = ()
    chained: tuple[tuple[str, SourceSpan], ...] = ()  # the later comparisons of `a < b < c`
    bracket: str = ""
    is_let: bool = False
    ranges: tuple[Range, ...] = ()
    distinct: tuple[Name, ...] = ()

    def build_node(self, operands: tuple[Node, ...]) -> Node:
        operator, span = self.operator, self.span
        if self.ranges:
            return Comprehension(span, operator, operands, (), self.ranges, self.distinct)
        if self.is_let:
            return Call(span, operator, operands)
        if operator in ("all", "any"):
            raise SpecError(f"'{operator}' ranges over a group: add 'for r in GROUP'.", span)
        if self.chained:
            comparisons = []
            for index, (comparator, comparator_span) in enumerate(
                [(operator, span), *self.chained]
            ):
                comparisons.append(Apply(comparator_span, comparator, operands[index : index + 2]))
            return Apply(span, "&", tuple(comparisons))
        return Apply(span, operator, operands, self.bounds)


class TreeBuilder:
    """The shunting-yard algorithm. The grammar guarantees that calls come in a valid order."""

    def __init__(self) -> None:
        self._subtrees: list[Subtree] = []
        self._pending: list[_PendingOperator] = []
        self.ambiguous_span: SourceSpan | None = (
            None  # the first operator that AutoHyper would associate differently
        )

    def add_operand(self, node: Node) -> None:
        self._subtrees.append(Subtree(node, node.span.start, node.span.end))

    def add_index(self, index: Node, span: SourceSpan) -> None:
        vector = self._subtrees.pop()
        node = Apply(index.span, "index", (vector.node, index))
        self._subtrees.append(Subtree(node, vector.start, span.end))

    def add_prefix_operator(
        self, operator: str, span: SourceSpan, bounds: tuple[Node, ...] = ()
    ) -> None:
        self._push(_PendingOperator(operator, span, PRECEDENCE[operator], 1, bounds))

    def add_infix_operator(
        self, operator: str, span: SourceSpan, bounds: tuple[Node, ...] = ()
    ) -> None:
        precedence = PRECEDENCE[operator]
        self._reduce_above(max(precedence, PRECEDENCE["xor"]))
        if self._pending and (self._pending[-1].operator, operator) in AMBIGUOUS_PAIRS:
            self.ambiguous_span = self.ambiguous_span or span
        self._reduce_above(precedence - 1 if operator in LEFT_ASSOCIATIVE else precedence)
        top = self._pending[-1] if self._pending else None
        if (
            top
            and top.precedence == precedence
            and (operator in COMPARISONS or operator in ("&", "|"))
        ):
            top.arity += 1
            if operator in COMPARISONS:
                top.chained += ((operator, span),)
        else:
            self._push(_PendingOperator(operator, span, precedence, 2, bounds))

    def open_bracket(
        self, function: str, span: SourceSpan, bracket: str = "(", is_let: bool = False
    ) -> None:
        """Start the argument list of `function`, or a plain bracket if it is "tuple"."""
        self._push(
            _PendingOperator(function, span, BRACKET_PRECEDENCE, 1, bracket=bracket, is_let=is_let)
        )

    def get_innermost_bracket(self) -> str:
        return next((pending.bracket for pending in reversed(self._pending) if pending.bracket), "")

    def add_comma(self, span: SourceSpan) -> None:
        self._reduce_to_bracket("a comma belongs inside parentheses.", span).arity += 1

    def add_range(self, loop: Range, span: SourceSpan) -> None:
        message = f"'for' belongs after the one argument of {', '.join(AGGREGATES)}."
        bracket = self._reduce_to_bracket(message, span)
        if bracket.operator not in AGGREGATES or bracket.arity > 1:
            raise SpecError(message, span)
        bracket.ranges += (loop,)

    def set_distinct_filter(self, sides: tuple[Name, ...]) -> None:
        self._pending[-1].distinct = sides

    def close_bracket(self, span: SourceSpan, symbol: str = ")") -> None:
        bracket = self._reduce_to_bracket(
            f"this '{symbol}' is unmatched. Remove it, or add the opening bracket.", span
        )
        if CLOSING_BRACKETS[bracket.bracket] != symbol:
            raise self._make_unclosed_bracket_error()
        if bracket.operator == "tuple" and bracket.arity == 1 and not bracket.is_let:
            self._pending.pop()
        else:
            self._reduce()
        self._subtrees[-1] = replace(self._subtrees[-1], start=bracket.span.start, end=span.end)

    def finish(self) -> Subtree:
        self._reduce_above(BRACKET_PRECEDENCE)
        if self._pending:
            raise self._make_unclosed_bracket_error()
        return self._subtrees.pop()

    def _make_unclosed_bracket_error(self) -> SpecError:
        top = self._pending[-1]
        message = (
            f"this '{top.bracket}' is never closed. Add its '{CLOSING_BRACKETS[top.bracket]}'."
        )
        return SpecError(message, top.span)

    def _push(self, pending: _PendingOperator) -> None:
        if len(self._pending) >= MAX_NESTING:
            raise SpecError(
                f"nesting exceeds the limit of {MAX_NESTING} open operators and parentheses. "
                "Flatten the formula.",
                pending.span,
            )
        self._pending.append(pending)

    def _reduce_to_bracket(self, error_message: str, span: SourceSpan) -> _PendingOperator:
        self._reduce_above(BRACKET_PRECEDENCE)
        if not self._pending:
            raise SpecError(error_message, span)
        return self._pending[-1]

    def _reduce_above(self, precedence: int) -> None:
        while self._pending and self._pending[-1].precedence > precedence:
            self._reduce()

    def _reduce(self) -> None:
        top = self._pending.pop()
        operands = tuple(self._subtrees[-top.arity :])
        node = top.build_node(tuple(operand.node for operand in operands))
        start = min(top.span.start, operands[0].start)
        conjuncts = operands if top.operator == "&" else ()
        self._subtrees[-top.arity :] = [Subtree(node, start, operands[-1].end, conjuncts)]
