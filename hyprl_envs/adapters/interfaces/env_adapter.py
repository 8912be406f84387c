"""The common interface of all env adapters, which is that of a PettingZoo parallel env."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...actions import Space
from ...simulator import Array
from .attachment import AgentName
from .time_limits import find_time_limit

HAS_TURN = "has_turn"  # in the infos of agents that take turns

AgentDict = Mapping[Any, Any]
ResetOptions = Mapping[str, Any] | None


class StepOutput(NamedTuple):
    """The results of one step, by agent name."""

    observations: AgentDict
    rewards: AgentDict
    terminations: AgentDict
    truncations: AgentDict
    infos: AgentDict


class EnvAdapter(ABC):
    """Wraps one env. Agents are identified by the env's own names."""

    takes_turns = False
    #: If True, an agent's observation is None until the env has given one.
    may_omit_observations = False
    #: Called with an agent's name, last observation and info, before an AEC env deletes them.
    on_agent_exit: Callable[[AgentName, Any, Any], None] | None = None

    def __init__(self, env: Any, observation_spaces: AgentDict, action_spaces: AgentDict) -> None:
        self.env = env
        self.observation_spaces: Mapping[AgentName, Space] = observation_spaces
        self.action_spaces: Mapping[AgentName, Space] = action_spaces
        self.names = tuple(action_spaces)

    @abstractmethod
    def reset(self, seed: int | None, options: ResetOptions) -> tuple[AgentDict, AgentDict]:
        """Return each agent's first observation and info."""

    @abstractmethod
    def step(self, actions: AgentDict) -> tuple[AgentDict, ...]:
        """Apply the acting agents' actions, and return the fields of a `StepOutput`."""

    def get_present_agents(self) -> Collection[AgentName]:
        """Return the agents that the env lists. Some envs keep listing those that have ended."""
        return self.names

    def get_acting_agents(self, present_names: Collection[AgentName]) -> Collection[AgentName]:
        """Return the agents that need an action in the next step."""
        return present_names

    def get_agent_env(self, name: AgentName) -> Any:
        return self.env

    def get_envs(self) -> Sequence[Any]:
        return [self.env]

    def get_time_limit(self) -> int | None:
        limits = [find_time_limit(env) for env in self.get_envs()]
        return None if None in limits else max(filter(None, limits))

    def render(self) -> Any:
        return self.env.render()

    def render_rgb_array(self) -> Array | None:
        render_mode = getattr(self.get_envs()[0], "render_mode", None)
        return np.asarray(self.render()) if render_mode == "rgb_array" else None


def make_reset_arguments(seed: int | None, options: ResetOptions) -> dict[str, Any]:
    return {"seed": seed} if options is None else {"seed": seed, "options": dict(options)}


def reset_env(env: Any, seed: int | None, options: ResetOptions) -> tuple[Any, Any]:
    result = env.reset(**make_reset_arguments(seed, options))
    if not (isinstance(result, tuple) and len(result) == 2):
        raise ValueError(
            f"the env's reset returned {result!r:.60}. It must return (observation, info)."
        )
    return result


def step_env(env: Any, action: Any) -> Any:
    result = env.step(action)
    if len(result) != len(StepOutput._fields):
        raise ValueError(
            f"the env's step returned {len(result)} values. "
            "It must return (observation, reward, terminated, truncated, info)."
        )
    return result
