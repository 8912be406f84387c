"""Records episodes up to the horizon, for a world's measures and as traces."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar, cast

import numpy as np

from hyprl_envs import Array, State, Task
from hyprl_spec.traces import TraceSet, check_sets, get_column_name

from ..collection.evaluation import EvaluationStep

MAX_SET_BASED_STEPS = 30_000_000  # over all tuples of traces; it limits the episodes that are used

Key = TypeVar("Key")
SignalKey = tuple[str, str]  # the agent and the signal's name


class StepHistory(Mapping[Key, Array], Generic[Key]):
    """Named arrays of the shape steps x episodes. An episode that has ended repeats its last step.

    An array is stacked only on access, so one that no step changes is stored once.
    """

    def __init__(self) -> None:
        self._steps: list[tuple[Array, Mapping[Key, Array]]] = []

    def add_step(self, episode_indices: Array, values: Mapping[Key, Array]) -> None:
        """The first step must include all episodes."""
        self._steps.append((episode_indices, values))

    def __getitem__(self, key: Key) -> Array:
        first = self._steps[0][1][key]
        dtype = np.result_type(*{values[key].dtype for _, values in self._steps})
        stacked = np.empty((len(self._steps), *first.shape), dtype)
        for step, (episode_indices, values) in enumerate(self._steps):
            if len(episode_indices) < len(first):
                stacked[step] = stacked[step - 1]
            stacked[step, episode_indices] = values[key]
        return stacked

    def __iter__(self) -> Iterator[Key]:
        return iter(self._steps[0][1])

    def __len__(self) -> int:
        return len(self._steps[0][1])


class TraceRecorder:
    """Holds one batch, and of earlier ones only what the set-based probability needs."""

    def __init__(self, task: Task, record_all_signals: bool) -> None:
        self._task, self._record_all_signals = task, record_all_signals
        self._formula_signals = {(signal.trace.name, signal.name) for signal in task.spec.signals}
        # These lists have an entry for each batch.
        self._lengths: list[Array] = []
        self._verdicts: list[Array] = []
        self._measures: list[State] = []
        self._traces: list[dict[SignalKey, Array]] = []  # the first episodes' steps, concatenated
        self._trace_count = 0
        self._needs_traces = len(task.agents) > 1  # with one agent, the verdicts suffice

    def record_reset(self, step: EvaluationStep) -> None:
        self._states: StepHistory[str] = StepHistory()
        self._signals: StepHistory[SignalKey] = StepHistory()
        self._lengths.append(np.zeros(len(step.episode_indices), np.intp))
        self._verdicts.append(np.zeros(len(step.episode_indices), bool))
        self.record_step(step)

    def record_step(self, step: EvaluationStep) -> None:
        time_step, episode_indices = step.envs.snapshot, step.episode_indices
        self._lengths[-1][episode_indices] += 1
        self._verdicts[-1][episode_indices] = step.envs.status.satisfied
        self._states.add_step(episode_indices, time_step.state)
        if self._record_all_signals:
            keys = [
                (agent, name) for agent in self._task.agents for name in time_step.signals[agent]
            ]
        elif self._needs_traces:
            keys = list(self._formula_signals)
        else:
            return
        values = {(agent, name): time_step.signals[agent][name] for agent, name in keys}
        self._signals.add_step(episode_indices, values)

    def finish_batch(self) -> None:
        self._measures.append(self._task.simulator.measures(cast(State, self._states)))
        if not self._needs_traces:
            return
        # Twice what the lengths so far allow, since later episodes may be shorter.
        target_count = 2 * self._compute_max_trace_count(np.concatenate(self._lengths).mean())
        lengths = self._lengths[-1][: max(0, target_count - self._trace_count)]
        is_valid_step = np.arange(self._lengths[-1].max()) < lengths[:, None]
        self._traces.append(
            {
                key: self._signals[key].swapaxes(0, 1)[: len(lengths)][is_valid_step]
                for key in self._formula_signals
            }
        )
        self._trace_count += len(lengths)
        self._needs_traces = self._trace_count < target_count

    def iterate_rows(self, first_episode: int) -> Iterator[dict[str, Any]]:
        """Yield the last batch as rows for `hyprl check`, numbering episodes from this one."""
        columns_by_agent: dict[str, dict[str, Array]] = {agent: {} for agent in self._task.agents}
        for (agent, name), values in self._signals.items():
            columns_by_agent[agent][get_column_name(name)] = values
        for episode, length in enumerate(self._lengths[-1].tolist()):
            for agent, columns in columns_by_agent.items():
                trace = {
                    name: values[:length, episode].tolist() for name, values in columns.items()
                }
                for step in range(length):
                    keys = {"episode": first_episode + episode, "step": step, "agent": agent}
                    yield keys | {name: values[step] for name, values in trace.items()}

    def summarize_measures(self) -> dict[str, dict[str, float | None]]:
        """Return each measure's mean over the episodes that have a value, and their fraction."""
        summary = {}
        for name in self._measures[0]:
            values = np.concatenate([batch[name] for batch in self._measures])
            has_value = ~np.isnan(values)
            mean = float(values[has_value].mean()) if has_value.any() else None
            summary[name] = {"mean": mean, "share": float(has_value.mean())}
        return summary

    def compute_probabilities(self, cut: bool) -> dict[str, float]:
        """Return the satisfaction rate, and the paper's set-based probability."""
        spec, lengths = self._task.spec, np.concatenate(self._lengths)
        count = min(len(lengths), self._compute_max_trace_count(lengths.mean()))
        if len(spec.variables) > 1:
            count = max(1, min(count, self._trace_count))
        verdicts = np.concatenate(self._verdicts)[:count]
        if len(spec.variables) == 1 or count == 1:
            set_based = verdicts.mean() if spec.quantifiers[0] == "forall" else verdicts.max()
        else:
            set_based = check_sets(
                spec, self._create_trace_sets(lengths[:count]), cut=cut
            ).probability
        return {"episodes": count, "paired": float(verdicts.mean()), "set_based": float(set_based)}

    def _create_trace_sets(self, lengths: Array) -> dict[str, TraceSet]:
        signals_by_agent: dict[str, State] = {agent: {} for agent in self._task.agents}
        for agent, name in self._formula_signals:
            values = np.concatenate([batch[agent, name] for batch in self._traces])
            signals_by_agent[agent][name] = values.reshape(len(values), -1)
        starts = lengths.cumsum() - lengths
        return {
            agent: TraceSet(list(range(len(lengths))), starts, lengths, signals)
            for agent, signals in signals_by_agent.items()
        }

    def _compute_max_trace_count(self, mean_length: float) -> int:
        return max(
            1, math.floor((MAX_SET_BASED_STEPS / mean_length) ** (1 / len(self._task.agents)))
        )
