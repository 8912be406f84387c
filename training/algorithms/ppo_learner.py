"""PPO's update: GAE, and the clipped loss of all actors and critics in one backward pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hyprl_envs import VECTOR, Array, Observation, Task

from ..control.learner import Learner, NetworksByName, TrainBatch, UpdateConfig
from ..data.rollout import RolloutBatch
from ..data.seeding import RandomStream, create_rng
from ..exploration.self_imitation import Demonstration
from ..objectives.objective import ObjectiveOutput, count_value_heads
from ..policies.indices import ObservationSelector, PolicyIndices, merge_leading_axes
from ..policies.log_probability import compute_log_probs_and_entropy
from ..policies.networks import Network, create_network
from ..recipe import PPORecipe
from .network_stack import NetworkStack, create_network_stack, stack_actors

METRICS = ("loss", "approx_kl", "clip_fraction", "entropy", "value_loss", "explained_variance")
OBSERVATION_PREFIX, STATE_PREFIX = "observation/", "state/"

# One network's training data, as sequences x steps x agents x features. Keys other than an
# observation's start with a dot. Without recurrence, every sequence has one step.
Samples = dict[str, Tensor]


@dataclass(frozen=True)
class PPOUpdateConfig(UpdateConfig):
    entropy_coeff: float
    epoch_count: int
    minibatch_count: int
    advantage_weights: Array  # agents x value heads
    demonstration: Demonstration | None
    env_steps: int  # it seeds the shuffling


class Critic(NamedTuple):
    network: Network
    selector: ObservationSelector
    head_indices: list[int]  # the value heads of its outputs, over all its input rows


class ActorLoss(NamedTuple):
    loss: Tensor
    log_ratio: Tensor
    entropy: Tensor


def create_train_batch(rollout: RolloutBatch, targets: ObjectiveOutput) -> TrainBatch:
    """Return arrays of the shape sub-envs x steps x features. Observations have one more step."""
    transitions = rollout.transitions
    shape = (*transitions.done.shape, targets.weights.shape[1])
    arrays = {
        **{OBSERVATION_PREFIX + name: values for name, values in rollout.observations.items()},
        "action": transitions.policy_action,
        "is_on_policy": transitions.is_on_policy,
        "is_episode_start": transitions.is_episode_start,
        "reward": np.broadcast_to(targets.rewards, shape).astype(np.float32),
        "discount": targets.discounts.astype(np.float32),
    }
    batch = {name: values.swapaxes(0, 1) for name, values in arrays.items()}
    return batch | {STATE_PREFIX + name: state for name, state in rollout.initial_states.items()}


def estimate_advantages(rewards: Array, values: Array, discounts: Array, lambda_: float) -> Array:
    """Return GAE over sub-envs x steps x value heads. A discount of 0 ends an episode."""
    advantages: Array = rewards + discounts * values[:, 1:] - values[:, :-1]
    for step in reversed(range(advantages.shape[1] - 1)):
        advantages[:, step] += lambda_ * discounts[:, step] * advantages[:, step + 1]
    return advantages


class PPOLearner(Learner):
    recipe: PPORecipe

    def create_auxiliary_networks(self, task: Task) -> NetworksByName:
        self.critics = _create_critics(task, self.indices, self.recipe)
        self._agent_indices = {agent: index for index, agent in enumerate(task.agents)}
        self._is_recurrent = any(actor.state_size for actor in self.actors.values())
        return {
            f"critic {name}": (critic.network, critic.selector)
            for name, critic in self.critics.items()
        }

    def collect_parameters(self) -> list[Tensor]:
        trained_actors = {name: self.actors[name] for name in self.trained_names}
        self._actor_stacks, self._stack_indices = stack_actors(trained_actors, self.indices)
        self._critic_stacks = {
            name: create_network_stack([critic.network]) for name, critic in self.critics.items()
        }
        stacks = [*self._actor_stacks.values(), *self._critic_stacks.values()]
        return [parameter for stack in stacks for parameter in stack.parameters]

    def train_on_batch(self, batch: TrainBatch, config: PPOUpdateConfig) -> dict[str, float]:
        observations = {
            name.removeprefix(OBSERVATION_PREFIX): values
            for name, values in batch.items()
            if name.startswith(OBSERVATION_PREFIX)
        }
        values = self._compute_values(observations)
        advantages = estimate_advantages(
            batch["reward"], values, batch["discount"], self.recipe.lambda_
        )

        # Arrange the data as sequences: whole fragments for an LSTM, and else on-policy steps.
        sample_indices = self._select_sample_indices(batch["is_on_policy"], config.minibatch_count)

        def to_sequences(array: Array) -> Array:
            if self._is_recurrent:
                return array[:, : advantages.shape[1]]
            return array[sample_indices][:, None]

        inputs = {name: to_sequences(array) for name, array in observations.items()}
        returns = to_sequences(advantages + values[:, :-1])
        steps = {
            key: to_sequences(batch[key]) for key in ("action", "is_on_policy", "is_episode_start")
        }
        steps["advantage"] = to_sequences(advantages)
        critic_samples = {
            name: self._prepare_critic_samples(name, inputs, returns) for name in self.critics
        }
        actor_samples = {
            name: self._prepare_actor_samples(name, inputs, steps, batch, config.advantage_weights)
            for name in self._actor_stacks
        }
        demonstrations = self._prepare_demonstration(config.demonstration)

        for rows in self._iterate_minibatches(len(returns), config):
            actor_losses = [
                self._compute_actor_loss(
                    name, _take_rows(samples, rows), demonstrations.get(name), config
                )
                for name, samples in actor_samples.items()
            ]
            value_losses = [
                self._compute_value_loss(name, _take_rows(samples, rows))
                for name, samples in critic_samples.items()
            ]
            terms = [actor_loss.loss for actor_loss in actor_losses]
            terms += [self.recipe.vf_loss_coeff * value_loss for value_loss in value_losses]
            loss = sum(terms[1:], terms[0])
            self.take_gradient_step(loss)

        return_variance = float(returns.var())
        unexplained = (
            float(steps["advantage"].var()) / return_variance if return_variance else math.nan
        )
        metrics = self._compute_minibatch_metrics(loss, actor_losses, value_losses)
        return metrics | {"explained_variance": 1 - unexplained}

    def _compute_actor_loss(
        self, name: str, samples: Samples, demonstration: Samples | None, config: PPOUpdateConfig
    ) -> ActorLoss:
        advantages, old_log_probs = samples[".advantage"], samples[".old_log_prob"]
        sample_count, clip = len(old_log_probs), self.recipe.clip_param
        if demonstration:  # in the same forward pass, since a second one would cost as much
            samples = {key: torch.cat([samples[key], rows]) for key, rows in demonstration.items()}
        log_probs, entropy = self._compute_log_probs(name, samples)
        log_ratio = log_probs[:sample_count] - old_log_probs
        ratio = log_ratio.exp()
        surrogate = torch.min(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
        objective = surrogate.mean() + config.entropy_coeff * entropy
        if demonstration:
            objective = objective + self.recipe.imitation * log_probs[sample_count:].mean()
        # The mean is over all networks of the stack, and each should get a whole gradient.
        return ActorLoss(objective * -len(self._actor_stacks[name].networks), log_ratio, entropy)

    def _compute_value_loss(self, name: str, samples: Samples) -> Tensor:
        values = self._critic_stacks[name].forward(samples)
        return nn.functional.mse_loss(values, samples[".return"])

    def _compute_log_probs(self, name: str, samples: Samples) -> tuple[Tensor, Tensor]:
        state, episode_starts = samples.get(".state"), None
        if state is not None:
            episode_starts = samples[".is_episode_start"].view(-1, len(state))
        inputs = {key: values for key, values in samples.items() if not key.startswith(".")}
        outputs = self._actor_stacks[name].forward(inputs, state, episode_starts)
        distribution = self._stack_indices[name].distribution
        return compute_log_probs_and_entropy(
            distribution, outputs, samples[".action"], samples.get(".mask")
        )

    @torch.no_grad()
    def _compute_values(self, observations: Observation) -> Array:
        shape = observations[VECTOR].shape[:2]
        head_count = sum(len(critic.head_indices) for critic in self.critics.values())
        values = np.empty((*shape, head_count), np.float32)
        for name, critic in self.critics.items():
            stack = self._critic_stacks[name]
            arrays = merge_leading_axes(critic.selector(merge_leading_axes(observations)))
            outputs = stack.forward(self._to_samples(stack, arrays))
            values[..., critic.head_indices] = outputs.numpy(force=True).reshape(*shape, -1)
        return values

    @torch.no_grad()
    def _compute_minibatch_metrics(
        self, loss: Tensor, actor_losses: list[ActorLoss], value_losses: list[Tensor]
    ) -> dict[str, float]:
        """The KL divergence is estimated as mean(ratio - 1 - log ratio)."""
        log_ratio = torch.cat([actor_loss.log_ratio for actor_loss in actor_losses])
        ratio_change = log_ratio.expm1()
        return {
            "loss": loss.item(),
            "approx_kl": (ratio_change - log_ratio).mean().item(),
            "clip_fraction": (ratio_change.abs() > self.recipe.clip_param).float().mean().item(),
            "entropy": sum(item.entropy.item() for item in actor_losses) / len(actor_losses),
            "value_loss": sum(item.item() for item in value_losses) / len(value_losses),
        }

    def _select_sample_indices(
        self, is_on_policy: Array, minibatch_count: int
    ) -> tuple[Array, ...]:
        """Return the sub-env and step indices of on-policy steps.

        A partial batch is resampled to fill whole minibatches, because torch compiles and caches a
        bfloat16 kernel for every new shape.
        """
        is_usable = is_on_policy.any(axis=2)
        # Every learner must take the same number of gradient steps, even with no usable step.
        indices = np.flatnonzero(is_usable) if is_usable.any() else np.arange(is_usable.size)
        if len(indices) < is_usable.size:
            count = minibatch_count * self.recipe.minibatch_size
            indices = indices[np.arange(count) * len(indices) // count]
        return np.unravel_index(indices, is_usable.shape)

    def _iterate_minibatches(
        self, sequence_count: int, config: PPOUpdateConfig
    ) -> Iterator[Tensor]:
        rng = create_rng(self.recipe.seed, RandomStream.SHUFFLING, config.env_steps)
        for _ in range(config.epoch_count):
            order = rng.permutation(sequence_count)
            order = np.resize(order, max(sequence_count, config.minibatch_count))
            yield from self.to_tensor(order).tensor_split(config.minibatch_count)

    def _prepare_critic_samples(self, name: str, inputs: Observation, returns: Array) -> Samples:
        critic = self.critics[name]
        shape = (*returns.shape[:2], len(critic.selector.columns), -1)
        arrays = _select_inputs(critic.selector, inputs)
        arrays[".return"] = returns[..., critic.head_indices].reshape(shape)
        return self._to_samples(self._critic_stacks[name], arrays)

    def _prepare_actor_samples(
        self, name: str, inputs: Observation, steps: TrainBatch, batch: TrainBatch, weights: Array
    ) -> Samples:
        indices = self._stack_indices[name]
        agent_indices = [self._agent_indices[agent] for agent in indices.agents]
        advantages = np.tensordot(steps["advantage"], weights[agent_indices], (2, 1))
        # With mode="clip", a single column stands for all agents.
        is_on_policy = steps["is_on_policy"].take(agent_indices, axis=2, mode="clip")
        usable = advantages[is_on_policy] if is_on_policy.any() else advantages
        arrays = _select_actor_arrays(indices, inputs, steps["action"])
        arrays[".advantage"] = (advantages - usable.mean()) / (usable.std() + 1e-8) * is_on_policy
        if self.actors[name].state_size:
            episode_starts = steps["is_episode_start"][..., None]
            arrays[".is_episode_start"] = episode_starts.repeat(len(agent_indices), axis=2)
            arrays[".state"] = batch[STATE_PREFIX + name][:, None]
        samples = self._to_samples(self._actor_stacks[name], arrays)
        with torch.no_grad():
            log_probs, _ = self._compute_log_probs(name, _take_rows(samples, None))
        sequence_count, step_count, agent_count = advantages.shape
        log_probs = log_probs.view(step_count, sequence_count, agent_count).transpose(0, 1)
        return samples | {".old_log_prob": log_probs.contiguous()}

    def _prepare_demonstration(self, demonstration: Demonstration | None) -> dict[str, Samples]:
        if demonstration is None:
            return {}
        inputs = {VECTOR: demonstration.observations[:, None]}
        samples = {}
        for name, indices in self._stack_indices.items():
            arrays = _select_actor_arrays(indices, inputs, demonstration.actions[:, None])
            samples[name] = _take_rows(self._to_samples(self._actor_stacks[name], arrays), None)
        return samples

    def _to_samples(self, stack: NetworkStack, arrays: dict[str, Array]) -> Samples:
        samples = {name: self.to_tensor(values) for name, values in arrays.items()}
        return samples | {VECTOR: stack.prepare_inputs(samples[VECTOR])}


def _create_critics(
    task: Task, policy_indices: dict[str, PolicyIndices], recipe: PPORecipe
) -> dict[str, Critic]:
    """Create one critic on the joint observation, as in MAPPO, or one for each policy.

    A per-agent critic reads its agent's observation, the progress and the automaton state that the
    actor is not given. Its cost does not grow with the team.
    """
    layout, architecture = task.layout, replace(recipe.architecture, use_lstm=False)

    def create_critic(selector: ObservationSelector, head_indices: list[int]) -> Critic:
        output_size = len(head_indices) // len(selector.columns)
        network = create_network(task, selector, output_size, architecture, output_gain=1.0)
        return Critic(network, selector, head_indices)

    if recipe.critic == "centralized":
        images = {name: [name] for name in layout.image_spaces}
        selector = ObservationSelector(np.arange(layout.space.shape[0])[None], images)
        return {"team": create_critic(selector, list(range(count_value_heads(task, recipe))))}
    critics = {}
    for name, indices in policy_indices.items():
        extra_columns = [
            [layout.progress_column, *layout.views[agent].withheld_columns]
            for agent in indices.agents
        ]
        selector = replace(
            indices.selector, columns=np.hstack([indices.selector.columns, extra_columns])
        )
        critics[name] = create_critic(selector, list(map(task.agents.index, indices.agents)))
    return critics


def _select_inputs(selector: ObservationSelector, inputs: Observation) -> dict[str, Array]:
    shape = inputs[VECTOR].shape[:2]
    selected = selector(merge_leading_axes(inputs))
    return {name: values.reshape(*shape, *values.shape[1:]) for name, values in selected.items()}


def _select_actor_arrays(
    indices: PolicyIndices, inputs: Observation, flat_actions: Array
) -> dict[str, Array]:
    arrays = _select_inputs(indices.selector, inputs)
    arrays[".action"] = flat_actions.take(indices.action_columns, axis=2)
    if indices.mask_columns is not None:
        arrays[".mask"] = inputs[VECTOR].take(indices.mask_columns, axis=2)
    return arrays


def _take_rows(samples: Samples, sequence_indices: Tensor | None) -> Samples:
    """Return these sequences, or all, as network rows: steps x sequences x agents, flattened."""
    if sequence_indices is not None:
        samples = {key: values.index_select(0, sequence_indices) for key, values in samples.items()}
    return {key: values.transpose(0, 1).flatten(0, 2) for key, values in samples.items()}
