"""Creates an RLlib config from a world and its options."""

import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.tune.search.variant_generator import parse_spec_vars

from hyprl_envs import World
from hyprl_spec import suggest_name

from ..runs.preflight import validate_initial_states
from ..task_config import EnvSource, TaskConfig, import_callable, is_built_in
from .algorithms import ALGORITHM_CLASSES
from .config import TeamConfig


def make_config(
    world: EnvSource,
    algo: str = "ppo",
    env_options: Mapping[str, Any] | None = None,
    *,
    seed: Any = 0,
    **task_options: Any,
) -> TeamConfig:
    """Return an `AlgorithmConfig` for a built-in world, a function that makes an env, or a `World`.

    The task's options, such as `spec` and `reward`, may be keywords or entries of `env_options`.
    The seed and any option may be a Tune search space.
    """
    config = create_config(TaskConfig(world, {**(env_options or {}), **task_options}), algo, seed)
    _, sampled_options, grid_options = parse_spec_vars(config.env_config)
    if not (sampled_options or grid_options):
        # Resolved now, so that an invalid option is reported here and not inside a worker.
        resolved, _, task = config.copy().debugging(seed=0).resolve_task()
        with closing(task.simulator):
            validate_initial_states(task)
        config.policies, config.policy_mapping_fn = resolved.policies, resolved.policy_mapping_fn
    return config


def create_config(task_config: TaskConfig, algorithm: str, seed: Any) -> TeamConfig:
    if algorithm not in ALGORITHM_CLASSES:
        raise ValueError(
            f"unknown algorithm '{algorithm}'. {suggest_name(algorithm, ALGORITHM_CLASSES)}"
        )
    world = task_config.world
    if not is_built_in(world):
        world = import_callable(world) if isinstance(world, str) else world
        pickle_user_modules_by_value(type(world) if isinstance(world, World) else world)
    options = task_config.with_algorithm_defaults(algorithm).inline_files().options
    config = ALGORITHM_CLASSES[algorithm].get_default_config()
    return config.environment(env_config={"world": world, **options}).debugging(seed=seed)


def pickle_user_modules_by_value(factory: Any) -> None:
    """Workers cannot import the user's own modules, so pickles must include their code."""
    factory_module = sys.modules.get(getattr(factory, "func", factory).__module__)
    user_directories = {Path(os.getcwd())}
    if factory_file := getattr(factory_module, "__file__", None):
        user_directories.add(Path(factory_file).parent)
    library_paths = (
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
    )
    for name, module in list(sys.modules.items()):
        file = module.__dict__.get("__file__") if hasattr(module, "__dict__") else None
        if not file or name != module.__name__ or name.startswith(("hyprl_", "__")):
            continue
        if not file.startswith(library_paths) and not user_directories.isdisjoint(
            Path(file).parents
        ):
            cloudpickle.register_pickle_by_value(module)
