"""Joint actions, step by step, that an episode replays before the policy takes over."""

from collections.abc import Sequence

import numpy as np

from hyprl_envs import Array

POLICY_ACTION = -1  # in a sequence: the policy chooses this component
MUTATION_COUNT = 128
DELETE_PROBABILITY, INSERT_PROBABILITY = 0.5, 0.2  # otherwise the policy takes over


class ActionSequences:
    """Each sub-env's sequence, which is overwritten by the actions that its episode executes."""

    def __init__(self, num_envs: int, horizon: int, action_size: int) -> None:
        self.actions = np.zeros((num_envs, horizon, action_size), np.int32)
        self._lengths = np.zeros(num_envs, np.intp)
        self._env_indices = np.arange(num_envs)

    def override_actions(self, flat_actions: Array, steps: Array) -> tuple[Array, Array]:
        """Return the actions to take, and which sub-envs are still replaying a sequence."""
        is_replaying, stored = steps < self._lengths, self.actions[self._env_indices, steps]
        is_overridden = is_replaying[:, None] & (stored != POLICY_ACTION)
        return np.where(is_overridden, stored.astype(np.float32), flat_actions), is_replaying

    def record_actions(self, flat_actions: Array, steps: Array) -> None:
        self.actions[self._env_indices, steps] = flat_actions

    def assign_sequences(
        self,
        env_indices: Array,
        sequences: Sequence[Array],
        replay_fraction: float,
        rng: np.random.Generator,
    ) -> None:
        """Give a random sequence to each of `env_indices` among the first `replay_fraction`."""
        self._lengths[env_indices] = 0
        if not sequences:
            return
        env_indices = env_indices[env_indices < replay_fraction * len(self._lengths)]
        choices = (rng.random(len(env_indices)) * len(sequences)).astype(int)
        for env_index, choice in zip(env_indices.tolist(), choices.tolist(), strict=True):
            sequence = sequences[choice][: self.actions.shape[1]]
            self.actions[env_index, : len(sequence)] = sequence
            self._lengths[env_index] = len(sequence)


def mutate_trajectories(
    trajectories: Sequence[Array], action_counts: Sequence[int], rng: np.random.Generator
) -> list[Array]:
    """Return random trajectories, each with one or two edits to one component's actions."""
    sequences = []
    for trajectory_draw, count_draw, *draws in rng.random((MUTATION_COUNT, 10)).tolist():
        sequence = trajectories[int(trajectory_draw * len(trajectories))].copy()
        edits = [draws[:4], draws[4:]] if count_draw < 0.5 else [draws[:4]]
        for component_draw, step_draw, operation_draw, action_draw in edits:
            component = int(component_draw * len(action_counts))
            suffix = sequence[int(step_draw * len(sequence)) :, component]
            if operation_draw < DELETE_PROBABILITY:
                suffix[:-1] = suffix[1:]
                suffix[-1] = POLICY_ACTION
            elif operation_draw < DELETE_PROBABILITY + INSERT_PROBABILITY:
                suffix[1:] = suffix[:-1]
                suffix[0] = int(action_draw * action_counts[component])
            else:
                suffix[:] = POLICY_ACTION
        sequences.append(sequence)
    return sequences
