"""Agents that are interchangeable in a world and its formula share a policy by default."""

import pytest

from hyprl_envs import Task, attach

from ..envs.walkers import Walkers

FORMULA = "forall a. forall b. exists c. F(x[a] + x[b] + x[c] > 3)"


@pytest.mark.parametrize(
    ("options", "policies"),
    [
        ({}, ["ab", "c"]),
        ({"sharing": "full"}, ["abc"]),
        ({"sharing": "none", "opponents": ["a"]}, ["a", "bc"]),
        ({"same_policy": []}, ["a", "b", "c"]),
        ({"spec": FORMULA.replace("3", "4")}, ["a", "b", "c"]),
    ],
)
def test_homogeneous_agents_with_same_visibility_share_policy(options, policies):
    simulator = attach(Walkers(names="abc"), FORMULA).task.simulator
    simulator.formula, simulator.homogeneous_agents = FORMULA, ("a", "b", "c")
    assert list(map("".join, Task(simulator, **options).roles.policies.values())) == policies
