"""Enumerates the outcomes of a world's reset or step, by running it once for each outcome."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..world import Array, State, take_states
from .enumerating_rng import DRAW_REMEDY, EnumeratingRng
from .hidden_randomness import RandomnessDetector
from .limits import (
    SearchBudget,
    SearchLimitError,
    UnsearchableError,
    get_chunk_size,
    iterate_chunks,
)
from .model import ModelRefinedError, Outcomes
from .state_index import get_row_bytes

LOOKUPS_PER_OUTCOME = 16  # the cost of evaluating an outcome, which may prove impossible

# Maps the indices of some origins, which may repeat, and an rng to one sampled state for each.
Sampler = Callable[[Array, Any], State]


class OutcomeEnumerator:
    """Runs `sampler`, which calls the world's `method`, with an EnumeratingRng.

    The world's `random_start` and `random_steps` are not read, so they cannot hide a draw.
    """

    def __init__(
        self, method: str, sampler: Sampler, detector: RandomnessDetector, budget: SearchBudget
    ) -> None:
        self._method, self._sampler = method, sampler
        self._detector, self._budget = detector, budget

    def enumerate_outcomes(self, origin_count: int) -> Iterator[Outcomes]:
        """Yield the outcomes of `origin_count` origins in chunks, ordered by origin."""
        origins = np.arange(origin_count)
        first, radices = self._run(origins, np.zeros_like(origins), [])
        chunk_size = get_chunk_size(get_row_bytes(first.states.values()))
        self._detector.check_repeatable(self._method, first.states, self._repeat, origin_count)
        outcome_count = math.prod(radices)
        if outcome_count == 1:
            self._budget.add_transitions(origin_count)
            yield first
            return
        for chunk in iterate_chunks(origin_count, chunk_size, outcome_count):
            for outcomes in self._enumerate_chunk(origins[chunk], radices, chunk_size):
                self._budget.add_transitions(len(outcomes.origins))
                yield outcomes

    def _enumerate_chunk(
        self, origins: Array, radices: list[int], chunk_size: int
    ) -> list[Outcomes]:
        outcome_count = math.prod(radices)
        row_count = len(origins) * outcome_count
        self._budget.check_lookup_limit(LOOKUPS_PER_OUTCOME * row_count)
        results: list[Outcomes] = []
        result_count = 0
        total_probabilities = np.zeros(len(origins))
        for chunk in iterate_chunks(row_count, chunk_size):
            positions, numbers = np.divmod(np.arange(chunk.start, chunk.stop), outcome_count)
            outcomes, new_radices = self._run(origins[positions], numbers, radices)
            self._budget.add_lookups(LOOKUPS_PER_OUTCOME * len(numbers))
            if new_radices != radices:  # an outcome led to further draws
                results.clear()
                return self._enumerate_chunk(origins, new_radices, chunk_size)
            total_probabilities += np.bincount(positions, outcomes.probabilities, len(origins))
            (possible,) = outcomes.probabilities.nonzero()
            result_count += len(possible)
            self._budget.check_transition_limit(result_count)
            self._budget.check_memory_limit()
            if possible.size:
                states = take_states(outcomes.states, possible)
                probabilities = outcomes.probabilities[possible]
                results.append(Outcomes(states, outcomes.origins[possible], probabilities))
        if not np.allclose(total_probabilities, 1, rtol=1e-6):
            raise UnsearchableError("one copy's draws depend on those of others", DRAW_REMEDY)
        return results

    def _repeat(self, origins: Array) -> State:
        outcomes, _ = self._run_unchecked(origins, np.zeros_like(origins), [])
        return outcomes.states

    def _run(
        self, origins: Array, numbers: Array, radices: Sequence[int]
    ) -> tuple[Outcomes, list[int]]:
        run = partial(self._run_unchecked, origins, numbers, radices)
        return self._detector.call(self._method, run)

    def _run_unchecked(
        self, origins: Array, numbers: Array, radices: Sequence[int]
    ) -> tuple[Outcomes, list[int]]:
        """Return the outcome with each of `numbers`, and the radices that its draws needed."""
        rng = EnumeratingRng(numbers, radices)
        try:
            states = self._sampler(origins, rng)
        except (ModelRefinedError, SearchLimitError, UnsearchableError):
            raise
        except Exception as error:
            self._sampler(origins, np.random.default_rng(0))  # raises if the world itself is faulty
            if rng.has_uniform_draw:
                reason = "the world computes with uniform draws, whose results are continuous"
            else:
                reason = f"the world fails when its draws are enumerated ({error!r})"
            raise UnsearchableError(reason, DRAW_REMEDY) from error
        return Outcomes(states, origins, rng.close()), rng.radices
