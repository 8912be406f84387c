"""Finds an env's time limit in its attributes, its wrappers or its registration."""

import inspect
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

from ...options import MAX_HORIZON

# Names that always count steps take precedence over those that may have another unit.
STEP_LIMIT_NAMES = (
    ("max_cycles",),
    ("max_episode_steps", "max_steps", "episode_limit", "max_episode_length", "max_timesteps"),
)
AMBIGUOUS_LIMIT_NAMES = ("horizon", "time_limit", "episode_length", "max_turns", "max_moves")
INNER_ENV_ATTRIBUTES = ("env", "aec_env", "par_env", "unwrapped", "spec")


def find_time_limit(env: Any) -> int | None:
    return _find_limit(env, (*STEP_LIMIT_NAMES, AMBIGUOUS_LIMIT_NAMES))


def has_step_limit(env: Any) -> bool:
    """Return True if the time limit's name states that it counts steps."""
    return _find_limit(env, STEP_LIMIT_NAMES) is not None


def _find_limit(env: Any, name_groups: Iterable[Iterable[str]]) -> int | None:
    layers = list(_walk_wrappers(env, set()))
    for names in name_groups:
        values = [
            _get_direct_attribute(layer, prefix + name)
            for layer in layers
            for name in names
            for prefix in ("", "_")
        ]
        if limits := [int(value) for value in values if _is_limit(value)]:
            return min(limits)
    return None


def _walk_wrappers(env: Any, visited_ids: set[int]) -> Iterator[Any]:
    if env is not None and id(env) not in visited_ids:
        visited_ids.add(id(env))
        yield env
        for name in INNER_ENV_ATTRIBUTES:
            if name == "spec":  # skip a wrapper's property, which copies the inner env's `spec`
                inner = inspect.getattr_static(env, name, None)
            else:
                inner = _get_direct_attribute(env, name)
            yield from _walk_wrappers(inner, visited_ids)


def _get_direct_attribute(layer: Any, name: str) -> Any:
    """Return the attribute, or None if it is forwarded. Wrappers warn or raise on forwarding."""
    return None if inspect.getattr_static(layer, name, None) is None else getattr(layer, name, None)


def _is_limit(value: Any) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and 1 <= value <= MAX_HORIZON and value == int(value)
