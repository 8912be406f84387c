"""Encodes an agent's raw observations as a policy's inputs: a vector, images and a mask."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...actions import MASK, Space, flatten_mask, get_choice_counts, get_subspaces
from ...observation import VECTOR
from ...simulator import Array
from ..interfaces.env_adapter import HAS_TURN
from .descriptions import build_space, describe_space

MAX_ONE_HOT_WIDTH = 2**24
MIN_IMAGE_SIDE = 5  # a smaller grid is too small for the convolutions
MAX_PIXEL_VALUE = 255

PartPath = tuple[Any, ...]  # the keys and indices that lead to a part of an observation


class Encoded(NamedTuple):
    """A batch of encoded observations, in the format of a `TimeStep`."""

    vector: Array
    images: dict[str, Array]
    mask: Array | None


@dataclass(frozen=True)
class ImageFormat:
    """Converts a batch of images to uint8, with the channels last."""

    axes: tuple[int, ...]  # of a batch, in the order: sub-env, row, column, and any channels
    low: float
    scale: float

    @classmethod
    def from_space(cls, space: Space) -> "ImageFormat | None":
        """Return the format of a grid of pixels, or of channels whose range fits in a byte."""
        if not isinstance(space, spaces.Box) or not space.low.size:
            return None
        shape, low = space.shape, float(space.low.min())
        value_range, is_uint8 = float(space.high.max()) - low, space.dtype == np.uint8
        if len(shape) == 3:
            is_channels_first = shape[0] < MIN_IMAGE_SIDE or shape[0] != shape[1] == shape[2]
            axes: tuple[int, ...] = (0, 2, 3, 1) if is_channels_first else (0, 1, 2, 3)
        elif len(shape) in (2, 4) and is_uint8 and value_range == MAX_PIXEL_VALUE:
            axes = (0, 1, 2) if len(shape) == 2 else (0, 2, 3, 1, 4)  # greyscale, or stacked frames
        else:
            return None
        shorter_side = min(shape[axis - 1] for axis in axes[1:3])
        if shorter_side < MIN_IMAGE_SIDE or not 0 < value_range <= MAX_PIXEL_VALUE:
            return None
        return cls(axes, 0, 1) if is_uint8 else cls(axes, low, MAX_PIXEL_VALUE // value_range)

    def convert_images(self, batch: Array) -> Array:
        if batch.dtype != np.uint8 or self.low or self.scale != 1:
            levels = (batch.astype(np.float32) - self.low) * self.scale
            batch = levels.round().clip(0, MAX_PIXEL_VALUE).astype(np.uint8)
        batch = batch.transpose(self.axes)
        return np.ascontiguousarray(batch.reshape(*batch.shape[:3], -1))


def describe_observation(
    observation_space: Space, action_space: Space, masked: bool, flat: bool
) -> dict[str, Any]:
    """Return the JSON description for an `Encoder`. `masked` is True if infos may have a mask."""
    _validate_observation_space(observation_space)
    has_mask = masked or (
        isinstance(observation_space, spaces.Dict) and MASK in observation_space.spaces
    )
    applies_mask = has_mask and not flat and bool(get_choice_counts(action_space))
    return {
        "observation": describe_space(observation_space),
        "masked_actions": describe_space(action_space) if applies_mask else None,
        "flat": flat,
    }


def make_default_observation(space: Space) -> Any:
    """Return a constant observation that can be encoded, with the values nearest to zero."""
    match space:
        case spaces.Dict():
            return {key: make_default_observation(part) for key, part in space.spaces.items()}
        case spaces.Tuple():
            return tuple(map(make_default_observation, space.spaces))
        case spaces.OneOf():
            return 0, make_default_observation(space.spaces[0])
        case spaces.Box():
            return np.clip(np.zeros_like(space.low), space.low, space.high)
        case spaces.Discrete() | spaces.MultiDiscrete():
            return space.start
        case spaces.MultiBinary():
            return np.zeros(space.shape, np.int8)
    return ""  # of a Text space


def _validate_observation_space(space: Space) -> None:
    """Raise a ValueError that names the first part of `space` with no encoding, and a remedy."""
    causes = {
        path: cause
        for path, part in _walk_leaves(space, ())
        if (cause := _explain_unsupported(part))
    }
    if not causes:
        return
    path, cause = next(iter(causes.items()))
    remedy = (
        "Convert it to a Box, Discrete, MultiDiscrete, MultiBinary or Text space, with "
        "gymnasium.wrappers.TransformObservation(env, function, new_space) or, in a PettingZoo "
        "env, supersuit.observation_lambda_v0(env, function, space_function)."
    )
    if isinstance(space, spaces.Dict):
        unsupported_keys = {part_path[0] for part_path in causes}
        if kept_keys := [key for key in space.spaces if key not in unsupported_keys]:
            remedy += (
                " If the policy does not need it, a single-agent env can drop it with "
                f"gymnasium.wrappers.FilterObservation(env, {kept_keys})."
            )
    subscripts = "".join(f"[{key!r}]" for key in path)
    raise ValueError(f"observation{subscripts} cannot be encoded: {cause}. {remedy}")


def _explain_unsupported(space: Space) -> str | None:
    """Return why `space`, which is no Dict or Tuple, has no encoding. Return None if it has one."""
    space_type = type(space).__name__
    if isinstance(space, spaces.Sequence | spaces.Graph):
        return f"its {space_type} space has no fixed size"
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        width = sum(get_choice_counts(space))
        if width > MAX_ONE_HOT_WIDTH:
            return f"its one-hot vector has {width:,} entries, more than {MAX_ONE_HOT_WIDTH:,}"
    elif isinstance(space, spaces.OneOf):
        for alternative in space.spaces:
            for _, part in _walk_leaves(alternative, ()):
                if isinstance(part, spaces.Text):
                    return "Gymnasium cannot flatten a OneOf space that contains Text"
                if cause := _explain_unsupported(part):
                    return cause
    elif not isinstance(space, spaces.Box | spaces.MultiBinary | spaces.Text):
        return f"its space, {type(space).__module__}.{space_type}, is not one of Gymnasium's own"
    return None


class Encoder:
    """Depends only on a description, so that a stored policy can encode without the env."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.description = description
        action_description = description["masked_actions"]
        self._masked_action_space = build_space(action_description) if action_description else None
        self._vector_parts: dict[PartPath, Space] = {}
        self._image_parts: dict[PartPath, tuple[Space, ImageFormat]] = {}
        for path, space in _walk_leaves(build_space(description["observation"]), ()):
            if self._masked_action_space is not None and path[:1] == (MASK,):
                continue
            if not description["flat"] and (image_format := ImageFormat.from_space(space)):
                self._image_parts[path] = space, image_format
            else:
                self._vector_parts[path] = space
        boxes: list[Any] = [spaces.flatten_space(space) for space in self._vector_parts.values()]
        low = np.concatenate([[], *(box.low for box in boxes)]).astype(np.float32)
        high = np.concatenate([[], *(box.high for box in boxes)]).astype(np.float32)
        #: The vector's space.
        self.space = spaces.Box(low, high)
        self._width = len(low)
        counts = np.array(
            get_choice_counts(self._masked_action_space)
            if self._masked_action_space is not None
            else [],
            int,
        )
        self._mask_offsets, self._mask_width = np.cumsum(counts) - counts, counts.sum()

    @property
    def masked(self) -> bool:
        return self._masked_action_space is not None

    def get_text_columns(self) -> list[tuple[slice, str]]:
        """Return the slice of the vector and the charset of each Text part, in column order.

        A column holds its character's index in the charset, or `len(set(charset))` as padding.
        """
        text_columns, start = [], 0
        for space in self._vector_parts.values():
            stop = start + spaces.flatdim(space)
            if isinstance(space, spaces.Text):
                text_columns.append((slice(start, stop), "".join(space.character_list)))
            start = stop
        return text_columns

    def encode(self, observation: Any, info: Mapping[str, Any] | None = None) -> Encoded:
        """Encode one raw observation as a batch of one."""
        return self.encode_batch([observation], [info or {}])

    def encode_batch(self, observations: Any, infos: Sequence[Mapping[str, Any]]) -> Encoded:
        """Encode a list of raw observations or, if there is no mask, a batch from VMAS."""
        try:
            vectors, images = [], {}
            for path, space in self._vector_parts.items():
                values = _select_part(path, observations) if path else observations
                if not isinstance(space, spaces.Box):
                    values = [spaces.flatten(space, value) for value in values]
                vector = np.array(values, np.float32)
                vectors.append(vector if vector.ndim == 2 else vector.reshape(len(values), -1))
            for path, (space, image_format) in self._image_parts.items():
                batch = _stack_images(space, _select_part(path, observations))
                images[_get_image_name(path)] = image_format.convert_images(batch)
            if len(vectors) != 1:
                vector = np.hstack([np.empty((len(infos), 0), np.float32), *vectors])
            if vector.shape != (len(infos), self._width):
                vector = vector.reshape(len(infos), self._width)
        except (LookupError, TypeError, ValueError) as error:
            space = build_space(self.description["observation"])
            raise ValueError(
                f"an observation does not fit its space, {space}: {error}. Make the two agree."
            ) from error
        mask = (
            None
            if self._masked_action_space is None
            else self._encode_masks(self._masked_action_space, observations, infos)
        )
        return Encoded(vector, images, mask)

    def _encode_masks(
        self, action_space: Space, observations: Sequence[Any], infos: Sequence[Mapping[str, Any]]
    ) -> Array:
        masks = np.zeros((len(infos), self._mask_width), bool)
        for row, (observation, info) in enumerate(zip(observations, infos, strict=True)):
            if info.get(HAS_TURN, True):
                in_observation = isinstance(observation, Mapping) and MASK in observation
                mask = observation[MASK] if in_observation else info.get(MASK)
                try:
                    masks[row] = flatten_mask(action_space, mask)
                except (LookupError, TypeError, ValueError) as error:
                    raise ValueError(f"the {MASK} does not fit the actions: {error}.") from error
        # A component with no legal choice gets exactly one, so that it has no policy gradient.
        offsets = self._mask_offsets
        masks[:, offsets] |= ~np.logical_or.reduceat(masks, offsets, axis=1)
        return masks


def _walk_leaves(space: Space, path: PartPath) -> Iterator[tuple[PartPath, Space]]:
    if (subspaces := get_subspaces(space)) is None:
        yield path, space
        return
    for key, subspace in subspaces.items():
        yield from _walk_leaves(subspace, (*path, key))


def _select_part(path: PartPath, observations: Any) -> Any:
    for key in path:
        is_batched = isinstance(observations, dict)
        observations = observations[key] if is_batched else [row[key] for row in observations]
    return observations


def _stack_images(space: Space, values: Sequence[Any]) -> Array:
    batch = np.array(values)
    if batch.shape[1:] != space.shape:
        raise ValueError(f"an image has the shape {batch.shape[1:]}")
    return batch


def _get_image_name(path: PartPath) -> str:
    name = ".".join(map(str, path))
    return name if name not in ("", VECTOR) else f"{name} image".lstrip()
