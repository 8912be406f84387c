"""The two ways in which benchmarks train: a local trainer, and an RLlib algorithm."""

from contextlib import contextmanager

import hyprl_training
from hyprl_training.algorithms import TRAINER_CLASSES
from hyprl_training.recipe import select_default_recipe
from hyprl_training.task_config import TaskConfig


def create_ppo_trainer(world, options=None, **overrides):
    """Return a trainer that does not use RLlib, with the default recipe and `overrides`."""
    task = TaskConfig(world, options or {}).create_task()
    return TRAINER_CLASSES["ppo"].create_local(task, select_default_recipe(task, "ppo", overrides))


@contextmanager
def open_algorithm(config):
    """Build an RLlib algorithm, and stop it on exit."""
    algorithm = config.build_algo()
    try:
        yield algorithm
    finally:
        algorithm.stop()


@contextmanager
def train_ppo(world, options, seed, stop_condition=lambda metrics: False, **overrides):
    """Train until the run ends or `stop_condition(metrics)` holds, and yield the trainer."""
    config = hyprl_training.make_config(world, "ppo", options, seed=seed)
    with open_algorithm(config.training(**overrides)) as algorithm:
        metrics = algorithm.train()
        while not (metrics["done"] or stop_condition(metrics)):
            metrics = algorithm.train()
        yield algorithm.trainer
