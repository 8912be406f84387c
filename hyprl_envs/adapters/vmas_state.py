"""Isolates the episodes of a VMAS env: restores its scenario's state, and swaps in its RNG."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from operator import is_
from types import ModuleType
from typing import Any

import numpy as np

from ..simulator import Array

MUTABLE_CONTAINERS = (dict, list, set, deque)
# The path suffixes of an entity's physical state, which `reset_at` always clears.
CLEARED_BY_VMAS = {
    ("_state", name) for name in ("_pos", "_vel", "_rot", "_ang_vel", "_force", "_torque")
}

StatePath = tuple[Any, ...]  # the attribute names, keys and indices from a scenario to a value


class InitialState:
    """A snapshot of a scenario before its first step, which is restored before every reset.

    VMAS resets only what the scenario's `reset_world_at` assigns. Reward terms, controller state
    and timers otherwise carry over into the next episode's observations, infos and dynamics.
    Objects are restored in place, so references to them and tensor aliasing stay valid.
    """

    def __init__(self, env: Any) -> None:
        self._scenario, self._num_envs = env.scenario, env.num_envs
        was_stepped = bool(env.steps.any())
        env.reset(seed=0)
        if was_stepped:  # overwrite the reward terms that the caller's last step left
            env.get_from_scenario(
                get_observations=False, get_rewards=True, get_infos=False, get_dones=False
            )
        values = {id(value): value for _, value in _walk_state(env.scenario)}.values()
        self._containers = [(v, copy(v)) for v in values if isinstance(v, MUTABLE_CONTAINERS)]
        self._arrays = [(v, _clone_array(v)) for v in values if _is_writable_array(v)]

        # An attribute that the first step creates cannot be deleted for only some sub-envs. Those
        # get the value that it has after one seeded step.
        env.step(env.get_random_actions())
        self._first_step_arrays = {
            path: _clone_array(value)
            for path, value in _walk_state(env.scenario)
            if self._is_batched(value) and path[-2:] not in CLEARED_BY_VMAS
        }
        self.restore_all()
        self.save_sub_envs()
        self._latest_contents = self._copy_contents()

    @contextmanager
    def track_settings(self) -> Iterator[None]:
        """Wrap calls of the env. Settings that the user assigns between calls survive resets."""
        for (container, initial), latest in zip(
            self._containers, self._latest_contents, strict=True
        ):
            if not _has_same_items(container, latest):
                self._keep_settings(container, latest, initial)
        try:
            yield
        finally:
            self._latest_contents = self._copy_contents()

    def restore_all(self) -> None:
        for container, initial in self._containers:
            _assign_contents(container, initial)
        for array, initial in self._arrays:
            _detach_array(array)[...] = initial

    def save_sub_envs(self) -> None:
        """Call after a full reset, so that restoring leaves an array that no step changes as is."""
        self._batched_arrays = dict(self._first_step_arrays)
        for path, first_step_array in self._first_step_arrays.items():
            array = _find_value(self._scenario, path)
            if _has_same_shape(array, first_step_array):
                self._batched_arrays[path] = _clone_array(array)

    def restore_sub_envs(self, env_indices: Array) -> None:
        for path, initial in self._batched_arrays.items():
            array = _find_value(self._scenario, path)
            if _has_same_shape(array, initial) and _is_writable_array(array):
                index = (*[slice(None)] * initial.shape.index(self._num_envs), env_indices)
                values = initial[index]
                if not isinstance(values, np.ndarray):
                    values = values.to(array.dtype)  # a step may assign a tensor of another dtype
                _detach_array(array)[index] = values

    def _is_batched(self, value: Any) -> bool:
        return _is_array(value) and self._num_envs in value.shape

    def _copy_contents(self) -> list[Any]:
        return [container.copy() for container, _ in self._containers]

    def _keep_settings(self, container: Any, latest: Any, initial: Any) -> None:
        """Write the user's changes into `initial`. Batched arrays are state, and not settings."""
        if isinstance(container, dict):
            for key, value in container.items():
                is_changed = key not in latest or value is not latest[key]
                if is_changed and not self._is_batched(value):
                    initial[key] = value
        elif not any(map(self._is_batched, container)):
            _assign_contents(initial, container)


@contextmanager
def use_rng_state(env: Any, rng_state: list[Any]) -> Iterator[None]:
    """Make `env` draw from `rng_state`, and update it. VMAS shares one state among all envs."""
    shared_state = env.vmas_random_state
    previous_state = list(shared_state)
    shared_state[:] = rng_state
    try:
        yield
    finally:
        rng_state[:] = shared_state
        shared_state[:] = previous_state


def _walk_state(scenario: Any) -> Iterator[tuple[StatePath, Any]]:
    """Yield the containers and arrays reachable from `scenario`, an object as its `__dict__`."""
    queue: deque[tuple[StatePath, Any]] = deque([((), scenario)])
    visited_ids = set()
    while queue:
        path, value = queue.popleft()
        if _is_array(value):
            yield path, value
            continue
        if not isinstance(value, (*MUTABLE_CONTAINERS, tuple)):
            if not _is_scenario_object(value, scenario):
                continue
            value = vars(value)
        if id(value) not in visited_ids:
            visited_ids.add(id(value))
            yield path, value
            items = value.items() if isinstance(value, dict) else enumerate(value)
            queue.extend(((*path, key), item) for key, item in items)


def _is_scenario_object(value: Any, scenario: Any) -> bool:
    """Return False for a logger, a neural network or another object that outlives episodes."""
    if not hasattr(value, "__dict__") or isinstance(value, type | ModuleType):
        return False
    packages = {base.__module__.partition(".")[0] for base in type(value).__mro__}
    if "torch" in packages:
        return False
    is_local = type(value).__module__ == type(scenario).__module__
    return "vmas" in packages or is_local or any(map(_is_array, vars(value).values()))


def _find_value(scenario: Any, path: StatePath) -> Any:
    """Return the value at `path`, or None if there is none now."""
    value = scenario
    try:
        for key in path:
            value = (value if isinstance(value, dict | list | tuple | deque) else vars(value))[key]
    except (LookupError, TypeError):
        return None
    return value


def _has_same_items(container: Any, other: Any) -> bool:
    if isinstance(container, dict):
        container, other = container.values(), other.values()
    return len(container) == len(other) and all(map(is_, container, other))


def _assign_contents(container: Any, contents: Any) -> None:
    container.clear()
    if isinstance(container, dict | set):
        container.update(contents)
    else:
        container.extend(contents)


def _is_array(value: Any) -> bool:
    """Return True for a NumPy array or a tensor. This package does not import torch."""
    return isinstance(value, np.ndarray) or hasattr(type(value), "data_ptr")


def _has_same_shape(value: Any, array: Any) -> bool:
    return type(value) is type(array) and value.shape == array.shape


def _is_writable_array(value: Any) -> bool:
    """Return False for a broadcast view, whose elements share memory."""
    if isinstance(value, np.ndarray):
        return value.flags.writeable
    if not _is_array(value):
        return False
    return all(
        stride or size <= 1 for stride, size in zip(value.stride(), value.shape, strict=True)
    )


def _detach_array(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.detach()


def _clone_array(array: Any) -> Any:
    return array.copy() if isinstance(array, np.ndarray) else array.detach().clone()
