"""Rollout helpers shared by the tests. A plan is a list of joint actions."""

import os
from pathlib import Path

import numpy as np
import pytest

from hyprl_envs.maps import PUBLISHED_MAPS

STAY, UP, DOWN, LEFT, RIGHT = range(5)

DATA_DIRECTORY = Path(os.environ.get("HYPRL_DATA", ""))
requires_published_maps = pytest.mark.skipif(
    not all((DATA_DIRECTORY / entry.filename).is_file() for entry in PUBLISHED_MAPS.values()),
    reason="the published maps are not in $HYPRL_DATA",
)


def run_plan(env, plan, seed=0):
    """Reset `env`, and return each step's result until the plan or the episode ends."""
    env.reset(seed=seed)
    return [env.step(actions) for actions in plan if env.agents]


def sample_plan(env, step_count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        {agent: int(rng.integers(env.action_space(agent).n)) for agent in env.possible_agents}
        for _ in range(step_count)
    ]


def get_last_info(steps):
    """Return the first agent's info at the last step."""
    *_, infos = steps[-1]
    return next(iter(infos.values()))
