"""Runs a joint policy on the joint observations of a vector env."""

from collections.abc import Collection
from typing import Any

import numpy as np

from hyprl_envs import VECTOR, Actions, Array, Observation, Task

from .indices import merge_leading_axes
from .joint_policy import JointPolicy
from .policy_spec import validate_joint_observation


class PolicyRunner:
    """Holds the recurrent states. It applies no shield, since a shielded env applies its own."""

    def __init__(
        self, policy: JointPolicy, task: Task, num_envs: int, rng: np.random.Generator
    ) -> None:
        self.policy, self._task, self._rng = policy, task, rng
        self.indices = policy.compute_indices(task)
        self.action_size = sum(indices.action_columns.size for indices in self.indices.values())
        #: By policy name: sub-envs x agents x state size.
        self.states = {
            name: np.zeros((num_envs, len(self.indices[name].agents), item.state_size), np.float32)
            for name, item in policy.policies.items()
        }

    def sample_actions(
        self, joint_observation: Observation, greedy_agents: Collection[str] = ()
    ) -> Array:
        """Return the joint flat action of each sub-env. `greedy_agents` take the mode."""
        validate_joint_observation(self._task, joint_observation)
        num_envs = len(joint_observation[VECTOR])
        flat_actions = np.empty((num_envs, self.action_size), np.float32)
        for name, indices in self.indices.items():
            spec, state = self.policy.specs[name], self.states[name]
            observation = merge_leading_axes(indices.selector(joint_observation))
            outputs, mask, next_state = spec.forward(
                observation, state.reshape(num_envs * len(indices.agents), state.shape[2])
            )
            self.states[name] = next_state.reshape(state.shape)
            is_sampling = self.policy.sampling and indices.agents[0] not in greedy_agents
            sampled = spec.distribution.sample_actions(
                outputs, mask, self._rng if is_sampling else None
            )
            flat_actions[:, indices.action_slice] = sampled.reshape(num_envs, -1)
        return flat_actions

    def unflatten_actions(self, flat_actions: Array) -> Actions:
        actions: dict[str, Any] = {}
        for name, indices in self.indices.items():
            shape = (len(flat_actions), *indices.action_columns.shape)
            by_agent = flat_actions[:, indices.action_slice].reshape(shape).swapaxes(0, 1)
            unflatten = self.policy.specs[name].distribution.unflatten_actions
            actions.update(zip(indices.agents, map(unflatten, by_agent), strict=True))
        return actions

    def keep_envs(self, env_indices: Array) -> None:
        self.states = {name: state[env_indices] for name, state in self.states.items()}
