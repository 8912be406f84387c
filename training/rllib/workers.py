"""RLlib's runners and learners, as the workers of a trainer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import methodcaller
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError
from ray.rllib.core import COMPONENT_RL_MODULE
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from hyprl_envs import Task

from ..collection.collector import RolloutConfig
from ..control.learner import Learner, TrainBatch, UpdateConfig, UpdateResult
from ..data.rollout import RolloutBatch, concatenate_rollouts
from ..errors import RunError
from ..policies.joint_policy import JointPolicy
from .internals import get_remote_runners
from .learner import TEAM_KEY, to_multi_agent_batch

Result = TypeVar("Result")


class RLlibWorkers:
    def __init__(self, runners: EnvRunnerGroup, learners: LearnerGroup, task: Task) -> None:
        self._runners, self._learners = runners, learners
        self.runner_count = max(1, runners.num_remote_env_runners())
        self.learner_count = max(1, learners.config.num_learners)
        runners.local_env_runner.task = task  # type: ignore[attr-defined]
        validate_remote_envs(runners)
        with _explain_remote_failure():
            local_task = task if learners.is_local else None
            self._call_rllib_learners(methodcaller("create_team_learner", local_task))
        if self.learner_count > 1:  # with no seed, each has initialized other critics
            state = self.call_learners(methodcaller("get_state"))
            self.call_learners(methodcaller("set_state", state))

    def collect_rollout(self, policy: JointPolicy, config: RolloutConfig) -> RolloutBatch:
        return concatenate_rollouts(
            call_runners(self._runners, "sample", policy=policy, config=config)
        )

    def update_learners(self, batch: TrainBatch, config: UpdateConfig) -> UpdateResult:
        results = self._learners.update(batch=to_multi_agent_batch(batch), update_config=config)
        result: UpdateResult = results[0][TEAM_KEY]
        return result

    def call_learners(self, function: Callable[[Learner], Result]) -> Result:
        return self._call_rllib_learners(lambda learner: function(learner.team_learner))

    def discard_episodes(self) -> None:
        self._runners.foreach_env_runner(methodcaller("discard_episodes"))

    def sync_runner_weights(self) -> None:
        """Copy the learner's weights to the runners' modules, which users can access."""
        state = {COMPONENT_RL_MODULE: self._learners.get_weights()}
        self._runners.foreach_env_runner(methodcaller("set_state", state))

    def _call_rllib_learners(self, function: Callable[[Any], Result]) -> Result:
        results: list[Result] = [
            result.get() for result in self._learners.foreach_learner(function)
        ]
        return results[0]


def call_runners(group: EnvRunnerGroup, method: str, **arguments: Any) -> list[Any]:
    """Return the results of the healthy remote runners, or if there is none, of the local one."""
    call = methodcaller(method, **arguments)
    return group.foreach_env_runner(call, local_env_runner=False) or [call(group.local_env_runner)]


def validate_remote_envs(group: EnvRunnerGroup) -> None:
    """Raise the error of a remote runner that cannot build the env, which RLlib would only log."""
    if futures := [runner.validate_env.remote() for runner in get_remote_runners(group)]:
        with _explain_remote_failure():
            ray.get(futures)


@contextmanager
def _explain_remote_failure() -> Iterator[None]:
    try:
        yield
    except RayError as error:
        raise RunError(
            "a remote runner or learner cannot build the env. Every node needs hyprl[train], "
            f"and the libraries and files that the env uses. The cause:\n{error}"
        ) from None
