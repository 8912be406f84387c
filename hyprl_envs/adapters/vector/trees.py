"""Operations on trees of arrays: nested dicts, tuples and time steps."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from ...simulator import Array, TimeStep


def map_arrays(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply `function` to the corresponding leaves of trees that have the same structure."""
    trees = (first, *others)
    if isinstance(first, TimeStep):
        names = [field.name for field in fields(TimeStep)]
        subtrees = ([getattr(tree, name) for tree in trees] for name in names)
        return TimeStep(*(map_arrays(function, *parts) for parts in subtrees))
    if isinstance(first, dict):
        return {key: map_arrays(function, *(tree[key] for tree in trees)) for key in first}
    if isinstance(first, tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(*trees, strict=True))
    return None if first is None else function(*trees)


def take_rows(tree: Any, rows: Array | list[int]) -> Any:
    return map_arrays(lambda values: values[rows], tree)


def concatenate_rows(trees: list[Any], order: Array | slice = slice(None)) -> Any:
    """Concatenate the trees along the first axis, and select the rows `order`."""
    return map_arrays(lambda *parts: np.concatenate(parts)[order], *trees)
