"""Detects randomness that does not come from the `rng` argument of `reset` and `step`."""

import gc
import os
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from ..world import Array, World, is_built_in
from .limits import UnsearchableError, get_chunk_size

Result = TypeVar("Result")

MAX_SCANNED_OBJECTS = 5000
REPEATED_ROW_COUNT = 256
GENERATOR_TYPES = (
    np.random.BitGenerator,
    np.random.Generator,
    np.random.RandomState,
    random.Random,
)
# The code of these packages holds no generator of a world.
LIBRARIES = {"hyprl_envs", "hyprl_spec", "gymnasium", "numba", "numpy", "scipy"}


class RandomnessDetector:
    """Calls a world's methods, and rejects one that uses a generator other than its `rng`.

    It compares the states of the global generators, and of those that the world references, before
    and after each call. It also detects a generator that the call seeds from the operating system.
    The result therefore does not depend on how likely the draw is to have an effect.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self._generators: list[Any] = []
        self._call_count = 0
        # The tests check the built-in worlds, whose searches would otherwise be slower.
        has_overrides = any(map(callable, vars(world).values()))
        self._is_enabled = has_overrides or not is_built_in(type(world))

    def scan_world(self) -> None:
        self._generators = list(_find_generators(self._world))

    def call(self, method: str, function: Callable[[], Result]) -> Result:
        """Return `function()`, which runs the world's `method` and must be repeatable."""
        if not self._is_enabled:
            return function()
        self._call_count += 1
        if self._call_count.bit_count() == 1:  # a world may create its generator lazily
            self.scan_world()
        result, source = self._call_and_find_source(function)
        if source:
            # Another thread, an import or a compilation may have drawn, so confirm it.
            self.scan_world()
            if all(self._call_and_find_source(function)[1] for _ in range(2)):
                raise _make_error(method, f"it draws from {source}")
        return result

    def check_repeatable(
        self, method: str, result: Any, repeat: Callable[[Array], Any], row_count: int
    ) -> None:
        """Check that `repeat(indices)` equals those rows of `result`, which has `row_count` rows.

        This detects, by sampling, a source that cannot be inspected, such as a clock.
        """
        if not self._is_enabled:
            return
        indices = np.arange(REPEATED_ROW_COUNT)[::-1] * row_count // REPEATED_ROW_COUNT
        indices = indices[: max(row_count, get_chunk_size(_count_bytes(result) // row_count))]
        if not _are_rows_equal(result, repeat(indices), indices):
            raise _make_error(method, "two calls with the same input gave different results")

    def _call_and_find_source(self, function: Callable[[], Result]) -> tuple[Result, str | None]:
        entropy_calls = []

        def record_entropy_call(frame: FrameType, event: str, callee: Any) -> None:
            if callee is os.urandom:
                entropy_calls.append(event)

        states_before = self._get_generator_states()
        is_profiler_free = sys.getprofile() is None
        if is_profiler_free:
            sys.setprofile(record_entropy_call)
        try:
            result = function()
        finally:
            if is_profiler_free:
                sys.setprofile(None)
        if entropy_calls:
            return result, "an unseeded generator"
        for source, state in self._get_generator_states().items():
            if state != states_before[source]:
                return result, source
        return result, None

    def _get_generator_states(self) -> dict[str, Any]:
        global_generator = np.random.get_bit_generator()  # type: ignore[attr-defined]
        return {
            "the global generator of np.random": _get_state(global_generator),
            "the global generator of the random module": random.getstate(),
            "a generator of its own": [_get_state(generator) for generator in self._generators],
        }


def _count_bytes(value: Any) -> int:
    if isinstance(value, Mapping):
        return sum(map(_count_bytes, value.values()))
    return np.asarray(value).nbytes


def _are_rows_equal(original: Any, repeated: Any, indices: Array) -> bool:
    """Compare the rows `indices` of `original` with `repeated`. Both may be nested dicts."""
    if isinstance(original, Mapping):
        names = original.keys() & repeated.keys()
        return all(_are_rows_equal(original[name], repeated[name], indices) for name in names)
    expected, actual = np.asarray(original), np.asarray(repeated)
    if expected.ndim:
        expected = expected.take(indices, axis=0, mode="clip")
    if np.all(expected == actual):
        return True
    # The rounding of a matrix product may depend on the batch size.
    return expected.dtype.kind == "f" and np.allclose(expected, actual, atol=1e-6, equal_nan=True)


def _make_error(method: str, evidence: str) -> UnsearchableError:
    return UnsearchableError(
        f"the world's {method} has randomness that does not come from the rng argument of reset "
        f"or step: {evidence}",
        "Draw from that rng, and store the result in the state.",
    )


def _get_state(generator: Any) -> Any:
    """Return a generator's state as a value that supports `==`."""
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return _make_comparable(generator.get_state(legacy=False))
    bit_generator = getattr(generator, "bit_generator", generator)
    spawn_count = getattr(bit_generator.seed_seq, "n_children_spawned", 0)
    return _make_comparable(bit_generator.state), spawn_count


def _make_comparable(value: Any) -> Any:
    if isinstance(value, dict):
        return [_make_comparable(item) for item in value.values()]
    return value.tobytes() if isinstance(value, np.ndarray) else value


def _find_generators(world: World) -> Iterator[Any]:
    """Search the world's attributes, and its methods' closures and globals, breadth first."""
    queue, visited = deque[Any]([world]), {id(world)}
    while queue:
        value = queue.popleft()
        if issubclass(type(value), GENERATOR_TYPES):
            if not isinstance(value, random.SystemRandom):  # it has no state, and calls urandom
                yield value
            continue
        for referent in _get_referents(value)[:MAX_SCANNED_OBJECTS]:
            is_generator = issubclass(type(referent), GENERATOR_TYPES)
            has_capacity = gc.is_tracked(referent) and len(visited) < MAX_SCANNED_OBJECTS
            if (is_generator or has_capacity) and id(referent) not in visited:
                visited.add(id(referent))
                queue.append(referent)


def _get_referents(value: Any) -> list[Any]:
    if isinstance(value, ModuleType):
        return []
    if not isinstance(value, type | FunctionType):
        return gc.get_referents(value)
    package = str(value.__module__).partition(".")[0]
    if package in LIBRARIES or package in sys.stdlib_module_names:
        return []
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__]
    names = _get_names(value.__code__)
    referents = [value.__globals__[name] for name in names if name in value.__globals__]
    for module in [referent for referent in referents if isinstance(referent, ModuleType)]:
        referents += [vars(module)[name] for name in names if name in vars(module)]
    return [*referents, value.__closure__, value.__defaults__, value.__kwdefaults__]


def _get_names(code: CodeType) -> list[str]:
    """Return the global and attribute names that `code` and its nested functions use."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _get_names(constant)
    return names
