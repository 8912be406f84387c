"""The env's own reward, under opponents and beside the formula's."""

import numpy as np
import pytest

import hyprl_envs


@pytest.mark.parametrize("reward", ["shielding", "hand"])  # a column for each agent, and one
def test_opponent_receives_negated_team_reward(reward):
    cooperative, hostile = (
        hyprl_envs.parallel_env("navigation", reward=reward, opponents=opponents)
        for opponents in ([], ["a1"])
    )
    cooperative.reset(seed=0)
    hostile.reset(seed=0)
    team_rewards = []
    for actions in hyprl_envs.shortest_plan("navigation"):
        team_rewards.append(cooperative.step(actions)[1]["a2"])
        assert hostile.step(actions)[1] == {"a1": -team_rewards[-1], "a2": team_rewards[-1]}
    assert np.any(team_rewards)
