"""Builds the algorithm of `hyprl train` when it has remote runners or learners."""

import logging

import ray
import torch
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from ..recipe import NetworkRecipe, TrainingRecipe
from ..task_config import TaskConfig
from .algorithm import TeamAlgorithm
from .cluster import connect_to_ray
from .make_config import create_config, pickle_user_modules_by_value

logger = logging.getLogger(__name__)


def build_algorithm(
    task_config: TaskConfig,
    recipe: TrainingRecipe,
    module_class: type | None = None,
    *,
    address: str | None = None,
    runners: int = 0,
    learners: int = 0,
) -> TeamAlgorithm:
    config = create_config(task_config, recipe.algorithm, recipe.seed).training(**recipe.to_dict())
    if module_class:
        pickle_user_modules_by_value(module_class)
        config.rl_module(rl_module_spec=RLModuleSpec(module_class))
        if isinstance(recipe, NetworkRecipe) and recipe.use_lstm:
            config.rl_module(model_config={"use_lstm": True})
    config.env_runners(num_env_runners=runners).learners(num_learners=learners).validate()
    connect_to_ray(address, min_cpus=runners + learners)
    cpu_count = ray.cluster_resources().get("CPU", 0)
    if runners + learners > cpu_count:
        logger.warning("Waiting for %d CPUs; the cluster has %d.", runners + learners, cpu_count)
    config.learners(num_gpus_per_learner=int(_has_usable_gpus(learners)))
    algorithm: TeamAlgorithm = config.build_algo()  # type: ignore[assignment]
    return algorithm


def _has_usable_gpus(count: int) -> bool:
    """Ray also counts GPUs that torch cannot use, as on Apple silicon or with a CPU build."""
    if not 0 < count <= ray.cluster_resources().get("GPU", 0):
        return False
    return bool(ray.get(ray.remote(num_gpus=1, num_cpus=0)(_is_cuda_available).remote()))


def _is_cuda_available() -> bool:
    return torch.cuda.is_available()
