"""Solve the quantifier game over sets of traces, evaluating tuples of traces in batches."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import takewhile
from typing import NamedTuple, TypeVar

import numpy as np

from ..compiler.kernel import Floats
from ..compiler.normal_form import compute_lookahead
from ..compiler.program import Program, UndefinedValueError
from ..compiler.semantics import Semantics
from ..compiler.signals import infer_signal_types
from ..compiler.translation import TranslatedSpec
from ..language.errors import TraceError, format_names
from .layout import Indices
from .sets import TraceSet

# Receives the number of tuples done, which may be fractional, and the total.
ProgressCallback = Callable[[float, int], None]
TraceIndex = TypeVar("TraceIndex", int, Indices)

MAX_STEPS = 100_000_000_000  # over all tuples of traces
TUPLES_IN_MEMORY = 1 << 20
TUPLES_PER_BATCH = 1024
INPUTS_PER_CHUNK = 1 << 15  # input values per kernel call, so that they fit in the CPU cache


class GameValue(NamedTuple):
    holds: bool
    robustness: float
    probability: float
    choices: tuple[int, ...]


class QuantifierGame:
    """Each quantifier selects a trace in turn: `forall` minimizes and `exists` maximizes."""

    def __init__(
        self,
        spec: TranslatedSpec,
        sets: dict[str, TraceSet],
        cut: bool,
        on_progress: ProgressCallback | None,
    ) -> None:
        self.tuple_count = math.prod(len(trace_set.episodes) for trace_set in sets.values())
        max_trace_length = max(int(trace_set.lengths.max()) for trace_set in sets.values())
        lookahead = max(map(compute_lookahead, spec.clause_formulas.values()))
        #: No later step of a trace can affect the result.
        self.max_length = int(min(max_trace_length, lookahead + 1))
        mean_length = (min if cut else max)(
            float(np.minimum(trace_set.lengths, self.max_length).mean())
            for trace_set in sets.values()
        )
        if self.tuple_count > MAX_STEPS / mean_length:
            raise TraceError(
                f"the {Decimal(self.tuple_count):.2g} tuples of traces exceed the limit of "
                f"{MAX_STEPS:,} steps in total. Check fewer episodes at a time."
            )
        self._sets, self._cut, self._on_progress, self._done_count = sets, cut, on_progress, 0
        # A variable with one trace has no choice, and a group may have hundreds of them.
        kinds = dict(zip(spec.variables, spec.quantifiers, strict=True))
        choosing = [variable for variable in kinds if len(sets[variable].episodes) > 1]
        self._choosing_variables = choosing or [spec.variables[0]]
        self.shape = tuple(len(sets[variable].episodes) for variable in self._choosing_variables)
        self._signs = [
            1 if kinds[variable] == "forall" else -1 for variable in self._choosing_variables
        ]
        leading = takewhile(lambda variable: kinds[variable] == "forall", kinds)
        self._leading_forall_count = len(set(leading) & set(self._choosing_variables))

        signals = {variable: trace_set.signals for variable, trace_set in sets.items()}
        semantics = Semantics(spec, infer_signal_types(spec.signals, signals))
        self._program = Program(semantics, [semantics.body.satisfied, semantics.body.robustness])
        self._input_columns: list[tuple[str, int, Floats]] = []
        for binding in self._program.input_bindings:
            variable, name = binding.signal.trace.name, binding.signal.name
            columns = binding.read_values(signals, len(signals[variable][name]))
            for row, values in enumerate(columns, binding.rows.start):
                self._input_columns.append((variable, row, np.ascontiguousarray(values, float)))

    def get_trace_indices(self, choices: Sequence[TraceIndex]) -> dict[str, TraceIndex]:
        """Return each variable's trace index. `choices` omits variables with one trace."""
        indices = dict.fromkeys(self._sets, choices[0] * 0)  # a zero of the same shape
        indices.update(zip(self._choosing_variables, choices, strict=True))
        return indices

    def solve(self, chosen: tuple[int, ...]) -> GameValue:
        """Return the game's value, given the trace indices `chosen` by the first quantifiers."""
        depth, remaining_shape = len(chosen), self.shape[len(chosen) :]
        if math.prod(remaining_shape) <= TUPLES_IN_MEMORY or len(remaining_shape) == 1:
            return self._solve_in_memory(chosen)
        outcomes = [self.solve((*chosen, index)) for index in range(remaining_shape[0])]
        values = np.array([outcome[:3] for outcome in outcomes], float)
        holds, robustness_values, probabilities = values.T
        best = outcomes[self._select_best_index(depth, holds, robustness_values)]
        robustness = self._signs[depth] * (self._signs[depth] * robustness_values).min()
        probability = probabilities.mean() if depth < self._leading_forall_count else best.holds
        return GameValue(best.holds, float(robustness), float(probability), best.choices)

    def _solve_in_memory(self, chosen: tuple[int, ...]) -> GameValue:
        remaining_shape = self.shape[len(chosen) :]
        tuple_count = math.prod(remaining_shape)
        values = np.empty((2, tuple_count))
        for start in range(0, tuple_count, TUPLES_PER_BATCH):
            tuple_indices = np.arange(start, min(start + TUPLES_PER_BATCH, tuple_count))
            trace_indices = [
                *(np.full(len(tuple_indices), index) for index in chosen),
                *np.unravel_index(tuple_indices, remaining_shape),
            ]
            values[:, tuple_indices] = self._evaluate_tuples(self.get_trace_indices(trace_indices))
            self._done_count += len(tuple_indices)

        levels = [values.reshape(2, *remaining_shape)]  # one array per quantifier depth
        for sign in self._signs[len(chosen) :][::-1]:
            levels.append(levels[-1].min(axis=-1) if sign > 0 else levels[-1].max(axis=-1))
        levels.reverse()
        probability = (levels[max(self._leading_forall_count - len(chosen), 0)][0] > 0).mean()
        remaining_choices: tuple[int, ...] = ()
        for depth, (holds, robustness_values) in enumerate(levels[1:], len(chosen)):
            index = self._select_best_index(
                depth, holds[remaining_choices], robustness_values[remaining_choices]
            )
            remaining_choices += (index,)
        truth, robustness = levels[0]
        choices = chosen + remaining_choices
        return GameValue(bool(truth > 0), float(robustness), float(probability), choices)

    def _select_best_index(self, depth: int, holds: Floats, robustness_values: Floats) -> int:
        sign = self._signs[depth]
        return int(np.lexsort((sign * robustness_values, sign * holds))[0])

    def _evaluate_tuples(self, trace_indices: dict[str, Indices]) -> Floats:
        """Return the verdict and the robustness of each tuple of traces."""
        sets, program = self._sets, self._program
        lengths_by_variable = np.array(
            [sets[variable].lengths[indices] for variable, indices in trace_indices.items()]
        )
        lengths = lengths_by_variable.min(axis=0) if self._cut else lengths_by_variable.max(axis=0)
        lengths = np.minimum(lengths, self.max_length)
        order = np.argsort(-lengths, kind="stable")  # the running tuples are then a prefix
        lengths, last_steps = lengths[order], lengths_by_variable[:, order] - 1
        starts = [
            sets[variable].starts[indices[order]] for variable, indices in trace_indices.items()
        ]
        results = np.empty((2, len(order)))
        state, step = program.start(len(order)), 0
        done_step_count, total_step_count = 0, int(lengths.sum())
        while running_count := int((lengths > step).sum()):
            chunk_length = max(
                1, INPUTS_PER_CHUNK // (running_count * max(1, program.input_row_count))
            )
            chunk_length = min(chunk_length, program.get_chunk_length(running_count))
            steps = np.arange(step, min(lengths[running_count - 1], step + chunk_length))[:, None]
            rows = {
                variable: start[:running_count] + np.minimum(steps, last_step[:running_count])
                for variable, start, last_step in zip(
                    trace_indices, starts, last_steps, strict=True
                )
            }
            inputs = np.empty((len(steps), program.input_row_count, running_count))
            for variable, row, values in self._input_columns:
                inputs[:, row] = values.take(rows[variable])
            try:
                state = program.run(state[:, :running_count], inputs)
            except UndefinedValueError as error:
                tuple_index = order[error.batch_index]
                episode_names = [
                    f"{variable} in episode {sets[variable].episodes[indices[tuple_index]]}"
                    for variable, indices in trace_indices.items()
                ]
                raise TraceError(f"with {format_names(episode_names)}: {error}") from None
            results[:, order[:running_count]] = state[:2]
            step += len(steps)
            done_step_count += len(steps) * running_count
            if self._on_progress:
                fraction = done_step_count / total_step_count
                self._on_progress(self._done_count + len(order) * fraction, self.tuple_count)
        return results
