"""Group the rows of a table into the set of traces that each variable ranges over."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..language.checked_spec import CheckedSpec
from ..language.errors import TraceError, suggest_name
from ..language.normalization import normalize_text
from ..language.syntax import Signal
from .cells import ColumnReader, DecimalSeparatorChecker
from .files import Traces, get_source_name, read_blocks
from .layout import LAYOUT_HINT, Block, Indices
from .signal_usage import SignalUsage

MAX_STEP = 2**31 - 1
NO_AGENT = ""  # the agent key of a table without an agent column


@dataclass(frozen=True)
class TraceSet:
    """Concatenated traces: trace i is `lengths[i]` rows of each signal, from `starts[i]`."""

    episodes: list[str | int]
    starts: Indices
    lengths: Indices
    signals: dict[str, NDArray[Any]]

    def get_trace(self, index: int) -> dict[str, NDArray[Any]]:
        rows = slice(self.starts[index], self.starts[index] + self.lengths[index])
        return {name: values[rows] for name, values in self.signals.items()}


def read_trace_sets(spec: CheckedSpec, traces: Traces) -> dict[str, TraceSet]:
    builder = _TraceSetBuilder(spec, get_source_name(traces))
    for block in read_blocks(traces):
        builder.add_block(block)
    return builder.build_sets()


def infer_group_members(spec: CheckedSpec, traces: Traces) -> dict[str, list[str]]:
    """If exactly one group has no members, assign it all agents that no other quantifier binds."""
    if len(spec.unresolved_groups) != 1:
        return {}
    agents: dict[str, None] = {}
    for block in read_blocks(traces):
        if "agent" in block.names:
            agents.update(dict.fromkeys(_make_column_reader(block, "agent").read_labels()))
    bound_names = {normalize_text(variable).lower() for variable in spec.variables}
    members = [agent for agent in agents if agent.lower() not in bound_names]
    return {spec.unresolved_groups[0]: members} if members else {}


def _make_column_reader(block: Block, name: str) -> ColumnReader:
    if name not in block.names:
        raise block.make_error(0, f"there is no column '{name}'. {LAYOUT_HINT}")
    return ColumnReader(block, name, np.arange(len(block.rows)), block.cells(name))


class _TraceSetBuilder:
    """Accumulates the columns that the formula uses, as arrays by agent."""

    def __init__(self, spec: CheckedSpec, file: str) -> None:
        self._spec, self._file, self._usage = spec, file, SignalUsage(spec)
        self._separators = DecimalSeparatorChecker()
        self._signals_by_agent: dict[str, dict[str, Signal]] = {
            agent: {} for agent in (NO_AGENT, *spec.variables)
        }
        for signal in spec.signals:
            for agent in (NO_AGENT, signal.trace.name):
                self._signals_by_agent[agent].setdefault(signal.name, signal)
        self._variables_by_lowercase = {
            normalize_text(name).lower(): name for name in spec.variables
        }
        self._agents: dict[str, None] = {}
        self._episodes: dict[str, int] = {}
        self._first_step = self._first_row = MAX_STEP
        self._last_row = 0
        self._keys: defaultdict[str, list[Indices]] = defaultdict(list)  # episode, step and row
        self._values: defaultdict[tuple[str, str], list[NDArray[Any]]] = defaultdict(list)

    def add_block(self, block: Block) -> None:
        keys = np.array(
            [self._read_episode_indices(block), self._read_steps(block), block.rows], np.int32
        )
        self._first_step = min(self._first_step, int(keys[1].min()))
        self._first_row = min(self._first_row, int(block.rows[0]))
        self._last_row = max(self._last_row, int(block.rows[-1]))
        cells = cache(block.cells)
        for agent, rows in self._group_rows_by_agent(block).items():
            self._keys[agent].append(keys[:, rows])
            for name, signal in self._signals_by_agent[agent].items():
                columns = block.find_signal_columns(signal)
                readers = [
                    ColumnReader(block, column, rows, cells(column).select_rows(rows))
                    for column in columns
                ]
                values = np.hstack([self._read_column(name, reader, block) for reader in readers])
                chunks = self._values[agent, name]
                if chunks and (width := chunks[0].shape[1]) != values.shape[1]:
                    message = (
                        f"'{name}' has {values.shape[1]} numbers, and {width} in earlier rows."
                    )
                    raise block.make_error(int(rows[0]), message)
                chunks.append(values)

    def build_sets(self) -> dict[str, TraceSet]:
        if not self._episodes:
            raise TraceError(f"{self._file} has no rows. {LAYOUT_HINT}")
        self._separators.validate_unambiguous()
        build_set = cache(self._build_set)
        sets = {}
        for variable in self._spec.variables:
            trace_set = build_set(variable if self._agents else NO_AGENT)
            signals = {name: trace_set.signals[name] for name in self._signals_by_agent[variable]}
            for name, values in signals.items():
                is_boolean = (variable, name) in self._usage.boolean_signals
                if is_boolean and ((values == 0) | (values == 1)).all():
                    signals[name] = values.astype(bool)
            sets[variable] = TraceSet(
                trace_set.episodes, trace_set.starts, trace_set.lengths, signals
            )
        return sets

    def _read_column(self, signal: str, column: ColumnReader, block: Block) -> NDArray[Any]:
        usage = self._usage
        if signal in usage.untyped_signals:
            usage.untyped_signals.remove(signal)
            if column.is_mostly_words():
                usage.text_signals.add(signal)
        if signal in usage.text_signals:
            return column.read_texts()
        self._separators.add_column(column, block.delimiter)
        return column.read_numbers()

    def _read_episode_indices(self, block: Block) -> Indices:
        column, episode_indices = _make_column_reader(block, "episode"), self._episodes
        indices = [
            episode_indices.setdefault(label, len(episode_indices))
            for label in column.read_labels()
        ]
        return np.array(indices)[column.cells.codes]

    def _read_steps(self, block: Block) -> Indices:
        steps = _make_column_reader(block, "step").read_numbers()[:, 0].astype(float)
        is_invalid = (steps != steps.round()) | (steps < 0) | (steps > MAX_STEP)
        if is_invalid.any():
            row = is_invalid.argmax()
            raise block.make_error(
                int(row), f"'step' is {steps[row]:g}. Number the steps 0, 1, 2, ..."
            )
        return steps.astype(np.int32)

    def _group_rows_by_agent(self, block: Block) -> dict[str, Indices]:
        if not (self._agents or "agent" in block.names):
            return {NO_AGENT: np.arange(len(block.rows))}
        if NO_AGENT in self._keys:
            raise block.make_error(0, "earlier rows have no 'agent'. Give it a value on every row.")
        column = _make_column_reader(block, "agent")
        labels = column.read_labels()
        self._agents.update(dict.fromkeys(labels))
        variables = [
            label
            if label in self._signals_by_agent
            else self._variables_by_lowercase.get(label.lower(), "")
            for label in labels
        ]
        unique_variables, variable_indices = np.unique(variables, return_inverse=True)
        row_variable_indices = variable_indices[column.cells.codes]
        return {
            variable: np.flatnonzero(row_variable_indices == index)
            for index, variable in enumerate(unique_variables.tolist())
            if variable
        }

    def _build_set(self, agent: str) -> TraceSet:
        if agent not in self._keys:
            raise TraceError(
                f"{self._file}, rows {self._first_row} to {self._last_row}: agent '{agent}' has no "
                f"trace. {suggest_name(agent, self._agents)} For one system's log, leave "
                "'agent' out."
            )
        names = [
            int(label) if label.isdecimal() and str(int(label)) == label else label
            for label in self._episodes
        ]
        sorted_indices = sorted(
            range(len(names)), key=lambda index: (isinstance(names[index], str), names[index])
        )
        keys = np.hstack(self._keys.pop(agent))
        keys[0] = np.argsort(sorted_indices).astype(np.int32)[keys[0]]
        order = np.lexsort((keys[1], keys[0]))
        for key in keys:
            key[:] = key[order]
        starts = np.flatnonzero(np.r_[True, keys[0, 1:] != keys[0, :-1]])
        episodes = [names[sorted_indices[index]] for index in keys[0, starts].tolist()]
        self._validate_consecutive_steps(agent, keys[1], keys[2], starts, episodes)
        signals = {
            name: np.vstack(self._values.pop((agent, name)))[order]
            for name in self._signals_by_agent[agent]
        }
        return TraceSet(episodes, starts, np.diff(starts, append=len(order)), signals)

    def _validate_consecutive_steps(
        self, agent: str, steps: Indices, rows: Indices, starts: Indices, episodes: list[str | int]
    ) -> None:
        expected = np.roll(steps, 1) + 1
        expected[starts] = self._first_step == 1  # a file may count from 1 throughout
        is_unexpected = steps != expected
        if is_unexpected.any():
            index = is_unexpected.argmax()
            episode = episodes[np.searchsorted(starts, index, "right") - 1]
            trace = f"episode {episode}, agent {agent}" if agent else f"episode {episode}"
            if steps[index] < expected[index]:
                message = (
                    f"step {steps[index]} of {trace} is also on row {rows[index - 1]}. Remove one."
                )
            else:
                message = f"{trace} has step {steps[index]}, but step {expected[index]} is missing."
            raise TraceError(f"{self._file}, row {rows[index]}: {message}")
