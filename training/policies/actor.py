"""The interface of a trainable torch network, and its wrapper as a `Policy`."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hyprl_envs import Array, Observation

from .policy import Policy, Tensors

TorchObservation = Mapping[str, Tensor]


class Actor(nn.Module, ABC):
    """What a learner needs of a policy's network, whether built in or the user's."""

    state_size = 0
    activation: str | None = None

    @abstractmethod
    def forward(
        self, inputs: TorchObservation, state: Tensor, episode_starts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the outputs and the last state. The input rows are steps x sequences, flattened.

        `state` has a row for each sequence. It is zeroed at `episode_starts` (steps x sequences).
        """

    @abstractmethod
    def to_description(self) -> dict[str, Any]: ...

    def export_policy(self) -> Policy:
        """Return a copy that acts on NumPy arrays."""
        return TorchPolicy(copy.deepcopy(self).cpu())


class TorchPolicy(Policy):
    def __init__(self, actor: Actor) -> None:
        self.actor = actor.eval()
        self.state_size, self.activation = actor.state_size, actor.activation

    def __call__(self, observation: Observation, state: Array) -> tuple[Array, Array]:
        inputs = {name: torch.tensor(values) for name, values in observation.items()}
        with torch.inference_mode():
            outputs, next_state = self.actor(inputs, torch.tensor(state))
        return outputs.numpy(), next_state.numpy()

    def to_description(self) -> dict[str, Any]:
        return self.actor.to_description()

    def to_tensors(self) -> Tensors:
        return get_weights(self.actor)


def get_weights(module: nn.Module) -> Tensors:
    return {name: copy_to_numpy(values) for name, values in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Mapping[str, Array]) -> None:
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


def copy_to_numpy(tensor: Tensor) -> Array:
    return np.array(tensor.numpy(force=True))
