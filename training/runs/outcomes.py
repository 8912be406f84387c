"""How a team's episodes ended, and why each clause failed."""

from collections import Counter
from typing import Any

import numpy as np

from hyprl_envs import Array, Task
from hyprl_spec.rewards import RewardMachineOutput

from ..collection.evaluation import EvaluationStep
from ..data.statistics import EpisodeStatistics


class OutcomeRecorder:
    """Records batches of episodes, each up to the step at which the task would end it."""

    def __init__(self, task: Task) -> None:
        """`task` must have the reward machine's `diagnose` option."""
        self._task, self.statistics = task, EpisodeStatistics()
        self._failures = FailureStatistics(task)
        self._early_termination_count = 0
        self._is_running = np.zeros(0, bool)  # for each episode of the batch

    def record_reset(self, step: EvaluationStep) -> None:
        self._is_running = np.ones(len(step.episode_indices), bool)

    def record_step(self, step: EvaluationStep) -> None:
        status, is_running = step.envs.status, self._is_running[step.episode_indices]
        self.statistics.env_steps += int(is_running.sum())
        self.statistics.return_sum += float(step.team_rewards.sum(where=is_running))
        if step.decided_indices.size:
            self.statistics.add_verdicts(status, step.decided_indices)
            self._failures.add_verdicts(status, step.decided_indices)
        is_ending = is_running & self._task.is_done(status)
        is_terminated_early = status.horizon_or_env_done & (status.step < self._task.horizon)
        self._early_termination_count += int((is_ending & is_terminated_early).sum())
        self._is_running[step.episode_indices[is_ending]] = False

    def summarize_outcomes(self) -> dict[str, Any]:
        statistics = self.statistics
        return statistics.to_metrics(self._task.spec.clauses) | {
            "episodes": statistics.episode_count,
            "steps": statistics.mean_satisfaction_step if statistics.success_count else None,
            "ended_by_env": statistics.compute_mean(self._early_termination_count),
            "failures": self._failures.summarize_failures(),
        }


class FailureStatistics:
    """A failed clause was violated, cut short by another's violation, or never reached."""

    def __init__(self, task: Task) -> None:
        self._clause_names = task.spec.clauses
        self._clause_agent_pairs = task.machine.clause_agent_pairs
        self._episode_count = 0
        self._violation_steps: list[Counter[int]] = [Counter() for _ in self._clause_names]
        self._cut_short_counts = np.zeros(len(self._clause_names))
        self._unreached_counts = np.zeros(len(self._clause_names))
        self._progress_sums = np.zeros(len(self._clause_names))  # over unreached clauses
        self._robustness_sums = np.zeros(len(self._clause_names))
        self._agent_failure_counts = np.zeros(len(self._clause_agent_pairs))

    def add_verdicts(self, status: RewardMachineOutput, env_indices: Array) -> None:
        self._episode_count += len(env_indices)
        is_failed, violation_steps = ~status.clauses[env_indices], status.violated_at[env_indices]
        is_violated = is_failed & ~np.isnan(violation_steps)
        is_stopped = is_violated.any(axis=1) & ~status.horizon_or_env_done[env_indices]
        is_cut_short = is_failed & ~is_violated & is_stopped[:, None]
        is_unreached = is_failed & ~is_violated & ~is_cut_short
        for index in np.flatnonzero(is_violated.any(axis=0)):
            steps = violation_steps[is_violated[:, index], index]
            self._violation_steps[index].update(steps.astype(int).tolist())
        self._cut_short_counts += is_cut_short.sum(axis=0)
        self._unreached_counts += is_unreached.sum(axis=0)
        self._progress_sums += status.clause_progress[env_indices].sum(axis=0, where=is_unreached)
        self._robustness_sums += status.clause_robustness[env_indices].sum(
            axis=0, where=is_unreached
        )
        if self._clause_agent_pairs:
            indices = [self._clause_names.index(clause) for clause, _ in self._clause_agent_pairs]
            is_at_fault = status.violating_agents[env_indices] & ~is_cut_short[:, indices]
            self._agent_failure_counts += is_at_fault.sum(axis=0)

    def summarize_failures(self) -> dict[str, dict[str, Any]]:
        """Return an entry for each clause that ever failed. Fractions are of all episodes."""
        summary = {}
        for index, clause in enumerate(self._clause_names):
            steps, unreached_count = self._violation_steps[index], self._unreached_counts[index]
            if steps or unreached_count or self._cut_short_counts[index]:
                summary[clause] = {
                    "violated": steps.total() / self._episode_count,
                    "violated_at": _compute_median(steps),
                    "never_reached": float(unreached_count / self._episode_count),
                    "progress": _compute_finite_mean(self._progress_sums[index], unreached_count),
                    "robustness": _compute_finite_mean(
                        self._robustness_sums[index], unreached_count
                    ),
                    "cut_short": float(self._cut_short_counts[index] / self._episode_count),
                    "members": self._get_agent_failure_rates(clause),
                }
        return summary

    def _get_agent_failure_rates(self, clause: str) -> dict[str, float]:
        """Return the rates of the group members through which `clause` failed, highest first."""
        counts = zip(self._clause_agent_pairs, self._agent_failure_counts, strict=True)
        rates = {
            agent: float(count / self._episode_count)
            for (pair_clause, agent), count in counts
            if pair_clause == clause and count
        }
        return dict(Counter(rates).most_common())


def _compute_median(counts: Counter[int]) -> int | None:
    if not counts:
        return None
    steps = sorted(counts)
    cumulative_counts = np.cumsum([counts[step] for step in steps])
    return steps[int(np.searchsorted(cumulative_counts, cumulative_counts[-1] / 2))]


def _compute_finite_mean(total: float, count: float) -> float | None:
    """The robustness of a Boolean constant is infinite, and is reported as None."""
    return float(total / count) if count and np.isfinite(total) else None
