"""Per-agent credit from the formula: the objective of large teams, and distance shaping."""

import numpy as np

from hyprl_envs import Array

from ..collection.collector import HookOptions
from ..collection.loop import RolloutHook
from ..data.rollout import AgentCredit, Transition
from ..recipe import PPORecipe
from .objective import Objective, ObjectiveOutput, TrainingProgress, compute_violation_discount

POSITION_SIGNAL = "pos"
NEIGHBOR_RADIUS = 2.0  # in median move lengths: two agents that far apart can meet in one step
# The default discount rate, 1 - gamma. A short effective horizon keeps credit local. In short
# episodes the rate grows, up to a limit, so that the effective horizon is a third of an episode.
MIN_DISCOUNT_RATE, MAX_DISCOUNT_RATE, EFFECTIVE_HORIZONS_PER_EPISODE = 0.03, 0.15, 3
HORIZON_GROWTH = 5.0  # the rate is divided by 1 + this times the satisfaction rate
MAX_NORMALIZED_DELTA = 4.0  # so that a jump in a signal does not dominate the other steps
# The satisfaction rate from which a step away from a goal is penalized in full. An earlier penalty
# would keep the team from ever trying a detour.
FULL_PENALTY_RATE = 0.05


class CreditHook(RolloutHook):
    """Records `Transition.credit`. It needs the reward machine's `credit` option."""

    def record_step(self, transition: Transition) -> Transition:
        envs, agents = self.loop.envs, self.loop.task.agents
        status, signals = envs.status, envs.snapshot.signals
        positions = [signals[agent].get(POSITION_SIGNAL) for agent in agents]
        shapes = {None if position is None else position.shape for position in positions}
        stacked_positions = None
        if len(shapes) == 1 and None not in shapes:
            stacked_positions = np.stack(positions, axis=1, dtype=np.float32)  # type: ignore[arg-type]
            stacked_positions = stacked_positions.reshape(len(envs), len(agents), -1)
        credit = AgentCredit(
            robustness_delta=status.get_values("robustness_delta").astype(np.float32),
            best_robustness_delta=status.get_values("best_robustness_delta").astype(np.float32),
            goal_fraction=status.get_values("goal_fraction").astype(np.float32),
            is_violator=status.get_values("is_violator") > 0,
            is_violated=status.violated.any(axis=1) & ~status.horizon_or_env_done,
            position=stacked_positions,
        )
        return transition._replace(credit=credit)


class PerAgentObjective(Objective):
    """Rewards each agent for its own goals, and charges a violation to the agents that caused it.

    An agent that has reached its goals has a return of 1, whether or not the episode continues.
    """

    recipe: PPORecipe

    def get_machine_options(self, progress: TrainingProgress) -> frozenset[str]:
        return frozenset(["credit", "skip_violations"] if self.recipe.forgiveness else ["credit"])

    def get_hooks(self, progress: TrainingProgress) -> HookOptions:
        return {CreditHook: None}

    def compute_targets(
        self, transitions: Transition, progress: TrainingProgress
    ) -> ObjectiveOutput:
        credit, satisfaction_rate = transitions.credit, progress.satisfaction_rate
        assert credit
        gamma = self._get_gamma(satisfaction_rate)
        done, goal_fraction = transitions.done[..., None], credit.goal_fraction
        delta = _normalize_delta(credit.robustness_delta, credit)
        # At most 0, or neighbors could reward each other by leaving their goals and returning.
        shortfall = np.minimum(delta - (1 - goal_fraction), 0)
        neighbor_shortfall = _sum_over_neighbors(shortfall, credit, transitions.is_episode_start)
        rewards = (1 - gamma) * (goal_fraction + delta + neighbor_shortfall)
        success = (transitions.weighted_success * transitions.done)[..., None]
        rewards += done * goal_fraction * gamma + satisfaction_rate * success

        violation_discount = np.float32(compute_violation_discount(self.recipe, satisfaction_rate))
        is_violated = done & credit.is_violated[..., None]
        factors = np.where(credit.is_violator, violation_discount, ~is_violated)
        return ObjectiveOutput(rewards * factors, factors * ~done * np.float32(gamma), self.weights)

    def _get_gamma(self, satisfaction_rate: float) -> float:
        if self.recipe.gamma is not None:
            return self.recipe.gamma
        rate = EFFECTIVE_HORIZONS_PER_EPISODE / self.task.horizon
        rate = min(max(MIN_DISCOUNT_RATE, rate), MAX_DISCOUNT_RATE)
        return 1 - rate / (1 + HORIZON_GROWTH * satisfaction_rate)


def compute_distance_shaping(credit: AgentCredit, satisfaction_rate: float) -> Array:
    """Return the team's mean normalized robustness change, as steps x sub-envs x 1.

    At a satisfaction rate of 0 only a new maximum counts, so that detours are not penalized.
    """
    weight = min(1, satisfaction_rate / FULL_PENALTY_RATE)
    delta = _normalize_delta(credit.robustness_delta, credit)
    best_delta = _normalize_delta(credit.best_robustness_delta, credit)
    shaping: Array = (weight * delta + (1 - weight) * best_delta).mean(axis=2, keepdims=True)
    return shaping


def _normalize_delta(delta: Array, credit: AgentCredit) -> Array:
    """Divide by the mean nonzero robustness change, which removes the signals' units."""
    magnitudes = np.abs(credit.robustness_delta[credit.robustness_delta != 0])
    normalized = delta / (magnitudes.mean() if magnitudes.size else 1)
    return normalized.clip(-MAX_NORMALIZED_DELTA, MAX_NORMALIZED_DELTA)


def _sum_over_neighbors(values: Array, credit: AgentCredit, is_episode_start: Array) -> Array:
    """Return each agent's sum over its neighbors; with no positions, its mean over the others."""
    if credit.position is None:
        mean: Array = (values.sum(axis=2, keepdims=True) - values) / (values.shape[2] - 1)
        return mean
    move_lengths = np.abs(np.diff(credit.position, axis=0)).sum(axis=3)[~is_episode_start[1:]]
    radius = (
        NEIGHBOR_RADIUS * np.median(move_lengths[move_lengths > 0]) if move_lengths.any() else 0
    )
    sums = np.empty_like(values)
    for step, positions in enumerate(credit.position):  # one step's pairs fit in the cache
        axes = positions.transpose(2, 0, 1).copy()
        distances = sum(np.abs(axis[:, :, None] - axis[:, None]) for axis in axes)
        is_neighbor = np.less_equal(distances, radius).astype(np.float32)
        sums[step] = (is_neighbor @ values[step, ..., None])[..., 0]
    return sums - values
