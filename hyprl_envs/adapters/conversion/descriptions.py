"""Serializes Gymnasium spaces to JSON values, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ...actions import Space
from ...simulator import Array


def describe_space(space: Space) -> dict[str, Any]:
    """Return the same JSON value for `space` in every process."""
    match space:
        case spaces.Box():
            bounds = {"low": _describe_bound(space.low), "high": _describe_bound(space.high)}
            return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
        case spaces.Discrete():
            n, start = int(space.n), int(space.start)
            return {"type": "Discrete", "n": n, "start": start, **_describe_dtype(space)}
        case spaces.MultiDiscrete():
            nvec, start = space.nvec.tolist(), space.start.tolist()
            return {"type": "MultiDiscrete", "nvec": nvec, "start": start, **_describe_dtype(space)}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.array(space.n).tolist()}
        case spaces.Text():
            # `character_list` follows a frozenset's order, which varies with PYTHONHASHSEED.
            charset = "".join(sorted(space.character_set))
            return {"type": "Text", "max_length": space.max_length, "charset": charset}
        case spaces.Dict():
            pairs = [[key, describe_space(subspace)] for key, subspace in space.spaces.items()]
            return {"type": "Dict", "spaces": pairs}
        case spaces.Tuple() | spaces.OneOf():
            space_type = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            return {
                "type": space_type,
                "spaces": [describe_space(subspace) for subspace in space.spaces],
            }
    raise ValueError(
        f"a {type(space).__name__} space is not supported. Wrap the env so that its spaces are "
        "Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of these. "
        "For actions, use gymnasium.wrappers.TransformAction or supersuit.action_lambda_v1."
    )


def build_space(description: Mapping[str, Any]) -> Space:
    """Build the described space. A Text space keeps the description's order of characters."""
    arguments = dict(description)
    match space_type := arguments.pop("type"):
        case "Box":
            shape, dtype = tuple(arguments["shape"]), np.dtype(arguments["dtype"])
            low, high = (np.array(arguments[key], dtype) for key in ("low", "high"))
            low, high = (np.broadcast_to(bound, shape).copy() for bound in (low, high))
            return spaces.Box(low, high, shape, dtype.type)
        case "Dict":
            return spaces.Dict(
                [(key, build_space(subspace)) for key, subspace in arguments["spaces"]]
            )
        case "Tuple" | "OneOf":
            arguments["spaces"] = [build_space(subspace) for subspace in arguments["spaces"]]
        case "Discrete" | "MultiDiscrete" if "dtype" in arguments:
            arguments["dtype"] = np.dtype(arguments["dtype"]).type
        case "Discrete" | "MultiDiscrete" | "MultiBinary" | "Text":
            pass
        case _:
            raise ValueError(f"unknown type of space {space_type!r}.")
    return getattr(spaces, space_type)(**arguments)  # type: ignore[no-any-return]


def _describe_dtype(space: Space) -> dict[str, str]:
    """Return the "dtype" entry of a discrete space, which is omitted for the default, int64."""
    return {} if space.dtype == np.int64 else {"dtype": str(space.dtype)}


def _describe_bound(values: Array) -> Any:
    """Return a scalar if all entries are equal. JSON has no infinity, so that becomes a string."""
    if values.size and (values == values.flat[0]).all():
        values = np.array(values.flat[0])
    return (values if np.isfinite(values).all() else values.astype(str)).tolist()
