"""Progress: a non-decreasing potential in [0, 1] that is derived from the formula.

A goal is a state formula under an eventuality. Its value is 1 once it is reached, and otherwise
`CLOSENESS_WEIGHT * max(1 - distance / initial_distance)` over the steps so far. A conjunction
averages its goals and a disjunction takes their maximum. A stage of a sequence is active from the
step at which the previous stage is reached.
"""

import math
from typing import NamedTuple

from ..compiler.circuit import Wire
from ..compiler.normal_form import Formula, get_subformulas
from ..compiler.semantics import Semantics
from ..language.syntax import PAST_OPERATORS, get_operator
from ..language.traversal import fold, walk

CLOSENESS_WEIGHT = 0.8
MAX_STAGES = 20_000  # nested `let`s can create exponentially many; the rest get no reward
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-300, 1e300


class Stage(NamedTuple):
    formula: Formula
    is_active: Wire  # whether the formula's evaluation may start at this step
    is_under_eventually: bool  # its state formulas are goals
    is_under_always: bool  # its goals may never be required


class Score(NamedTuple):
    value: Wire
    goal_count: float


class ProgressBuilder:
    def __init__(self, semantics: Semantics) -> None:
        self._semantics = semantics
        self._circuit = semantics.circuit
        self._formulas = semantics.spec.formulas
        self._stage_count = 0
        self.has_unconditional_goal = False

    def build_progress(self, horizon: int, clause: Formula | None = None) -> Wire:
        """Return the progress of the body, or of `clause` alone."""
        circuit, semantics = self._circuit, self._semantics
        verdict = semantics.build_verdict(clause) if clause else semantics.body
        is_satisfiable = verdict.is_satisfiable
        body = clause or semantics.spec.body_formula
        score = fold(self._make_root_stage(body), self._get_child_stages, self._build_score)
        # Progress is frozen from the violating step on.
        best_progress = is_satisfiable.select(score.value, 0).running_max()
        if self.has_unconditional_goal:
            return best_progress
        survival_fraction = (
            is_satisfiable.delay(math.inf).select(circuit.step, 0).running_max() / horizon
        )
        return (survival_fraction + best_progress) * 0.5 if score.goal_count else survival_fraction

    def build_violation_progress(self) -> Wire:
        """Return the progress of the body's negation: the approach to a violation."""
        negation = self._formulas.negate(self._semantics.spec.body_formula)
        root = self._make_root_stage(negation)
        return fold(root, self._get_child_stages, self._build_score).value

    def list_goals(self) -> list[Stage]:
        """Return the stages that are goals."""
        root = self._make_root_stage(self._semantics.spec.body_formula)
        stages = walk(root, self._get_child_stages)
        return [
            stage for stage in stages if stage.is_under_eventually and not stage.formula.temporal
        ]

    def _make_root_stage(self, formula: Formula) -> Stage:
        return Stage(formula, self._circuit.true, is_under_eventually=False, is_under_always=False)

    def _get_child_stages(self, stage: Stage) -> list[Stage]:
        formula = stage.formula
        self._stage_count += 1
        if not formula.temporal or self._stage_count > MAX_STAGES:
            return []
        if formula.kind == "next":
            is_active = stage.is_active.delay(-math.inf)
            return [stage._replace(formula=formula.children[0], is_active=is_active)]
        if not formula.is_junction:
            # The right operand of U and R; the left operand of W and of its negation.
            is_until_or_release = formula.strong == (formula.kind == "until")
            target = formula.children[1 if is_until_or_release else 0]
            is_active = stage.is_active
            if is_active is not self._circuit.true:
                is_active = is_active.running_max()
            is_under_eventually = stage.is_under_eventually or formula.strong
            is_under_always = stage.is_under_always or not is_under_eventually
            return [Stage(target, is_active, is_under_eventually, is_under_always)]

        state_formulas = [child for child in formula.children if not child.temporal]
        condition = self._formulas.make_junction(
            "and" if formula.kind == "and" else "or", state_formulas
        )
        holds = self._semantics.build_truth(condition)
        if formula.kind == "and":
            is_child_active = stage.is_active & holds
        elif stage.is_under_eventually:
            is_child_active = stage.is_active
        else:  # in G(request -> F grant), the request activates the goal
            is_child_active = stage.is_active & ~holds
        stages = [
            stage._replace(formula=child, is_active=is_child_active)
            for child in formula.children
            if child.temporal
        ]
        return [stage._replace(formula=condition), *stages] if state_formulas else stages

    def _build_score(self, stage: Stage, scores: list[Score]) -> Score:
        circuit = self._circuit
        if stage.is_under_eventually and not stage.formula.temporal:
            self.has_unconditional_goal |= not stage.is_under_always
            return Score(stage.is_active.select(self._build_closeness(stage), 0).running_max(), 1)
        scores = [score for score in scores if score.goal_count]
        if not scores:
            return Score(circuit.get_constant(0), 0)
        if len(scores) == 1 or stage.formula.kind == "or":
            return Score(
                circuit.any(score.value for score in scores),
                max(score.goal_count for score in scores),
            )
        goal_count = sum(score.goal_count for score in scores)
        return Score(
            circuit.sum(score.value * (score.goal_count / goal_count) for score in scores),
            goal_count,
        )

    def _build_closeness(self, stage: Stage) -> Wire:
        """Return 1 if the goal holds, else `CLOSENESS_WEIGHT * (1 - distance / initial)`."""
        circuit, semantics = self._circuit, self._semantics

        def combine_closeness(formula: Formula, children: list[Wire]) -> Wire:
            if formula.kind == "or":
                return circuit.any(children).clamp_min(0)
            if formula.kind == "and":
                return (
                    circuit.sum(children) / len(children) if children else circuit.get_constant(1)
                )
            distance = (-semantics.build_robustness(formula)).clamp_min(0).clamp_max(MAX_MAGNITUDE)
            initial_distance = circuit.add_register(0)
            # A past operator has no finite distance until its window starts.
            is_past = formula.atom and get_operator(formula.atom) in PAST_OPERATORS
            is_measured = stage.is_active
            if is_past:
                is_measured &= distance < MAX_MAGNITUDE
            measurement = is_measured.select(distance, 0)
            initial_distance.next = initial_distance.select(initial_distance, measurement)
            ratio = (distance / initial_distance.next.clamp_min(MIN_MAGNITUDE)).clamp_max(1)
            return semantics.build_truth(formula).select(1, (-ratio + 1) * CLOSENESS_WEIGHT)

        return fold(stage.formula, get_subformulas, combine_closeness)
