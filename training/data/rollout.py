"""The record of an env step, and a batch of such records.

In one step, the first axis of every array is the sub-env. In a `RolloutBatch`, the first two axes
are the time step and the sub-env.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hyprl_envs import Array, Observation

from .statistics import EpisodeStatistics

Record = TypeVar("Record")


class AgentCredit(NamedTuple):
    """Each agent's part in a step, with a column for each agent."""

    robustness_delta: Array  # the change in the robustness of the goals that name the agent
    best_robustness_delta: Array  # the part of that change which exceeds the episode's maximum
    goal_fraction: Array  # the fraction of its goals that are reached
    is_violator: Array  # it caused the violation that this step skipped
    is_violated: Array  # one value for the team: a violation ends the episode early
    position: Array | None  # agents x coordinates, if every agent has a signal `pos`


class ExplorationRecord(NamedTuple):
    """What Go-Explore reads of a step."""

    state_hash: Array
    next_state_hash: Array
    action_history_hash: Array  # of the episode's actions, up to and including this one
    progress: Array  # the reward machine's, from 0 to 1
    is_conclusive: Array  # the verdict ended the episode, and not the horizon or the env


class Transition(NamedTuple):
    """One step. Actions are flat: see `policies.distributions`."""

    policy_action: Array
    executed_action: Array  # differs from `policy_action` where a random action replaced it
    is_on_policy: Array  # one column for the team, or one for each agent
    reward: Array  # the task's `reward`: one column for the team, or one for each agent
    formula_reward: Array  # the reward machine's; sparse if the task uses the env's reward
    env_reward: Array | None  # as the env gives it; None for a `World` with no reward selected
    clause_satisfied: Array  # a column for each clause
    goal_robustness: Array  # a column for each goal, in training rollouts
    is_episode_start: Array
    done: Array
    # 1 for a success and 0 otherwise. If the env ends an episode before any goal is reached, a
    # success counts for the fraction of the horizon that the episode lasted.
    weighted_success: Array
    satisfaction_step: Array  # the step from which the verdict has held
    is_violation_skipped: Array  # the step violated the formula, and the episode continues
    violation_progress: Array | None = None  # the increase in the negated formula's progress
    credit: AgentCredit | None = None
    exploration: ExplorationRecord | None = None


class Trajectory(NamedTuple):
    """A finished episode's actions."""

    episode_return: float
    earliness: float  # -sum(step * reward), which breaks ties between equal returns
    is_success: bool
    actions: Array  # steps x flat actions

    @property
    def score(self) -> tuple[float, float]:
        return self.episode_return, self.earliness


@dataclass
class RolloutBatch:
    observations: Observation  # joint observations; one step longer than `transitions`
    transitions: Transition
    initial_states: dict[str, Array]  # of recurrent policies; the first axis is the sub-env
    statistics: EpisodeStatistics  # of on-policy episodes, each up to its first violation
    episode_count: int  # of all episodes that ended
    trajectories: list[Trajectory] = field(default_factory=list)

    @property
    def env_steps(self) -> int:
        return int(self.transitions.done.size)


def stack_steps(records: Sequence[Record]) -> Record:
    """Return the records as one, with a new first axis."""
    stacked: Record = _combine_arrays(records, np.array)
    return stacked


def concatenate_rollouts(rollouts: Sequence[RolloutBatch]) -> RolloutBatch:
    """Join several runners' rollouts along the sub-env axis."""
    if len(rollouts) == 1:
        return rollouts[0]
    statistics = EpisodeStatistics()
    for rollout in rollouts:
        statistics.merge(rollout.statistics)
    concatenate_envs = partial(np.concatenate, axis=1)
    return RolloutBatch(
        _combine_arrays([rollout.observations for rollout in rollouts], concatenate_envs),
        _combine_arrays([rollout.transitions for rollout in rollouts], concatenate_envs),
        _combine_arrays([rollout.initial_states for rollout in rollouts], np.concatenate),
        statistics,
        sum(rollout.episode_count for rollout in rollouts),
        [trajectory for rollout in rollouts for trajectory in rollout.trajectories],
    )


def _combine_arrays(records: Sequence[Any], combine: Callable[[Any], Array]) -> Any:
    """Apply `combine` to corresponding arrays of nested dicts and named tuples."""
    first = records[0]
    if isinstance(first, dict):
        return {key: _combine_arrays([record[key] for record in records], combine) for key in first}
    if isinstance(first, tuple):
        columns = zip(*records, strict=True)
        return type(first)(*(_combine_arrays(column, combine) for column in columns))
    return None if first is None else combine(records)
