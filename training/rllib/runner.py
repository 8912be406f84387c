"""An EnvRunner that steps all of its sub-envs as arrays, and returns arrays."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import ray
from ray.rllib.core import COMPONENT_RL_MODULE
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.checkpoints import Checkpointable

from hyprl_envs import Task

from ..collection.collector import Collector, RolloutConfig
from ..collection.evaluation import EVALUATION_BATCH_SIZE, evaluate_policy
from ..control.workers import limit_torch_threads
from ..data.rollout import RolloutBatch
from ..data.seeding import RandomStream, create_rng
from ..data.statistics import EpisodeStatistics
from ..policies.joint_policy import JointPolicy
from ..task_config import TaskConfig
from .callbacks import EPISODE_EVENTS, EpisodeCallbackHook, EpisodeEvents, find_handled_events
from .seeding import preserve_torch_determinism_mode


class ArrayRunner(EnvRunner, Checkpointable):
    """Each request includes the policy, so a restarted runner never uses stale weights."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        with preserve_torch_determinism_mode():
            super().__init__(config=config, **kwargs)
        limit_torch_threads()
        self._recipe = config.resolved.recipe
        self.module = config.resolved.module_spec.build()
        self._collector: Collector | None = None

    @cached_property
    def task(self) -> Task:
        return TaskConfig.from_env_config(self.config.env_config).create_task()

    def validate_env(self) -> None:
        self.task.make_vector_env(1, create_rng(0, RandomStream.CALIBRATION)).close()

    def sample(self, *, policy: JointPolicy, config: RolloutConfig) -> RolloutBatch:  # type: ignore[override]
        if not self._collector:
            num_envs, seed = self._recipe.num_envs_per_env_runner, self._recipe.seed
            self._collector = Collector(self.task, num_envs, seed, self.worker_index or 0)
        rollout = self._collector.collect_rollout(policy, self._add_callback_hook(config))
        if self._episode_events:
            self._episode_events.send_sample_end()
        return rollout

    def evaluate_policy(
        self, *, policy: JointPolicy, episode_count: int, rng_key: tuple[int, ...]
    ) -> EpisodeStatistics:
        """Run whole episodes that no other runner or `rng_key` has, and that selected no policy."""
        rng = create_rng(self.config.seed, RandomStream.REPORT, self.worker_index or 0, *rng_key)
        statistics = EpisodeStatistics()
        if not self._episode_events:
            while remaining_count := episode_count - statistics.episode_count:
                size = min(EVALUATION_BATCH_SIZE, remaining_count)
                statistics.merge(evaluate_policy(self.task, policy, size, rng))
            return statistics
        # Callbacks need a collector's rollouts. With one sub-env, it stops at an episode's end.
        config = self._add_callback_hook(RolloutConfig(step_count=1))
        with closing(Collector(self.task, 1, int(rng.integers(2**62)))) as collector:
            while statistics.episode_count < episode_count:
                statistics.merge(collector.collect_rollout(policy, config).statistics)
        self._episode_events.send_sample_end()
        return statistics

    def discard_episodes(self) -> None:
        if self._collector:
            self._collector.close()
        self._collector = None

    def stop(self) -> None:
        self.discard_episodes()
        if "task" in vars(self):
            self.task.simulator.close()

    def get_spaces(self) -> dict[str, Any]:
        return {
            module_id: (module.observation_space, module.action_space)
            for module_id, module in self.module.items()
        }

    def assert_healthy(self) -> None:
        assert self.module

    def get_metrics(self) -> dict[str, Any]:
        """Return what callbacks have logged. The other metrics come from the rollouts."""
        metrics: dict[str, Any] = self.metrics.reduce()
        return metrics

    def get_state(
        self,
        components: str | Collection[str] | None = None,
        *,
        not_components: str | Collection[str] | None = None,
        **kwargs: Any,
    ) -> dict[str, Any]:
        if COMPONENT_RL_MODULE in (not_components or ()):
            return {}
        return {COMPONENT_RL_MODULE: self.module.get_state(**kwargs)}

    def set_state(self, state: dict[str, Any]) -> None:
        if COMPONENT_RL_MODULE in state:
            module_state = state[COMPONENT_RL_MODULE]
            if isinstance(module_state, ray.ObjectRef):
                module_state = ray.get(module_state)
            self.module.set_state(module_state)

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (), {"config": self.config}

    @cached_property
    def _episode_events(self) -> EpisodeEvents | None:
        return EpisodeEvents(self) if find_handled_events(self.config) & EPISODE_EVENTS else None

    def _add_callback_hook(self, config: RolloutConfig) -> RolloutConfig:
        if not self._episode_events:
            return config
        return replace(config, hooks={**config.hooks, EpisodeCallbackHook: self._episode_events})
