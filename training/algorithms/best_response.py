"""Trains a new opponent from scratch against a fixed team."""

from collections.abc import Callable
from dataclasses import replace

from hyprl_envs import Task

from ..collection.collector import RolloutConfig
from ..control.selection import BestPolicySelector
from ..data.rollout import RolloutBatch
from ..exploration.league import get_opponent_policies
from ..objectives.criteria import SatisfactionCriterion
from ..policies.joint_policy import JointPolicy
from ..recipe import PPORecipe, select_default_recipe
from .ppo import PPOTrainer

MAX_ENV_STEPS = 1_000_000  # against a fixed team this is single-agent RL, which converges sooner


class _BestResponseTrainer(PPOTrainer):
    """The team acts as it was stored, and the opponent with the lowest satisfaction is kept."""

    fixed_policy: JointPolicy

    def create_selector(self) -> BestPolicySelector:
        return BestPolicySelector(self.task, self.settings, SatisfactionCriterion(), minimize=True)

    def collect_rollout(self, policy: JointPolicy, config: RolloutConfig) -> RolloutBatch:
        greedy_agents = () if self.fixed_policy.sampling else self.task.roles.team
        opponents = get_opponent_policies(policy, self.task)
        pairing = replace(self.fixed_policy, sampling=True).with_policies(opponents)
        return super().collect_rollout(pairing, replace(config, greedy_agents=greedy_agents))

    def get_candidates(self) -> list[JointPolicy]:
        return [self.fixed_policy.with_policies(get_opponent_policies(self.policy, self.task))]


def train_best_response(
    task: Task,
    policy: JointPolicy,
    seed: int | None,
    on_progress: Callable[[int, int], None] | None = None,
    max_env_steps: int | None = None,
) -> JointPolicy:
    """Return `policy` with newly trained opponents. `on_progress` gets the env steps and budget."""
    budget = min(max_env_steps or MAX_ENV_STEPS, MAX_ENV_STEPS)
    overrides = {
        "seed": None if seed is None else seed + 1,  # or it would start as the first opponent did
        "max_env_steps": budget,
        "policies_to_train": list(get_opponent_policies(policy, task)),
    }
    if not policy.is_recurrent:
        overrides["use_lstm"] = False  # so that the result can still be verified
    recipe = select_default_recipe(task, "ppo", overrides)
    assert isinstance(recipe, PPORecipe)
    recipe = replace(recipe, league_size=0, forgiveness=PPORecipe.forgiveness)  # single-agent RL
    trainer = _BestResponseTrainer.create_local(task, recipe)
    trainer.fixed_policy = policy
    while not trainer.finished:
        trainer.run_iteration()
        if on_progress:
            on_progress(trainer.counters.env_steps, budget)
    trainer.workers.discard_episodes()
    return trainer.best_policy
