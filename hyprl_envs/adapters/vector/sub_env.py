"""One instance of a third-party env, and the latest outputs of each of its agents."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any

from ..conversion.encoding import make_default_observation
from ..conversion.signals import read_signals
from ..interfaces.attachment import AgentName, Attachment
from ..interfaces.env_adapter import AgentDict, EnvAdapter, ResetOptions
from ..interfaces.overrun import validate_overrun


class SubEnv:
    """An agent that has ended keeps its last observation and signals, unless it respawns."""

    def __init__(
        self, attachment: Attachment, adapter: EnvAdapter, names: Mapping[str, AgentName]
    ) -> None:
        # Each sub-env has its own attachment, whose functions may be closures over its env.
        self._attachment = attachment
        self.adapter = adapter
        self._variables = {name: variable for variable, name in names.items()}
        self.observations: dict[AgentName, Any] = {}
        self.infos: dict[AgentName, Any] = {}
        self.signals: dict[AgentName, Mapping[str, Any]] = {}
        self.rewards: AgentDict = {}
        #: The agents that have not ended. If it is empty, the episode has terminated.
        self.live_names: set[AgentName] = set()
        self._exited_names: set[AgentName] = set()  # recorded during the current step already
        adapter.on_agent_exit = self._record_exit
        self._step_count = 0
        self._was_reset = False
        self._inferred_horizon: int | None = None  # None if the user gave the horizon
        #: Whether the episode is still running at the inferred horizon.
        self.is_overrun = False

    def reset(self, seed: int | None, options: ResetOptions = None) -> None:
        options = self._attachment.reset_options if options is None else options
        self.live_names, self._exited_names = set(), set()
        observations, infos = self.adapter.reset(seed, options)
        if not self._was_reset and self._attachment.horizon is None:
            self._inferred_horizon = self.adapter.get_time_limit()
        self._was_reset, self._step_count = True, 0
        self.live_names, self.rewards = set(self.adapter.get_present_agents()), {}
        for name in self._variables:
            if name not in observations or name not in self.live_names:
                raise ValueError(
                    f"{name!r} is absent at reset. Every agent in the formula must be present."
                )
        self._record_agents(observations, observations, infos)

    def step(self, actions: Mapping[str, Any], row: int) -> None:
        """Step with `actions[variable][row]`. A terminated sub-env is left unchanged."""
        if not self.live_names:
            self.rewards = {}
            return
        self._step_env(actions, row)
        self._step_count += 1
        self.is_overrun = self._step_count == self._inferred_horizon and bool(self.live_names)

    def validate_overrun(self) -> None:
        validate_overrun(
            self.adapter, self._step_count, self.live_names, self.observations, self.infos
        )

    def close(self) -> None:
        for env in self.adapter.get_envs():
            env.close()

    def _step_env(self, actions: Mapping[str, Any], row: int) -> None:
        adapter, variables, others = self.adapter, self._variables, self._attachment.others
        previous_names = tuple(adapter.get_present_agents())
        joint_action = {}
        for name in adapter.get_acting_agents(previous_names):
            if name in variables:
                joint_action[name] = actions[variables[name]][row]
            elif others:
                joint_action[name] = others(name, self.observations[name])
        observations, self.rewards, terminations, truncations, infos = adapter.step(joint_action)
        present_names, reporting_names = adapter.get_present_agents(), self.live_names
        if self._exited_names:
            self._exited_names.difference_update(present_names)
        has_same_agents = (
            len(reporting_names) == len(previous_names) and tuple(present_names) == previous_names
        )
        if has_same_agents and not any(terminations.values()) and not any(truncations.values()):
            self._record_agents(reporting_names, observations, infos)
            return
        reporting_names = reporting_names.union(
            name for name in present_names if name not in previous_names
        )
        ended_names = [
            name
            for name in reporting_names
            if terminations.get(name) or truncations.get(name) or name not in present_names
        ]
        self._record_agents(reporting_names, observations, infos)
        self.live_names = reporting_names.difference(ended_names)
        self.rewards = {name: self.rewards[name] for name in reporting_names & self.rewards.keys()}
        if self.live_names:
            for name in ended_names:
                self._freeze_outputs(name)

    def _record_agents(
        self, names: Collection[AgentName], observations: AgentDict, infos: AgentDict
    ) -> None:
        for name in self.adapter.names:  # in a fixed order, for stateful readers
            if name in names and name not in self._exited_names:
                self._record_agent(name, observations.get(name), infos.get(name, {}))
        self._exited_names.clear()

    def _record_exit(self, name: AgentName, observation: Any, info: Any) -> None:
        """Read the signals while the env still has the agent's entries in `rewards` and `infos`."""
        if name in self.live_names:
            self._record_agent(name, observation, info)
            self._freeze_outputs(name)
            self._exited_names.add(name)

    def _record_agent(self, name: AgentName, observation: Any, info: Any) -> None:
        adapter, reader = self.adapter, self._attachment.signals
        if name not in self._variables:
            if observation is not None or adapter.may_omit_observations:
                self.observations[name] = observation
            return
        self.infos[name] = info
        if observation is not None:
            self.observations[name] = observation
            self.signals[name] = read_signals(
                reader, adapter.get_agent_env(name), name, observation, info
            )
            return
        if not adapter.may_omit_observations:
            raise ValueError(
                f"the env returned no observation of {name!r}, so this step has no signals. "
                "Return an observation at every step, including the agent's last."
            )
        # Only the policy gets the default observation. Signals computed from it would be false.
        self.observations[name] = make_default_observation(adapter.observation_spaces[name])
        try:
            self.signals[name] = read_signals(reader, adapter.get_agent_env(name), name, None, info)
        except (TypeError, AttributeError) as error:
            raise ValueError(
                f"the env has no observation of {name!r} before its first turn, and signals= "
                f"failed on None: {error}. Return the initial signals when observation is None, "
                "or read them from env or info."
            ) from error

    def _freeze_outputs(self, name: AgentName) -> None:
        """Copy an agent's last outputs, since the env may reuse their arrays and dicts."""
        if name in self._variables:
            self.observations[name] = deepcopy(self.observations[name])
            self.infos[name] = dict(self.infos[name])
            self.signals[name] = {
                key: _copy_if_mutable(value) for key, value in self.signals[name].items()
            }


def _copy_if_mutable(value: Any) -> Any:
    return deepcopy(value) if isinstance(value, list) or hasattr(value, "shape") else value
