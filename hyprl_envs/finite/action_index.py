"""Integer indices for the actions of one agent and for joint actions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ..world import Array
from .limits import SearchLimitError, UnsearchableError, format_count, iterate_chunks

MAX_JOINT_ACTIONS = 2**62  # a joint action's index is a 64-bit integer
MAX_EXPANDED_ACTIONS = 2_000_000  # joint actions from one state, which are in memory together
EXPANSION_CHUNK_SIZE = 2**17


class ActionIndex:
    """Indexes one agent's actions from 0.

    An action has one or more components. A flat array, such as a mask or a policy's output, has
    `flat_size` columns: one for each value of each component.
    """

    def __init__(self, agent: str, space: spaces.Space[Any]) -> None:
        match space:
            case spaces.Discrete():
                self._starts, sizes = np.array(space.start), np.array(space.n)
            case spaces.MultiDiscrete():
                self._starts, sizes = space.start, space.nvec
            case spaces.MultiBinary():
                self._starts, sizes = np.zeros(space.shape, int), np.full(space.shape, 2)
            case _:
                kind = "continuous" if isinstance(space, spaces.Box) else type(space).__name__
                raise UnsearchableError(
                    f"'{agent}' has {kind} actions, and a search needs Discrete, MultiDiscrete "
                    "or MultiBinary ones"
                )
        self._component_sizes: list[int] = sizes.ravel().tolist()
        self.count = math.prod(self._component_sizes)
        self.flat_size = sum(self._component_sizes)

    def decode(self, indices: Array) -> Array:
        """Return the actions with these indices, as elements of the action space."""
        components = np.column_stack(np.unravel_index(indices, self._component_sizes))
        actions: Array = components.reshape(-1, *self._starts.shape) + self._starts.astype(int)
        return actions

    def encode(self, actions: Array) -> Array:
        components = (np.asarray(actions, int) - self._starts).reshape(len(actions), -1)
        return np.asarray(np.ravel_multi_index(tuple(components.T), self._component_sizes))

    def split_components(self, flat: Array) -> list[Array]:
        return np.split(flat, np.cumsum(self._component_sizes)[:-1], axis=1)

    def multiply_components(self, flat: Array) -> Array:
        """Return batch x actions: for each action, the product of its components' entries."""
        product, *components = self.split_components(flat)
        for component in components:
            product = (product[:, :, None] * component[:, None]).reshape(len(flat), -1)
        return product


class WeightedActions(NamedTuple):
    """Joint actions from a batch of states."""

    origins: Array  # the position of each one's state in the batch
    joint_actions: Array
    weights: Array


class JointActionIndex:
    """Indexes the joint actions that are executed, which is after any slip.

    A graph then needs one transition for each executed joint action, and not one for each pair of
    a selected and an executed joint action.
    """

    def __init__(self, action_spaces: Mapping[str, spaces.Space[Any]], slip: float) -> None:
        self.agents, self.slip = list(action_spaces), slip
        self.action_indices = {
            agent: ActionIndex(agent, space) for agent, space in action_spaces.items()
        }
        self.shape = tuple(index.count for index in self.action_indices.values())
        self.count = math.prod(self.shape)
        if self.count > MAX_JOINT_ACTIONS or max(self.shape) > MAX_EXPANDED_ACTIONS:
            raise self._make_limit_error(self.count)

    def decode(self, joint_actions: Array) -> dict[str, Array]:
        """Return each agent's batch of actions."""
        indices_by_agent = np.unravel_index(joint_actions, self.shape)
        return {
            agent: self.action_indices[agent].decode(indices)
            for agent, indices in zip(self.agents, indices_by_agent, strict=True)
        }

    def decode_sequence(self, joint_actions: Array) -> list[dict[str, Any]]:
        """Return one `{agent: action}` of Python values for each joint action."""
        actions = self.decode(joint_actions)
        return [
            {agent: actions[agent][step].tolist() for agent in self.agents}
            for step in range(len(joint_actions))
        ]

    def apply_slip(self, values: Array, axes: Sequence[int]) -> Array:
        """Mix each of the action axes `axes` with its mean.

        This maps selection probabilities to execution probabilities, and the values of executed
        actions to those of selected ones. Agents slip independently, so each axis is separate.
        """
        if not self.slip:
            return values
        for axis in axes:
            uniform_term = values.sum(axis, keepdims=True, dtype=float)
            uniform_term *= self.slip / values.shape[axis]
            values = values * (1 - self.slip)
            values += uniform_term
        return values

    def get_executable(self, legal_actions: Mapping[str, Array]) -> dict[str, Array]:
        """Return which actions each agent can execute: with slip, the illegal ones too."""
        if not self.slip:
            return dict(legal_actions)
        return {agent: np.ones_like(is_legal) for agent, is_legal in legal_actions.items()}

    def count_executable(self, legal_actions: Mapping[str, Array]) -> float:
        """Return the number of executable joint actions, summed over a batch of states."""
        counts = np.ones(1)
        for is_executable in self.get_executable(legal_actions).values():
            counts = counts * is_executable.sum(axis=1)
        return float(counts.sum())

    def expand(
        self, factors: Mapping[str, Array], weights: Array, threshold: float = 0
    ) -> Iterator[WeightedActions]:
        """Yield, in chunks, the joint actions whose weight is above `threshold`.

        That weight is the state's entry of `weights` times one entry of each agent's `factors`,
        which are batch x actions.
        """
        max_per_state = math.prod(
            int(np.count_nonzero(factor, axis=1).max(initial=1)) for factor in factors.values()
        )
        if max_per_state > MAX_EXPANDED_ACTIONS:
            raise self._make_limit_error(max_per_state)
        for chunk in iterate_chunks(len(weights), EXPANSION_CHUNK_SIZE, max_per_state):
            chunk_weights = weights[chunk]
            origins = np.arange(chunk.start, chunk.stop)
            joint_actions = np.zeros_like(origins)
            for agent, action_count in zip(self.agents, self.shape, strict=True):
                products = chunk_weights[:, None] * factors[agent].take(origins, axis=0)
                kept = np.flatnonzero(products > threshold)
                prefixes, actions = np.divmod(kept, action_count)
                origins = origins[prefixes]
                joint_actions = joint_actions[prefixes] * action_count + actions
                chunk_weights = products.take(kept)
            if origins.size:
                yield WeightedActions(origins, joint_actions, chunk_weights)

    def _make_limit_error(self, count: int) -> SearchLimitError:
        return SearchLimitError(
            f"{len(self.agents)} agents have {format_count(count)} joint actions at a step, "
            f"which exceeds the limit of {MAX_EXPANDED_ACTIONS:,}"
        )
