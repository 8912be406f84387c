"""Estimates the input scaling of observations in arbitrary units, from random actions."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from hyprl_envs import VECTOR, Array, Task

from ..policies.joint_policy import JointPolicy
from .collector import Collector, RolloutConfig
from .loop import RandomActionHook

MAX_NUM_ENVS, STEP_COUNT = 32, 32
MAX_INFORMATIVE_BOUND = 1e6  # a larger bound of a space says nothing about its values
COLLECTOR_INDEX = 2**16  # above that of every runner


class InputScaling(NamedTuple):
    """The joint observation vector is multiplied by `scale`, and `shift` is added."""

    scale: Array
    shift: Array
    image_maxima: dict[str, float]  # each image is divided by its entry


def estimate_input_scaling(
    task: Task, policy: JointPolicy, seed: int | None, max_env_steps: float
) -> tuple[InputScaling | None, int]:
    """Return a scaling for images and for inputs outside [-1, 1], and the env steps used."""
    bounds = task.layout.max_abs_values
    num_envs = int(min(MAX_NUM_ENVS, max_env_steps // STEP_COUNT))
    if ((bounds <= 1).all() and not task.layout.image_spaces) or not num_envs:
        return None, 0
    with closing(Collector(task, num_envs, seed, COLLECTOR_INDEX)) as collector:
        config = RolloutConfig(STEP_COUNT, hooks={RandomActionHook: 1.0})
        images = collector.collect_rollout(policy, config).observations
    vectors = images.pop(VECTOR)
    mean, std = vectors.mean(axis=(0, 1)), vectors.std(axis=(0, 1))
    # An input that was constant under random actions may vary later, within its bounds.
    fallback_std = np.where(bounds < MAX_INFORMATIVE_BOUND, bounds, np.abs(mean)).clip(1)
    scale = np.where(bounds > 1, 1 / np.where(std > 1e-4 * fallback_std, std, fallback_std), 1)
    shift = np.where(bounds > 1, -mean * scale, 0)
    image_maxima = {name: float(pixels.max() or 255) for name, pixels in images.items()}
    return InputScaling(scale, shift, image_maxima), num_envs * STEP_COUNT
