"""DQN's replay buffer of n-step transitions."""

from typing import NamedTuple

import numpy as np

from hyprl_envs import VECTOR, Array

from .rollout import RolloutBatch


class ReplaySamples(NamedTuple):
    observation: Array
    action: Array
    reward: Array  # the discounted sum of up to n rewards, in the env's own units
    discount: Array  # of the value of `next_observation`
    next_observation: Array


def compute_n_step_samples(rollout: RolloutBatch, gamma: float, n_step: int) -> ReplaySamples:
    """Return each step with its next `n_step` rewards, or fewer at an episode's or batch's end."""
    rewards = rollout.transitions.reward.astype(np.float32)
    observations, step_count = rollout.observations[VECTOR], len(rewards)
    step_discounts = np.where(rollout.transitions.done, 0, gamma).astype(np.float32)[..., None]
    returns, discounts = rewards.copy(), step_discounts.copy()
    for offset in range(1, min(n_step, step_count)):
        returns[:-offset] += discounts[:-offset] * rewards[offset:]
        discounts[:-offset] *= step_discounts[offset:]
    next_observations = observations[np.minimum(np.arange(step_count) + n_step, step_count)]
    actions = rollout.transitions.executed_action
    arrays = (observations[:-1], actions, returns, discounts, next_observations)
    return ReplaySamples(*(array.reshape(-1, array.shape[-1]) for array in arrays))


class ReplayBuffer:
    """Holds the newest `capacity` samples."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._added_count = 0
        self._arrays: list[Array] = []

    def add_samples(self, samples: ReplaySamples) -> None:
        if not self._arrays:
            self._arrays = [
                np.zeros((self._capacity, array.shape[1]), array.dtype) for array in samples
            ]
        indices = (self._added_count + np.arange(len(samples.reward))) % self._capacity
        self._added_count += len(indices)
        for stored, array in zip(self._arrays, samples, strict=True):
            stored[indices] = array

    def sample_batch(self, size: int, rng: np.random.Generator) -> ReplaySamples:
        indices = rng.integers(min(self._added_count, self._capacity), size=size)
        return ReplaySamples(*(array.take(indices, axis=0) for array in self._arrays))
