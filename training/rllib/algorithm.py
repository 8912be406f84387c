"""An RLlib algorithm that runs a trainer on RLlib's runners and learners."""

import logging
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self, cast

from ray.air.constants import TRAINING_ITERATION
from ray.rllib.core import COMPONENT_LEARNER_GROUP
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.tune import Checkpoint
from ray.tune.utils import merge_dicts

from ..algorithms import TRAINER_CLASSES
from ..control.trainer import Trainer
from ..errors import RunError
from ..policies.joint_policy import JointPolicy
from ..policies.policy import TabularPolicy
from ..policies.serialization import deserialize_policy
from ..runs.description import describe_run
from ..runs.filesystems import open_local_directory, resolve_location, write_to_filesystem
from ..runs.preflight import describe_hidden_state, validate_initial_states
from ..runs.storage import (
    CHECKPOINT_FILES,
    create_loader,
    encode_run_files,
    encode_state_files,
    load_team,
)
from . import checkpoint
from .callbacks import CallbackDispatcher
from .cluster import connect_to_ray
from .config import TeamConfig
from .evaluation import Evaluator, to_rllib_metrics
from .internals import TUNE_PICKLE_FILE, AlgorithmInternals, keep_learners_on_loopback
from .module import PolicyModule
from .seeding import preserve_torch_determinism_mode
from .workers import RLlibWorkers, validate_remote_envs

TRAINER_COMPONENT = "trainer"  # a key of `get_state`
ACTOR_COUNT_SETTINGS = ("num_env_runners", "evaluation_num_env_runners", "num_learners")

logger = logging.getLogger(__name__)


