"""Runs a team outside any hyprl env, from the env's own observations and the formula's signals."""

import unicodedata
from collections.abc import Collection, Mapping
from typing import Any, Protocol

import numpy as np

from hyprl_envs import MASK, Array, Task

from .env_metadata import EnvMetadata, StubEnv, set_observation
from .policy_spec import PolicySpec

ByAgent = Mapping[Any, Any]


class ControlledPolicy(Protocol):
    """The part of `JointPolicy` that a controller uses."""

    specs: dict[str, PolicySpec]

    def reset(self, seed: int | None = None) -> None: ...
    def act(self, observations: Mapping[str, Any]) -> dict[str, Any]: ...
    def get_policy_name(self, agent: str) -> str: ...
    def validate_task(self, task: Task) -> None: ...


class Controller:
    """Tracks the clock and the automaton state through one episode at a time.

    It controls the agents that are given at an episode's first step. An agent that a later step
    omits has ended, and keeps its last observation and signals, as it does in training.
    """

    _monitor_state: Array

    def __init__(self, policy: ControlledPolicy, metadata: EnvMetadata) -> None:
        self._policy, self._metadata = policy, metadata
        self._new_members: dict[str, list[str]] = {}  # by group
        self._step: int | None = None  # None until the first reset
        self._build_task()

    def reset(self, seed: int | None = None) -> None:
        """Start an episode. `seed` is for a team that samples."""
        self._policy.reset(seed)
        self._step = 0

    def act(self, observations: Any, signals: Any = None, infos: Any = None) -> Any:
        """Read one step, starting with step 0, and return the action of each given agent.

        Each argument is by agent, under the env's name for it or the formula's. `infos` hold action
        masks. One run of a single-agent env may be given without a key, and gets a plain action.
        """
        if self._is_single_run(observations):
            agent = self._task.agents[0]
            return self.act({agent: observations}, {agent: signals or {}}, {agent: infos})[agent]
        if not isinstance(observations, Mapping):  # Gymnasium's tuple, with an entry for each agent
            return tuple(self.act(*map(_to_mapping, (observations, signals, infos))).values())
        if self._step is None:
            raise ValueError("act() was called before reset(). Call reset() before every episode.")
        if self._step == 0:
            self._start_episode(observations)
        elif self._step > self._task.horizon:
            raise ValueError(
                f"the team was trained for episodes of {self._task.horizon} steps, and this one "
                "has run past them. Call reset() at the start of each episode."
            )
        for key in observations:
            if self._agents_by_name.get(key) not in self._present_agents:
                raise ValueError(f"'{key}' was missing at the first step. Give it there too.")

        keys = {self._agents_by_name[key]: key for key in observations}
        signals, infos = self._rekey_by_agent(signals), self._rekey_by_agent(infos)
        for agent, key in keys.items():
            self._read_observation(
                agent, observations[key], infos.get(agent), signals.get(agent, {})
            )
        for agent in self._monitored_agents & (keys.keys() | signals.keys()):
            self._read_signals(agent, signals.get(agent, {}))

        machine, layout = self._task.machine, self._task.layout
        self._monitor_state = machine.step(self._monitor_state, self._time_step.signals, False)
        self._step += 1
        joint_observation = layout.observe(self._time_step, machine.status(self._monitor_state))
        actor_observations = {
            agent: layout.views[agent].select_unbatched(joint_observation)
            for agent in keys
            if agent in layout.views
        }
        actions = self._policy.act(actor_observations)
        return {keys[agent]: action for agent, action in actions.items()}

    def _build_task(self) -> None:
        self._env = StubEnv(self._metadata, self._new_members)
        specs = self._policy.specs
        self._task = self._env.create_task({name: spec.agents for name, spec in specs.items()})
        self._policy.validate_task(self._task)
        self._agents_by_name = {agent: agent for agent in self._env.agents}
        self._agents_by_name |= {
            name: agent for agent, name in self._env.get_env_agent_names().items()
        }

    def _start_episode(self, keys: Collection[Any]) -> None:
        self._add_group_members([key for key in keys if key not in self._agents_by_name])
        task = self._task
        self._present_agents = {self._agents_by_name[key] for key in keys}
        self._monitored_agents: set[str] = set()  # a present agent's inputs read their signals
        for agent in filter(self._present_agents.__contains__, task.agents):
            visible_agents, sizes = task.roles.visible_agents[agent], task.layout.views[agent].sizes
            if missing := [other for other in visible_agents if other not in self._present_agents]:
                raise ValueError(
                    f"{agent} sees {', '.join(missing)}. Also give their observations and signals."
                )
            if sizes["memory"] or sizes["offsets"]:
                self._monitored_agents |= {agent, *visible_agents}
        # Absent agents keep the example's values, which no present agent's inputs depend on.
        self._time_step = self._env.get_example_time_step()
        self._monitor_state = task.machine.start(1)

    def _add_group_members(self, names: list[Any]) -> None:
        """A group's policy accepts members that it was not trained with."""
        groups = [self._policy.get_policy_name(name) for name in names]
        for name, group in zip(names, groups, strict=True):
            self._new_members.setdefault(group, []).append(name)
        if names:
            self._build_task()

    def _read_observation(self, agent: str, observation: Any, info: Any, signals: ByAgent) -> None:
        encoder = self._env.encoders[agent]
        if info is None and MASK in signals:  # an env's infos often serve as its signals
            info = signals
        has_mask = isinstance(observation, Mapping) and MASK in observation
        if encoder.masked and info is None and not has_mask and agent in self._task.layout.views:
            raise ValueError(f"{agent} was trained with an {MASK}. Also give infos, which hold it.")
        set_observation(self._time_step, agent, encoder.encode(observation, info))

    def _read_signals(self, agent: str, signals: ByAgent) -> None:
        current = self._time_step.signals[agent]
        if not current.keys() <= signals.keys():
            signals = {
                unicodedata.normalize("NFC", str(name)): value for name, value in signals.items()
            }
        if missing := [name for name in current if name not in signals]:
            raise ValueError(
                f"{agent}'s signals lack {', '.join(missing)}. The formula reads them."
            )
        for name, previous in current.items():
            values = np.array([signals[name]])
            current[name] = (
                values.reshape(previous.shape) if values.size == previous.size else values
            )

    def _rekey_by_agent(self, values: ByAgent | None) -> dict[str, Any]:
        agents = self._agents_by_name
        return {agents[key]: value for key, value in (values or {}).items() if key in agents}

    def _is_single_run(self, observations: Any) -> bool:
        if not self._env.independent_runs or len(self._task.roles.policies) > 1:
            return False
        names = self._agents_by_name.keys()
        return not (isinstance(observations, Mapping) and observations.keys() <= names)


def _to_mapping(values: Any) -> ByAgent:
    if isinstance(values, Mapping):
        return values
    return {} if values is None else dict(enumerate(values))
