"""Parameter sharing, opponents, and their effect on observations."""

import numpy as np
import pytest

from hyprl_envs import parallel_env

from .rollouts import DOWN, RIGHT, run_plan

ASYMMETRIC_FORMULA = (
    "forall ff. exists med. F(pos[ff] == (1, 0)) & F(pos[med] == (1, 0)) & F(pos[ff] == (2, 2))"
)


def test_shared_policy_runs_have_equal_observations_after_equal_histories():
    env = parallel_env("wildfire", spec=ASYMMETRIC_FORMULA, same_policy=[["ff", "med"]])
    steps = run_plan(env, [{"ff": move, "med": move} for move in (DOWN, DOWN, RIGHT, RIGHT)])
    assert all(np.array_equal(*step[0].values()) for step in steps)
    assert env.task.layout.views["ff"].sizes["memory"]  # the subformula that both agents share


def test_group_shares_policy_by_default():
    policies = [
        parallel_env("crowd", agents=3, same_policy=same_policy).task.roles.policies
        for same_policy in (None, [])
    ]
    assert policies == [
        {"robots": ("r0", "r1", "r2")},
        {agent: (agent,) for agent in ("r0", "r1", "r2")},
    ]


def test_opponent_observes_all_agents_and_gets_negated_reward():
    env = parallel_env("wildfire", opponents=["ff"])
    ((_, rewards, *_),) = run_plan(env, [{"ff": RIGHT, "med": DOWN}])
    assert rewards["ff"] == -rewards["med"] < 0
    assert env.task.roles.visible_agents["ff"] == ("med",)


@pytest.mark.parametrize(
    ("world", "options", "message"),
    [
        ("wildfire", {"opponents": ["med"]}, "an exists variable"),
        ("wildfire", {"opponents": ["f"]}, "Did you mean 'ff'"),
        ("fairness", {"opponents": ["a1", "a2"]}, "every variable"),
        ("fairness", {"opponents": ["a1"], "same_policy": [["a1", "a2"]]}, "joins opponents"),
        ("fairness", {"same_policy": ["a1", "a2"]}, "lists of variables"),
        ("rendezvous", {"same_policy": [["leader", "follower"]]}, "different spaces"),
        ("maze", {"sharing": "full"}, "cannot see each other"),
        ("wildfire", {"memory": "no"}, "true or false"),
    ],
)
def test_invalid_roles_are_rejected(world, options, message):
    with pytest.raises(ValueError, match=message):
        parallel_env(world, **options)
