"""Self-imitation and distillation of the best trajectory of a deterministic env."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from hyprl_envs import VECTOR, Array, Task

from ..control.optimizer import Adam
from ..data.rollout import Trajectory
from ..policies.architecture import Architecture
from ..policies.indices import PolicyIndices, compute_policy_indices, merge_leading_axes
from ..policies.joint_policy import JointPolicy
from ..policies.networks import Network
from ..policies.policy import MLPPolicy, Policy
from ..policies.runner import PolicyRunner

MAX_DISTILLATION_STEPS = 500  # a trajectory that can be fitted needs far fewer
DISTILLATION_LR = 0.01
LOGIT_MARGIN = 0.5  # of the target action over all others, well above rounding errors


@dataclass(frozen=True)
class Demonstration:
    """An episode's joint observation vectors and flat actions, by step."""

    observations: Array
    actions: Array


class SelfImitation:
    """Holds the best trajectory as a demonstration, and distills each one once."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.demonstration: Demonstration | None = None
        self._score: tuple[float, float] | None = None
        self._is_distilled = False

    def is_current(self, trajectory: Trajectory) -> bool:
        return self._score == trajectory.score

    def set_trajectory(
        self, trajectory: Trajectory, policy: JointPolicy, rng: np.random.Generator
    ) -> None:
        self.demonstration = _replay_actions(self._task, policy, trajectory.actions, rng)
        self._score, self._is_distilled = trajectory.score, False

    def distill_policy(self, joint_policy: JointPolicy) -> JointPolicy | None:
        """Return a copy fitted to the demonstration, or None if that has been done before."""
        if self._is_distilled or not self.demonstration:
            return None
        self._is_distilled, indices = True, compute_policy_indices(self._task)
        fitted_policies = {
            name: _fit_mlp(policy, indices[name], self.demonstration)
            for name, policy in joint_policy.policies.items()
            if isinstance(policy, MLPPolicy)
        }
        return joint_policy.with_policies(fitted_policies)


def _replay_actions(
    task: Task, policy: JointPolicy, flat_actions: Array, rng: np.random.Generator
) -> Demonstration | None:
    """Return the observations along `flat_actions`, or None if the episode ends before them."""
    runner, observations = PolicyRunner(policy, task, 1, rng), []
    with closing(task.make_vector_env(1, rng)) as env:
        for flat_action in flat_actions:
            if task.is_done(env.status)[0]:
                return None
            observations.append(env.observation[VECTOR][0])
            env.step(runner.unflatten_actions(flat_action[None]))
    return Demonstration(np.array(observations), flat_actions.astype(np.float32))


def _fit_mlp(policy: MLPPolicy, indices: PolicyIndices, demonstration: Demonstration) -> Policy:
    """Return a copy of `policy`, trained until its greedy actions are the demonstration's."""
    observations = merge_leading_axes(indices.selector({VECTOR: demonstration.observations}))
    inputs = {VECTOR: torch.from_numpy(observations[VECTOR])}
    targets = torch.tensor(demonstration.actions[:, indices.action_columns]).flatten(0, 1).long()
    architecture = Architecture(policy.hidden_sizes, policy.activation)
    network = Network(inputs[VECTOR].shape[1], {}, indices.distribution.output_size, architecture)
    network.load_mlp_weights(policy)
    optimizer = Adam(network.parameters(), DISTILLATION_LR)
    for _ in range(MAX_DISTILLATION_STEPS):
        outputs, _ = network.forward(inputs, torch.empty(0))
        pairs = [
            (outputs[:, component.output_slice], targets[:, component.action_slice.start])
            for component in indices.distribution.components
        ]
        if all(_has_margin(logits, actions) for logits, actions in pairs):
            break
        loss = torch.stack([functional.cross_entropy(*pair) for pair in pairs]).sum()
        optimizer.step(torch.autograd.grad(loss, optimizer.parameters))
    return network.export_policy()


def _has_margin(logits: torch.Tensor, actions: torch.Tensor) -> bool:
    margins = LOGIT_MARGIN * functional.one_hot(actions, logits.shape[1])
    return torch.equal((logits - margins).argmax(1), actions)
