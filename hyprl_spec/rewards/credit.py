"""Per-agent credit assignment, from the goals and invariants that refer to each agent."""

import math
from collections import defaultdict

from ..compiler.circuit import Wire
from ..compiler.normal_form import Formula, collect_traces, is_invariant, split_conjuncts
from ..compiler.semantics import Semantics
from .progress import MAX_MAGNITUDE, ProgressBuilder, Stage

WiresByAgent = defaultdict[str, list[Wire]]


def build_credit_outputs(semantics: Semantics) -> dict[str, list[Wire]]:
    """Return four outputs, each with one wire per trace variable.

    - "robustness_delta": this step's change in the robustness of the agent's goals. Of a
      disjunction, only the best disjunct counts.
    - "best_robustness_delta": the change in the running maximum of that robustness.
    - "goal_fraction": the fraction of the agent's goal conjuncts that hold, or whose goal
      has been reached.
    - "is_violator": 1 if the agent contributed to a violation that this step skipped.
    """
    circuit, agents = semantics.circuit, semantics.spec.variables
    deltas: WiresByAgent = defaultdict(list)
    best_deltas: WiresByAgent = defaultdict(list)
    achieved: WiresByAgent = defaultdict(list)
    for goal in ProgressBuilder(semantics).list_goals():
        is_reached = (goal.is_active & semantics.build_truth(goal.formula)).running_max()
        for conjunct in split_conjuncts([goal.formula]):
            delta, best_delta = _build_robustness_deltas(semantics, conjunct, goal, is_reached)
            holds = (is_reached | (goal.is_active & semantics.build_truth(conjunct))).select(1, 0)
            for agent, contributes in _build_contributions(semantics, conjunct).items():
                deltas[agent].append(contributes.select(delta, 0))
                best_deltas[agent].append(contributes.select(best_delta, 0))
                achieved[agent].append(holds)
    violations = _build_violations(semantics)

    def build_mean(wires: list[Wire]) -> Wire:
        return circuit.sum(wires) / len(wires) if wires else circuit.get_constant(1)

    is_skipped = semantics.is_violation_skipped
    return {
        "robustness_delta": [circuit.sum(deltas[agent]) for agent in agents],
        "best_robustness_delta": [circuit.sum(best_deltas[agent]) for agent in agents],
        "goal_fraction": [build_mean(achieved[agent]) for agent in agents],
        "is_violator": [
            (is_skipped & circuit.any(violations[agent])).select(1, 0) for agent in agents
        ],
    }


def _build_robustness_deltas(
    semantics: Semantics, conjunct: Formula, goal: Stage, is_reached: Wire
) -> list[Wire]:
    """Return the changes in robustness and in its running maximum, until `conjunct` holds."""
    robustness = (
        semantics.build_robustness(conjunct).clamp_min(-MAX_MAGNITUDE).clamp_max(MAX_MAGNITUDE)
    )
    holds = semantics.build_truth(conjunct)
    was_pending = (goal.is_active & ~is_reached).delay(-math.inf)
    is_counted = was_pending & goal.is_active & ~(holds & holds.delay(-math.inf))
    best_robustness = goal.is_active.select(robustness, -MAX_MAGNITUDE).running_max()
    return [is_counted.select(wire - wire.delay(0), 0) for wire in (robustness, best_robustness)]


def _build_contributions(semantics: Semantics, conjunct: Formula) -> dict[str, Wire]:
    """Return, for each agent in `conjunct`, whether it occurs in the most robust disjunct."""
    circuit, best_robustness = semantics.circuit, semantics.build_robustness(conjunct)
    robustness_by_agent: WiresByAgent = defaultdict(list)
    disjuncts = conjunct.children if conjunct.kind == "or" else (conjunct,)
    for disjunct in disjuncts:
        for agent in collect_traces(disjunct):
            robustness_by_agent[agent].append(semantics.build_robustness(disjunct))
    return {
        agent: circuit.true
        if len(values) == len(disjuncts)
        else ~(circuit.any(values) < best_robustness)
        for agent, values in robustness_by_agent.items()
    }


def _build_violations(semantics: Semantics) -> WiresByAgent:
    """Return the conditions under which each agent is responsible for a violation.

    A violated invariant is attributed to the agents in its false conjuncts. Any other violation is
    attributed to all agents in the conjuncts that are not invariants.
    """
    circuit = semantics.circuit
    violations: WiresByAgent = defaultdict(list)
    if semantics.is_violation_skipped is circuit.false:
        return violations
    invariant_violations, other_agents = [], set[str]()
    for conjunct in split_conjuncts([semantics.spec.body_formula]):
        if not is_invariant(conjunct):
            other_agents |= collect_traces(conjunct)
            continue
        for condition in split_conjuncts([conjunct.children[-1]]):
            invariant_violations.append(~semantics.build_truth(condition))
            for agent in collect_traces(condition):
                violations[agent].append(invariant_violations[-1])
    is_other_violation = ~circuit.any(invariant_violations)
    for agent in other_agents:
        violations[agent].append(is_other_violation)
    return violations
