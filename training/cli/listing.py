"""`hyprl list`"""

import inspect
import json
from argparse import Namespace

from hyprl_envs import TASK_OPTIONS, WORLDS, Task, World, make_world
from hyprl_spec.rewards import REWARDS, STOPS, infer_type

MAX_LISTED_AGENTS = 8  # of a larger group, only the first two and the last are listed


def run_command(arguments: Namespace) -> int:
    for name in [arguments.world] if arguments.world else WORLDS:
        world = make_world(name)
        print(f"{name}: {type(world).__doc__}")
        for heading, text in _describe_world(world):
            print(f"  {heading:<9}{text}")
        print(f"\n{world.formula}" if arguments.world else "")
    parameters = inspect.signature(Task).parameters
    print("Every world also takes:")
    print(f"  options  {_format_defaults([parameters[option] for option in TASK_OPTIONS])}")
    print(f"  sharing  skolem, full, none\n  stop     {', '.join(STOPS)}")
    return 0


def _describe_world(world: World) -> list[tuple[str, str]]:
    parameters = list(inspect.signature(type(world)).parameters.values())
    option_values: dict[str, list[str]] = getattr(world, "choices", {})
    # A versioned reward exists only for the runs that were trained with it.
    rewards = [reward for reward in REWARDS if "-v" not in reward]
    return [
        ("runs" if world.independent_runs else "agents", _format_agents(world.agents)),
        *(
            ("group", f"{name} = {_format_agents(members)}")
            for name, members in world.groups.items()
        ),
        ("options", _format_defaults(parameters)),
        *(("", f"{option}: {', '.join(values)}") for option, values in option_values.items()),
        ("signals", ", ".join(_describe_signals(world))),
        ("rewards", ", ".join([*rewards, *world.rewards])),
    ]


def _format_agents(agents: tuple[str, ...]) -> str:
    return ", ".join(
        agents if len(agents) <= MAX_LISTED_AGENTS else [*agents[:2], "...", agents[-1]]
    )


def _format_defaults(parameters: list[inspect.Parameter]) -> str:
    return " ".join(f"{parameter.name}={json.dumps(parameter.default)}" for parameter in parameters)


def _describe_signals(world: World) -> list[str]:
    signals_by_agent = world.get_example_time_step().signals
    types = {
        name: infer_type(values)
        for signals in signals_by_agent.values()
        for name, values in signals.items()
    }
    descriptions = []
    for name, signal_type in types.items():
        owners = [agent for agent in world.agents if name in signals_by_agent[agent]]
        restriction = "" if len(owners) == len(world.agents) else f", {owners[0]} only"
        descriptions.append(f"{name} ({signal_type}{restriction})")
    return descriptions
