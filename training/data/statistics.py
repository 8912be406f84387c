"""Statistics of finished episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from hyprl_envs import Array
from hyprl_spec.rewards import RewardMachineOutput


@dataclass
class EpisodeStatistics:
    """Sums over finished episodes, so its size does not grow with their number."""

    episode_count: int = 0
    success_count: int = 0
    satisfaction_step_sum: float = 0.0  # over successes: the step from which the verdict held
    weighted_success_sum: float = 0.0  # see `Transition.weighted_success`
    env_steps: int = 0
    return_sum: float = 0.0
    squared_return_sum: float = 0.0
    clause_counts: list[int] = field(default_factory=list)  # episodes that satisfied each clause

    def add_verdicts(self, status: RewardMachineOutput, env_indices: Array) -> None:
        """Count the episodes of `env_indices`. A skipped violation is a failure."""
        is_success = status.success & ~status.is_violation_skipped
        successes = env_indices[is_success[env_indices]]
        self.episode_count += len(env_indices)
        self.success_count += len(successes)
        self.satisfaction_step_sum += float(status.satisfaction_step[successes].sum())
        self.weighted_success_sum += float(status.weighted_success[successes].sum())
        self._add_clause_counts(status.clauses[env_indices].sum(axis=0).tolist())

    def merge(self, other: "EpisodeStatistics") -> None:
        for name in SCALAR_FIELDS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self._add_clause_counts(other.clause_counts)

    @property
    def satisfaction_rate(self) -> float:
        return self.compute_mean(self.success_count)

    @property
    def mean_satisfaction_step(self) -> float:
        return self.satisfaction_step_sum / self.success_count if self.success_count else math.nan

    @property
    def mean_return(self) -> float:
        return self.compute_mean(self.return_sum)

    @property
    def mean_episode_length(self) -> float:
        return self.compute_mean(self.env_steps)

    def compute_mean(self, total: float) -> float:
        return total / self.episode_count if self.episode_count else math.nan

    def to_metrics(self, clause_names: Sequence[str]) -> dict[str, float | dict[str, float]]:
        counts = self.clause_counts or [0] * len(clause_names)
        return {
            "satisfaction": self.satisfaction_rate,
            "steps": self.mean_satisfaction_step,
            "team_return": self.mean_return,
            "episode_length": self.mean_episode_length,
            "clauses": dict(zip(clause_names, map(self.compute_mean, counts), strict=True)),
        }

    def _add_clause_counts(self, counts: list[int]) -> None:
        if counts:
            self.clause_counts = np.add(self.clause_counts or 0, counts).tolist()


SCALAR_FIELDS = [item.name for item in fields(EpisodeStatistics) if item.name != "clause_counts"]
