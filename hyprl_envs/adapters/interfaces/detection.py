"""Selects the adapter for an env, or explains why the env is not supported."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
from pettingzoo import AECEnv, ParallelEnv

from .attachment import Attachment
from .env_adapter import EnvAdapter
from .gymnasium_envs import GymTupleAdapter, SelfCompositionAdapter
from .pettingzoo_envs import AECAdapter, ParallelAdapter, ParallelizableAECAdapter

# Keyed by a base class's package and name, so that none of these packages is imported.
UNSUPPORTED_ENV_MESSAGES = {
    ("vmas", "BaseGymWrapper"): "is a VMAS env in a wrapper. Make it with wrapper=None",
    ("vmas", "VectorEnvWrapper"): "is a VMAS env in a wrapper. Make it with wrapper=None",
    ("ray", "MultiAgentEnv"): "is an RLlib MultiAgentEnv. Give it as a PettingZoo parallel env",
    ("gym", "Env"): "is written for the old gym package. Convert it to Gymnasium with shimmy",
    ("gymnasium", "VectorEnv"): "is a vector env. Give one of its envs: training vectorizes it",
    ("stable_baselines3", "VecEnv"): "is a vector env. Give one of its envs",
    ("builtins", "str"): "is a name. Make the env first, as with gymnasium.make",
    ("builtins", "type"): "is a class. Call it, and give the env that it makes",
    ("builtins", "function"): "is a function. Call it, and give the env that it makes",
    ("builtins", "module"): "is a module. Give the env that it makes, as with parallel_env()",
    ("builtins", "list"): "is a list. Give runs by trace variable, as in {'a': env, 'b': env}",
}


def is_vmas_env(env: Any) -> bool:
    return ("vmas", "Environment") in _get_base_names(env)


def _get_base_names(env: Any) -> list[tuple[str, str]]:
    return [(base.__module__.partition(".")[0], base.__name__) for base in type(env).__mro__]


def make_env_adapter(attachment: Attachment, variables: Sequence[str]) -> EnvAdapter:
    env = attachment.env
    _validate_env_type(env)
    if isinstance(env, ParallelEnv):
        return ParallelAdapter(env)
    if isinstance(env, AECEnv):
        is_parallelizable = getattr(env, "metadata", {}).get("is_parallelizable")
        return ParallelizableAECAdapter(env) if is_parallelizable else AECAdapter(env)
    if isinstance(env, Mapping):
        return _make_self_composition(env)
    if not isinstance(env, gymnasium.Env):
        raise ValueError(
            f"{type(env).__name__} is not an env that can be attached. Give a PettingZoo, "
            "Gymnasium or VMAS env, or a dict of Gymnasium envs."
        )
    is_multi_agent = len(variables) > 1 or attachment.others or hasattr(env.unwrapped, "n_agents")
    if is_multi_agent and _has_per_agent_spaces(env):
        return GymTupleAdapter(env)
    if len(variables) > 1:
        runs = ", ".join(f"'{variable}': make()" for variable in variables[:2])
        raise ValueError(
            f"the env has one agent, and the formula has {len(variables)} trace variables. "
            f"Give one run of the env for each, as in attach({{{runs}}}, ...)."
        )
    return SelfCompositionAdapter({variables[0]: env})


def _validate_env_type(env: Any) -> None:
    base_names = _get_base_names(env)
    for base, message in UNSUPPORTED_ENV_MESSAGES.items():
        if base in base_names:
            raise ValueError(f"the env {message}.")


def _has_per_agent_spaces(env: Any) -> bool:
    observation_space, action_space = env.observation_space, env.action_space
    return (
        isinstance(observation_space, Sequence)
        and isinstance(action_space, Sequence)
        and len(observation_space) == len(action_space)
    )


def _make_self_composition(envs: Mapping[str, Any]) -> SelfCompositionAdapter:
    for name, env in envs.items():
        _validate_env_type(env)
        if not isinstance(env, gymnasium.Env):
            raise ValueError(
                f"the run '{name}' is a {type(env).__name__}. Runs are single-agent Gymnasium envs."
            )
    if len({id(env.unwrapped) for env in envs.values()}) < len(envs):
        raise ValueError("two runs are the same env instance. Make a new one for each.")
    return SelfCompositionAdapter(dict(envs))
