"""Attaching a formula to a third-party env."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from hyprl_envs import attach

from ..envs.rollouts import get_last_info, run_plan
from ..envs.walkers import OBSERVATIONS, Walkers

FORMULA = "forall a. exists b. F(x[a] >= 2) & F(x[b] <= -3)"


@pytest.mark.parametrize("observation", OBSERVATIONS)
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.filterwarnings("error")
def test_api_conformance_for_any_spaces(observation, continuous):
    def make_env():
        return attach(Walkers(observation, continuous, exit_position=2, start_range=1), FORMULA)

    parallel_api_test(make_env())
    parallel_seed_test(make_env)
    env = make_env()
    observations, _ = env.reset(seed=0)
    assert all(observations[agent] in env.observation_space(agent) for agent in observations)


def test_env_reward_and_info_are_kept():
    steps = run_plan(attach(Walkers(), FORMULA), [{"a": 1, "b": -1}] * 8)
    assert [step[4]["b"]["env_reward"] for step in steps] == [1, 2, 3]
    assert get_last_info(steps)["mood"] == "calm"
    assert sum(step[1]["a"] for step in steps) == pytest.approx(2 - 0.5 * 3 / 8)
    env_reward_steps = run_plan(attach(Walkers(), FORMULA, reward="env"), [{"a": 1, "b": -1}] * 8)
    assert env_reward_steps[-1][1] == {"a": -8, "b": 8}


def test_terminated_agent_keeps_last_signals():
    env = attach(Walkers(exit_position=2), "forall a. exists b. F(x[a] == 2 & x[b] == -5)")
    steps = run_plan(env, [{"a": 1, "b": -1}] * 8)
    assert (len(steps), get_last_info(steps)["is_success"]) == (5, True)


def test_trace_ends_when_all_agents_terminate():
    steps = run_plan(
        attach(Walkers(exit_position=2), "forall a. forall b. G(x[a] < 3)"), [{"a": 1, "b": 1}] * 8
    )
    assert (len(steps), get_last_info(steps)["is_success"]) == (2, True)


def test_agents_others_and_signals_arguments():
    env = attach(
        Walkers(names=("left", "right")),
        "forall me. F(gap[me] >= 4)",
        agents={"me": "right"},
        others=lambda agent, observation: -1,
        signals=lambda env, agent, observation, info: {"gap": observation[0, 0] - env.x["left"]},
    )
    steps = run_plan(env, [{"me": 1}] * 8)
    assert [step[4]["me"]["signals"]["gap"] for step in steps] == [2, 4]


def test_only_exists_agent_observes_other():
    env = attach(Walkers(), FORMULA, stop="horizon")

    def get_last_observations(a, b):
        return run_plan(env, [{"a": a, "b": b}] * 4)[-1][0]

    assert np.array_equal(get_last_observations(1, 1)["a"], get_last_observations(1, -1)["a"])
    assert not np.array_equal(get_last_observations(1, 1)["b"], get_last_observations(-1, 1)["b"])


@pytest.mark.parametrize(
    ("env", "spec", "message"),
    [
        (Walkers(), "forall a. forall b. F(X1[a] > 0)", "unknown signal 'X1'.*signals="),
        (Walkers(), "forall a. forall c. true", "no agent 'c'.*agents="),
        (Walkers(), "forall a. true", "does not name b.*others="),
        (object(), FORMULA, "not an env that can be attached"),
    ],
)
def test_mismatch_error_names_cause(env, spec, message):
    with pytest.raises(ValueError, match=message):
        attach(env, spec)
