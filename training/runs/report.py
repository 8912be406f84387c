"""Reports a team's performance on episodes that had no part in selecting it."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from hyprl_envs import Task, World
from hyprl_spec.traces import write_records

from ..collection.evaluation import EVALUATION_BATCH_SIZE, run_episodes
from ..data.seeding import RandomStream, create_rng
from ..policies.joint_policy import JointPolicy
from .determinism import is_outcome_deterministic
from .files import replace_atomically
from .outcomes import OutcomeRecorder
from .recording import TraceRecorder

Report = dict[str, Any]
OnProgress = Callable[[int, int], None]  # called with the completed count and the total

DEFAULT_EPISODE_COUNT = 1000
CONFIDENCE = 0.95


def create_report(
    task: Task,
    policy: JointPolicy,
    seed: int | None,
    episode_count: int = DEFAULT_EPISODE_COUNT,
    traces_path: Path | None = None,
    *,
    cut: bool = False,
    on_progress: OnProgress | None = None,
) -> Report:
    """With `traces_path`, the episodes are also written there for `hyprl check`.

    With `cut`, the set-based probability cuts traces to the shortest, as the paper does.
    """
    is_exact = is_outcome_deterministic(task, policy)
    episode_count, task = 1 if is_exact else episode_count, task.with_machine_options(diagnose=True)
    outcomes, traces = OutcomeRecorder(task), TraceRecorder(task, bool(traces_path))

    def run_batch(first_episode: int, *recorders: OutcomeRecorder | TraceRecorder) -> None:
        size = min(EVALUATION_BATCH_SIZE, episode_count - first_episode)
        rng, to_horizon = create_rng(seed, RandomStream.REPORT, first_episode), traces in recorders
        with closing(run_episodes(task, policy, size, rng, to_horizon=to_horizon)) as steps:
            for index, step in enumerate(steps):
                for recorder in recorders:
                    (recorder.record_step if index else recorder.record_reset)(step)
                if on_progress and to_horizon:
                    on_progress(first_episode + size * index // task.horizon, episode_count)

    def run_batches() -> Iterator[int]:
        """Yield the first episode's index after each batch."""
        for first_episode in range(0, episode_count, EVALUATION_BATCH_SIZE):
            # A World's sub-envs share a random stream, so an episode depends on when the others
            # end. Its outcomes come from episodes that end as in training. Other envs run once.
            if isinstance(task.simulator, World) and not is_exact:
                run_batch(first_episode, outcomes)
                run_batch(first_episode, traces)
            else:
                run_batch(first_episode, outcomes, traces)
            traces.finish_batch()
            yield first_episode

    if traces_path:
        rows = (
            row for first_episode in run_batches() for row in traces.iterate_rows(first_episode)
        )
        with replace_atomically(traces_path) as temporary_path:
            write_records(temporary_path, rows)
    else:
        list(run_batches())
    success_count = outcomes.statistics.success_count
    return outcomes.summarize_outcomes() | {
        "interval": None if is_exact else compute_binomial_interval(success_count, episode_count),
        "formula": task.spec.text,
        "horizon": task.horizon,
        "stop_rule": task.stop_rule,
        "has_goal": task.machine.has_goal,
        "ends_at_success": task.machine.ends_at_success,
        "played_against": _classify_universal_policies(task),
        "measures": traces.summarize_measures(),
        "traces": traces.compute_probabilities(cut),
    }


def compute_binomial_interval(success_count: int, trial_count: int) -> list[float]:
    """Return the Clopper-Pearson interval."""
    from scipy.special import betaincinv  # slow to import, and deterministic worlds do not need it

    tail, failure_count = (1 - CONFIDENCE) / 2, trial_count - success_count
    return [
        float(betaincinv(success_count, failure_count + 1, tail)) if success_count else 0.0,
        float(betaincinv(success_count + 1, failure_count, 1 - tail)) if failure_count else 1.0,
    ]


def _classify_universal_policies(task: Task) -> dict[str, list[str]]:
    """Return the policies of `forall` variables by side, unless one policy acts for all agents."""
    quantifiers = dict(zip(task.spec.variables, task.spec.quantifiers, strict=True))
    names_by_side: dict[str, list[str]] = {"cooperating": [], "opponents": []}
    if len(task.roles.policies) == 1:
        return names_by_side
    for name, agents in task.roles.policies.items():
        if agents[0] in task.roles.opponents:
            names_by_side["opponents"].append(name)
        elif all(quantifiers[agent] == "forall" for agent in agents):
            names_by_side["cooperating"].append(name)
    return names_by_side
