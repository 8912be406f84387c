"""The formula's reward with a success bonus and shaping, for tasks in which episodes can fail."""

import numpy as np

from ..collection.collector import HookOptions
from ..collection.loop import RolloutHook
from ..data.rollout import Transition
from ..recipe import PPORecipe
from .credit import CreditHook, compute_distance_shaping
from .objective import (
    MAX_RETURN,
    Objective,
    ObjectiveOutput,
    TrainingProgress,
    compute_violation_discount,
)

BONUS_EXPONENT = 4  # the bonus dominates the shaping, so it stays small until failures are rare
INITIAL_DISCOUNT_RATE = 0.05  # 1 - gamma before any success; a short horizon learns sooner
ON_TIME_BONUS = 1.0  # relative to the success bonus, for being as fast as the best policy


class ViolationProgressHook(RolloutHook):
    """Records `Transition.violation_progress`. It needs the reward machine option of that name."""

    def record_step(self, transition: Transition) -> Transition:
        return transition._replace(violation_progress=self.loop.envs.status.violation_progress)


class SatisfactionObjective(Objective):
    """With b = caution * satisfaction_rate^4, a success earns b more.

    The default discount is 1 - 0.05 / (1 + b), so certainty comes to outweigh speed.
    """

    recipe: PPORecipe

    def get_machine_options(self, progress: TrainingProgress) -> frozenset[str]:
        options = {
            "skip_violations": self.recipe.forgiveness > 0,
            "credit": self._uses_distance_shaping(progress),
            "violation_progress": self.recipe.near_miss_reward > 0,
        }
        return frozenset(name for name, is_enabled in options.items() if is_enabled)

    def get_hooks(self, progress: TrainingProgress) -> HookOptions:
        hooks: dict[type[RolloutHook], None] = {}
        if self._uses_distance_shaping(progress):
            hooks[CreditHook] = None
        if self.recipe.near_miss_reward:
            hooks[ViolationProgressHook] = None
        return hooks

    def compute_targets(
        self, transitions: Transition, progress: TrainingProgress
    ) -> ObjectiveOutput:
        recipe = self.recipe
        signs = self.task.reward_signs
        satisfaction_rate = progress.satisfaction_rate
        # An opponent uses its own success rate, or the bonus would dominate its near-miss reward.
        uses_failure_rate = (signs < 0) & (recipe.near_miss_reward > 0)
        success_rates = np.where(uses_failure_rate, 1 - satisfaction_rate, satisfaction_rate)
        bonus = recipe.caution * success_rates**BONUS_EXPONENT

        success = transitions.done * transitions.weighted_success
        if progress.is_deterministic and progress.best_statistics:
            best_step = progress.best_statistics.mean_satisfaction_step
            is_on_time = transitions.satisfaction_step <= best_step
            success = success * (1 + ON_TIME_BONUS * is_on_time) / (1 + ON_TIME_BONUS)
        shaping = bonus * success[..., None]
        if transitions.violation_progress is not None:
            shaping = shaping - recipe.near_miss_reward * transitions.violation_progress[..., None]
        if transitions.credit:
            distance_shaping = compute_distance_shaping(transitions.credit, satisfaction_rate)
            shaping = shaping + recipe.pull * distance_shaping
        rewards = (transitions.reward + shaping * signs) / (1 + bonus / MAX_RETURN)

        gamma = 1 - INITIAL_DISCOUNT_RATE / (1 + bonus) if recipe.gamma is None else recipe.gamma
        violation_discount = compute_violation_discount(recipe, satisfaction_rate)
        factors = np.where(transitions.is_violation_skipped, violation_discount, 1)
        discounts = (factors * ~transitions.done)[..., None] * gamma
        return ObjectiveOutput(rewards * factors[..., None], discounts, self.weights)

    def _uses_distance_shaping(self, progress: TrainingProgress) -> bool:
        return self.recipe.pull > 0 and not progress.is_deterministic
