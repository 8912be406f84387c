"""Checks an episode that is still running at the horizon inferred from its env's attributes.

An env may declare `max_steps` and leave it to the caller to stop there. If the env instead enforces
a later time limit, the attribute has another unit, and stopping would cut the trace.
"""

import random
from collections.abc import Collection, Mapping
from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np

from ...actions import MASK, Space, flatten_mask, unflatten_mask
from .attachment import AgentName
from .env_adapter import AgentDict, EnvAdapter
from .time_limits import has_step_limit

LOOKAHEAD_FACTOR = 4  # times the horizon
MIN_LOOKAHEAD_STEPS = 100
REPLAY_SEEDS = range(4)


class EpisodeEnd(NamedTuple):
    step_count: int
    is_truncated: bool


def validate_overrun(
    adapter: EnvAdapter,
    horizon: int,
    live_names: Collection[AgentName],
    observations: AgentDict,
    infos: AgentDict,
) -> None:
    """Raise a ValueError unless `horizon` is the only time limit. The env is left unchanged."""
    cause = f"the episode is still running after {horizon} steps, the env's apparent time limit"
    unit = "moves of all agents together" if adapter.takes_turns else "steps"
    remedy = f"Give horizon, the maximum number of {unit}, as in attach(..., horizon=N)."
    if adapter.takes_turns or not all(map(has_step_limit, adapter.get_envs())):
        raise ValueError(f"{cause}. {remedy}")
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        later_limit = _find_later_limit(adapter, horizon, live_names, observations, infos)
    except Exception as error:
        raise ValueError(f"{cause}, and a copy of it could not be continued. {remedy}") from error
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
    if later_limit is not None:
        raise ValueError(f"{cause}, and the env ends it at step {later_limit}. {remedy}")


def _find_later_limit(
    adapter: EnvAdapter,
    horizon: int,
    live_names: Collection[AgentName],
    observations: AgentDict,
    infos: AgentDict,
) -> int | None:
    """Return the step at which a copy of the env truncates, or terminates in every episode."""
    probe = copy(adapter)
    probe.on_agent_exit = None
    probe = deepcopy(probe)
    max_step_count = max(LOOKAHEAD_FACTOR * horizon, MIN_LOOKAHEAD_STEPS)
    end = _run_random_policy(probe, live_names, observations, infos, max_step_count, seed=0)
    if end is None:
        return None
    episode_length = horizon + end.step_count
    if end.is_truncated:
        return episode_length
    for seed in REPLAY_SEEDS:
        observations, infos = probe.reset(seed, None)
        end = _run_random_policy(
            probe, probe.get_present_agents(), observations, infos, episode_length, seed
        )
        if end is None or end.step_count != episode_length:
            return None
    return episode_length


def _run_random_policy(
    adapter: EnvAdapter,
    live_names: Collection[AgentName],
    observations: AgentDict,
    infos: AgentDict,
    max_step_count: int,
    seed: int,
) -> EpisodeEnd | None:
    """Step until every agent has ended. Return None if that takes over `max_step_count` steps."""
    live_names = set(live_names)
    action_spaces = {name: deepcopy(space) for name, space in adapter.action_spaces.items()}
    for index, space in enumerate(action_spaces.values()):
        space.seed(seed * len(action_spaces) + index)
    for step_count in range(1, max_step_count + 1):
        actions = {
            name: _sample_action(action_spaces[name], observations.get(name), infos.get(name, {}))
            for name in adapter.get_acting_agents(tuple(adapter.get_present_agents()))
        }
        observations, _, terminations, truncations, infos = adapter.step(actions)
        is_truncated = any(truncations.get(name) for name in live_names)
        live_names = {
            name
            for name in live_names.intersection(adapter.get_present_agents())
            if not (terminations.get(name) or truncations.get(name))
        }
        if not live_names:
            return EpisodeEnd(step_count, is_truncated)
    return None


def _sample_action(space: Space, observation: Any, info: Mapping[str, Any]) -> Any:
    has_mask = isinstance(observation, Mapping) and MASK in observation
    mask = observation[MASK] if has_mask else info.get(MASK)
    return space.sample(None if mask is None else unflatten_mask(space, flatten_mask(space, mask)))