class TeamAlgorithm(AlgorithmInternals):
    CONFIG_CLASS: ClassVar[type[TeamConfig]]

    config: TeamConfig  # type: ignore[assignment]
    metrics: MetricsLogger
    # RLlib does not annotate these.
    train: Callable[[], dict[str, Any]]
    stop: Callable[[], None]

    def __init__(self, config: Any = None, *args: Any, **kwargs: Any) -> None:
        # Otherwise RLlib would start a Ray that listens on the network.
        actor_count = sum((config or {}).get(name) or 0 for name in ACTOR_COUNT_SETTINGS)
        connect_to_ray(None, min_cpus=actor_count)
        super().__init__(config, *args, **kwargs)

    @classmethod
    def get_default_config(cls) -> TeamConfig:
        return cls.CONFIG_CLASS(cls)

    def setup(self, config: TeamConfig) -> None:  # type: ignore[override]
        # Tune has only now sampled the options, and the modules depend on them.
        self.config, task_config, self.task = config.resolve_task()
        self.config.freeze()
        assert self.config.resolved
        self._resolved = resolved = self.config.resolved
        self._description = describe_run(
            task_config, self.task, resolved.recipe, resolved.overridden_settings
        )
        module_specs: Any = resolved.module_spec.rl_module_specs
        self._module_classes = list(
            {spec.module_class for spec in module_specs.values()} - {PolicyModule}
        )
        self._load_module = create_loader(self._module_classes)
        self._published_policy: JointPolicy | None = None
        try:
            validate_initial_states(self.task)
            if note := describe_hidden_state(self.task, resolved.recipe):
                logger.warning(note)
            with keep_learners_on_loopback(), preserve_torch_determinism_mode():
                super().setup(self.config)
            self._sync_modules()
            if self.eval_env_runner_group:
                validate_remote_envs(self.eval_env_runner_group)
                self._evaluator.validate_policy(self.trainer.policy)
        except BaseException:
            self.cleanup()
            raise

    @cached_property
    def trainer(self) -> Trainer:
        """Created on first use, which may be in a callback before `setup` has returned."""
        assert self.env_runner_group and self.learner_group is not None
        self._workers = RLlibWorkers(self.env_runner_group, self.learner_group, self.task)
        return TRAINER_CLASSES[self.config.ALGORITHM](
            self.task, self._resolved.recipe, self._workers
        )

    def step(self) -> dict[str, Any]:
        config, trainer, runners = self.config, self.trainer, self.env_runner_group
        assert runners
        min_end_time = time.monotonic() + (config.min_time_s_per_iteration or 0)
        min_env_steps = trainer.counters.env_steps + config.min_sample_timesteps_per_iteration
        self.training_step()
        while not trainer.finished and (
            trainer.counters.env_steps < min_env_steps or time.monotonic() < min_end_time
        ):
            self.training_step()
        self._sync_modules()
        if self.trial_location and trainer.best_policy is not self._published_policy:
            self._published_policy = trainer.best_policy
            files = encode_run_files(self._description, trainer.best_policy)
            write_to_filesystem(*self.trial_location, files)

        result = trainer.get_metrics()
        step_counts = {"num_env_steps_sampled_lifetime": result["env_steps"]}
        result |= step_counts | {
            "env_runners": to_rllib_metrics(result["sampled"]) | step_counts,
            "fault_tolerance": {
                "num_healthy_workers": runners.num_healthy_remote_workers(),
                "num_remote_worker_restarts": runners.num_remote_worker_restarts(),
            },
        }
        if config.evaluation_interval and (self.iteration + 1) % config.evaluation_interval == 0:
            result["evaluation"] = self.evaluate()
        callback_metrics = runners.foreach_env_runner(lambda runner: runner.get_metrics())
        self.metrics.aggregate(callback_metrics, key="env_runners")
        merged: dict[str, Any] = merge_dicts(self.metrics.compile(), result)
        return merged

    def training_step(self) -> None:
        runners = self.env_runner_group
        assert runners
        if restarted_indices := runners.probe_unhealthy_env_runners():
            self._dispatch_event(
                "on_env_runners_recreated",
                env_runner_group=runners,
                env_runner_indices=restarted_indices,
                is_evaluation=False,
            )
        self.trainer.run_iteration()

    def evaluate(self, *_: Any, **__: Any) -> dict[str, Any]:
        """Evaluate the best team on fresh episodes, as `config.evaluation(...)` specifies."""
        self._dispatch_event("on_evaluate_start", metrics_logger=self.metrics)
        metrics = self._evaluator.evaluate_policy(
            self.trainer.best_policy, self.trainer.counters.env_steps
        )
        self._dispatch_event(
            "on_evaluate_end", metrics_logger=self.metrics, evaluation_metrics=metrics
        )
        return metrics

    def save_to_path(
        self,
        path: str | Path | None = None,
        *,
        state: dict[str, Any] | None = None,
        filesystem: Any = None,
        use_msgpack: bool = False,
    ) -> str:
        """Save to a directory or URI, or else to a new temporary directory. Return its location."""
        if use_msgpack:
            raise ValueError(
                "use_msgpack would have no effect: checkpoints are JSON and safetensors."
            )
        if state is not None and TRAINER_COMPONENT not in state:
            raise ValueError(f"state lacks '{TRAINER_COMPONENT}'. Give the whole of get_state().")
        trainer_state = state[TRAINER_COMPONENT] if state else self.trainer.get_state()
        policy = self.trainer.best_policy
        if state and trainer_state["selector"]["policy"]:
            description, tensors = trainer_state["selector"]["policy"]
            policy = deserialize_policy(description, tensors, self._load_module)
        iteration = (state or {}).get(TRAINING_ITERATION, self.iteration)
        rllib_state = {"iteration": iteration, **checkpoint.describe_settings(self.config)}
        files = encode_state_files({**trainer_state, "rllib": rllib_state})

        location = str(path or tempfile.mkdtemp(prefix="hyprl-checkpoint-"))
        if filesystem is None and "://" not in location:
            location = str(Path(location).resolve())
        files |= encode_run_files(self._description, policy)
        write_to_filesystem(*resolve_location(location, filesystem), files)
        return location

    def restore_from_path(  # type: ignore[override]
        self, path: Any, *, component: str | None = None, filesystem: Any = None
    ) -> None:
        """Restore from a checkpoint or a run. With `component`, load only its weights."""
        if component is not None:
            self._restore_component(path, component, filesystem)
            return
        with open_local_directory(path, CHECKPOINT_FILES, filesystem) as directory:
            policy = load_team(directory, self._module_classes)
            if config := checkpoint.adapt_config(self.config, self.trainer, directory, policy):
                self._reset_with_config(config)
            iteration = checkpoint.restore_trainer(
                self.trainer, self._description, directory, policy, self._load_module
            )
        self.set_iteration(iteration)
        self._sync_modules()

    def restore(self, checkpoint_path: Any) -> None:
        source = getattr(checkpoint_path, "checkpoint", checkpoint_path)
        filesystem, path = resolve_location(source)
        if filesystem.get_file_info(f"{path}/{TUNE_PICKLE_FILE}").is_file:
            raise RunError(
                f"{path}/{TUNE_PICKLE_FILE} is a pickle, which Tune would run. Delete it."
            )
        if not isinstance(source, Checkpoint):
            checkpoint_path = Checkpoint(filesystem.normalize_path(path), filesystem)
        super().restore(checkpoint_path)

    def save(self, checkpoint_dir: Any = None) -> Any:
        """Also accept a URI, for which Tune would create a local directory."""
        if "://" not in str(checkpoint_dir):
            return super().save(checkpoint_dir)
        filesystem, path = resolve_location(self.save_to_path(checkpoint_dir))
        return self.create_save_result(Checkpoint(path, filesystem))

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self.save_to_path(checkpoint_dir)

    @classmethod
    def from_checkpoint(cls, path: Any, filesystem: Any = None) -> Self:  # type: ignore[override]
        """For a built-in world. With an env of your own, build the algorithm and restore it."""
        with open_local_directory(path, CHECKPOINT_FILES, filesystem) as directory:
            algorithm = cls(checkpoint.read_config(directory, cls.get_default_config()))
            algorithm.load_checkpoint(str(directory))
        return algorithm

    def get_state(self, components: Any = None, **options: Any) -> dict[str, Any]:
        state: dict[str, Any] = super().get_state(components, **options)
        return state if components else state | {TRAINER_COMPONENT: self.trainer.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if TRAINER_COMPONENT in state:
            self.trainer.set_state(state[TRAINER_COMPONENT], self._load_module)
        elif COMPONENT_LEARNER_GROUP in state:
            self.trainer.sync_policy()
        self._sync_modules()

    def set_weights(self, weights: dict[str, Any]) -> None:
        self.set_state({COMPONENT_LEARNER_GROUP: {"learner": {"rl_module": weights}}})

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """For Tune's `reuse_actors`."""
        config = self.get_default_config().update_from_dict(new_config)
        config.validate()
        self._reset_with_config(config)
        return True

    def add_module(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError("a team's modules follow from its formula: none can be added or removed.")

    remove_module = add_module

    def cleanup(self) -> None:
        super().cleanup()
        if evaluator := vars(self).pop("_evaluator", None):
            evaluator.close()
        self.task.simulator.close()

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.config, self.eval_env_runner_group)

    def _restore_component(self, path: Any, component: str, filesystem: Any) -> None:
        filesystem, path = resolve_location(path, filesystem)
        names = checkpoint.select_policy_names(component, self._resolved.module_ids)
        if checkpoint.is_rllib_checkpoint(
            filesystem, path
        ):  # as a module's own `save_to_path` writes
            super().restore_from_path(path, component=component, filesystem=filesystem)  # type: ignore[no-untyped-call]
            self.trainer.sync_policy()
        else:
            path = path.rstrip("/").removesuffix(f"/{component.strip('/')}")
            with open_local_directory(path, CHECKPOINT_FILES, filesystem) as directory:
                policy = load_team(directory, self._module_classes)
            checkpoint.load_policies(self.trainer, policy, names)
        self._sync_modules()

    def _reset_with_config(self, config: TeamConfig) -> None:
        self.cleanup()
        del self.trainer
        self.eval_env_runner_group = None
        self.setup(config)

    def _dispatch_event(self, event: str, **arguments: Any) -> None:
        CallbackDispatcher(self.config, self.callbacks)(event, algorithm=self, **arguments)

    def _sync_modules(self) -> None:
        """Copy the current policies to the modules that `get_module` returns."""
        for name, policy in self.trainer.policy.policies.items():
            if isinstance(policy, TabularPolicy):
                cast(PolicyModule, self.get_module(self._resolved.module_ids[name])).table = policy
        self._workers.sync_runner_weights()
