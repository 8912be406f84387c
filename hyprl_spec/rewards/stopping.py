"""Stop rules, which end an episode before its horizon."""

from typing import NamedTuple

from ..compiler.circuit import Wire
from ..compiler.normal_form import Formula, is_invariant, split_conjuncts
from ..compiler.semantics import Semantics

STOPS = ("achieved", "settled", "satisfied", "auto", "horizon")


class StopRule(NamedTuple):
    is_triggered: Wire
    state_bits: list[Wire]  # the Boolean state that it carries to the next step
    ends_at_success: bool  # it can trigger on a success that a continuation could violate


def build_stop_rule(semantics: Semantics, stop: str, has_goal: bool) -> StopRule:
    circuit, body = semantics.circuit, semantics.body
    if stop == "horizon":
        return StopRule(circuit.false, [], False)
    if stop == "settled" or (stop == "achieved" and not has_goal):
        return StopRule(body.settled, [], False)
    # An assumed conjunct must hold on the prefix, and any other on every continuation.
    verdicts = {
        conjunct: semantics.build_verdict(conjunct) for conjunct in semantics.spec.conjuncts
    }
    assumed = {
        conjunct for conjunct in verdicts if stop != "achieved" or _is_delayed_invariant(conjunct)
    }
    is_reached = circuit.all(
        verdict.satisfied if conjunct in assumed else verdict.is_good_prefix
        for conjunct, verdict in verdicts.items()
    )
    ends_at_success = is_reached is not circuit.false and any(
        map(semantics.is_falsifiable, assumed)
    )
    if stop == "satisfied":
        return StopRule(body.settled | is_reached, [], ends_at_success)
    # If the condition already holds at reset, continue until the verdict is conclusive.
    holds_at_reset = (is_reached & ~(circuit.step > 0)).running_max()
    return StopRule(
        body.settled | (is_reached & ~holds_at_reset), [holds_at_reset], ends_at_success
    )


def _is_delayed_invariant(formula: Formula) -> bool:
    """Return True for invariants under zero or more `X`, which is false until its step exists."""
    while formula.kind == "next" and formula.strong:
        formula = formula.children[0]
    return all(map(is_invariant, split_conjuncts([formula])))
