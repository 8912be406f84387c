"""Build one automaton for each outermost temporal subformula.

A state is a conjunction of obligations on the trace suffix. Weights are in the (max, min) semiring:
a path's weight is the minimum of its guards, and the formula's value is the maximum over accepting
paths. This computes both robustness and truth.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..language.errors import SourceSpan, SpecError
from ..language.traversal import fold
from .normal_form import Formula, FormulaFactory

MAX_WORK = 500_000  # candidate edges and their obligations, over a whole specification


class State(NamedTuple):
    obligations: tuple[Formula, ...]
    strong: bool  # requires a next step, so the state is not accepting


Transitions = dict[State, Formula]  # the guard of each successor state
DONE = State((), strong=False)


@dataclass(frozen=True)
class Automaton:
    """The first state is the start. If `negated`, it recognises the formula's negation."""

    transitions: dict[State, Transitions]
    negated: bool


class _BudgetExceededError(Exception):
    pass


class AutomatonBuilder:
    def __init__(self, formulas: FormulaFactory) -> None:
        self._formulas = formulas
        self._remaining_work = MAX_WORK
        self._cache: dict[Formula, Automaton] = {}

    def build(self, formula: Formula, span: SourceSpan) -> Automaton:
        if formula not in self._cache:
            self._cache[formula] = self._build_smaller_automaton(formula, span)
        return self._cache[formula]

    def _build_smaller_automaton(self, formula: Formula, span: SourceSpan) -> Automaton:
        """Build the automaton of `formula`, or that of its negation if it fits a smaller budget."""
        budget = 64
        negation_first = formula.kind == "release" and formula.children[1].temporal
        while True:
            budget = min(budget * 8, self._remaining_work)
            for negated in (negation_first, not negation_first):
                target = self._formulas.negate(formula) if negated else formula
                explorer = _StateExplorer(self._formulas, budget)
                try:
                    transitions = explorer.explore_states(target)
                except _BudgetExceededError:
                    continue
                self._remaining_work -= explorer.work
                return Automaton(transitions, negated)
            if budget == self._remaining_work:
                raise SpecError(
                    f"the automata exceed the limit of {MAX_WORK:,} terms at this clause. "
                    "Nest fewer F and G alternately, or shorten the bounds.",
                    span,
                )


class _StateExplorer:
    def __init__(self, formulas: FormulaFactory, budget: int) -> None:
        self.formulas = formulas
        self.budget = budget
        self.work = 0
        self.expanded: dict[Formula, Transitions] = {}

    def explore_states(self, formula: Formula) -> dict[State, Transitions]:
        transitions: dict[State, Transitions] = {}
        stack = [State((formula,), formula.strong)]
        while stack:
            state = stack.pop()
            if state not in transitions:
                transitions[state] = self._build_product(
                    [self._expand_formula(obligation) for obligation in state.obligations]
                )
                self._add_work(len(transitions[state]))
                stack.extend(transitions[state])
        return transitions

    def _expand_formula(self, formula: Formula) -> Transitions:
        """Return the transitions of `formula`: guards on this step, and obligations on the next."""
        return fold(
            formula,
            lambda subformula: (
                subformula.children if subformula.temporal and subformula.kind != "next" else ()
            ),
            self._unroll_operator,
            self.expanded,
        )

    def _unroll_operator(self, formula: Formula, children: list[Transitions]) -> Transitions:
        if not formula.temporal:
            return {} if formula is self.formulas.false else {DONE: formula}
        if formula.is_junction:
            return (
                self._build_product(children)
                if formula.kind == "and"
                else self._build_union(children)
            )
        if formula.kind == "next":
            return {State(formula.children, formula.strong): self.formulas.true}

        (left, right), (lower, upper) = children, formula.window
        if upper == 0:
            return right
        window = (max(lower - 1, 0), upper - 1)
        remainder = self.formulas.make_formula(
            formula.kind, formula.children, formula.strong, window
        )
        outer, inner = (
            (self._build_union, self._build_product)
            if formula.kind == "until"
            else (self._build_product, self._build_union)
        )
        postponed = inner([left, {State((remainder,), formula.strong): self.formulas.true}])
        return postponed if lower else outer([right, postponed])

    def _build_union(self, disjuncts: list[Transitions]) -> Transitions:
        merged: Transitions = {}
        for transitions in disjuncts:
            self._add_work(len(transitions))
            for state, guard in transitions.items():
                self._add_transition(merged, state, guard)
        return merged

    def _build_product(self, conjuncts: list[Transitions]) -> Transitions:
        product = conjuncts[0] if conjuncts else {DONE: self.formulas.true}
        for transitions in conjuncts[1:]:
            partial_product, product = product, {}
            for left, left_guard in partial_product.items():
                for right, right_guard in transitions.items():
                    self._add_work(1 + len(left.obligations) + len(right.obligations))
                    guard = self.formulas.make_junction(
                        "and", (left_guard, right_guard), flatten=False
                    )
                    self._add_transition(product, _conjoin_states(left, right), guard)
        return product

    def _add_transition(self, transitions: Transitions, state: State, guard: Formula) -> None:
        if state in transitions:
            guard = self.formulas.make_junction("or", (transitions[state], guard), flatten=False)
        transitions[state] = guard

    def _add_work(self, work: int) -> None:
        self.work += work
        if self.work > self.budget:
            raise _BudgetExceededError


def _conjoin_states(left: State, right: State) -> State:
    """Return the union of obligations. Of two that differ only in deadline, keep the stricter."""
    strong = left.strong or right.strong
    if not (left.obligations and right.obligations):
        return State(left.obligations or right.obligations, strong)
    strictest: dict[object, Formula] = {}
    for obligation in left.obligations + right.obligations:
        key = (
            obligation
            if obligation.atom
            else (obligation.kind, obligation.children, obligation.strong, obligation.window[0])
        )
        existing = strictest.setdefault(key, obligation)
        if (obligation.window[1] < existing.window[1]) == (obligation.kind == "until"):
            strictest[key] = obligation
    return State(
        tuple(sorted(strictest.values(), key=lambda obligation: obligation.creation_index)), strong
    )
