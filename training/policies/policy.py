"""The policy interface, and the policies that need only NumPy: an MLP and a Q-table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from hyprl_envs import VECTOR, Array, Observation

Tensors = dict[str, Array]
Values = TypeVar("Values")

NUMPY_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda values: np.maximum(values, 0, out=values),
    "tanh": lambda values: np.tanh(values, out=values),
}


class Policy(ABC):
    """Maps a batch of observations and recurrent states to outputs and the next states."""

    state_size = 0  # of the recurrent state, which is zero at the start of an episode
    activation: str | None = None  # of the hidden layers; None for a table or a user's module

    @abstractmethod
    def __call__(self, observation: Observation, state: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def to_description(self) -> dict[str, Any]:
        """Return JSON with the policy's `kind`. With its tensors, that defines the policy."""

    @abstractmethod
    def to_tensors(self) -> Tensors: ...


def apply_mlp(
    values: Values,
    layers: Iterable[tuple[Any, Any]],
    linear: Callable[[Values, Any, Any], Values],
    activate: Callable[[Values], Values],
) -> Values:
    """Apply (weight, bias) layers with `activate` between them, in NumPy or in torch."""
    for index, (weight, bias) in enumerate(layers):
        values = linear(activate(values) if index else values, weight, bias)
    return values


@dataclass(frozen=True, eq=False)
class MLPPolicy(Policy):
    layers: list[tuple[Array, Array]]  # each is a weight (outputs x inputs) and a bias
    activation: str = field()

    @property
    def input_size(self) -> int:
        return int(self.layers[0][0].shape[1])

    @property
    def hidden_sizes(self) -> list[int]:
        return [len(bias) for _, bias in self.layers[:-1]]

    def __call__(self, observation: Observation, state: Array) -> tuple[Array, Array]:
        activate = NUMPY_ACTIVATIONS[self.activation]
        return apply_mlp(observation[VECTOR], self.layers, _apply_linear, activate), state

    def to_description(self) -> dict[str, Any]:
        return {"kind": "mlp", "activation": self.activation}

    def to_tensors(self) -> Tensors:
        tensors: Tensors = {}
        for index, (weight, bias) in enumerate(self.layers):
            tensors |= {f"weight.{index}": weight, f"bias.{index}": bias}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], activation: str) -> "MLPPolicy":
        indices = range(sum(name.startswith("weight.") for name in tensors))
        layers = [(tensors[f"weight.{index}"], tensors[f"bias.{index}"]) for index in indices]
        return cls(layers, activation)


def _apply_linear(values: Array, weight: Array, bias: Array) -> Array:
    values = values @ weight.T
    values += bias
    return values


@dataclass(frozen=True, eq=False)
class TabularPolicy(Policy):
    """Q-values by the agent's local state, except at some marked joint states.

    An observation starts with each agent's state as one-hot factors, the agent's own first.
    """

    local_q_values: Array  # an axis for each factor, then the actions
    marked_states: Array  # marks x agents: flat indices into `local_q_values`
    joint_q_values: Array  # marks x actions

    def __call__(self, observation: Observation, state: Array) -> tuple[Array, Array]:
        *factor_sizes, action_count = self.local_q_values.shape
        vectors, agent_count = observation[VECTOR], self.marked_states.shape[1]
        encoded = vectors[:, : agent_count * sum(factor_sizes)].reshape(
            len(vectors), agent_count, -1
        )
        one_hots = np.split(encoded, np.cumsum(factor_sizes[:-1]), axis=2)
        states = np.ravel_multi_index(
            [one_hot.argmax(axis=2) for one_hot in one_hots], factor_sizes
        )
        q_values = self.local_q_values.reshape(-1, action_count)[states[:, 0]]
        for row, joint_state in enumerate(map(tuple, states.tolist())):
            if joint_state in self._q_values_by_marked_state:
                q_values[row] = self._q_values_by_marked_state[joint_state]
        return q_values, state

    def to_description(self) -> dict[str, Any]:
        return {"kind": "table"}

    def to_tensors(self) -> Tensors:
        return {
            "own": self.local_q_values,
            "marks": self.marked_states,
            "joint": self.joint_q_values,
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> "TabularPolicy":
        return cls(tensors["own"], tensors["marks"], tensors["joint"])

    @cached_property
    def _q_values_by_marked_state(self) -> dict[tuple[int, ...], Array]:
        return dict(zip(map(tuple, self.marked_states.tolist()), self.joint_q_values, strict=True))
