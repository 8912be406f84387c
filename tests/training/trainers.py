"""Helpers that train in this process, without Ray."""

import numpy as np

from hyprl_training.algorithms import TRAINER_CLASSES
from hyprl_training.collection.evaluation import evaluate_policy
from hyprl_training.recipe import select_default_recipe
from hyprl_training.task_config import TaskConfig


def create_trainer(world, options=None, algorithm="ppo", **overrides):
    task = TaskConfig(world, options or {}).with_algorithm_defaults(algorithm).create_task()
    recipe = select_default_recipe(task, algorithm, overrides)
    return TRAINER_CLASSES[algorithm].create_local(task, recipe)


def train_until(trainer, condition=lambda metrics: False):
    """Train until `condition` holds or the run ends, and return the last metrics."""
    while not condition(metrics := trainer.run_iteration()) and not metrics["done"]:
        pass
    return metrics


def is_always_satisfied(metrics):
    return metrics["satisfaction"] == 1


def measure_satisfaction(trainer, episode_count=1000, policy=None, task=None):
    """Return the satisfaction rate on episodes that had no part in selecting the policy."""
    policy, rng = policy or trainer.best_policy, np.random.default_rng(9)
    return evaluate_policy(task or trainer.task, policy, episode_count, rng).satisfaction_rate


def run_episode(env, policy, seed=0):
    """Run one episode of a PettingZoo env, and return an agent's last info."""
    observations, infos = env.reset(seed=seed)
    policy.reset(seed=seed)
    while env.agents:
        observations, *_, infos = env.step(policy.act(observations))
    return infos[policy.agents[0]]
