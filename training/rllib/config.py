"""An `AlgorithmConfig` that holds overrides of a recipe, and resolves them for a task."""

import copy
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.util import log_once

from hyprl_envs import Task
from hyprl_spec import suggest_name

from ..algorithms import TRAINER_CLASSES
from ..policies.architecture import Architecture
from ..recipe import RECIPE_CLASSES, NetworkRecipe, TrainingRecipe, select_default_recipe
from ..task_config import TaskConfig
from .env import RLlibEnv
from .internals import get_config_attributes
from .learner import ArrayLearner
from .mapping import DerivedPolicies, PolicyMapping, create_mapped_task
from .module import (
    PolicyModule,
    create_multi_module_spec,
    get_model_keys,
    get_specs_by_module,
    is_custom_network,
    select_architecture_keys,
)
from .runner import ArrayRunner
from .validation import (
    DRIVER_SETTINGS,
    WORKER_SETTINGS,
    get_changed_settings,
    validate_supported_settings,
)

EVALUATION_EPISODES = 128  # RLlib's 10 give a poor estimate, and these run as one batch


@dataclass(frozen=True)
class ResolvedConfig:
    """What runners and learners need of a config, once its task is known."""

    recipe: TrainingRecipe
    overridden_settings: tuple[str, ...]
    module_ids: dict[str, str]  # RLlib's name for each of the task's policies
    module_spec: MultiRLModuleSpec


