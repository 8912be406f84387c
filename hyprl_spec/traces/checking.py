"""HyperLTL over recorded sets of traces: `forall` is min over episodes, and `exists` is max."""

from dataclasses import dataclass

import numpy as np

from ..compiler.monitor import EvaluationResult, TraceEvaluator
from ..compiler.signals import infer_signal_types
from ..compiler.translation import TranslatedSpec
from .game import ProgressCallback, QuantifierGame
from .sets import TraceSet

__all__ = ["CheckResult", "ClauseFailure", "ProgressCallback", "check_sets"]


@dataclass(frozen=True)
class ClauseFailure:
    """A failing clause, and the step at which it became conclusive, or else the last step."""

    clause: str
    step: int
    settled: bool
    members: tuple[str, ...] = ()  # the group members that cause the failure


@dataclass(frozen=True)
class CheckResult:
    """The result of `Spec.check`.

    `witness` or `counterexample` has one episode per variable, chosen optimally by each quantifier.
    `probability` is the fraction of assignments to the leading `forall` variables that satisfy the
    rest of the formula.
    """

    satisfied: bool
    robustness: float
    probability: float
    witness: dict[str, str | int] | None
    counterexample: dict[str, str | int] | None
    faults: list[ClauseFailure]
    tuples: int
    truncated: bool  # some traces were truncated to the length of a shorter one
    extended: bool  # some traces were padded with their last step


def check_sets(
    spec: TranslatedSpec,
    sets: dict[str, TraceSet],
    on_progress: ProgressCallback | None = None,
    *,
    cut: bool = False,
) -> CheckResult:
    """Check `spec` on `sets`. Pad shorter traces with their last step, or `cut` longer ones."""

    def report_progress(done_count: float, tuple_count: int) -> None:
        """Reserve the cost of one more tuple for finding the failing clauses."""
        if on_progress:
            on_progress(done_count * tuple_count / (tuple_count + 1), tuple_count)

    game = QuantifierGame(spec, sets, cut, report_progress)
    outcome = game.solve(())
    episode_indices = game.get_trace_indices(outcome.choices)
    episodes = {
        variable: sets[variable].episodes[index] for variable, index in episode_indices.items()
    }
    chosen_lengths = [
        int(sets[variable].lengths[index]) for variable, index in episode_indices.items()
    ]
    last_step = (min(chosen_lengths) if cut else max(chosen_lengths)) - 1
    clauses: dict[str, EvaluationResult] = {}
    if not outcome.holds:
        traces = {
            variable: sets[variable].get_trace(index) for variable, index in episode_indices.items()
        }
        result = TraceEvaluator(spec, infer_signal_types(spec.signals, traces)).evaluate_traces(
            traces,
            min(last_step + 1, game.max_length),
            lambda fraction: report_progress(game.tuple_count + fraction, game.tuple_count),
        )
        clauses = result.clauses
    if on_progress:
        on_progress(game.tuple_count, game.tuple_count)
    lengths = np.concatenate([trace_set.lengths for trace_set in sets.values()])
    is_unequal = len(sets) > 1 and bool(np.ptp(lengths))
    failures = []
    for name, clause in clauses.items():
        if not clause.satisfied:
            step = last_step if clause.settled_at is None else clause.settled_at
            failures.append(
                ClauseFailure(name, step, clause.settled_at is not None, clause.at_fault)
            )
    return CheckResult(
        satisfied=outcome.holds,
        robustness=outcome.robustness + 0.0,
        probability=outcome.probability,
        witness=episodes if outcome.holds else None,
        counterexample=None if outcome.holds else episodes,
        faults=failures,
        tuples=game.tuple_count,
        truncated=is_unequal and cut,
        extended=is_unequal and not cut,
    )
