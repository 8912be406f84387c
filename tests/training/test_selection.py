"""The selection of the best policy."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from hyprl_envs import Task, World
from hyprl_training.control.selection import BestPolicySelector
from hyprl_training.exploration.league import League
from hyprl_training.objectives.criteria import SatisfactionCriterion
from hyprl_training.policies.joint_policy import JointPolicy
from hyprl_training.policies.policy import MLPPolicy
from hyprl_training.recipe import select_default_recipe

from ..envs.walkers import Walkers
from .trainers import create_trainer, measure_satisfaction, train_until

PAYOUT_PROBABILITIES = np.array([0.5, 0.9, 0.92, 1.0])


@dataclass
class Bandit(World):
    """`a` pulls an arm. `b` blocks it by choosing the same one, except for arm 0."""

    last_arm_terminates: bool = False
    agents, horizon, formula = ("a", "b"), 1, "forall a. F paid[a]"

    def __post_init__(self):
        self.observation_spaces = dict.fromkeys(self.agents, Box(0, 1, (1,)))
        self.action_spaces = dict.fromkeys(self.agents, Discrete(4))

    def reset(self, slots, rng):
        return {"paid": np.zeros(len(slots), bool), "arm": np.zeros(len(slots), int)}

    def step(self, state, actions, rng):
        arm = actions["a"]
        is_blocked = (arm == actions["b"]) & (arm > 0)
        is_paid = rng.random(len(arm)) < PAYOUT_PROBABILITIES[arm]
        return {"paid": is_paid & ~is_blocked, "arm": arm}

    def signals(self, state):
        return {"a": {"paid": state["paid"]}, "b": {}}

    def observe(self, state):
        return dict.fromkeys(self.agents, np.ones((len(state["arm"]), 1)))

    def over(self, state):
        return (state["arm"] == 3) & self.last_arm_terminates


def create_policy(task, *arms, logit=1):
    """Return a policy in which each agent prefers its entry of `arms`."""
    policies = {}
    for agent, arm in zip(task.agents, arms, strict=True):
        weight = np.zeros((4, len(task.layout.views[agent].columns)))
        policies[agent] = MLPPolicy([(weight, logit * np.eye(4)[arm])], "relu")
    return JointPolicy.from_task(task, policies)


def create_selector(task, seed=0, selector_class=BestPolicySelector):
    recipe = select_default_recipe(task, "ppo", {"seed": seed})
    return selector_class(task, recipe, SatisfactionCriterion())


def submit_policies(selector, *policies, env_steps=0, budget=math.inf, remaining=math.inf):
    return selector.evaluate_candidates(policies, env_steps, budget, remaining)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("arms", [(1, 2), (2, 1)])
def test_rates_two_points_apart_are_ranked_correctly(seed, arms):
    task = Task(Bandit())
    selector = create_selector(task, seed)
    policies = {arm: create_policy(task, arm) for arm in arms}
    for index, arm in enumerate(arms):
        submit_policies(selector, policies[arm], env_steps=index * 10**6)
    assert selector.best.policy is policies[2]


def test_a_much_worse_candidate_costs_one_batch():
    task = Task(Bandit())
    selector = create_selector(task)
    submit_policies(selector, create_policy(task, 2))
    assert submit_policies(selector, create_policy(task, 0), env_steps=1000) <= 256


def test_a_world_with_undeclared_randomness_is_evaluated_on_many_episodes():
    task = Task(Bandit())
    selector = create_selector(task)
    submit_policies(selector, create_policy(task, 3), budget=0)
    assert selector.best.statistics.episode_count == 128


@pytest.mark.parametrize("remaining", [1, 2, 5])
def test_a_few_successes_do_not_replace_the_best_policy(remaining):
    task = Task(Bandit())
    for seed in range(20):
        selector, best = create_selector(task, seed), create_policy(task, 2)
        submit_policies(selector, best, budget=0)
        used_steps = submit_policies(
            selector, create_policy(task, 0), env_steps=1000, budget=0, remaining=remaining
        )
        assert used_steps <= remaining
        assert selector.best.policy is best


def test_a_sampling_policy_is_kept_if_it_is_better():
    task = Task(Bandit())
    selector, greedy = create_selector(task), create_policy(task, 0)
    sampling = replace(greedy, sampling=True)
    submit_policies(selector, sampling, greedy)
    assert selector.best.policy is sampling


def test_a_tie_goes_to_the_greedy_policy():
    task = Task(Bandit())
    selector, greedy = create_selector(task), create_policy(task, 3, logit=100)
    submit_policies(selector, greedy, replace(greedy, sampling=True))
    assert selector.best.policy is greedy


def test_without_a_goal_a_full_episode_outranks_early_termination():
    world = Bandit(last_arm_terminates=True)
    world.horizon = 5
    task = Task(world, "forall a. WX G paid[a]")
    selector, non_terminating = create_selector(task), create_policy(task, 2)
    submit_policies(selector, non_terminating, create_policy(task, 3))
    assert selector.best.policy is non_terminating
    assert selector.best.statistics.satisfaction_rate < 0.8


def test_a_team_is_scored_against_its_worst_past_or_current_opponent():
    task = Task(Bandit(), "forall b. exists a. F paid[a]", opponents=["b"])
    league = create_selector(task, selector_class=League)
    for index, (blocked_arm, arm) in enumerate([(0, 3), (3, 0), (0, 3)]):
        submit_policies(league, create_policy(task, blocked_arm, arm), env_steps=index * 10**6)
    assert league.best.statistics.satisfaction_rate == pytest.approx(0.5, abs=0.12)


def test_the_first_evaluation_of_long_episodes_is_small():
    trainer = create_trainer(Walkers, {"spec": "forall a. forall b. F(x[a] > 0)", "horizon": 800})
    trainer.evaluate_candidates([trainer.policy])
    assert trainer.selector.best.statistics.episode_count == 16


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_under_the_env_reward_the_highest_return_is_kept(algorithm):
    # The env pays -x at each of 8 steps, so its optimal policy always violates the formula.
    options = {"spec": "forall a. forall b. WX G(x[a] > -8)", "reward": "env", "workers": 0}
    trainer = create_trainer(Walkers, options, algorithm, max_env_steps=100_000)
    optimum = sum(range(1, 9))
    metrics = train_until(trainer, lambda metrics: metrics["team_return"] == optimum)
    assert metrics["team_return"] == optimum
    assert measure_satisfaction(trainer, 16) == 0
