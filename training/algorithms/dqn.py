"""Double DQN, with one Q-network for each policy.

Under a team reward the agents' Q-values are summed (VDN, Sunehag et al. 2018), so each agent still
acts on its own observation. Under a reward for each agent, each learns its own Q-function.
"""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from hyprl_envs import VECTOR, Array, Task

from ..collection.collector import RolloutConfig
from ..collection.loop import RandomActionHook
from ..control.learner import Learner, NetworksByName, State, TrainBatch, UpdateConfig
from ..control.trainer import Trainer
from ..control.workers import Workers
from ..data.replay_buffer import ReplayBuffer, ReplaySamples, compute_n_step_samples
from ..data.seeding import RandomStream
from ..policies.actor import Actor
from ..policies.distributions import MASKED_LOGIT
from ..policies.indices import compute_policy_indices
from ..policies.policy import Policy
from ..recipe import DQNRecipe, TrainingRecipe


class DQNLearner(Learner):
    recipe: DQNRecipe

    def create_auxiliary_networks(self, task: Task) -> NetworksByName:
        self._target_networks = {
            name: copy.deepcopy(actor).requires_grad_(False) for name, actor in self.actors.items()
        }
        self._agent_indices = [
            task.agents.index(agent)
            for indices in self.indices.values()
            for agent in indices.agents
        ]
        return {
            f"target {name}": (network, self.indices[name].selector)
            for name, network in self._target_networks.items()
        }

    def train_on_batch(self, batch: TrainBatch, config: UpdateConfig) -> dict[str, float]:
        samples = ReplaySamples(**batch)
        is_team_reward = samples.reward.shape[1] == 1

        def mix_values(values: Tensor) -> Tensor:
            return values.sum(dim=1, keepdim=True) if is_team_reward else values

        rewards = samples.reward if is_team_reward else samples.reward[:, self._agent_indices]
        with torch.no_grad():
            next_values = mix_values(self._compute_next_values(samples.next_observation))
            targets = self.to_tensor(rewards) + self.to_tensor(samples.discount) * next_values

        inputs = [self._select_inputs(name, samples.observation) for name in self.indices]
        tensors = (targets, self.to_tensor(samples.action).long(), *inputs)
        minibatch_count = max(1, round(len(targets) / self.recipe.minibatch_size))
        minibatches = zip(
            *(tensor.tensor_split(minibatch_count) for tensor in tensors), strict=True
        )
        for minibatch_targets, actions, *minibatch_inputs in minibatches:
            values = []
            for name, policy_inputs in zip(self.indices, minibatch_inputs, strict=True):
                q_values = _compute_q_values(self.actors[name], policy_inputs)
                policy_actions = actions[:, self.indices[name].action_slice, None]
                values.append(q_values.gather(2, policy_actions)[..., 0])
            loss = nn.functional.huber_loss(mix_values(torch.cat(values, dim=1)), minibatch_targets)
            self.take_gradient_step(loss)
        self._update_target_networks(self.recipe.tau)
        return {"loss": loss.item()}

    def load_weights(self, policies: Mapping[str, Policy]) -> None:
        super().load_weights(policies)
        self._update_target_networks(tau=1)

    def _compute_next_values(self, joint_vectors: Array) -> Tensor:
        """Return each agent's target value of the legal action that its online network prefers."""
        values = []
        for name, indices in self.indices.items():
            inputs = self._select_inputs(name, joint_vectors)
            online_values = _compute_q_values(self.actors[name], inputs)
            if indices.mask_columns is not None:
                is_illegal = self.to_tensor(joint_vectors[:, indices.mask_columns]) <= 0
                online_values = online_values.masked_fill(is_illegal, MASKED_LOGIT)
            actions = online_values.argmax(dim=2, keepdim=True)
            target_values = _compute_q_values(self._target_networks[name], inputs)
            values.append(target_values.gather(2, actions)[..., 0])
        return torch.cat(values, dim=1)

    def _update_target_networks(self, tau: float) -> None:
        for name, network in self._target_networks.items():
            pairs = zip(network.parameters(), self.actors[name].parameters(), strict=True)
            for target, online in pairs:
                target.lerp_(online.detach(), tau)

    def _select_inputs(self, name: str, joint_vectors: Array) -> Tensor:
        return self.to_tensor(self.indices[name].selector({VECTOR: joint_vectors})[VECTOR])


def _compute_q_values(network: Actor, inputs: Tensor) -> Tensor:
    """Map batch x agents x features to batch x agents x actions."""
    outputs, _ = network.forward({VECTOR: inputs.flatten(0, 1)}, inputs[:0])
    return outputs.view(*inputs.shape[:2], -1)


class DQNTrainer(Trainer):
    LEARNER_CLASS = DQNLearner
    settings: DQNRecipe

    def __init__(self, task: Task, settings: DQNRecipe, workers: Workers) -> None:
        super().__init__(task, settings, workers)
        self._buffer = ReplayBuffer(settings.replay_capacity)

    @classmethod
    def validate_task(cls, task: Task, recipe: TrainingRecipe) -> None:
        super().validate_task(task, recipe)
        assert isinstance(recipe, DQNRecipe)
        policy_indices = compute_policy_indices(task).values()
        if not all(indices.distribution.is_categorical for indices in policy_indices):
            raise ValueError("dqn needs Discrete actions. Use ppo for any other space.")
        if task.layout.image_spaces or recipe.use_lstm or task.roles.opponents:
            raise ValueError("dqn takes no images, use_lstm or opponents. Use ppo.")

    def run_training_step(self, step_count: int) -> None:
        recipe = self.settings
        epsilon = float(
            np.interp(self.counters.env_steps, [0, recipe.epsilon_steps], [1, recipe.final_epsilon])
        )
        config = RolloutConfig(step_count, hooks={RandomActionHook: epsilon} if epsilon else {})
        rollout = self.collect_rollout(self.policy, config)
        self._buffer.add_samples(compute_n_step_samples(rollout, recipe.gamma, recipe.n_step))

        batch_size = max(self.workers.learner_count, round(rollout.env_steps * recipe.replay_ratio))
        batch = self._buffer.sample_batch(
            batch_size, self.create_rng(RandomStream.SHUFFLING)
        )._asdict()
        # Scaled only now, so that old and new samples have the same scale.
        batch["reward"] /= self.reward_objective.reward_scale
        self.update_policy(batch, UpdateConfig(recipe.lr))

    def set_algorithm_state(self, state: State) -> None:
        """The buffer is not stored: it would be tens of megabytes, and refills in seconds."""
        super().set_algorithm_state(state)
        self._buffer = ReplayBuffer(self.settings.replay_capacity)
