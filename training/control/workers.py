"""Where a trainer's rollouts and updates run."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Protocol, TypeVar

import torch
from threadpoolctl import ThreadpoolController

from hyprl_envs import Task

from ..collection.collector import Collector, RolloutConfig
from ..data.rollout import RolloutBatch
from ..policies.actor import Actor
from ..policies.indices import compute_policy_indices
from ..policies.joint_policy import JointPolicy
from ..policies.module_actor import create_module_actor
from ..policies.networks import create_actor
from ..recipe import NetworkRecipe, TrainingRecipe
from .learner import Learner, TrainBatch, UpdateConfig, UpdateResult

Result = TypeVar("Result")


class Workers(Protocol):
    """Implemented by `LocalWorkers`, and by RLlib's runners and learners."""

    runner_count: int  # at least 1; each collects a whole batch
    learner_count: int  # at least 1; they split a batch

    def collect_rollout(self, policy: JointPolicy, config: RolloutConfig) -> RolloutBatch: ...

    def update_learners(self, batch: TrainBatch, config: UpdateConfig) -> UpdateResult: ...

    def call_learners(self, function: Callable[[Learner], Result]) -> Result:
        """Call `function` with every learner, and return the first result."""

    def discard_episodes(self) -> None:
        """Drop the episodes in progress."""


class LocalWorkers:
    """One collector and one learner, in this process."""

    runner_count = learner_count = 1

    def __init__(
        self,
        task: Task,
        recipe: TrainingRecipe,
        learner_class: type[Learner] | None,
        module_class: type | None = None,
    ) -> None:
        """With `module_class`, the actors are the user's RLModules."""
        limit_torch_threads()
        if recipe.seed is not None:
            torch.manual_seed(recipe.seed)
        self._collector = Collector(task, recipe.num_envs_per_env_runner, recipe.seed)
        if learner_class and isinstance(recipe, NetworkRecipe):
            self._learner = learner_class(task, recipe, _create_actors(task, recipe, module_class))

    def collect_rollout(self, policy: JointPolicy, config: RolloutConfig) -> RolloutBatch:
        return self._collector.collect_rollout(policy, config)

    def update_learners(self, batch: TrainBatch, config: UpdateConfig) -> UpdateResult:
        return self._learner.update(batch, config)

    def call_learners(self, function: Callable[[Learner], Result]) -> Result:
        return function(self._learner)

    def discard_episodes(self) -> None:
        self._collector.close()


def _create_actors(
    task: Task, recipe: NetworkRecipe, module_class: type | None
) -> dict[str, Actor]:
    actors: dict[str, Actor] = {}
    for name, indices in compute_policy_indices(task).items():
        if module_class:
            space = task.layout.views[indices.agents[0]].space
            model_config = {"use_lstm": True} if recipe.use_lstm else {}
            action_space = indices.distribution.space
            actors[name] = create_module_actor(module_class, space, action_space, model_config)
        else:
            actors[name] = create_actor(task, indices, recipe.architecture)
    return actors


def limit_torch_threads() -> None:
    """The matrices are small, so more threads would only spin and slow the env's processes."""
    torch.set_num_threads(1)


def limit_blas_threads() -> AbstractContextManager[Any]:
    context: AbstractContextManager[Any] = _get_thread_pools().limit(limits=1, user_api="blas")
    return context


@cache
def _get_thread_pools() -> Any:
    return ThreadpoolController()
