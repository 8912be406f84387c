"""Adapters of Gymnasium envs: one env with a tuple of agents, or one env for each run."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ...actions import MASK
from .attachment import AgentName
from .env_adapter import (
    AgentDict,
    EnvAdapter,
    ResetOptions,
    StepOutput,
    reset_env,
    step_env,
)


class GymTupleAdapter(EnvAdapter):
    """A Gymnasium env whose observations and actions have one entry for each agent."""

    def __init__(self, env: Any) -> None:
        super().__init__(
            env, dict(enumerate(env.observation_space)), dict(enumerate(env.action_space))
        )

    def reset(self, seed: int | None, options: ResetOptions) -> tuple[AgentDict, AgentDict]:
        observations, info = reset_env(self.env, seed, options)
        return dict(enumerate(observations)), self._split_info(info)

    def step(self, actions: AgentDict) -> StepOutput:
        observations, *step_values, info = step_env(self.env, tuple(actions.values()))
        rewards, terminations, truncations = map(self._to_agent_dict, step_values)
        infos = self._split_info(info)
        return StepOutput(dict(enumerate(observations)), rewards, terminations, truncations, infos)

    def _to_agent_dict(self, values: Any) -> AgentDict:
        """Key `values` by agent, values one value for all agents or one for each."""
        is_per_agent = isinstance(values, list | tuple) or np.ndim(values) > 0
        return dict(enumerate(values)) if is_per_agent else dict.fromkeys(self.names, values)

    def _split_info(self, info: Any) -> AgentDict:
        if isinstance(info, Mapping) and MASK in info:
            masks = info[MASK]
            if len(masks) == len(self.names) and not np.isscalar(masks[0]):
                return {name: {**info, MASK: masks[name]} for name in self.names}
        return self._to_agent_dict(info)


class SelfCompositionAdapter(EnvAdapter):
    """One single-agent Gymnasium env for each run. A run that has ended is not stepped again."""

    def __init__(self, envs: Mapping[str, Any]) -> None:
        observation_spaces = {name: env.observation_space for name, env in envs.items()}
        action_spaces = {name: env.action_space for name, env in envs.items()}
        super().__init__(envs, observation_spaces, action_spaces)
        self._running_names: list[AgentName] = []

    def reset(self, seed: int | None, options: ResetOptions) -> tuple[AgentDict, AgentDict]:
        """Pass `options` to every run, unless it maps the runs' names to dicts."""
        seeds = [seed] * len(self.names)
        if seed is not None and len(seeds) > 1:
            seeds = (np.random.SeedSequence(seed).generate_state(len(seeds)) >> 1).tolist()
        is_by_run = all(
            name in self.env and isinstance(value, Mapping | None)
            for name, value in (options or {}).items()
        )
        options_by_run = options if is_by_run else None
        observations, infos = {}, {}
        for (name, env), run_seed in zip(self.env.items(), seeds, strict=True):
            run_options = options_by_run.get(name) if options_by_run else options
            observations[name], infos[name] = reset_env(env, run_seed, run_options)
        self._running_names = list(self.names)
        return observations, infos

    def step(self, actions: AgentDict) -> StepOutput:
        results = [step_env(self.env[name], action) for name, action in actions.items()]
        columns = zip(*results, strict=True)
        output = StepOutput(*(dict(zip(actions, column, strict=True)) for column in columns))
        self._running_names = [
            name for name in actions if not (output.terminations[name] or output.truncations[name])
        ]
        return output

    def get_present_agents(self) -> Collection[AgentName]:
        return self._running_names

    def get_agent_env(self, name: AgentName) -> Any:
        return self.env[name]

    def get_envs(self) -> Sequence[Any]:
        return list(self.env.values())

    def render(self) -> Any:
        """Return the runs' frames side by side, or the first if their heights differ."""
        frames = [env.render() for env in self.get_envs()]
        if all(isinstance(frame, np.ndarray) and len(frame) == len(frames[0]) for frame in frames):
            return np.hstack(frames)
        return frames[0]
