"""Operations on actions of any Gymnasium space: validation, unbatching, masks and idle actions.

A flat mask has one Boolean for each choice of each discrete component, in the space's order.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from operator import le
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from .simulator import Array

MASK = "action_mask"  # the key that PettingZoo and Gymnasium use in observations and infos
UNCONSTRAINED_BIT = 2  # in Gymnasium's mask of a MultiBinary space, a bit that may be 0 or 1

Space = spaces.Space[Any]


def get_subspaces(space: Space) -> dict[Any, Space] | None:
    """Return the subspaces of a Dict or a Tuple by key or index, or None for another space."""
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return None


def _join_parts(space: Space, parts: dict[Any, Any]) -> Any:
    return parts if isinstance(space, spaces.Dict) else tuple(parts.values())


class ActionValidator:
    """Checks the actions of one space. Its bounds are read once, since it runs at every step."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._choices: range | None = None
        self._bounds: tuple[list[float], list[float]] | None = None
        self._subspace_validators: dict[Any, ActionValidator] | None = None
        if isinstance(space, spaces.Discrete):
            self._choices = range(int(space.start), int(space.start) + int(space.n))
        elif type(space) is spaces.Box:
            self._bounds = space.low.ravel().tolist(), space.high.ravel().tolist()
        elif (subspaces := get_subspaces(space)) is not None:
            self._subspace_validators = {key: ActionValidator(s) for key, s in subspaces.items()}

    def to_batch(self, action: Any) -> Any:
        """Return `action` as a batch of one. Raise ValueError if it is not in the space."""
        space, choices = self._space, self._choices
        if choices is not None:
            batch = np.array([action])
            if batch.shape == (1,) and batch.dtype.kind in "iu" and batch.item() in choices:
                return batch
            raise ValueError(f"Give an integer from {choices[0]} to {choices[-1]}.")
        if (validators := self._subspace_validators) is not None:
            parts = dict(enumerate(action)) if isinstance(action, tuple | list) else action
            if not isinstance(parts, Mapping) or parts.keys() != validators.keys():
                raise ValueError(f"Give one part for each of {space}.")
            batches = {key: validator.to_batch(parts[key]) for key, validator in validators.items()}
            return _join_parts(space, batches)
        if space.shape is None:  # Text, Graph and other spaces whose elements are not arrays
            batch = np.empty(1, object)
            batch[0] = action
            is_valid = action in space
        else:
            batch = np.array([action])
            is_valid = self._contains(batch)
        if not is_valid:
            raise ValueError(f"Give an element of {space}.")
        return batch

    def _contains(self, batch: Array) -> bool:
        """Return True if the space contains the action after a lossless or float-to-float cast."""
        space: Any = self._space
        is_float_space = space.dtype.kind == "f"
        if batch.dtype.kind not in ("biuf" if is_float_space else "biu"):
            return False
        cast_batch = batch.astype(space.dtype, copy=False)
        if not is_float_space and not np.array_equal(cast_batch, batch):
            return False
        if self._bounds is None:
            return cast_batch[0, ...] in space
        (low, high), values = self._bounds, cast_batch.ravel().tolist()
        is_in_bounds = all(map(le, low, values)) and all(map(le, values, high))
        return is_in_bounds and batch.shape[1:] == space.shape


def unbatch_actions(space: Space, batch: Any) -> Sequence[Any]:
    """Return the rows of `batch`, each as an element of `space`."""
    if isinstance(space, spaces.Discrete):
        return batch.tolist()  # type: ignore[no-any-return]
    if isinstance(space, spaces.Box):
        batch = batch.astype(space.dtype)
        return list(map(batch.__getitem__, range(len(batch))))  # faster than array iteration
    if (subspaces := get_subspaces(space)) is not None:
        columns = [unbatch_actions(subspace, batch[key]) for key, subspace in subspaces.items()]
        rows = zip(*columns, strict=True)
        return [_join_parts(space, dict(zip(subspaces, row, strict=True))) for row in rows]
    return list(batch if space.shape is None else batch.astype(space.dtype))


