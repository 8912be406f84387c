"""Lint warnings ("traps"): subformulas with unexpected semantics on finite traces."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from .errors import escape_control_chars
from .formatting import format_formula
from .syntax import (
    FUTURE_OPERATORS,
    PAST_OPERATORS,
    Apply,
    Boolean,
    Call,
    Document,
    Name,
    Node,
    Number,
    get_operands,
    get_operator,
    get_window,
)
from .traversal import fold, walk

DEFAULT_WINDOW_LENGTH = 10  # steps; the window of a suggested formula if the horizon is unknown
PERIODS_PER_HORIZON = 4  # periods per horizon in a suggested recurrence formula


@dataclass(frozen=True)
class Trap:
    clause: str
    problem: str
    meant: str  # a suggested replacement for the subformula that `problem` quotes

    def __str__(self) -> str:
        return escape_control_chars(f"{self.clause}: {self.problem} You may mean: {self.meant}")


class _Context(NamedTuple):
    """A subformula, and the context that its enclosing operators evaluate it in."""

    node: Node
    is_positive: bool = True  # not under a negation
    at_last_step: bool = False  # under an unbounded G
    is_under_eventually: bool = False  # under an unbounded F or U, which may choose the last step
    directly_under: str = (
        ""  # "G" or "F" if the nearest relevant ancestor is that unbounded operator
    )
    earliest_step: int = 0  # the first step at which it is evaluated


def find_traps(document: Document, horizon: int | None) -> list[Trap]:
    linter = _Linter(document, horizon)
    warnings = (
        Trap(clause, message, meant)
        for clause, root in document.clauses.items()
        for message, meant in linter.check_clause(root)
    )
    return list(dict.fromkeys(warnings))


class _Linter:
    def __init__(self, document: Document, horizon: int | None) -> None:
        self._lets = {let.name.name: let.body for let in document.lets}
        self._horizon = horizon
        self._period = max(1, horizon // PERIODS_PER_HORIZON) if horizon else DEFAULT_WINDOW_LENGTH
        self._has_future: dict[Node, bool] = {}

    def check_clause(self, root: Node) -> Iterator[tuple[str, str]]:
        if not (self._is_temporal(root) or isinstance(root, Boolean)):
            text = format_formula(root)
            message = "it has no future operator, so it is tested at step 0 only."
            yield f"{message} (G and F bind tighter than '&'.)", f"G {text}, or F {text}"
        for context in walk(_Context(root), self._get_child_contexts):
            node = context.node
            if not isinstance(node, Apply):
                continue
            if context.is_positive:
                yield from self._check_trace_boundary(node, context)
            if self._horizon is not None:
                yield from self._check_window_against_horizon(
                    node, context.earliest_step, self._horizon
                )

    def _check_trace_boundary(self, node: Apply, context: _Context) -> Iterator[tuple[str, str]]:
        operator, window, period = get_operator(node), self._resolve_window(node), self._period
        if operator not in FUTURE_OPERATORS | PAST_OPERATORS:
            return
        text, operand = format_formula(node), format_formula(node.operands[-1])
        explanation = (
            f"a trace ends, so {context.directly_under} {text} requires only that {operand} holds"
        )
        if operator == "F" and context.directly_under == "G" and not node.bounds:
            recurrence = f"G(F[0,{period}] {operand} | F[0,{period}] !X true)"
            yield (
                f"{explanation} at the last step. Two such clauses must both hold there. "
                f"A recurring goal needs a period, such as {period} steps.",
                f"G[0,{self._horizon - period}] F[0,{period}] {operand}"
                if self._horizon
                else recurrence,
            )
        if operator == "G" and context.directly_under == "F" and not node.bounds:
            yield (
                f"{explanation} at the last step. "
                f"Specify how long it must hold, such as {period} steps.",
                f"F(G {operand} & F[{period},{period}] true)",
            )
        if context.at_last_step and operator == "X":
            yield f"{text} is false at the last step, where G also requires it.", f"WX {operand}"
        if context.at_last_step and operator in ("F", "U") and window:
            end_condition = f"F[0,{window[1]}] !X true"
            message = f"near the end, {text} has fewer steps left than its window, and still fails."
            yield (
                f"{message} Exempt windows that the end of the trace truncates.",
                f"({text} | {end_condition})",
            )
        if context.is_under_eventually and not context.at_last_step:
            if operator == "G" and window and window[1]:
                message = f"near the end, {text} holds with fewer steps than its window."
                yield message, f"({text} & F[{window[1]},{window[1]}] true)"
            if operator == "WX":
                yield f"{text} holds at the last step, regardless of its operand.", f"X {operand}"
            if operator == "H" and window and window[1]:
                message = f"near the start, {text} holds with fewer steps than its window."
                yield message, f"({text} & O[{window[1]},{window[1]}] true)"
        inner = self._resolve_lets(node.operands[-1])
        if operator == "F" and not context.directly_under and get_operator(inner) == "->":
            antecedent, consequent = map(format_formula, get_operands(inner))
            message = f"{text} holds as soon as {antecedent} is false once."
            yield message, f"F({antecedent} & {consequent}), or G({antecedent} -> F {consequent})"

    def _check_window_against_horizon(
        self, node: Apply, start_step: int, horizon: int
    ) -> Iterator[tuple[str, str]]:
        operator, window = get_operator(node), self._resolve_window(node)
        if not (
            operator in FUTURE_OPERATORS
            and window
            and start_step <= horizon < start_step + window[1]
        ):
            return
        remaining_steps, text = horizon - start_step, format_formula(node)
        if window[0] > remaining_steps:
            verdict = "always holds" if operator == "G" else "never holds"
            message = f"the window of {text} opens after the horizon of {horizon}, so it {verdict}."
        else:
            message = (
                f"the window of {text} closes after the horizon of {horizon}, so it is truncated."
            )
        bounds = tuple(Number(node.span, float(min(bound, remaining_steps))) for bound in window)
        shortened = format_formula(Apply(node.span, operator, node.operands, bounds))
        yield message, f"{shortened}, or a horizon of {start_step + window[1]}"

    def _get_child_contexts(self, context: _Context) -> list[_Context]:
        node, operator = context.node, get_operator(context.node)
        is_conjunct_of_always = operator == "&" and context.directly_under == "G"
        is_transparent = operator in ("", "all") or is_conjunct_of_always
        child_context = context if is_transparent else context._replace(directly_under="")
        delay = int(operator in ("X", "WX"))
        if isinstance(node, Apply) and operator in ("G", "F", "U"):
            is_universal = (operator == "G") == context.is_positive  # negated, G is an F and F a G
            delay = (self._resolve_window(node) or (0, 0))[0]
            child_context = child_context._replace(
                at_last_step=is_universal and not node.bounds and not context.is_under_eventually,
                is_under_eventually=context.is_under_eventually
                or not (is_universal or node.bounds),
                directly_under=""
                if node.bounds or not context.is_positive
                else operator.strip("U"),
            )
        elif operator == "|" and any(map(_exempts_last_step, get_operands(node))):
            child_context = child_context._replace(at_last_step=False)
        elif operator == "&" and any(map(_requires_min_length, get_operands(node))):
            child_context = child_context._replace(is_under_eventually=False)
        earliest_step = min(context.earliest_step + delay, (self._horizon or 0) + 1)
        contexts = []
        for index, child in enumerate(self._get_children(node)):
            is_negated = operator in ("!", "->") and index == 0
            is_positive = context.is_positive != is_negated
            contexts.append(
                child_context._replace(
                    node=child, is_positive=is_positive, earliest_step=earliest_step
                )
            )
        return contexts

    def _get_children(self, node: Node) -> tuple[Node, ...]:
        if isinstance(node, Name):
            return (self._lets[node.name],) if node.name in self._lets else ()
        return (self._lets[node.operator],) if isinstance(node, Call) else get_operands(node)

    def _resolve_lets(self, node: Node) -> Node:
        while isinstance(node, Name | Call) and self._get_children(node):
            node = self._get_children(node)[0]
        return node

    def _is_temporal(self, root: Node) -> bool:
        def get_dependencies(node: Node) -> tuple[Node, ...]:
            return (*self._get_children(node), *get_operands(node))

        def has_future(node: Node, child_results: list[bool]) -> bool:
            return get_operator(node) in FUTURE_OPERATORS or any(child_results)

        return fold(root, get_dependencies, has_future, self._has_future)

    def _resolve_window(self, node: Apply) -> tuple[int, int] | None:
        return get_window(replace(node, bounds=tuple(map(self._resolve_lets, node.bounds))))


def _requires_min_length(node: Node) -> bool:
    """Return True for `X true`, `F[n,n] true` and `O[n,n] true`."""
    return get_operator(node) in ("F", "O", "X") and isinstance(get_operands(node)[0], Boolean)


def _exempts_last_step(node: Node) -> bool:
    """Return True for `!X true`, optionally under an `F`."""
    node = get_operands(node)[0] if get_operator(node) == "F" else node
    return get_operator(node) == "!" and _requires_min_length(get_operands(node)[0])
