"""The part of an algorithm that holds the networks and takes gradient steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hyprl_envs import Array, Task

from ..collection.calibration import InputScaling
from ..policies.actor import Actor, TorchPolicy, copy_to_numpy, get_weights, load_weights
from ..policies.indices import ObservationSelector, compute_policy_indices
from ..policies.networks import Network
from ..policies.policy import MLPPolicy, Policy
from ..recipe import NetworkRecipe
from .optimizer import Adam

State = dict[str, Any]  # nested JSON values and arrays
TrainBatch = dict[str, Array]  # several learners split every array along its first axis
NetworksByName = dict[str, tuple[nn.Module, ObservationSelector]]  # each with its inputs

ADAM_EPSILON = 1e-5  # PPO's standard value, which damps steps where gradients have vanished


@dataclass(frozen=True)
class UpdateConfig:
    lr: float


class UpdateResult(NamedTuple):
    metrics: dict[str, float]  # always includes "loss"
    policies: dict[str, Policy]


class Learner(ABC):
    """It keeps only the task's shapes, so a remote learner can close its env."""

    def __init__(
        self,
        task: Task,
        recipe: NetworkRecipe,
        actors: Mapping[str, Actor],
        device: torch.device | None = None,
        average_gradients: Callable[[Sequence[Tensor]], Sequence[Tensor]] | None = None,
    ) -> None:
        """`average_gradients` averages over several learners."""
        self.recipe, self.actors, self.device = recipe, dict(actors), device
        self.indices = compute_policy_indices(task)
        self._average_gradients = average_gradients
        self.trained_names = [
            name for name in actors if name in (recipe.policies_to_train or actors)
        ]
        self.networks: NetworksByName = {
            f"actor {name}": (actor, self.indices[name].selector) for name, actor in actors.items()
        }
        for name, (network, selector) in self.create_auxiliary_networks(task).items():
            self.networks[name] = network.to(device), selector
        self.parameters = self.collect_parameters()
        self.optimizer = Adam(self.parameters, recipe.lr, ADAM_EPSILON)

    @abstractmethod
    def create_auxiliary_networks(self, task: Task) -> NetworksByName:
        """Create the networks other than the actors, such as critics."""

    def collect_parameters(self) -> list[Tensor]:
        """Return the parameters to optimize."""
        actors = [self.actors[name] for name in self.trained_names]
        return [parameter for actor in actors for parameter in actor.parameters()]

    @abstractmethod
    def train_on_batch(self, batch: TrainBatch, config: Any) -> dict[str, float]:
        """Take the gradient steps for one batch, and return the metrics."""

    def update(self, batch: TrainBatch, config: UpdateConfig) -> UpdateResult:
        self.optimizer.lr = config.lr
        metrics = self.train_on_batch(batch, config)
        # The last step can overflow the weights although its loss was finite.
        if not torch.nn.utils.get_total_norm(self.parameters).isfinite():
            metrics["loss"] = np.nan
        return UpdateResult(metrics, self.export_policies())

    def export_policies(self) -> dict[str, Policy]:
        return {name: actor.export_policy() for name, actor in self.actors.items()}

    def take_gradient_step(self, loss: Tensor) -> None:
        gradients: Sequence[Tensor] = torch.autograd.grad(
            loss, self.parameters, materialize_grads=True
        )
        if self._average_gradients:
            gradients = self._average_gradients(gradients)
        if self.recipe.grad_clip:
            norm_ratio = torch.nn.utils.get_total_norm(gradients) / self.recipe.grad_clip
            gradients = [gradient / norm_ratio.clamp(min=1) for gradient in gradients]
        self.optimizer.step(gradients)

    def set_input_scaling(self, scaling: InputScaling) -> None:
        for network, selector in self.networks.values():
            if isinstance(network, Network):
                network.set_input_scaling(
                    scaling.scale[selector.columns].mean(axis=0),
                    scaling.shift[selector.columns].mean(axis=0),
                    [
                        max(scaling.image_maxima[source] for source in sources)
                        for sources in selector.images.values()
                    ],
                )

    def load_weights(self, policies: Mapping[str, Policy]) -> None:
        """Copy stored policies' weights into the actors."""
        for name, policy in policies.items():
            actor = self.actors[name]
            if isinstance(policy, MLPPolicy) and isinstance(actor, Network):
                actor.load_mlp_weights(policy)
            elif isinstance(policy, TorchPolicy):
                load_weights(actor, policy.to_tensors())

    def get_state(self) -> State:
        return {
            "networks": {
                name: get_weights(network) for name, (network, _) in self.networks.items()
            },
            "adam": {
                key: list(map(copy_to_numpy, tensors))
                for key, tensors in self.optimizer.state.items()
            },
        }

    def set_state(self, state: State) -> None:
        """A critic or an optimizer state whose shapes differ from the stored ones is not loaded."""
        for name, (network, _) in self.networks.items():
            weights = state["networks"].get(name, {})
            has_same_shapes = all(
                np.shape(weights.get(key)) == tensor.shape
                for key, tensor in network.state_dict().items()
            )
            if has_same_shapes or network in self.actors.values():
                load_weights(network, weights)
        stored_shapes = [array.shape for array in state["adam"]["exp_avg"]]
        if stored_shapes == [parameter.shape for parameter in self.parameters]:
            for key, tensors in self.optimizer.state.items():
                for tensor, stored in zip(tensors, state["adam"][key], strict=True):
                    tensor.copy_(torch.tensor(stored).view_as(tensor))

    def to_tensor(self, array: Array) -> Tensor:
        # Arrays from Ray's object store are read-only, which torch does not support.
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self.device)
