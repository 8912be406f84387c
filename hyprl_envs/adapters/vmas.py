"""A VMAS env as a simulator. It is vectorized already, so no code here steps one sub-env."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from hyprl_spec import SpecLike

from ..actions import Space
from ..simulator import Actions, Array, TimeStep, VectorEnv
from .conversion.encoding import describe_observation
from .conversion.signals import read_signals, to_signal_array
from .interfaces.attachment import AgentName, Attachment
from .simulator import AttachedSimulator
from .vector.pool import SEED_LIMIT
from .vector.shard import NO_FACTORY_MESSAGE, SAME_ENV_MESSAGE, AgentBinding, AttachmentFactory
from .vector.trees import concatenate_rows, map_arrays, take_rows
from .vmas_state import InitialState, use_rng_state

# The attribute of a VMAS env that caches its InitialState, so that attaching it again reuses that.
INITIAL_STATE_ATTRIBUTE = "_hyprl_initial_state"


class VmasAdapter:
    """One VMAS env, and its latest outputs as tensors by agent name."""

    def __init__(self, attachment: Attachment) -> None:
        self._attachment, self.env = attachment, attachment.env
        self.num_envs: int = self.env.num_envs
        self.names: list[AgentName] = [agent.name for agent in self.env.agents]
        self.observations: dict[AgentName, Any] = {}
        self.infos: dict[AgentName, Any] = {}
        self.rewards: dict[AgentName, Any] = {}
        self._terminated = np.zeros(self.num_envs, bool)
        self._rng_state = list(self.env.vmas_random_state)
        if not hasattr(self.env, INITIAL_STATE_ATTRIBUTE):
            with use_rng_state(self.env, list(self._rng_state)):
                setattr(self.env, INITIAL_STATE_ATTRIBUTE, InitialState(self.env))
        self._initial_state: InitialState = getattr(self.env, INITIAL_STATE_ATTRIBUTE)

    def to_agent_dict(self, values: Any) -> dict[AgentName, Any]:
        """Key `values` by agent name. VMAS gives a list, unless it was made with dict_spaces."""
        if self.env.dict_spaces:
            return {name: values[name] for name in self.names}
        return dict(zip(self.names, values, strict=True))

    def reset(self, seed: int | None, env_indices: Array | None = None) -> None:
        """Reset these sub-envs, or all of them."""
        with use_rng_state(self.env, self._rng_state), self._initial_state.track_settings():
            if seed is not None:
                self.env.seed(seed)
            if env_indices is None:
                self._initial_state.restore_all()
                self.env.reset(return_observations=False)
                self._initial_state.save_sub_envs()
            else:
                self._initial_state.restore_sub_envs(env_indices)
                for env_index in env_indices.tolist():
                    self.env.reset_at(env_index, return_observations=False)
            observations, infos = self.env.get_from_scenario(
                get_observations=True, get_rewards=False, get_infos=True, get_dones=False
            )
        self.observations, self.infos = self.to_agent_dict(observations), self.to_agent_dict(infos)
        self.rewards, self._terminated = {}, np.zeros(self.num_envs, bool)

    def step(self, actions: Mapping[AgentName, Array]) -> None:
        """Step with `actions` by agent name. The `others` policy acts for the remaining agents."""
        fixed_policy: Any = self._attachment.others
        with use_rng_state(self.env, self._rng_state), self._initial_state.track_settings():
            joint_action = [
                actions[name] if name in actions else fixed_policy(name, self.observations[name])
                for name in self.names
            ]
            observations, rewards, *done_flags, infos = self.env.step(joint_action)
        self.observations, self.infos = self.to_agent_dict(observations), self.to_agent_dict(infos)
        self.rewards = self.to_agent_dict(rewards)
        self._terminated = np.any([to_numpy(flags) for flags in done_flags], axis=0)

    def read_signals(self, name: AgentName) -> dict[str, Any]:
        reader, info = self._attachment.signals, self.infos[name]
        signals = read_signals(reader, self.env, name, self.observations[name], info)
        return {signal: to_numpy(values) for signal, values in signals.items()}

    def stack_rewards(self, agents: Mapping[str, AgentBinding]) -> Array:
        return np.stack([to_numpy(self.rewards[agent.name]) for agent in agents.values()], axis=1)

    def read(self, agents: Mapping[str, AgentBinding]) -> TimeStep:
        time_step = TimeStep({}, {}, self._terminated)
        for variable, agent in agents.items():
            observations = map_arrays(to_numpy, self.observations[agent.name])
            encoded = agent.encoder.encode_batch(observations, [{}] * self.num_envs)
            time_step.observations[variable] = encoded.vector
            signals = self.read_signals(agent.name)
            time_step.signals[variable] = {
                signal: self._convert_signal(agent.name, signal, signal_type, signals.get(signal))
                for signal, signal_type in agent.signal_types.items()
            }
        return time_step

    def _convert_signal(
        self, name: AgentName, signal: str, signal_type: type, values: Any
    ) -> Array:
        batch = to_signal_array(name, signal, signal_type, values)
        if batch.shape[:1] != (self.num_envs,):
            raise ValueError(
                f"the signal '{signal}' of {name!r} has the shape {batch.shape}. A VMAS env is "
                f"vectorized, so give one row for each of its {self.num_envs} sub-envs."
            )
        return batch[:, 0] if batch.shape[1:] == (1,) else batch


class VmasSimulator(AttachedSimulator):
    """A vector env takes as many VMAS envs as it needs, and ignores their surplus sub-envs."""

    def __init__(
        self, attachment: Attachment, spec: SpecLike, factory: AttachmentFactory | None
    ) -> None:
        super().__init__(attachment, spec)
        if attachment.workers or attachment.reset_options:
            raise ValueError("a VMAS env takes neither workers nor reset_options. Omit them.")
        self._factory = factory
        self._first_adapter = adapter = VmasAdapter(attachment)
        self.native_num_envs = adapter.num_envs
        adapter.reset(seed=None)
        names = attachment.match_agents(self.spec, adapter.names)
        bindings = {variable: self._bind_agent(variable, name) for variable, name in names.items()}
        self._set_spaces_and_horizon(bindings, adapter.env.max_steps)
        self._example_time_step = take_rows(adapter.read(bindings), [0])
        self._free_adapters = [adapter]

    def batch(self, size: int, rng: np.random.Generator, reward: str | None = None) -> VectorEnv:
        adapters: list[VmasAdapter] = []
        free_adapters = self._free_adapters
        while sum(adapter.num_envs for adapter in adapters) < size:
            adapters.append(free_adapters.pop() if free_adapters else self._create_adapter())
        for adapter in adapters:
            if self._reset_arguments:
                adapter.reset(self._reset_arguments[0])
            else:
                adapter.reset(int(rng.integers(SEED_LIMIT)))
        return VmasVectorEnv(adapters, free_adapters, self._bindings, size, rng, reward is not None)

    def get_info_and_reward(self, variable: str) -> tuple[Mapping[str, Any], float]:
        name, adapter = self._bindings[variable].name, self._first_adapter
        info = map_arrays(lambda values: to_numpy(values)[0], adapter.infos[name])
        return info, float(adapter.rewards[name][0]) if adapter.rewards else 0.0

    def render(self) -> Any:
        return self._first_adapter.env.render(mode="rgb_array")

    def _bind_agent(self, variable: str, name: AgentName) -> AgentBinding:
        adapter, env = self._first_adapter, self._first_adapter.env
        observation_space = _convert_gym_space(adapter.to_agent_dict(env.observation_space)[name])
        action_space = _convert_gym_space(adapter.to_agent_dict(env.action_space)[name])
        description = describe_observation(observation_space, action_space, masked=False, flat=True)
        signals = adapter.read_signals(name)
        return self._make_binding(variable, name, description, signals, action_space)

    def _create_adapter(self) -> VmasAdapter:
        if self._factory is None:
            raise ValueError(NO_FACTORY_MESSAGE)
        adapter = VmasAdapter(self._factory())
        if adapter.env is self._first_adapter.env:
            raise ValueError(SAME_ENV_MESSAGE)
        return adapter


class VmasVectorEnv(VectorEnv):
    """VMAS keeps stepping a terminated sub-env, so this class freezes that sub-env's outputs."""

    def __init__(
        self,
        adapters: list[VmasAdapter],
        free_adapters: list[VmasAdapter],
        agents: Mapping[str, AgentBinding],
        num_envs: int,
        rng: np.random.Generator,
        returns_rewards: bool,
    ) -> None:
        self._adapters, self._free_adapters, self._agents = adapters, free_adapters, agents
        self._rng, self._returns_rewards = rng, returns_rewards
        self._offsets = np.cumsum([0, *(adapter.num_envs for adapter in adapters)])
        self._rows = np.arange(num_envs)  # each sub-env's row in the adapters' concatenated outputs
        self._time_step = self._read_adapters()

    def reset(self, env_indices: Array) -> None:
        rows = self._rows[env_indices]
        for adapter, offset in zip(self._adapters, self._offsets, strict=False):
            local_rows = rows[(offset <= rows) & (rows < offset + adapter.num_envs)] - offset
            if len(local_rows):
                is_full_reset = len(local_rows) == adapter.num_envs or len(rows) == len(self._rows)
                seed = int(self._rng.integers(SEED_LIMIT))
                adapter.reset(seed, None if is_full_reset else local_rows)
        is_frozen = np.ones(len(self._rows), bool)
        is_frozen[env_indices] = False
        self._update_time_step(is_frozen)

    def step(self, actions: Actions) -> Array | None:
        padded_actions = {}
        for variable, agent in self._agents.items():
            batch = actions[variable]
            padded_batch = np.zeros((self._offsets[-1], *batch.shape[1:]), batch.dtype)
            padded_batch[self._rows] = batch
            padded_actions[agent.name] = padded_batch
        for adapter, offset in zip(self._adapters, self._offsets, strict=False):
            rows = slice(offset, offset + adapter.num_envs)
            adapter.step({name: batch[rows] for name, batch in padded_actions.items()})
        was_terminated = np.asarray(self._time_step.terminated)
        self._update_time_step(was_terminated)
        if not self._returns_rewards:
            return None
        rewards = [adapter.stack_rewards(self._agents) for adapter in self._adapters]
        return np.where(was_terminated[:, None], 0.0, concatenate_rows(rewards, self._rows))

    def read(self, env_indices: Array | None = None) -> TimeStep:
        return self._time_step if env_indices is None else take_rows(self._time_step, env_indices)

    def select_envs(self, env_indices: Array) -> None:
        self._rows = self._rows[env_indices]
        self._time_step = take_rows(self._time_step, env_indices)

    def close(self) -> None:
        self._free_adapters += reversed(self._adapters)
        self._adapters = []

    def _read_adapters(self) -> TimeStep:
        time_steps = [adapter.read(self._agents) for adapter in self._adapters]
        return concatenate_rows(time_steps, self._rows)  # type: ignore[no-any-return]

    def _update_time_step(self, is_frozen: Array) -> None:
        def select_rows(current: Array, previous: Array) -> Array:
            return np.where(is_frozen.reshape(-1, *[1] * (current.ndim - 1)), previous, current)

        time_step = self._read_adapters()
        if is_frozen.any():
            time_step = map_arrays(select_rows, time_step, self._time_step)
        self._time_step = time_step


def _convert_gym_space(space: Any) -> Space:
    """Return the Gymnasium equivalent of a space of the old gym package, which VMAS uses."""
    match type(space).__name__:
        case "Box":
            return spaces.Box(space.low, space.high, dtype=space.dtype)
        case "Discrete":
            return spaces.Discrete(space.n)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
    return spaces.Dict({key: _convert_gym_space(part) for key, part in space.spaces.items()})


def to_numpy(values: Any) -> Any:
    return values.detach().cpu().numpy() if hasattr(values, "detach") else values
