"""PPO's training step.

In a stochastic env a run has one phase, in which the learning rate is annealed. In a deterministic
env it has two. The search phase finds the best trajectory with Go-Explore and self-imitation.
Noise fine-tuning then trains with random actions, so that the policy recovers from deviations.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hyprl_envs import Task

from ..collection.collector import RolloutConfig
from ..collection.loop import RandomActionHook, RolloutHook
from ..control.learner import State, TrainBatch
from ..control.schedules import AnnealingSchedule
from ..control.selection import BestPolicySelector
from ..control.trainer import Trainer
from ..control.workers import Workers
from ..data.rollout import RolloutBatch
from ..data.seeding import RandomStream
from ..exploration.go_explore import GoExplore, GoExploreHook
from ..exploration.league import League, PastOpponentHook
from ..exploration.self_imitation import Demonstration, SelfImitation
from ..objectives.credit import PerAgentObjective
from ..objectives.objective import Objective, ObjectiveOutput, TrainingProgress
from ..objectives.satisfaction import SatisfactionObjective
from ..policies.joint_policy import JointPolicy
from ..recipe import PPORecipe
from .ppo_learner import METRICS, PPOLearner, PPOUpdateConfig, create_train_batch

FINE_TUNING_LENGTH_RATIO = 1.0  # its env steps over those of the search phase
RETURN_TOLERANCE = 1e-8


class PPOTrainer(Trainer):
    LEARNER_CLASS, LEARNER_METRICS = PPOLearner, METRICS
    settings: PPORecipe

    def __init__(self, task: Task, settings: PPORecipe, workers: Workers) -> None:
        super().__init__(task, settings, workers)
        self.go_explore = GoExplore(task, settings)
        self.annealing = AnnealingSchedule(settings)
        self._self_imitation = SelfImitation(task)
        self._objective: Objective = self.reward_objective
        if settings.objective == "satisfaction":
            self._objective = SatisfactionObjective(task, settings)
        elif settings.objective == "per_agent":
            self._objective = PerAgentObjective(task, settings)

    def run_training_step(self, step_count: int) -> None:
        recipe = self.settings

        # Select the phase.
        if self._can_fine_tune and self.counters.env_steps >= self.plateau_step:
            self.annealing.start(self.counters.env_steps, FINE_TUNING_LENGTH_RATIO)
        is_searching = self._is_searching
        anneal_factor, entropy_scale = 1.0, 1.0
        if not is_searching:
            anneal_factor = self.annealing.advance_to(self.counters.env_steps, self.plateau_step)
            if self.go_explore.is_deterministic:
                entropy_scale = recipe.fine_tuning_entropy_scale

        # Collect a rollout. It may show that the env is stochastic, which ends the search.
        config = self._create_rollout_config(step_count)
        rollout = self.collect_rollout(replace(self.policy, sampling=True), config)
        if GoExploreHook in config.hooks:
            self.go_explore.add_rollout(rollout)

        # Compute what to maximize.
        targets = self._get_objective().compute_targets(rollout.transitions, self._get_progress())
        batch = self._create_batch(rollout, targets)

        # Update the actors and the critics.
        on_policy_count = batch["is_on_policy"].any(axis=2).sum() / self.workers.learner_count
        extra_epochs = 0 if self.go_explore.is_deterministic else recipe.extra_epochs
        demonstration = self._get_demonstration() if recipe.imitation and is_searching else None
        update_config = PPOUpdateConfig(
            lr=recipe.lr * anneal_factor,
            entropy_coeff=recipe.entropy_coeff * anneal_factor * entropy_scale,
            epoch_count=recipe.num_epochs + extra_epochs,
            minibatch_count=max(1, round(on_policy_count / recipe.minibatch_size)),
            advantage_weights=targets.weights,
            demonstration=demonstration,
            env_steps=self.counters.env_steps,
        )
        self.update_policy(batch, update_config)

    def create_selector(self) -> BestPolicySelector:
        if self.task.roles.opponents and self.settings.league_size:
            return League(self.task, self.settings, self.reward_objective.selection_criterion)
        return super().create_selector()

    def get_candidates(self) -> list[JointPolicy]:
        if self.go_explore.is_deterministic:
            return [self.policy]
        return [self.policy, replace(self.policy, sampling=True)]

    def run_evaluation(self) -> None:
        """If the best trajectory beats the best policy, also evaluate a policy fitted to it."""
        super().run_evaluation()
        trajectory, best = self.go_explore.best_trajectory, self.selector.best
        if not (self.settings.distillation and trajectory and trajectory.is_success and best):
            return
        is_better = trajectory.episode_return > best.statistics.mean_return + RETURN_TOLERANCE
        if is_better and self._get_demonstration():
            distilled = self._self_imitation.distill_policy(self.policy)
            if distilled:
                self.evaluate_candidates([distilled])

    @property
    def stop_step(self) -> float:
        if self._is_searching and not self._can_fine_tune:
            return self.plateau_step
        return self.annealing.end_step

    def get_algorithm_state(self) -> State:
        return super().get_algorithm_state() | {
            "go_explore": self.go_explore.get_state(),
            "annealing": [self.annealing.start_step, self.annealing.length_ratio],
        }

    def set_algorithm_state(self, state: State) -> None:
        super().set_algorithm_state(state)
        self.go_explore.set_state(state["go_explore"])
        self.annealing = AnnealingSchedule(self.settings, *state["annealing"])
        self._self_imitation = SelfImitation(self.task)

    @property
    def _is_searching(self) -> bool:
        return self.go_explore.is_deterministic and self.annealing.start_step is None

    @property
    def _can_fine_tune(self) -> bool:
        has_succeeded = self.selector.first_satisfied_at is not None
        return self.settings.trembling > 0 and self.go_explore.is_active and has_succeeded

    def _get_objective(self) -> Objective:
        """The search ranks trajectories by the task's reward, so its policy is trained on that."""
        if self._is_searching and self.settings.objective == "satisfaction":
            return self.reward_objective
        return self._objective

    def _get_progress(self) -> TrainingProgress:
        best = self.selector.best
        return TrainingProgress(best.statistics if best else None, self.go_explore.is_deterministic)

    def _create_rollout_config(self, step_count: int) -> RolloutConfig:
        objective, progress = self._get_objective(), self._get_progress()
        machine_options = objective.get_machine_options(progress)
        hooks: dict[type[RolloutHook], Any] = dict(objective.get_hooks(progress))
        rng = self.create_rng(RandomStream.EXPLORATION)
        if self._is_searching:
            machine_options -= {"skip_violations"}  # a trajectory must not contain a violation
            if self.go_explore.is_active:
                hooks[GoExploreHook] = self.go_explore.sample_sequences(rng)
        elif isinstance(self.selector, League):
            hooks[PastOpponentHook] = self.selector.sample_opponents(rng)
        elif self.go_explore.is_deterministic and self.settings.trembling:
            hooks[RandomActionHook] = self.settings.trembling
        return RolloutConfig(step_count, machine_options=machine_options, hooks=hooks)

    def _create_batch(self, rollout: RolloutBatch, targets: ObjectiveOutput) -> TrainBatch:
        batch = create_train_batch(rollout, targets)
        if self.workers.learner_count == 1:
            return batch
        # Shuffled, so that every learner gets some of the sub-envs that replay sequences.
        order = self.create_rng(RandomStream.SHUFFLING).permutation(len(batch["reward"]))
        return {name: np.take(values, order, axis=0) for name, values in batch.items()}

    def _get_demonstration(self) -> Demonstration | None:
        """A new best trajectory is replayed to record its observations, if the budget allows."""
        trajectory, self_imitation = self.go_explore.best_trajectory, self._self_imitation
        if trajectory is None:
            return None
        step_count = len(trajectory.actions)
        if not self_imitation.is_current(trajectory) and self.remaining_env_steps >= step_count:
            self.counters.env_steps += step_count
            rng = self.create_rng(RandomStream.EXPLORATION)
            self_imitation.set_trajectory(trajectory, self.policy, rng)
        return self_imitation.demonstration
