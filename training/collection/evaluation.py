"""Runs a policy for whole episodes."""

import math
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from hyprl_envs import Array, ProductVectorEnv, Task

from ..data.statistics import EpisodeStatistics
from ..policies.joint_policy import JointPolicy
from .loop import RandomActionHook, RolloutLoop

EVALUATION_BATCH_SIZE = 128  # episodes at once; an attached env needs a copy for each


class EvaluationStep(NamedTuple):
    """The unfinished episodes, just after a reset or a step."""

    envs: ProductVectorEnv
    episode_indices: Array  # of each sub-env's episode, in the whole batch
    team_rewards: Array
    decided_indices: Array  # the sub-envs whose verdict this step has decided


def run_episodes(
    task: Task,
    policy: JointPolicy,
    episode_count: int,
    rng: np.random.Generator,
    *,
    to_horizon: bool = False,
    random_action_probability: float = 0.0,
) -> Generator[EvaluationStep, None, None]:
    """Yield every step until all episodes end. `to_horizon` continues past the verdict."""
    # The policy has its own stream, so that every policy gets the same initial states.
    with closing(RolloutLoop(task, policy, episode_count, rng, rng.spawn(1)[0])) as loop:
        envs, episode_indices, hooks = loop.envs, np.arange(episode_count), []
        if random_action_probability:
            hooks.append(RandomActionHook(loop))
            hooks[0].start_rollout(random_action_probability)
        yield EvaluationStep(envs, episode_indices, loop.team_rewards, episode_indices[:0])
        while True:
            was_undecided = ~envs.status.done
            transition = loop.step(hooks)
            decided_indices = np.flatnonzero(envs.status.done & was_undecided)
            yield EvaluationStep(envs, episode_indices, loop.team_rewards, decided_indices)
            running = np.flatnonzero(
                ~(envs.status.horizon_or_env_done if to_horizon else transition.done)
            )
            if not running.size:
                return
            if running.size < episode_indices.size:
                episode_indices = episode_indices[running]
                loop.keep_envs(running)


def evaluate_policy(
    task: Task,
    policy: JointPolicy,
    episode_count: int,
    rng: np.random.Generator,
    *,
    max_env_steps: float = math.inf,
) -> EpisodeStatistics:
    """Episodes that are unfinished after `max_env_steps` count as failures."""
    statistics = EpisodeStatistics(env_steps=-episode_count)  # a reset is not a step
    returns = np.zeros(episode_count)
    with closing(run_episodes(task, policy, episode_count, rng)) as steps:
        for envs, episode_indices, team_rewards, decided_indices in steps:
            statistics.env_steps += len(episode_indices)
            statistics.return_sum += float(team_rewards.sum())
            returns[episode_indices] += team_rewards
            if decided_indices.size:
                statistics.add_verdicts(envs.status, decided_indices)
            if statistics.env_steps + len(episode_indices) > max_env_steps:
                break
    statistics.episode_count = episode_count
    statistics.squared_return_sum = float(returns @ returns)
    return statistics
