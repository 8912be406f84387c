"""A Gymnasium action space as a distribution: a categorical or a Gaussian for each component.

A network's *outputs* are logits, or means followed by log standard deviations, for each component
in order, as in RLlib. A *flat action* has a zero-based index for each discrete component, and a
normalized value for each continuous one, where -1 and 1 map to the ends of its range.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from hyprl_envs import Array

MASKED_LOGIT = -1e9  # finite, so that a masked action's entropy term is 0 and not NaN
MAX_ACTION_RANGE = 1e9  # a wider Box, such as one up to finfo(float32).max, counts as unbounded

# For each Box of a space, the arrays of actions to which the flat actions -1 and 1 map.
ActionRanges = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class ActionComponent:
    """One choice among `size` actions, or `size` real numbers."""

    is_discrete: bool
    size: int
    output_slice: slice
    action_slice: slice
    mask_slice: slice


class ActionDistribution:
    """Samples flat actions from a network's outputs, and converts them to the space's actions."""

    def __init__(self, space: spaces.Space[Any], action_ranges: ActionRanges | None = None) -> None:
        self.space = space
        self.components: list[ActionComponent] = []
        self.output_size = self.action_size = self.mask_size = 0
        boxes = []
        for leaf in _iterate_leaf_spaces(space):
            if isinstance(leaf, spaces.Box):
                boxes.append(leaf)
                self._add_component(is_discrete=False, size=leaf.low.size)
            else:
                for size in _get_discrete_sizes(leaf):
                    self._add_component(is_discrete=True, size=size)
        self.is_discrete = not boxes
        self.is_categorical = self.is_discrete and self.action_size == 1
        self.action_ranges = [
            np.array(bounds, box.dtype)
            for box, bounds in zip(boxes, action_ranges or map(_select_range, boxes), strict=True)
        ]

    def sample_actions(
        self, outputs: Array, mask: Array | None, rng: np.random.Generator | None
    ) -> Array:
        """Return a flat action for each row of `outputs`. With no `rng`, return the modes."""
        actions = np.empty((len(outputs), self.action_size), np.float32)
        for component in self.components:
            parameters = outputs[:, component.output_slice]
            if component.is_discrete:
                if rng:  # the Gumbel-max trick, which needs no softmax
                    noise = rng.standard_exponential(parameters.shape, np.float32)
                    parameters = parameters - np.log(noise + 1e-30)
                logits = _apply_mask(parameters, mask, component)
                actions[:, component.action_slice.start] = logits.argmax(axis=1)
            else:
                means, log_stds = parameters[:, : component.size], parameters[:, component.size :]
                actions[:, component.action_slice] = means
                if rng:
                    noise = rng.standard_normal(means.shape, np.float32)
                    actions[:, component.action_slice] += noise * np.exp(log_stds)
        return actions

    def sample_random_actions(
        self, count: int, mask: Array | None, rng: np.random.Generator
    ) -> Array:
        """Return flat actions that are uniform over legal choices, or standard normal."""
        return self.sample_actions(np.zeros((count, self.output_size), np.float32), mask, rng)

    def compute_probabilities(self, outputs: Array, mask: Array | None, sampling: bool) -> Array:
        """Return the probability of each choice of each component, in the layout of a mask."""
        probabilities = []
        for component in self.components:
            logits = _apply_mask(outputs[:, component.output_slice], mask, component).astype(float)
            if sampling:
                weights = np.exp(logits - logits.max(axis=1, keepdims=True))
                probabilities.append(weights / weights.sum(axis=1, keepdims=True))
            else:
                probabilities.append(np.eye(component.size).take(logits.argmax(axis=1), axis=0))
        return np.hstack(probabilities)

    def unflatten_actions(self, flat_actions: Array) -> Any:
        """Return a batch of the space's actions: an array, or a dict or tuple of arrays."""
        if isinstance(self.space, spaces.Discrete):  # the most common case of the inner loop
            return flat_actions[..., 0].astype(np.intp) + int(self.space.start)
        return _unflatten(self.space, flat_actions, iter(self.action_ranges))[0]

    def _add_component(self, is_discrete: bool, size: int) -> None:
        output_size, action_size, mask_size = (
            (size, 1, size) if is_discrete else (2 * size, size, 0)
        )
        self.components.append(
            ActionComponent(
                is_discrete,
                size,
                slice(self.output_size, self.output_size + output_size),
                slice(self.action_size, self.action_size + action_size),
                slice(self.mask_size, self.mask_size + mask_size),
            )
        )
        self.output_size += output_size
        self.action_size += action_size
        self.mask_size += mask_size


def get_first_action(actions: Any) -> Any:
    """Return the first action of a batch."""
    if isinstance(actions, dict):
        return {key: get_first_action(part) for key, part in actions.items()}
    if isinstance(actions, tuple):
        return tuple(map(get_first_action, actions))
    return actions[0].item() if actions.ndim == 1 and actions.dtype.kind != "f" else actions[0, ...]


def _iterate_leaf_spaces(space: spaces.Space[Any]) -> Iterator[spaces.Space[Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for subspace in space.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _iterate_leaf_spaces(subspace)
        return
    is_float_box = isinstance(space, spaces.Box) and space.low.dtype.kind == "f"
    if not is_float_box and not isinstance(
        space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        raise ValueError(
            f"training cannot take actions from {space}. Wrap the env to use Discrete, "
            "MultiDiscrete, MultiBinary or a float Box, or a Dict or Tuple of them."
        )
    yield space


def _get_discrete_sizes(space: Any) -> list[int]:
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(np.prod(space.shape))
    return list(map(int, np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)))


def _select_range(box: spaces.Box) -> tuple[Array, Array]:
    """Return the bounds; or where one is missing, the legal range of width 2 nearest to 0."""
    is_bounded = box.high.astype(float) - box.low < MAX_ACTION_RANGE
    center = np.clip(0, box.low + 1, box.high - 1)
    return np.where(is_bounded, box.low, center - 1), np.where(is_bounded, box.high, center + 1)


def _apply_mask(logits: Array, mask: Array | None, component: ActionComponent) -> Array:
    if mask is None:
        return logits
    return np.where(mask[:, component.mask_slice] > 0, logits, MASKED_LOGIT)


def _unflatten(space: Any, flat_actions: Array, ranges: Iterator[Array]) -> tuple[Any, Array]:
    """Return the actions in the leading columns of `flat_actions`, and the remaining columns."""
    if isinstance(space, spaces.Dict):
        actions = {}
        for key, subspace in space.items():
            actions[key], flat_actions = _unflatten(subspace, flat_actions, ranges)
        return actions, flat_actions
    if isinstance(space, spaces.Tuple):
        parts = []
        for subspace in space.spaces:
            part, flat_actions = _unflatten(subspace, flat_actions, ranges)
            parts.append(part)
        return tuple(parts), flat_actions
    size = int(np.prod(space.shape))
    values, remaining = flat_actions[:, :size].reshape(-1, *space.shape), flat_actions[:, size:]
    if isinstance(space, spaces.Box):
        low, high = next(ranges)
        values = (low + (values + 1) * (high - low) / 2).clip(space.low, space.high)
    else:
        values = values.astype(np.intp) + getattr(space, "start", 0)
    return values.astype(space.dtype), remaining