def get_choice_counts(space: Space) -> list[int]:
    """Return the number of choices of each discrete component of `space`."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return [int(count) for count in space.nvec.flat]
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(np.prod(space.shape))
    subspaces = get_subspaces(space) or {}
    return [count for subspace in subspaces.values() for count in get_choice_counts(subspace)]


def flatten_mask(space: Space, mask: Any) -> Array:
    """Return a flat mask, given None, a flat mask or one in the format of `space.sample`."""
    width = sum(get_choice_counts(space))
    if mask is None:
        return np.ones(width, bool)
    subspaces = get_subspaces(space)
    if subspaces is not None and (isinstance(mask, Mapping) or not np.isscalar(mask[0])):
        return np.concatenate(
            [flatten_mask(subspace, mask[key]) for key, subspace in subspaces.items()]
        )
    entries = _flatten_nested(mask)
    if isinstance(space, spaces.MultiBinary) and 2 * len(entries) == width:
        return np.stack([entries != 1, entries != 0], axis=1).ravel()
    if len(entries) != width:
        raise ValueError(f"it has {len(entries)} entries, where {space} has {width} choices")
    return entries != 0  # type: ignore[no-any-return]


def _flatten_nested(nested: Any) -> Array:
    if isinstance(nested, tuple | list) and not np.isscalar(nested[0]):
        return np.concatenate([_flatten_nested(part) for part in nested])
    return np.asarray(nested).ravel()


def unflatten_mask(space: Space, flat_mask: Array) -> Any:
    """Return `flat_mask` in the format that `space.sample` takes."""
    if isinstance(space, spaces.Discrete):
        return flat_mask.astype(np.int8)
    if isinstance(space, spaces.MultiBinary):
        allows_zero, allows_one = flat_mask.reshape(-1, 2).T
        bits = np.where(allows_zero & allows_one, UNCONSTRAINED_BIT, allows_one)
        return bits.astype(np.int8).reshape(space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        rows = [spaces.MultiDiscrete(n) if n.ndim else spaces.Discrete(n) for n in space.nvec]
        space = spaces.Tuple(rows)
    if (subspaces := get_subspaces(space)) is None:
        return None
    widths = [sum(get_choice_counts(subspace)) for subspace in subspaces.values()]
    flat_masks = np.split(flat_mask, np.cumsum(widths)[:-1])
    masks = map(unflatten_mask, subspaces.values(), flat_masks)
    return _join_parts(space, dict(zip(subspaces, masks, strict=True)))


def make_idle_actions(space: Space, num_envs: int, mask: Array | None) -> Any:
    """Return a batch of the action nearest to 0. `mask` applies to a Discrete space only."""
    if not isinstance(space, spaces.Discrete):
        batch = create_empty_array(space, num_envs)
        return concatenate(space, [_make_idle_action(space)] * num_envs, batch)
    if mask is None:
        return np.full(num_envs, _make_idle_action(space))
    actions = int(space.start) + np.arange(int(space.n))
    return actions[np.where(mask, np.abs(actions), np.inf).argmin(axis=1)]


def _make_idle_action(space: Space) -> Any:
    """Return the element of `space` nearest to 0, or a fixed sample if it is not numeric."""
    match space:
        case spaces.Discrete():
            return min(max(0, int(space.start)), int(space.start) + int(space.n) - 1)
        case spaces.MultiDiscrete():
            return np.clip(0, space.start, space.start + space.nvec - 1)
        case spaces.Box():
            return np.clip(0, space.low, space.high).astype(space.dtype)
        case spaces.MultiBinary():
            return np.zeros(space.shape, space.dtype)
        case spaces.Tuple():
            return tuple(map(_make_idle_action, space.spaces))
        case spaces.Dict():
            return {key: _make_idle_action(subspace) for key, subspace in space.spaces.items()}
    seeded_space = deepcopy(space)
    seeded_space.seed(0)
    return seeded_space.sample()
