"""Evaluate a formula online over a batch of traces, or offline over complete traces."""

from collections.abc import Callable, Sized
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..language.errors import SpecError
from ..language.normalization import find_key
from .attribution import build_violating_agents
from .program import Program
from .semantics import Semantics
from .signals import Signals, SignalTypes, get_signal_values, infer_signal_types
from .translation import TranslatedSpec


class MonitorOutput(NamedTuple):
    """The formula's value on the current prefix of each trace in the batch."""

    satisfied: NDArray[np.bool_]
    robustness: NDArray[np.float64]
    settled: NDArray[np.bool_]


class Monitor:
    """Monitors `batch` traces. The cost of a step is independent of the trace length."""

    def __init__(self, spec: TranslatedSpec, batch: int) -> None:
        if batch < 1:
            raise ValueError(f"batch must be 1 or more, not {batch}.")
        self.spec = spec
        self.batch = batch
        self._program: Program | None = None
        self._state = np.empty((0, batch))

    def step(self, signals: Signals) -> MonitorOutput:
        """Read one step of every trace. The first call fixes the shapes of the signals."""
        program = self._program or self._compile_program(signals)
        state = program.run(self._state, program.gather(signals, self.batch)[None])
        self._program, self._state = program, state
        # Adding 0.0 copies the array and normalizes -0.0.
        return MonitorOutput(state[0] > 0, state[1] + 0.0, state[2] > 0)

    def reset(self, mask: ArrayLike | None = None) -> None:
        """Restart at step 0 the traces that the Boolean `mask` selects, or all of them."""
        selected = np.ones(self.batch, bool) if mask is None else np.asarray(mask)
        if selected.shape != (self.batch,) or not (
            selected.dtype == bool or set(selected) <= {0, 1}
        ):
            raise ValueError(
                f"mask needs one Boolean for each of the {self.batch} traces, not {mask!r:.60}. "
                "To select by index, pass np.isin(np.arange(batch), indices)."
            )
        if self._program:
            self._state[:, selected.astype(bool)] = self._program.start(1)

    def _compile_program(self, signals: Signals) -> Program:
        semantics = Semantics(self.spec, infer_signal_types(self.spec.signals, signals))
        body = semantics.body
        program = Program(semantics, [body.satisfied, body.robustness, body.settled])
        self._state = program.start(self.batch)
        return program


@dataclass(frozen=True)
class EvaluationResult:
    """A formula's value on a complete trace.

    `settled_at` is the step at which the verdict became conclusive, or None. For a clause over a
    group, `at_fault` lists the members that cause it to fail.
    """

    satisfied: bool
    robustness: float
    settled_at: int | None
    clauses: dict[str, "EvaluationResult"] = field(default_factory=dict)
    at_fault: tuple[str, ...] = ()


class TraceEvaluator:
    """The compiled program of `evaluate`, for fixed signal types."""

    def __init__(self, spec: TranslatedSpec, types: SignalTypes) -> None:
        semantics = Semantics(spec, types)
        violating_agents = build_violating_agents(semantics) if spec.groups else {}
        outputs = list(violating_agents.values())
        for verdict in (semantics.body, *semantics.clauses.values()):
            unsettled_steps = semantics.circuit.add_register(0)
            unsettled_steps.next = unsettled_steps + verdict.settled.select(0, 1)
            outputs += [verdict.satisfied, verdict.robustness, unsettled_steps.next]
        self._clauses, self._clause_agent_pairs = spec.clauses, list(violating_agents)
        self._program = Program(semantics, outputs)

    def evaluate_traces(
        self, traces: Signals, step_count: int, on_progress: Callable[[float], None] | None = None
    ) -> EvaluationResult:
        """Evaluate the first `step_count` steps. `on_progress` is called with the fraction done."""
        program = self._program
        inputs = np.empty((step_count, program.input_row_count, 1))
        for binding in program.input_bindings:
            values = binding.read_values(traces, len(get_signal_values(binding.signal, traces))).T
            inputs[:, binding.rows, 0] = values.take(np.arange(step_count), axis=0, mode="clip")
        state, chunk_length = program.start(1), program.get_chunk_length(1)
        for start in range(0, step_count, chunk_length):
            state = program.run(state, inputs[start : start + chunk_length])
            if on_progress:
                on_progress(min(start + chunk_length, step_count) / step_count)
        outputs = state[: program.step_row, 0]
        violations = list(compress(self._clause_agent_pairs, outputs > 0))
        results = []
        for truth, robustness, unsettled_count in (
            outputs[len(self._clause_agent_pairs) :].reshape(-1, 3).tolist()
        ):
            settled_at = int(unsettled_count) if unsettled_count < step_count else None
            results.append(EvaluationResult(truth > 0, robustness + 0.0, settled_at))
        clause_results = {}
        for name, result in zip(self._clauses, results[1:], strict=True):
            members = tuple(member for clause, member in violations if clause == name)
            clause_results[name] = replace(result, at_fault=members)
        return replace(results[0], clauses=clause_results)


def evaluate(
    spec: TranslatedSpec, traces: Signals, cut: bool, cache: dict[object, TraceEvaluator]
) -> EvaluationResult:
    """Evaluate one trace per variable. Pad the shorter ones, or `cut` the longer ones."""
    types = infer_signal_types(spec.signals, traces)
    key = tuple(types.values())
    if key not in cache:
        cache[key] = TraceEvaluator(spec, types)
    return cache[key].evaluate_traces(
        traces, (min if cut else max)(_get_trace_lengths(spec, traces))
    )


def _get_trace_lengths(spec: TranslatedSpec, traces: Signals) -> list[int]:
    trace_lengths: list[int] = []
    for variable in spec.variables:
        lengths = {
            name: len(values)
            for name, values in traces.get(find_key(traces, variable) or variable, {}).items()
            if isinstance(values, Sized) and not isinstance(values, str)
        }
        if len(set(lengths.values())) > 1:
            raise SpecError(
                f"the signals of '{variable}' must have equal lengths, but have {lengths}."
            )
        trace_lengths.extend(lengths.values())
    if not min(trace_lengths, default=0):
        raise SpecError(f"a trace needs at least one step. Give signals for {spec.variables}.")
    return trace_lengths
