"""Negation normal form: six kinds of formula, interned so that they compare by identity.

Every rewrite preserves both the verdict and the robustness.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..language.syntax import (
    Apply,
    Boolean,
    Node,
    Signal,
    get_operands,
    get_window,
    is_logical,
)
from ..language.traversal import fold, walk

Junction = Literal["and", "or"]
Kind = Literal["atom", "and", "or", "next", "until", "release"]
Window = tuple[int, float]
UNBOUNDED: Window = (0, math.inf)
DUAL: dict[Kind, Kind] = {
    "and": "or",
    "or": "and",
    "next": "next",
    "until": "release",
    "release": "until",
}


@dataclass(eq=False, repr=False, slots=True)
class Formula:
    kind: Kind
    children: tuple["Formula", ...]
    strong: bool  # whether its obligation on the next step fails if the trace ends
    window: Window
    atom: Node | None
    negated: bool
    temporal: bool
    creation_index: int  # a sort key that is the same in every process

    @property
    def is_junction(self) -> bool:
        return self.kind in ("and", "or")


def get_subformulas(formula: Formula) -> tuple[Formula, ...]:
    return formula.children


def collect_traces(formula: Formula) -> frozenset[str]:
    atoms = {child.atom for child in walk(formula, get_subformulas) if child.atom}
    nodes = (node for atom in atoms for node in walk(atom, get_operands))
    return frozenset(node.trace.name for node in nodes if isinstance(node, Signal))


def split_conjuncts(formulas: Iterable[Formula], *, temporal_only: bool = False) -> list[Formula]:
    """Return the conjuncts of `formulas`, last first.

    With `temporal_only`, a conjunction without a future operator is not split.
    """
    conjuncts, stack = [], list(formulas)
    while stack:
        formula = stack.pop()
        if formula.kind == "and" and (formula.temporal or not temporal_only):
            stack.extend(formula.children)
        else:
            conjuncts.append(formula)
    return conjuncts


def is_invariant(formula: Formula) -> bool:
    """Return True for an unbounded `G p` with no future operator in `p`."""
    if formula.kind != "release" or formula.strong or formula.window != UNBOUNDED:
        return False
    left, right = formula.children
    is_left_false = left.kind == "or" and not left.children
    return is_left_false and not right.temporal


def compute_lookahead(formula: Formula) -> float:
    """Return the last step that can affect the formula's value at step 0, which may be `inf`."""

    def combine_lookaheads(child: Formula, lookaheads: list[float]) -> float:
        max_lookahead = max(lookaheads, default=0)
        if child.kind in ("until", "release"):
            return max_lookahead + child.window[1]
        return max_lookahead + 1 if child.kind == "next" else max_lookahead

    return fold(formula, get_subformulas, combine_lookaheads, {})


