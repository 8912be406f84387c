"""Selects the arrays that identify a world's state, without trusting its `essence`."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from ..world import Array, State, World, count_envs
from .limits import UnsearchableError
from .model import ModelRefinedError
from .tracing import DependencyError, Sources, call_traced, find_sources, remove_tracing


class StateKey:
    """Starts with the arrays that `world.essence` reads, and adds any other that has an effect.

    The omitted arrays are traced in every call that the search makes. If no traced value reaches
    a mask, a next key or a next output, then all states with one key have the same future, by
    induction over the steps. Otherwise the arrays join the key, and ModelRefinedError is raised.
    """

    def __init__(self, world: World, example: State) -> None:
        self.omitted_names = {name for name in example if not _is_in_essence(world, example, name)}
        # For each array that a step has computed from omitted arrays, the names of those.
        self._successor_sources: dict[str, Sources] = {}

    def select_arrays(self, states: State) -> list[Array]:
        arrays = [values for name, values in states.items() if name not in self.omitted_names]
        return arrays or [np.zeros(count_envs(states), bool)]

    def call_step(self, step: Callable[[State], State], states: State) -> State:
        """Return `step(states)`, and check that the next key depends only on the current key."""
        successors = self._call(step, states, self._get_omitted_sources())
        for name, values in successors.items():
            if sources := find_sources(values):
                if name not in self.omitted_names:
                    self._add_arrays(sources)
                self._successor_sources[name] = sources | self._successor_sources.get(name, sources)
        return dict(remove_tracing(successors))

    def call_on_key(self, function: Callable[[State], Any], states: State) -> Any:
        """Return `function(states)`, and check that it depends only on the key."""
        return self._check_result(self._call(function, states, self._get_omitted_sources()))

    def call_on_successors(self, function: Callable[[State], Any], states: State) -> Any:
        """Return `function(states)`, and check that it depends only on the previous key.

        It may read an omitted array that each step computes from the key, such as a previous
        position: a search evaluates it on every successor before merging.
        """
        return self._check_result(self._call(function, states, self._successor_sources))

    def _get_omitted_sources(self) -> dict[str, Sources]:
        return {name: frozenset([name]) for name in self.omitted_names}

    def _call(
        self, function: Callable[[State], Any], states: State, sources: Mapping[str, Sources]
    ) -> Any:
        try:
            return call_traced(function, states, sources)
        except DependencyError as error:
            self._add_arrays(error.sources)

    def _check_result(self, result: Any) -> Any:
        if sources := find_sources(result):
            self._add_arrays(sources)
        return result

    def _add_arrays(self, names: Sources) -> NoReturn:
        if not names & self.omitted_names:
            raise UnsearchableError(
                f"the world stores the state arrays {sorted(names)} between calls",
                "Keep everything that changes in the state.",
            )
        self.omitted_names -= names
        self._successor_sources = {}
        raise ModelRefinedError


def _is_in_essence(world: World, example: State, name: str) -> bool:
    try:
        arrays = call_traced(
            lambda state: list(world.essence(state)), example, {name: frozenset([name])}
        )
    except DependencyError:
        return True
    return bool(find_sources(arrays))
