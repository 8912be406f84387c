"""Builds the task of a search, and its transition model, from the user's arguments."""

from collections.abc import Collection
from typing import Any

from ..catalog import make_world
from ..env import FormulaEnv
from ..finite import SearchBudget, TransitionModel, UnsearchableError, WorldModel
from ..simulator import Simulator
from ..task import TASK_OPTIONS, Task
from ..world import World

TaskSource = str | Simulator | Task | FormulaEnv

# A search assumes one controller that observes the full state and acts for the whole team.
CENTRALIZED_OPTIONS = {
    "sharing": "full",
    "same_policy": [],
    "memory": True,
    "observed_signals": True,
}


def make_task(world: TaskSource, options: dict[str, Any]) -> Task:
    world_options = {key: value for key, value in options.items() if value is not None}
    validate_search_options(world_options)
    task_options = {key: world_options.pop(key) for key in TASK_OPTIONS if key in world_options}
    if isinstance(world, str):
        return Task(make_world(world, **world_options), **task_options)
    if world_options:
        raise ValueError(f"give {', '.join(world_options)} to the world's own constructor.")
    if isinstance(world, Simulator):
        return Task(world, **task_options)
    task = world.task if isinstance(world, FormulaEnv) else world
    if not isinstance(task, Task):
        raise ValueError(f"give a world's name or a World, not {type(world).__name__}.")
    if not task_options:
        return task
    current_options = {key: getattr(task, key) for key in TASK_OPTIONS}
    return Task(task.simulator, **current_options | task_options)


def make_model(
    task: Task, controlled_agents: Collection[str], budget: SearchBudget
) -> TransitionModel:
    if not isinstance(task.simulator, World):
        raise UnsearchableError(
            "an attached env cannot be searched, since its states cannot be copied or compared"
        )
    return WorldModel(task.simulator, controlled_agents, budget)


def validate_search_options(options: dict[str, Any]) -> None:
    """Raise ValueError for a task option that would not affect the result of a search."""
    for key in (*CENTRALIZED_OPTIONS, "reward"):
        if options.get(key) not in (None, CENTRALIZED_OPTIONS.get(key)):
            raise ValueError(
                f"{key}={options[key]} would not act on the result: a search selects actions for "
                "the whole team, observes the full state and uses no reward. Omit it."
            )
