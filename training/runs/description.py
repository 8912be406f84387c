"""A run's description, which `run.json` holds: its task, its algorithm and its recipe."""

import json
import platform
from collections.abc import Collection, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from hyprl_envs import TASK_OPTIONS, Task
from hyprl_spec import outline

from ..recipe import TrainingRecipe
from ..task_config import EnvSource, TaskConfig
from .files import FORMAT

LIBRARIES = ("hyprl", "numpy", "pettingzoo", "ray", "torch")
STORED_TASK_OPTIONS = tuple(option for option in TASK_OPTIONS if option != "spec")
# Two runs that agree on these keys train on the same task with the same random streams.
IDENTITY_KEYS = ("world", "options", "formula", *STORED_TASK_OPTIONS, "algo", "seed")
RESOURCE_OPTIONS = ("workers",)  # env options that do not change any result

Description = dict[str, Any]


def describe_run(
    config: TaskConfig,
    task: Task,
    recipe: TrainingRecipe,
    overridden_settings: Collection[str] = (),
) -> Description:
    """Return the description as it will be read back from JSON."""
    description = {
        "format": FORMAT,
        "world": config.name,
        "options": {key: value for key, value in config.options.items() if key not in TASK_OPTIONS},
        "formula": task.spec.text,
        **{option: getattr(task, option) for option in STORED_TASK_OPTIONS},
        # The other task options came from the world or the factory.
        "explicit_options": [key for key in TASK_OPTIONS if config.options.get(key) is not None],
        "horizon": task.horizon,
        "stop_rule": task.stop_rule,
        "cut_traces": False,
        "algo": recipe.algorithm,
        "seed": recipe.seed,
        "agents": task.agents,
        "recipe": recipe.to_dict(),
        "overridden_settings": sorted(overridden_settings),
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
    }
    parsed: Description = json.loads(json.dumps(description, default=_to_json_value))
    return parsed


def create_task_config(
    description: Description,
    world: EnvSource | None = None,
    task_options: Collection[str] = TASK_OPTIONS,
) -> TaskConfig:
    """Return the run's task config, with only these of its stored task options."""
    # The formula is parsed here, so that it is never taken for a file's path.
    stored = {**description, "spec": outline(description["formula"])}
    options = description["options"] | {key: stored[key] for key in task_options}
    return TaskConfig(world or description["world"], options, fallback_spec=stored["spec"])


def find_task_difference(stored: Description, current: Description) -> str | None:
    """Return the first difference between two runs' tasks and algorithms, as text."""
    for key in (*IDENTITY_KEYS, "horizon"):
        stored_value, value = stored[key], current[key]
        if key == "options":
            stored_value = _drop_resource_options(stored_value)
            value = _drop_resource_options(value)
        is_unknown = key == "horizon" and stored_value is None
        if stored_value == value or key == "seed" or is_unknown:
            continue
        if key == "formula":
            return f"another formula: {stored_value!r}, not {value!r}"
        return f"{key} {stored_value}, not {value}"
    return None


def _drop_resource_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in RESOURCE_OPTIONS}


def _to_json_value(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
