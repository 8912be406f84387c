"""The built-in worlds by name, and their PettingZoo ids."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pettingzoo
from pettingzoo.utils import parallel_to_aec

from hyprl_spec import SpecLike, suggest_name

from .env import FormulaEnv
from .observability import ObservedSignals
from .simulator import BaseShield
from .task import TASK_OPTIONS, Task
from .world import World
from .worlds.crowd import Crowd
from .worlds.fairness import Fairness
from .worlds.maze import Maze
from .worlds.memory import Memory
from .worlds.navigation import JointPolicyShield, Navigation
from .worlds.pcp import PCP
from .worlds.pursuit import Pursuit
from .worlds.rendezvous import Rendezvous
from .worlds.treasure import Treasure
from .worlds.wildfire import Wildfire

WORLDS: dict[str, type[World]] = {
    world.__name__.lower(): world
    for world in (
        Wildfire,
        Navigation,
        Treasure,
        PCP,
        Fairness,
        Rendezvous,
        Crowd,
        Memory,
        Maze,
        Pursuit,
    )
}
SHIELD_CLASSES: dict[str, type[BaseShield]] = {JointPolicyShield.kind: JointPolicyShield}


def make_world(name: str, **options: Any) -> World:
    """Return the built-in world `name`. An option that is None takes its default."""
    if name.lower() not in WORLDS:
        raise ValueError(f"unknown world '{name}'. {suggest_name(name, WORLDS)}")
    world_class = WORLDS[name.lower()]
    validate_option_names(name, world_class, options)
    return world_class(**{key: value for key, value in options.items() if value is not None})


def validate_option_names(name: str, factory: Callable[..., Any], options: dict[str, Any]) -> None:
    """Raise ValueError for an option that is not a parameter of `factory`, named `name`."""
    parameters = inspect.signature(factory).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    if unknown_options := [option for option in options if option not in parameters]:
        option, choices = unknown_options[0], dict.fromkeys([*parameters, *TASK_OPTIONS])
        raise ValueError(f"unknown option '{option}' of {name}. {suggest_name(option, choices)}")


def parallel_env(
    world: str | World,
    *,
    spec: SpecLike | None = None,
    reward: str = "progress",
    sharing: str = "skolem",
    stop: str | None = None,
    same_policy: Sequence[Sequence[str]] | None = None,
    opponents: Sequence[str] = (),
    memory: bool = True,
    observed_signals: ObservedSignals = None,
    render_mode: str | None = None,
    **options: Any,
) -> FormulaEnv:
    """Return `world` as a PettingZoo parallel env. `hyprl list` prints the `options`."""
    if isinstance(world, str):
        if "max_cycles" in options:  # PettingZoo's name for the horizon
            options["horizon"] = options.pop("max_cycles")
        world = make_world(world, **options)
    elif options:
        raise ValueError(f"give {', '.join(options)} to the world's own constructor.")
    name = f"{type(world).__name__.lower()}_v0"
    task = Task(
        world, spec, reward, sharing, stop, same_policy, opponents, memory, observed_signals
    )
    return FormulaEnv(task, name, render_mode)


def aec_env(world: str | World, **options: Any) -> pettingzoo.AECEnv:
    """Return `parallel_env(world, **options)` as a PettingZoo AEC env."""
    return parallel_to_aec(parallel_env(world, **options))


def register_worlds() -> None:
    for name, world in WORLDS.items():
        pettingzoo.register("parallel", f"hyprl/{world.__name__}-v0", partial(parallel_env, name))
        pettingzoo.register("aec", f"hyprl/{world.__name__}-v0", partial(aec_env, name))
