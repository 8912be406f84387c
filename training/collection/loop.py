"""The one loop that steps a policy through a vector env."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from hyprl_envs import VECTOR, Array, Task

from ..data.rollout import RolloutBatch, Transition
from ..policies.joint_policy import JointPolicy
from ..policies.runner import PolicyRunner


class SelectedActions(NamedTuple):
    """The action fields of a `Transition`."""

    policy_action: Array
    executed_action: Array
    is_on_policy: Array


class RolloutLoop:
    """Holds the envs and the policy's state. The caller resets or drops finished sub-envs."""

    def __init__(
        self,
        task: Task,
        policy: JointPolicy,
        num_envs: int,
        env_rng: np.random.Generator,
        policy_rng: np.random.Generator,
    ) -> None:
        self.task, self.policy_rng = task, policy_rng
        self.runner = PolicyRunner(policy, task, num_envs, policy_rng)
        self.envs = task.make_vector_env(num_envs, env_rng)
        #: The team's reward for the last step, and its sum over each current episode.
        self.team_rewards, self.episode_returns = np.zeros(num_envs), np.zeros(num_envs)
        self._is_episode_start = np.ones(num_envs, bool)
        self._all_on_policy = np.ones((num_envs, 1), bool)

    def step(
        self, hooks: Sequence["RolloutHook"] = (), greedy_agents: Collection[str] = ()
    ) -> Transition:
        envs = self.envs
        flat_actions = self.runner.sample_actions(envs.observation, greedy_agents)
        actions = SelectedActions(flat_actions, flat_actions, self._all_on_policy)
        for hook in hooks:
            actions = hook.override_actions(actions)

        reward = envs.step(self.runner.unflatten_actions(actions.executed_action))
        status = envs.status
        done, is_violation_skipped = self.task.is_done(status), status.is_violation_skipped
        formula_reward, weighted_success = status.reward, status.weighted_success
        # A violation at the last step has no later steps to learn from, so it is a plain failure.
        if (is_failure := done & is_violation_skipped).any():
            reward = np.where(is_failure[:, None], 0, reward)
            formula_reward = np.where(is_failure, 0, formula_reward)
            weighted_success = np.where(is_failure, 0, weighted_success)
        self.team_rewards = self.task.compute_team_reward(reward)
        self.episode_returns += self.team_rewards
        transition = Transition(
            *actions,
            reward=reward,
            formula_reward=formula_reward,
            env_reward=envs.env_reward,
            clause_satisfied=status.clauses,
            goal_robustness=status.goal_robustness,
            is_episode_start=self._is_episode_start,
            done=done,
            weighted_success=weighted_success,
            satisfaction_step=status.satisfaction_step,
            is_violation_skipped=is_violation_skipped,
        )
        self._is_episode_start = transition.done
        for hook in hooks:
            transition = hook.record_step(transition)
        return transition

    def reset_envs(self, env_indices: Array) -> None:
        self.episode_returns[env_indices] = 0
        self.envs.reset_envs(env_indices)

    def keep_envs(self, env_indices: Array) -> None:
        """Drop all other sub-envs."""
        self.envs.select_envs(env_indices)
        self.runner.keep_envs(env_indices)
        self.episode_returns = self.episode_returns[env_indices]
        self._is_episode_start = self._is_episode_start[env_indices]
        self._all_on_policy = self._all_on_policy[env_indices]

    def close(self) -> None:
        self.envs.close()


class RolloutHook:
    """Overrides actions or records steps. An instance lasts as long as its loop's episodes."""

    def __init__(self, loop: RolloutLoop) -> None:
        self.loop = loop

    def start_rollout(self, options: Any) -> None:
        """Receive this hook's entry of `RolloutConfig.hooks`."""

    def override_actions(self, actions: SelectedActions) -> SelectedActions:
        return actions

    def record_step(self, transition: Transition) -> Transition:
        """Called after the envs' step, and before finished sub-envs are reset."""
        return transition

    def finish_rollout(self, rollout: RolloutBatch) -> None:
        """Add to the completed rollout."""


class RandomActionHook(RolloutHook):
    """Replaces each agent's executed action by a random legal one, with a given probability."""

    def start_rollout(self, options: float) -> None:
        self._probability = options

    def override_actions(self, actions: SelectedActions) -> SelectedActions:
        executed, rng = actions.executed_action.copy(), self.loop.policy_rng
        for indices in self.loop.runner.indices.values():
            columns, shape = indices.action_columns, (len(executed), len(indices.agents))
            masks = indices.select_masks(self.loop.envs.observation[VECTOR])
            random_actions = indices.distribution.sample_random_actions(
                shape[0] * shape[1], masks, rng
            )
            is_replaced = (rng.random(shape) < self._probability)[..., None]
            executed[:, columns] = np.where(
                is_replaced, random_actions.reshape(*shape, -1), executed[:, columns]
            )
        return actions._replace(executed_action=executed)