class FormulaFactory:
    """Creates and interns the formulas of one specification.

    With `distribute`, temporal operators are distributed over junctions where that is exact. Each
    member of a group then has a small automaton instead of a factor in a product automaton.
    """

    def __init__(self, distribute: bool = False) -> None:
        self._distribute = distribute
        self._interned: dict[tuple[object, ...], Formula] = {}
        self._negations: dict[Formula, Formula] = {}
        self._normalized: dict[Node, Formula] = {}
        self.true = self.make_formula("and", ())
        self.false = self.make_formula("or", ())

    def normalize(self, node: Node) -> Formula:
        return fold(
            node,
            lambda node: get_operands(node) if is_logical(node) else (),
            self._translate_node,
            self._normalized,
        )

    def negate(self, formula: Formula) -> Formula:
        def build_dual(original: Formula, children: list[Formula]) -> Formula:
            if original.atom:
                return self.make_formula(
                    "atom", (), atom=original.atom, negated=not original.negated
                )
            strong = not original.strong and not original.is_junction
            return self.make_formula(DUAL[original.kind], tuple(children), strong, original.window)

        return fold(formula, get_subformulas, build_dual, self._negations)

    def make_junction(
        self, kind: Junction, children: Iterable[Formula], flatten: bool = True
    ) -> Formula:
        identity, absorbing = (self.true, self.false) if kind == "and" else (self.false, self.true)
        operands: dict[Formula, None] = {}
        for child in children:
            if child is absorbing:
                return absorbing
            if child is not identity:
                operands.update(
                    dict.fromkeys(child.children if flatten and child.kind == kind else [child])
                )
        return (
            next(iter(operands)) if len(operands) == 1 else self.make_formula(kind, tuple(operands))
        )

    def make_formula(
        self,
        kind: Kind,
        children: tuple[Formula, ...],
        strong: bool = False,
        window: Window = UNBOUNDED,
        atom: Node | None = None,
        negated: bool = False,
    ) -> Formula:
        fields = (kind, children, strong, window, atom, negated)
        if fields not in self._interned:
            temporal = kind in ("next", "until", "release") or any(
                child.temporal for child in children
            )
            self._interned[fields] = Formula(*fields, temporal, len(self._interned))
        return self._interned[fields]

    def _translate_node(self, node: Node, children: list[Formula]) -> Formula:
        if isinstance(node, Boolean):
            return self.true if node.value else self.false
        if not (isinstance(node, Apply) and is_logical(node)):
            return self.make_formula("atom", (), atom=node)
        window = get_window(node) or UNBOUNDED
        left, right = children[0], children[-1]
        match node.operator:
            case "!":
                return self.negate(left)
            case "&":
                return self.make_junction("and", children)
            case "|":
                return self.make_junction("or", children)
            case "->":
                return self._make_implication(left, right)
            case "<->" | "xor":
                equivalence = self.make_junction(
                    "and",
                    [self._make_implication(left, right), self._make_implication(right, left)],
                )
                return equivalence if node.operator == "<->" else self.negate(equivalence)
            case "X" | "WX":
                if self._distribute and left.is_junction and left.temporal:
                    nexts = (
                        self.make_formula("next", (child,), node.operator == "X")
                        for child in left.children
                    )
                    return self.make_formula(left.kind, tuple(nexts))
                return self.make_formula("next", (left,), strong=node.operator == "X")
            case "F":
                return self._make_eventually(left, window)
            case "G":
                return self.negate(self._make_eventually(self.negate(left), window))
            case "U" | "W":
                if self._distribute and left.kind == "and" and left.temporal:
                    strong = node.operator == "U"
                    untils = (
                        self.make_formula("until", (child, right), strong, window)
                        for child in left.children
                    )
                    return self.make_junction("and", untils)
                return self.make_formula("until", (left, right), node.operator == "U", window)
            case _:
                return self.make_formula("release", (left, right))

    def _make_implication(self, antecedent: Formula, consequent: Formula) -> Formula:
        return self.make_junction("or", [self.negate(antecedent), consequent])

    def _make_eventually(self, goal: Formula, window: Window) -> Formula:
        # F(p | q) is F p | F q: two small automata in place of their product.
        disjuncts = goal.children if goal.kind == "or" and goal.temporal else (goal,)
        return self.make_junction(
            "or", [self._make_single_eventually(disjunct, window) for disjunct in disjuncts]
        )

    def _make_single_eventually(self, goal: Formula, window: Window) -> Formula:
        if window == UNBOUNDED and self._absorbs_eventually(goal):
            return goal
        kind, cases = self._split_goal(goal) if self._distribute else ("or", [goal])
        return self.make_junction(
            kind, [self.make_formula("until", (self.true, case), True, window) for case in cases]
        )

    def _split_goal(self, goal: Formula) -> tuple[Junction, list[Formula]]:
        """Return a junction and subgoals such that `F goal` is the junction of `F subgoal`."""
        children = (
            [child for child in goal.children if child.temporal] if goal.kind == "and" else []
        )
        kind: Junction = "and"
        # F(s & F p & F q) is F(s & F p) & F(s & F q): the earliest s is a witness for both.
        alternatives = [
            child
            for child in children
            if child.kind == "until" and self._is_unbounded_with_left(child, self.true)
        ]
        replaced = set(alternatives)
        if disjunctions := [child for child in children if child.kind == "or"]:
            widest = max(disjunctions, key=lambda disjunction: len(disjunction.children))
            kind, alternatives, replaced = "or", list(widest.children), {widest}
        if len(alternatives) < 2:
            return "or", [goal]
        common = self.make_junction(
            "and", (child for child in goal.children if child not in replaced)
        )
        return kind, [self.make_junction("and", (common, child)) for child in alternatives]

    def _absorbs_eventually(self, formula: Formula) -> bool:
        """Return True if `F formula` equals `formula`, as for `F p` and `G F p`."""
        if formula.kind == "release" and self._is_unbounded_with_left(formula, self.false):
            formula = formula.children[1]
        return formula.kind == "until" and self._is_unbounded_with_left(formula, self.true)

    def _is_unbounded_with_left(self, formula: Formula, left: Formula) -> bool:
        return (
            formula.children[0] is left
            and formula.window == UNBOUNDED
            and formula.strong == (formula.kind == "until")
        )
