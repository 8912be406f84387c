"""The picklable source of a task, which is sent to workers and stored in a run directory."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hyprl_envs import TASK_OPTIONS, Task, World, make_world
from hyprl_envs.adapters import make_task_from_factory, read_formula_text
from hyprl_envs.maps import is_map_name, load_map
from hyprl_spec import Spec, suggest_name

Factory = Callable[..., Any]
EnvSource = str | Factory | World


@dataclass(frozen=True)
class TaskConfig:
    """A world or an env factory, with its options, which may include `TASK_OPTIONS`."""

    world: EnvSource
    options: Mapping[str, Any] = field(default_factory=dict)
    fallback_spec: Spec | None = None  # for a factory's env that has no formula

    @classmethod
    def from_env_config(cls, env_config: Mapping[str, Any]) -> "TaskConfig":
        options = dict(env_config)
        return cls(options.pop("world"), options)

    def to_env_config(self) -> dict[str, Any]:
        return {"world": self.world, **self.options}

    @property
    def name(self) -> str:
        if isinstance(self.world, str):
            return self.world
        named = self.world if hasattr(self.world, "__qualname__") else type(self.world)
        return f"{named.__module__}:{getattr(named, '__qualname__', '')}"

    def with_options(self, options: Mapping[str, Any]) -> "TaskConfig":
        return replace(self, options={**self.options, **options})

    def inline_files(self) -> "TaskConfig":
        """Return a copy with formula and map files read in, so that no path must stay valid."""
        options = {key: _inline_file(self.world, key, value) for key, value in self.options.items()}
        return replace(self, options=options)

    def with_algorithm_defaults(self, algorithm: str) -> "TaskConfig":
        """Return a copy with the env options that are part of the algorithm's definition."""
        if algorithm != "cq":
            return self
        if str(self.world).lower() != "navigation":
            raise ValueError(f"cq is defined for navigation only, not {self.name}. Use ppo or dqn.")
        return replace(self, options={"sharing": "full", "reward": "shielding", **self.options})

    def create_task(self) -> Task:
        env_options = {key: value for key, value in self.options.items() if key not in TASK_OPTIONS}
        task_options = {
            key: self.options[key] for key in TASK_OPTIONS if self.options.get(key) is not None
        }
        if isinstance(self.world, World):
            if env_options:
                option = next(iter(env_options))
                raise ValueError(
                    f"'{option}' cannot be set on a World instance. Give it to the world's "
                    f"constructor, or give its class. {suggest_name(option, TASK_OPTIONS)}"
                )
            return Task(self.world, **task_options)
        if is_built_in(self.world):
            return Task(make_world(str(self.world), **env_options), **task_options)
        factory = import_callable(self.world) if isinstance(self.world, str) else self.world
        if not callable(factory):
            raise ValueError(
                f"training needs many copies of the env, and was given one {type(factory).__name__}"
                ". Give a function that makes it."
            )
        return make_task_from_factory(
            self.name, factory, env_options, task_options, self.fallback_spec
        )


def is_built_in(world: EnvSource) -> bool:
    return isinstance(world, str) and ":" not in world


def import_callable(name: str) -> Factory:
    """Import `module:function`, searching the working directory first."""
    module_name, _, function_name = name.rpartition(":")
    module_name = module_name.removesuffix(".py").replace("/", ".")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        function = getattr(importlib.import_module(module_name), function_name, None)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise ValueError(
            f"there is no module '{module_name}' here. Run the command in its directory."
        ) from None
    if not callable(function):
        raise ValueError(f"the module '{module_name}' has no function '{function_name}'.")
    return function  # type: ignore[no-any-return]


def _inline_file(world: EnvSource, key: str, value: Any) -> Any:
    if isinstance(value, dict) and "grid_search" in value:
        choices = [_inline_file(world, key, choice) for choice in value["grid_search"]]
        return {**value, "grid_search": choices}
    if key == "spec" and isinstance(value, str | os.PathLike | Spec):
        return read_formula_text(value)
    is_map = key == "map" and is_built_in(world) and isinstance(value, str | os.PathLike)
    if is_map and not is_map_name(value):
        walls = load_map(value).walls.tolist()
        return ["".join("#" if is_wall else "." for is_wall in row) for row in walls]
    return value
