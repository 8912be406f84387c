"""RLlib's `.evaluation(...)`: the best team on fresh episodes, possibly under other options."""

import itertools
import math
from dataclasses import replace
from operator import methodcaller
from typing import Any, cast

from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from ..data.statistics import EpisodeStatistics
from ..policies.joint_policy import JointPolicy
from .config import TeamConfig
from .runner import ArrayRunner
from .workers import call_runners


class Evaluator:
    def __init__(self, config: TeamConfig, group: EnvRunnerGroup | None) -> None:
        """RLlib creates a `group` only if evaluation is periodic or remote."""
        self._config, self._group = config, group
        if group:
            self._local_runner = cast(ArrayRunner, group.local_env_runner)
        else:
            self._local_runner = ArrayRunner(config=config.get_evaluation_config_object())
        self._batch_indices = itertools.count()
        self._task = self._local_runner.task

    def validate_policy(self, policy: JointPolicy) -> None:
        policy.validate_task(self._task)
        policy.validate_opponents(self._task)

    def evaluate_policy(self, policy: JointPolicy, env_steps: int) -> dict[str, Any]:
        self.validate_policy(policy)
        config, statistics = self._config, EpisodeStatistics()
        sampling = (config.evaluation_config or {}).get("explore", policy.sampling)
        policy, duration = replace(policy, sampling=sampling), int(config.evaluation_duration)
        while True:
            if config.evaluation_duration_unit == "episodes":
                episode_count = duration - statistics.episode_count
            else:  # only whole episodes are run, so the duration may be exceeded
                episode_count = math.ceil((duration - statistics.env_steps) / self._task.horizon)
            if episode_count <= 0:
                break
            rng_key = (env_steps, next(self._batch_indices))
            for runner_statistics in self._run_episodes(policy, episode_count, rng_key):
                statistics.merge(runner_statistics)
        metrics = statistics.to_metrics(self._task.spec.clauses)
        counts = {
            "num_episodes": statistics.episode_count,
            "num_env_steps_sampled": statistics.env_steps,
        }
        runner_metrics = self._get_callback_metrics() | to_rllib_metrics(metrics) | counts
        return {**metrics, "episodes": statistics.episode_count, "env_runners": runner_metrics}

    def close(self) -> None:
        self._local_runner.stop()

    def _get_callback_metrics(self) -> dict[str, Any]:
        logger = MetricsLogger(root=True, stats_cls_lookup=self._config.stats_cls_lookup)
        if self._group:
            logger.aggregate(self._group.foreach_env_runner(methodcaller("get_metrics")))
        else:
            logger.aggregate([self._local_runner.get_metrics()])
        metrics: dict[str, Any] = logger.compile()
        return metrics

    def _run_episodes(
        self, policy: JointPolicy, episode_count: int, rng_key: tuple[int, int]
    ) -> list[EpisodeStatistics]:
        if self._group:
            self._group.probe_unhealthy_env_runners()
            if count := episode_count // max(1, self._group.num_healthy_remote_workers()):
                return call_runners(
                    self._group,
                    "evaluate_policy",
                    policy=policy,
                    episode_count=count,
                    rng_key=rng_key,
                )
        runner = self._local_runner
        return [runner.evaluate_policy(policy=policy, episode_count=episode_count, rng_key=rng_key)]


def to_rllib_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    """Return the metrics that have standard names in RLlib, under those names."""
    return {
        "episode_return_mean": metrics["team_return"],
        "episode_len_mean": metrics["episode_length"],
    }
