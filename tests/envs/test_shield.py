"""The shield, as a wrapper and as an option of navigation."""

import itertools

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from hyprl_envs import Shield, parallel_env
from hyprl_envs.worlds.navigation import Navigation
from hyprl_envs.worlds.navigation.shield import detect_collisions

from .rollouts import get_last_info, run_plan, sample_plan


def test_shield_changes_minimum_number_of_actions():
    model, rng = Navigation("corridor", agents=4).collision_model, np.random.default_rng(0)
    free_cells = np.flatnonzero(~model.grid.walls)
    cells = np.array([rng.choice(free_cells, 4, replace=False) for _ in range(400)])
    requested_actions = rng.integers(5, size=cells.shape)
    safe_actions = model.find_safe_actions(cells, requested_actions)
    assert not detect_collisions(cells, model.get_next_cells(cells, safe_actions)).any()

    joint_actions = np.array([*itertools.product(range(5), repeat=4)])
    for env_cells, env_actions, change_count in zip(
        cells, requested_actions, (safe_actions != requested_actions).sum(axis=1), strict=True
    ):
        next_cells = model.get_next_cells(env_cells, joint_actions)
        is_safe = ~detect_collisions(env_cells, next_cells).any(axis=(1, 2))
        assert change_count == (joint_actions[is_safe] != env_actions).sum(axis=1).min()
    assert (safe_actions != requested_actions).sum(axis=1).max() >= 2


@pytest.mark.parametrize("agents", [2, 5, 8])
def test_wrapper_and_option_agree_and_prevent_collisions(agents):
    options = {"agents": agents, "reward": "shielding", "horizon": 400}
    wrapped = Shield(parallel_env("navigation", **options))
    plan = sample_plan(wrapped, 400, seed=1)
    steps = run_plan(wrapped, plan)
    option_steps = run_plan(parallel_env("navigation", shield=True, **options), plan)
    assert [step[1] for step in steps] == [step[1] for step in option_steps]
    assert get_last_info(steps)["clauses"]["apart"]
    assert get_last_info(steps)["clauses"]["no_swap"]
    penalty_count = sum(reward == -30 for step in steps for reward in step[1].values())
    assert penalty_count == sum(info["interventions"] for info in steps[-1][4].values()) > 0


@pytest.mark.filterwarnings("error")
def test_wrapper_passes_parallel_api_test():
    parallel_api_test(Shield(parallel_env("navigation", agents=3)))


def test_shield_rejects_slip_and_other_worlds():
    with pytest.raises(ValueError, match="slip=0"):
        Shield(parallel_env("navigation", slip=0.1))
    with pytest.raises(ValueError, match="slip=0"):
        parallel_env("navigation", slip=0.1, shield=True)
    with pytest.raises(ValueError, match="needs a navigation env"):
        Shield(parallel_env("wildfire"))
