"""Tests a world's declaration of determinism on the episode that a policy runs."""

import pickle
import random
from contextlib import closing

import numpy as np

from hyprl_envs import Task

from ..collection.evaluation import run_episodes
from ..policies.joint_policy import JointPolicy

EPISODE_COUNT = 64
GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)


def is_outcome_deterministic(task: Task, policy: JointPolicy) -> bool:
    """Return whether one episode gives the policy's exact result.

    Copies of the episode must be identical, and must use no generator: neither their `rng`, nor a
    global one, nor one that the world holds.
    """
    world = task.simulator
    if policy.sampling or not world.deterministic:
        return False
    generator_states, are_identical = _get_generator_states(task), True
    with closing(run_episodes(task, policy, EPISODE_COUNT, np.random.default_rng(0))) as steps:
        for step in steps:
            time_step = step.envs.snapshot
            arrays = [*time_step.state.values(), *time_step.observations.values()]
            arrays += [
                values for signals in time_step.signals.values() for values in signals.values()
            ]
            are_identical = len(step.episode_indices) == EPISODE_COUNT and all(
                np.array_equal(array[1:], array[:-1], equal_nan=array.dtype.kind == "f")
                for array in map(np.asarray, arrays)
            )
            if not are_identical:
                break
    if not are_identical or generator_states != _get_generator_states(task):
        world.record_randomness("random_steps")
    return world.deterministic


def _get_generator_states(task: Task) -> bytes:
    generators = [
        item for item in vars(task.simulator).values() if isinstance(item, GENERATOR_TYPES)
    ]
    return pickle.dumps([np.random.get_state(), random.getstate(), generators])
