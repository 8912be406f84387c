"""The interface of objectives, and the simplest one: the task's own discounted reward."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hyprl_envs import Array, Task

from ..collection.collector import HookOptions
from ..data.rollout import Transition
from ..data.statistics import EpisodeStatistics
from ..recipe import DEFAULT_GAMMA, NetworkRecipe, PPORecipe, TrainingRecipe
from .criteria import SELECTION_CRITERIA, SelectionCriterion

MAX_RETURN = 2.0  # of the progress reward, for which the default settings were chosen


class ObjectiveOutput(NamedTuple):
    """`rewards` and `discounts` broadcast to steps x sub-envs x value heads."""

    rewards: Array
    discounts: Array  # 0 at the end of an episode
    weights: Array  # agents x value heads: each head's part in each agent's advantage


class TrainingProgress(NamedTuple):
    best_statistics: EpisodeStatistics | None  # of the best policy so far
    is_deterministic: bool

    @property
    def satisfaction_rate(self) -> float:
        statistics = self.best_statistics
        return statistics.satisfaction_rate if statistics and statistics.episode_count else 0


class Objective(ABC):
    """Maps a rollout to rewards, discounts and weights, with a column for each value head."""

    def __init__(self, task: Task, recipe: TrainingRecipe) -> None:
        self.task, self.recipe = task, recipe
        head_count = count_value_heads(task, recipe)
        agent_count = len(task.agents)
        weights = np.eye(agent_count) if head_count > 1 else np.ones((agent_count, 1))
        self.weights = weights.astype(np.float32)

    @property
    def selection_criterion(self) -> SelectionCriterion:
        return SELECTION_CRITERIA[self.recipe.selection_criterion]

    def get_machine_options(self, progress: TrainingProgress) -> frozenset[str]:
        """Return the keywords of `RewardMachine` that rollouts need."""
        return frozenset()

    def get_hooks(self, progress: TrainingProgress) -> HookOptions:
        """Return the hooks that record the optional `Transition` fields that it reads."""
        return {}

    @abstractmethod
    def compute_targets(
        self, transitions: Transition, progress: TrainingProgress
    ) -> ObjectiveOutput: ...


class RewardObjective(Objective):
    """The discounted sum of the task's reward, whether that is the formula's or the env's."""

    def __init__(self, task: Task, recipe: TrainingRecipe) -> None:
        super().__init__(task, recipe)
        self.gamma = DEFAULT_GAMMA if recipe.gamma is None else recipe.gamma
        self.reward_scale = 1.0  # rewards are divided by it; it only grows

    def update_reward_scale(self, rewards: Array) -> None:
        """Grow the scale until the estimated largest return is `MAX_RETURN`."""
        if not (isinstance(self.recipe, NetworkRecipe) and self.recipe.normalize_rewards):
            return
        effective_horizon = min(self.task.horizon, 1 / (1.001 - self.gamma))
        magnitudes = np.abs(rewards)
        max_return = max(magnitudes.max(), magnitudes.mean() * effective_horizon)
        self.reward_scale = max(self.reward_scale, float(max_return) / MAX_RETURN)

    def compute_targets(
        self, transitions: Transition, progress: TrainingProgress
    ) -> ObjectiveOutput:
        discounts = ~transitions.done[..., None] * self.gamma
        return ObjectiveOutput(transitions.reward / self.reward_scale, discounts, self.weights)


def count_value_heads(task: Task, recipe: TrainingRecipe) -> int:
    """Return 1 if all agents have the same return, and otherwise the number of agents."""
    is_per_agent = isinstance(recipe, PPORecipe) and "per_agent" in (
        recipe.objective,
        recipe.critic,
    )
    return len(task.agents) if is_per_agent or task.uses_env_reward or task.roles.opponents else 1


def compute_violation_discount(recipe: PPORecipe, satisfaction_rate: float) -> float:
    """Return the factor that a skipped violation applies to the rest of the return.

    While the team seldom succeeds, it learns the rest of the task from the steps after a violation.
    The factor falls to 0, the true objective, as the satisfaction rate rises to 1.
    """
    return recipe.forgiveness * (1 - satisfaction_rate)
