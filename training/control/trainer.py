"""The training loop of every algorithm: training steps within a budget, evaluation and stopping."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from operator import methodcaller
from typing import Any, ClassVar, Self

import numpy as np

from hyprl_envs import Task

from ..collection.calibration import estimate_input_scaling
from ..collection.collector import RolloutConfig
from ..data.rollout import RolloutBatch
from ..data.seeding import RandomStream, create_rng
from ..data.statistics import EpisodeStatistics
from ..errors import RunError
from ..objectives.objective import RewardObjective
from ..policies.indices import compute_policy_indices
from ..policies.joint_policy import JointPolicy
from ..policies.policy import Policy
from ..policies.serialization import ModuleLoader
from ..recipe import TrainingRecipe
from .learner import Learner, State, TrainBatch, UpdateConfig
from .selection import BestPolicySelector, Candidate
from .workers import LocalWorkers, Workers, limit_blas_threads

EVALUATION_FRACTION = 1 / 7  # of the env steps, approximately, are used to select the policy
RESERVED_FRACTION = 0.1  # of a budget, at most, is reserved for the final evaluation
FINAL_EVALUATION_EPISODES = 4096
EVALUATION_SPACING = 0.1  # in a stochastic env, as a fraction of the env steps so far
CURVE_METRICS = ("env_steps", "episodes", "satisfaction", "steps", "team_return")
SAMPLED_CURVE_METRICS = ("satisfaction", "team_return")


@dataclass
class Counters:
    env_steps: int = 0  # including evaluation
    episodes: int = 0  # of training only
    last_evaluation_step: int = 0
    next_evaluation_step: int = 0
    is_policy_evaluated: bool = False


class Trainer(ABC):
    """Decides what to collect and what to train on. Its `workers` do both."""

    LEARNER_CLASS: ClassVar[type[Learner] | None]
    LEARNER_METRICS: ClassVar[tuple[str, ...]] = ("loss",)

    def __init__(self, task: Task, settings: TrainingRecipe, workers: Workers) -> None:
        self.task, self.settings, self.workers = task, settings, workers
        self.counters = Counters()
        self.reward_objective = RewardObjective(task, settings)
        self.selector = self.create_selector()
        self.curve: list[dict[str, Any]] = []
        self._sampled_statistics = EpisodeStatistics()
        self._learner_metrics = dict.fromkeys(self.LEARNER_METRICS, math.nan)
        self.policy = self.create_initial_policy()  #: the current one, which may not be the best

    @classmethod
    def validate_task(cls, task: Task, recipe: TrainingRecipe) -> None:
        """Raise `ValueError` if this algorithm cannot train on `task`."""
        compute_policy_indices(task)
        task.simulator.make_shield(task.agents)

    @classmethod
    def create_local(
        cls, task: Task, recipe: TrainingRecipe, module_class: type | None = None
    ) -> Self:
        """Create a trainer that works in this process, without Ray."""
        cls.validate_task(task, recipe)
        return cls(task, recipe, LocalWorkers(task, recipe, cls.LEARNER_CLASS, module_class))

    # What an algorithm defines.

    @abstractmethod
    def run_training_step(self, step_count: int) -> None:
        """Collect `step_count` steps of every sub-env, and update the policy."""

    def create_selector(self) -> BestPolicySelector:
        criterion = self.reward_objective.selection_criterion
        return BestPolicySelector(self.task, self.settings, criterion)

    def create_initial_policy(self) -> JointPolicy:
        policies = self.workers.call_learners(methodcaller("export_policies"))
        self.policy = JointPolicy.from_task(self.task, policies)
        max_env_steps = self.remaining_env_steps * RESERVED_FRACTION
        scaling, used_steps = estimate_input_scaling(
            self.task, self.policy, self.settings.seed, max_env_steps
        )
        self.counters.env_steps += used_steps
        if scaling:
            self.workers.call_learners(methodcaller("set_input_scaling", scaling))
        self.sync_policy()
        return self.policy

    def get_candidates(self) -> list[JointPolicy]:
        return [self.policy]

    @property
    def stop_step(self) -> float:
        """The env steps at which training stops, unless the score improves first."""
        return self.plateau_step

    def get_algorithm_state(self) -> State:
        return {"learner": self.workers.call_learners(methodcaller("get_state"))}

    def set_algorithm_state(self, state: State) -> None:
        self.workers.call_learners(methodcaller("set_state", state["learner"]))
        self.sync_policy()

    def load_weights(self, policies: Mapping[str, Policy]) -> None:
        self.workers.call_learners(methodcaller("load_weights", policies))
        self.sync_policy()

    # The loop.

    def run_iteration(self) -> dict[str, Any]:
        """Run some training steps, and an evaluation if one is due. Return the metrics."""
        counters, self._sampled_statistics = self.counters, EpisodeStatistics()
        with limit_blas_threads():
            for _ in range(self.settings.rounds_per_iteration):
                if step_count := self.compute_affordable_step_count():
                    self.run_training_step(step_count)
                    counters.is_policy_evaluated = False
            if counters.env_steps >= counters.next_evaluation_step or self._should_stop():
                self.run_evaluation()
        metrics = self.get_metrics()
        self.curve.append(
            {key: metrics[key] for key in CURVE_METRICS}
            | {f"sampled_{key}": metrics["sampled"][key] for key in SAMPLED_CURVE_METRICS}
        )
        return metrics

    def run_evaluation(self) -> None:
        """Compare the candidates with the best policy, and schedule the next evaluation."""
        counters, start_step = self.counters, self.counters.env_steps
        if self._should_stop():
            budget = start_step * RESERVED_FRACTION
        else:
            budget = (start_step - counters.last_evaluation_step) * EVALUATION_FRACTION
        self.evaluate_candidates(self.get_candidates(), budget)
        interval = (counters.env_steps - start_step) / EVALUATION_FRACTION
        if not self.task.simulator.deterministic:
            interval = max(interval, start_step * EVALUATION_SPACING)
        counters.last_evaluation_step, counters.is_policy_evaluated = counters.env_steps, True
        counters.next_evaluation_step = start_step + int(interval)

    def evaluate_candidates(self, policies: list[JointPolicy], budget: float = 0) -> None:
        self.counters.env_steps += self.selector.evaluate_candidates(
            policies, self.counters.env_steps, budget, self.remaining_env_steps
        )

    def collect_rollout(self, policy: JointPolicy, config: RolloutConfig) -> RolloutBatch:
        config = replace(config, env_steps=self.counters.env_steps)
        rollout = self.workers.collect_rollout(policy, config)
        self.record_rollout(rollout)
        return rollout

    def record_rollout(self, rollout: RolloutBatch) -> None:
        self.counters.env_steps += rollout.env_steps
        self.counters.episodes += rollout.episode_count
        self._sampled_statistics.merge(rollout.statistics)
        self.reward_objective.update_reward_scale(rollout.transitions.reward)

    def update_policy(self, batch: TrainBatch, config: UpdateConfig) -> None:
        self._learner_metrics, policies = self.workers.update_learners(batch, config)
        if not math.isfinite(self._learner_metrics["loss"]):
            raise RunError(
                f"the loss became NaN at {self.counters.env_steps:,} env steps. Check that the "
                "env's observations and rewards are finite, or lower the learning rate."
            )
        self.policy = self.policy.with_policies(policies)

    def sync_policy(self) -> None:
        """Copy the learner's weights into `policy`."""
        policies = self.workers.call_learners(methodcaller("export_policies"))
        self.policy = self.policy.with_policies(policies)

    def create_rng(self, stream: RandomStream) -> np.random.Generator:
        """The stream depends only on the counters, so a checkpoint needs no random state."""
        return create_rng(self.settings.seed, stream, self.counters.env_steps)

    def get_metrics(self) -> dict[str, Any]:
        best, clause_names = self.selector.best, self.task.spec.clauses
        return {
            **(best.statistics if best else EpisodeStatistics()).to_metrics(clause_names),
            "sampled": self._sampled_statistics.to_metrics(clause_names),
            **self._learner_metrics,
            "env_steps": self.counters.env_steps,
            "episodes": self.counters.episodes,
            "first_satisfied_at": self.selector.first_satisfied_at,
            "done": self.finished,
        }

    @property
    def best_policy(self) -> JointPolicy:
        return self.selector.best.policy if self.selector.best else self.policy

    # Budget and stopping.

    @property
    def finished(self) -> bool:
        return self.counters.is_policy_evaluated and self._should_stop()

    @property
    def remaining_env_steps(self) -> float:
        return (self.settings.max_env_steps or math.inf) - self.counters.env_steps

    @property
    def plateau_step(self) -> float:
        """The env steps at which the score counts as having stopped improving.

        The timeout is longer after a late improvement. If satisfaction is the criterion, it is
        doubled before the first success.
        """
        improvement_step = self.selector.last_improvement_step
        timeout = max(self.settings.patience or math.inf, improvement_step / 2)
        if (
            self.settings.selection_criterion == "satisfaction"
            and not self.selector.first_satisfied_at
        ):
            timeout *= 2
        return improvement_step + timeout

    def compute_affordable_step_count(self) -> int:
        """Return the next rollout's steps for each sub-env, reserving a final evaluation."""
        settings, horizon = self.settings, self.task.horizon
        if settings.max_env_steps is None:
            return settings.fragment_length
        episode_count = 3 if self.task.simulator.deterministic else FINAL_EVALUATION_EPISODES
        reserved_steps = max(
            min(episode_count * horizon, settings.max_env_steps * RESERVED_FRACTION),
            min(horizon, settings.max_env_steps / 2),
        )
        num_envs = settings.num_envs_per_env_runner * self.workers.runner_count
        step_count = int((self.remaining_env_steps - reserved_steps) // num_envs)
        return min(max(0, step_count), settings.fragment_length)

    def _should_stop(self) -> bool:
        return not self.compute_affordable_step_count() or self.counters.env_steps >= self.stop_step

    # Checkpoints.

    def get_state(self) -> State:
        """Return all that is needed to continue training."""
        return {
            "counters": asdict(self.counters),
            "reward_scale": self.reward_objective.reward_scale,
            "curve": list(self.curve),
            "selector": self.selector.get_state(),
            **self.get_algorithm_state(),
        }

    def set_state(self, state: State, load_module: ModuleLoader | None = None) -> None:
        self.counters, self.curve = Counters(**state["counters"]), list(state["curve"])
        self.reward_objective.reward_scale = state["reward_scale"]
        self.selector.set_state(state["selector"], load_module)
        self.workers.discard_episodes()
        self._copy_action_ranges(self.best_policy)
        self.set_algorithm_state(state)

    def resume_from_policy(
        self,
        policy: JointPolicy,
        env_steps: int = 0,
        episodes: int = 0,
        first_satisfied_at: int | None = None,
    ) -> None:
        """Continue from a stored policy, which stays the best until an evaluation beats it."""
        policy.validate_task(self.task)
        self.counters = Counters(env_steps, episodes, env_steps, is_policy_evaluated=True)
        self.selector.best, self.selector.reference_score = Candidate(policy), None
        self.selector.last_improvement_step = env_steps
        self.selector.first_satisfied_at = first_satisfied_at
        self._copy_action_ranges(policy)
        self.load_weights(policy.policies)
        if self.compute_affordable_step_count():
            self.evaluate_candidates([])

    def _copy_action_ranges(self, stored: JointPolicy) -> None:
        """Stored weights are meaningful only with the ranges that they were trained with."""
        specs = {
            name: replace(spec, distribution=stored.specs[name].distribution)
            for name, spec in self.policy.specs.items()
        }
        self.policy = replace(self.policy, specs=specs)
