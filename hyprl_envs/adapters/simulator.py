"""A third-party env as a simulator."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from hyprl_spec import Spec, SpecLike, as_spec

from ..actions import MASK, Space
from ..options import validate_horizon
from ..simulator import SignalsByActor, Simulator, TimeStep, VectorEnv
from .conversion.encoding import Encoder, describe_observation
from .conversion.provenance import AuditedReader
from .conversion.signals import infer_signal_types
from .interfaces.attachment import AgentName, Attachment
from .interfaces.detection import make_env_adapter
from .interfaces.env_adapter import ResetOptions
from .interfaces.gymnasium_envs import SelfCompositionAdapter
from .vector.launcher import WorkerLauncher
from .vector.pool import PooledVectorEnv, SubEnvPool
from .vector.shard import AgentBinding, AttachmentFactory, Shard
from .vector.sub_env import SubEnv


class AttachedSimulator(Simulator):
    """The simulator of an attached env. Its agents are the formula's trace variables."""

    rewards = ("env",)
    default_env_reward = "env"
    _example_time_step: TimeStep

    def __init__(self, attachment: Attachment, spec: SpecLike) -> None:
        self.attachment = attachment
        groups = {group: tuple(members) for group, members in attachment.groups.items()}
        self.spec: Spec = as_spec(spec, groups)
        self.groups, self.agents = self.spec.groups, self.spec.variables
        self._reset_arguments: tuple[int | None, ResetOptions] | None = None

    def get_example_time_step(self) -> TimeStep:
        return self._example_time_step

    def find_observed_signals(
        self, observers: Mapping[str, Sequence[str]], signals: SignalsByActor
    ) -> SignalsByActor:
        reader = self.attachment.signals
        if not isinstance(reader, AuditedReader):  # signals come from infos
            return dict.fromkeys(signals, frozenset())
        return {
            actor: frozenset(
                (agent, signal)
                for agent, signal in pairs
                if reader.provenance.is_observed(self._bindings[agent].name, signal)
            )
            for actor, pairs in signals.items()
        }

    def get_observation_descriptions(self) -> dict[str, Mapping[str, Any]]:
        return {variable: agent.encoder.description for variable, agent in self._bindings.items()}

    def get_env_agent_names(self) -> dict[str, Any]:
        if self.independent_runs:
            return {}
        return {variable: agent.name for variable, agent in self._bindings.items()}

    @contextmanager
    def use_reset_arguments(self, seed: int | None, options: ResetOptions) -> Iterator[None]:
        """Within this context, `batch` passes these to the env's `reset` and draws no seed."""
        self._reset_arguments = seed, options
        try:
            yield
        finally:
            self._reset_arguments = None

    @abstractmethod
    def get_info_and_reward(self, variable: str) -> tuple[Mapping[str, Any], float]:
        """Return the attached env's latest info and reward for this trace variable."""

    @abstractmethod
    def render(self) -> Any:
        """Return the result of the attached env's `render`."""

    def _set_spaces_and_horizon(
        self, bindings: Mapping[str, AgentBinding], time_limit: int | None
    ) -> None:
        horizon = time_limit if self.attachment.horizon is None else self.attachment.horizon
        if horizon is None:
            raise ValueError(
                "the env declares no time limit, such as max_cycles or max_episode_steps. "
                "Give horizon, the maximum number of steps in an episode."
            )
        self.horizon = validate_horizon(horizon)
        self._bindings = bindings
        self.action_spaces = {variable: agent.action_space for variable, agent in bindings.items()}
        self.observation_spaces = {
            variable: agent.encoder.space for variable, agent in bindings.items()
        }

    def _make_binding(
        self,
        variable: str,
        name: AgentName,
        description: Mapping[str, Any],
        initial_signals: Mapping[str, Any],
        action_space: Space,
    ) -> AgentBinding:
        formula_signals = [signal for signal in self.spec.signals if signal.trace.name == variable]
        signal_types = infer_signal_types(
            formula_signals, initial_signals, has_reader=bool(self.attachment.signals)
        )
        signal_names = tuple(signal.name for signal in formula_signals)
        return AgentBinding(name, Encoder(description), signal_types, signal_names, action_space)


class PooledSimulator(AttachedSimulator):
    """Vectorizes an env that holds one episode. `factory` makes the further instances."""

    def __init__(
        self, attachment: Attachment, spec: SpecLike, factory: AttachmentFactory | None
    ) -> None:
        super().__init__(attachment, spec)
        self._adapter = adapter = make_env_adapter(attachment, self.agents)
        self.independent_runs = isinstance(adapter, SelfCompositionAdapter)
        names = attachment.match_agents(self.spec, adapter.names)
        self._first_sub_env = SubEnv(attachment, adapter, names)
        self._first_sub_env.reset(seed=0)
        bindings = {variable: self._bind_agent(variable, name) for variable, name in names.items()}
        self._set_spaces_and_horizon(bindings, adapter.get_time_limit())
        shard = Shard(bindings, factory)
        shard.sub_envs[0] = self._first_sub_env
        self._example_time_step = shard.read([0])
        self._pool = SubEnvPool(shard, WorkerLauncher(shard, self.horizon, attachment.workers))

    def batch(self, size: int, rng: np.random.Generator, reward: str | None = None) -> VectorEnv:
        env_ids = self._pool.acquire_envs(size)
        vector_env = PooledVectorEnv(self._pool, env_ids, rng, returns_rewards=reward is not None)
        if self._reset_arguments:
            vector_env.reset_single_env(*self._reset_arguments)
        else:
            vector_env.reset(np.arange(size))
        return vector_env

    def get_info_and_reward(self, variable: str) -> tuple[Mapping[str, Any], float]:
        name, sub_env = self._bindings[variable].name, self._first_sub_env
        return sub_env.infos[name], sub_env.rewards.get(name, 0.0)

    def render(self) -> Any:
        return self._adapter.render()

    def close(self) -> None:
        self._pool.close()

    def _bind_agent(self, variable: str, name: AgentName) -> AgentBinding:
        adapter, sub_env = self._adapter, self._first_sub_env
        action_space = adapter.action_spaces[name]
        description = describe_observation(
            adapter.observation_spaces[name],
            action_space,
            masked=adapter.takes_turns or MASK in sub_env.infos[name],
            flat=self.attachment.flat_observations,
        )
        return self._make_binding(variable, name, description, sub_env.signals[name], action_space)