class TeamConfig(AlgorithmConfig):
    """`training()` also takes every field of the recipe. One whose default is per task is None."""

    ALGORITHM: ClassVar[str]

    # RLlib's annotations of these are narrower than the values that it takes.
    policies: Any
    policy_mapping_fn: Any
    evaluation_config: Any
    train_batch_size: Any
    stats_cls_lookup: Any

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self.resolved: ResolvedConfig | None = None
        for field in fields(RECIPE_CLASSES[self.ALGORITHM]):
            setattr(self, field.name, None if field.metadata["per_task"] else field.default)
        self.train_batch_size = None
        self.shuffle_batch_per_epoch = True
        self.environment(RLlibEnv)
        self.env_runners(env_runner_cls=ArrayRunner, rollout_fragment_length="auto")
        self.policies, self.policy_mapping_fn = DerivedPolicies(), PolicyMapping({})
        self.evaluation(evaluation_duration=EVALUATION_EPISODES)
        # While a runner is down, every iteration waits for both of these.
        self.fault_tolerance(
            env_runner_health_probe_timeout_s=0.05, delay_between_env_runner_restarts_s=0
        )
        self.debugging(log_sys_usage=False)

    @classmethod
    def get_recipe_fields(cls) -> list[str]:
        return [field.name for field in fields(RECIPE_CLASSES[cls.ALGORITHM])]

    @classmethod
    def get_supported_settings(cls) -> set[str]:
        has_workers = TRAINER_CLASSES[cls.ALGORITHM].LEARNER_CLASS is not None
        return DRIVER_SETTINGS.union(
            cls.get_recipe_fields(), WORKER_SETTINGS if has_workers else ()
        )

    @property
    def train_batch_size_per_learner(self) -> Any:
        """The env steps of one runner's rollout, however many learners split them."""
        size = get_config_attributes(self)["train_batch_size_per_learner"]
        if size is None and self.train_batch_size:
            return max(1, self.train_batch_size // max(1, self.num_env_runners))
        return size

    @train_batch_size_per_learner.setter
    def train_batch_size_per_learner(self, value: int) -> None:
        AlgorithmConfig.train_batch_size_per_learner.fset(self, value)  # type: ignore[attr-defined]

    @property
    def total_train_batch_size(self) -> Any:
        size = self.train_batch_size_per_learner
        return size and size * max(1, self.num_env_runners)

    def training(self, **settings: Any) -> Self:
        for name in settings.keys() & self.get_recipe_fields():
            setattr(self, name, settings.pop(name))
        if unknown := settings.keys() - get_config_attributes(self).keys():
            choices = suggest_name(min(unknown), self.get_recipe_fields())
            raise ValueError(f"hyprl's {self.ALGORITHM} has no setting {min(unknown)}. {choices}")
        super().training(**settings)
        return self

    def resolve_task(self) -> tuple[Self, TaskConfig, Task]:
        """Create the task. Return it with a copy of this config in which `resolved` is set."""
        validate_supported_settings(self, self.ALGORITHM, self.get_supported_settings())
        task_config, task, module_ids = create_mapped_task(self)
        attributes = get_config_attributes(self)
        model_keys = get_model_keys(attributes["model_config"])
        user_specs = get_specs_by_module(attributes["rl_module_spec"], list(module_ids.values()))
        has_custom_networks = any(map(is_custom_network, user_specs.values()))

        overrides = self._collect_overrides(model_keys, module_ids)
        recipe = self._select_recipe(task, overrides, has_custom_networks)
        TRAINER_CLASSES[self.ALGORITHM].validate_task(task, recipe)
        if recipe.num_envs_per_env_runner * max(1, self.num_env_runners) < self.num_learners:
            raise ValueError(
                f"num_learners={self.num_learners} is more than the sub-envs that they split. "
                "Raise num_envs_per_env_runner."
            )
        architecture = recipe.architecture if isinstance(recipe, NetworkRecipe) else Architecture()
        module_spec = create_multi_module_spec(
            task, module_ids, architecture, model_keys, user_specs
        )

        config = self.copy(copy_frozen=False)
        config.resolved = ResolvedConfig(recipe, tuple(overrides), module_ids, module_spec)
        config.env_config = task_config.to_env_config()
        config.policies = DerivedPolicies(module_ids.values())
        if isinstance(self.policy_mapping_fn, PolicyMapping):
            config.policy_mapping_fn = PolicyMapping.from_task(task)
        return config, task_config, task

    def validate(self) -> None:
        if not self.in_evaluation:  # RLlib derives that config from this one
            validate_supported_settings(self, self.ALGORITHM, self.get_supported_settings())
        if not isinstance(self.lr, int | float):
            raise ValueError(f"lr must be one number, not {self.lr!r}. Its decay is built in.")
        # Suppresses RLlib's notice about its new API stack, since these algorithms have no other.
        log_once(f"{Algorithm.__name__}_on_new_api_stack")
        # Policies are validated once the task is known.
        AlgorithmConfig.validate(self._copy_with(policies_to_train=None, algo_class=Algorithm))

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return ArrayLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(PolicyModule)

    def get_multi_rl_module_spec(self, **_: Any) -> MultiRLModuleSpec:
        resolved = self.resolved or self.resolve_task()[0].resolved
        assert resolved
        return resolved.module_spec

    def to_dict(self) -> dict[str, Any]:
        """Omits `resolved`, which is derived from the rest."""
        return AlgorithmConfig.to_dict(self._copy_with(resolved=None))

    def _copy_with(self, **attributes: Any) -> Self:
        """Return a shallow copy, even of a frozen config."""
        config = copy.copy(self)
        vars(config).update(attributes)
        return config

    def _collect_overrides(
        self, model_keys: dict[str, Any], module_ids: dict[str, str]
    ) -> dict[str, Any]:
        changed = get_changed_settings(self)
        overrides = {name: changed[name] for name in self.get_recipe_fields() if name in changed}
        for name, value in select_architecture_keys(model_keys).items():
            if overrides.setdefault(name, value) != value:
                raise ValueError(f"training() and model_config both set {name}. Give only one.")
        batch_settings = (
            "train_batch_size",
            "train_batch_size_per_learner",
            "rollout_fragment_length",
        )
        if len(names := [name for name in batch_settings if name in changed]) > 1:
            raise ValueError(f"{' and '.join(names)} each set the batch. Give only one of them.")
        if self.train_batch_size:
            overrides["train_batch_size_per_learner"] = self.train_batch_size_per_learner
        if overrides.pop("policies_to_train", None) is not None:
            trained_names = self._get_trained_policy_names(module_ids)
            if len(trained_names) < len(module_ids):
                overrides["policies_to_train"] = trained_names
        return overrides

    def _select_recipe(
        self, task: Task, overrides: dict[str, Any], has_custom_networks: bool
    ) -> TrainingRecipe:
        recipe = select_default_recipe(
            task, self.ALGORITHM, overrides, has_custom_networks=has_custom_networks
        )
        if not isinstance(self.rollout_fragment_length, int):
            return recipe
        num_envs = recipe.num_envs_per_env_runner
        sizes = {
            "num_envs_per_env_runner": num_envs,
            "train_batch_size_per_learner": num_envs * self.rollout_fragment_length,
        }
        return select_default_recipe(
            task, self.ALGORITHM, overrides | sizes, has_custom_networks=has_custom_networks
        )

    def _get_trained_policy_names(self, module_ids: dict[str, str]) -> list[str]:
        trained_ids: Any = self.policies_to_train
        all_ids = list(module_ids.values())
        if callable(trained_ids):
            trained_ids = [module_id for module_id in all_ids if trained_ids(module_id, None)]
        if unknown := set(trained_ids) - set(all_ids):
            name = min(unknown)
            raise ValueError(
                f"policies_to_train names no policy in '{name}'. {suggest_name(name, all_ids)}"
            )
        if not trained_ids:
            raise ValueError(
                f"policies_to_train names none of {', '.join(all_ids)}. Name one or more."
            )
        return [name for name, module_id in module_ids.items() if module_id in trained_ids]
