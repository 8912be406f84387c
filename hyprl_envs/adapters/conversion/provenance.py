"""Finds the signals that a `signals` function computes from the observation alone."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from ..interfaces.attachment import AgentName, SignalReader
from .isolation import ConcretizationError, Unknown, isolate_function

AUDIT_INTERVAL = 61  # calls; a prime, so that audits do not follow the agents or the episodes


class Sample(NamedTuple):
    """A copy of one call's observation and result."""

    agent: AgentName
    observation: Any
    signals: dict[str, Any]


class SignalProvenance:
    """Classifies each agent's signals on its first observation, and audits that on later ones.

    An audit evaluates an earlier observation again, after the env has moved on. So it also detects
    state that isolation cannot replace, such as a module's variable.
    """

    def __init__(self, reader: SignalReader) -> None:
        """`reader` has not been called yet."""
        self._isolated_readers = [
            isolate_function(reader, replace_builtins=replace) for replace in (False, True)
        ]
        self._first_samples: dict[AgentName, Sample] = {}
        self._observed: dict[AgentName, frozenset[str]] = {}
        self._audited: dict[
            AgentName, frozenset[str]
        ] = {}  # those that an actor's inputs depend on
        self._pending_sample: Sample | None = None
        self._call_count = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_isolated_readers": cloudpickle.dumps(self._isolated_readers)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _isolated_readers=cloudpickle.loads(state["_isolated_readers"]))

    def is_observed(self, agent: AgentName, signal: str) -> bool:
        """Return whether the agent's observation determines `signal`. If so, it is audited."""
        if agent not in self._observed:
            self._observed[agent] = self._classify(self._first_samples[agent])
        if signal in self._observed[agent]:
            self._audited[agent] = self._audited.get(agent, frozenset()) | {signal}
        return signal in self._observed[agent]

    def record_call(self, agent: AgentName, observation: Any, signals: Any) -> None:
        self._call_count += 1
        if agent not in self._first_samples:
            self._first_samples[agent] = _copy_sample(agent, observation, signals)
        elif self._call_count % AUDIT_INTERVAL == 0 and agent in self._audited:
            sample, self._pending_sample = (
                self._pending_sample,
                _copy_sample(agent, observation, signals),
            )
            if sample:
                self._audit(sample)

    def _classify(self, sample: Sample) -> frozenset[str]:
        """A function that changes its own variables depends on earlier steps."""
        state_before = cloudpickle.dumps(self._isolated_readers)
        reproduced = self._find_reproduced_signals(sample)
        if cloudpickle.dumps(self._isolated_readers) != state_before:
            self._isolated_readers = []
            return frozenset()
        return reproduced

    def _audit(self, sample: Sample) -> None:
        if differing := self._audited[sample.agent] - self._find_reproduced_signals(sample):
            raise ValueError(
                f"the signal '{min(differing)}' of {sample.agent!r} seemed to be computed from "
                "the observation alone, but the same observation later gave another value. If "
                f"the agent observes it, declare observed_signals={sorted(differing)}. "
                "Otherwise give observed_signals=False."
            )

    def _find_reproduced_signals(self, sample: Sample) -> frozenset[str]:
        for reader in self._isolated_readers:
            try:
                signals = reader(Unknown(), sample.agent, deepcopy(sample.observation), Unknown())
                names = sample.signals.keys() & signals.keys()
            except (ConcretizationError, Exception):
                continue
            return frozenset(n for n in names if _is_equal(signals[n], sample.signals[n]))
        return frozenset()


@dataclass(frozen=True)
class AuditedReader:
    """One sub-env's `signals` function, which reports its calls to the shared `provenance`."""

    reader: Callable[..., Any]
    provenance: SignalProvenance

    def __call__(self, env: Any, agent: AgentName, observation: Any, info: Any) -> Any:
        signals = self.reader(env, agent, observation, info)
        self.provenance.record_call(agent, observation, signals)
        return signals


def _copy_sample(agent: AgentName, observation: Any, signals: Any) -> Sample:
    """The env may overwrite its arrays. A result that is no mapping is rejected by the caller."""
    copied_signals = {}
    for name, value in signals.items() if isinstance(signals, Mapping) else ():
        with suppress(Exception):  # an entry that is no signal
            copied_signals[name] = np.asarray(value).copy()
    return Sample(agent, deepcopy(observation), copied_signals)


def _is_equal(isolated_value: Any, value: Any) -> bool:
    try:
        return np.array_equal(np.asarray(isolated_value), np.asarray(value))
    except (ConcretizationError, Exception):
        return False
