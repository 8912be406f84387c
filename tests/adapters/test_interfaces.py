"""AEC envs, Gymnasium envs, self-composition, and unsupported envs."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from mpe2 import simple_spread_v4
from pettingzoo.classic import tictactoe_v3
from pettingzoo.test import parallel_api_test

from hyprl_envs import attach

from ..envs.rollouts import run_plan
from .envs import Drifter, Echo

SINGLE_AGENT_FORMULA = "forall a. G(x[a] < 50)"
TWO_AGENT_FORMULA = "forall a. forall b. G(x[a] + x[b] < 50)"


def count_marks(env, agent, observation, info):
    return {"x": observation["observation"][..., 0].sum()}


def test_aec_step_is_one_move_and_waiting_agent_has_one_choice():
    agents = {"a": "player_1", "b": "player_2"}
    env = attach(
        tictactoe_v3.env(), TWO_AGENT_FORMULA, signals=count_marks, agents=agents, horizon=9
    )
    for seed in range(100):
        _, infos = env.reset(seed=seed)
        for move in range(9):
            acting_agent, waiting_agent = "ab" if move % 2 == 0 else "ba"
            assert [infos[a]["action_mask"].sum() for a in (acting_agent, waiting_agent)] == [
                9 - move,
                1,
            ]
            actions = {a: env.action_space(a).sample(infos[a]["action_mask"]) for a in "ab"}
            *_, infos = env.step(actions)
            assert sum(infos[a]["signals"]["x"] for a in "ab") == move + 1
            if not env.agents:
                break
        assert infos[acting_agent]["env_reward"] == -infos[waiting_agent]["env_reward"] >= 0
    parallel_api_test(env)


def test_aec_others_policy():
    def select_first_legal_action(agent, observation):
        return observation["action_mask"].argmax()

    inner, agents = tictactoe_v3.env(), {"a": "player_2"}
    env = attach(
        inner,
        SINGLE_AGENT_FORMULA,
        signals=count_marks,
        agents=agents,
        others=select_first_legal_action,
        horizon=9,
    )
    steps = run_plan(env, [{"a": move} for move in (0, 8, 0, 7, 0, 6)])
    assert [step[4]["a"]["env_reward"] for step in steps] == [0, 0, 0, 0, -1]


def test_parallelizable_aec_env_steps_by_cycles():
    def read_position(env, agent, observation, info):
        return {"x": observation[2]}

    def collect_observations(make_env):
        agents = {"a": "agent_0", "b": "agent_1"}
        env = attach(make_env(N=2), TWO_AGENT_FORMULA, signals=read_position, agents=agents)
        return [step[0]["b"] for step in run_plan(env, [{"a": 1, "b": 2}] * 99)]

    assert np.array_equal(
        collect_observations(simple_spread_v4.env),
        collect_observations(simple_spread_v4.parallel_env),
    )


def test_tuple_agents_default_to_quantifier_order():
    def make_env():
        pair = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
        return Echo(pair, pair, mask=([0, 1], [1, 0, 1]))

    env = attach(
        make_env(), TWO_AGENT_FORMULA, signals=lambda env, agent, observation, info: {"x": agent}
    )
    infos = run_plan(env, [{"a": 1, "b": 2}])[0][4]
    assert (env.env.action, infos["b"]["signals"]["x"]) == ((1, 2), 1)
    assert infos["b"]["action_mask"].tolist() == [1, 0, 1]
    assert attach(make_env(), TWO_AGENT_FORMULA, agents={"b": 0}).action_space("a").n == 3


def test_runs_share_policy_with_independent_seeds_and_termination():
    env = attach({"a": Drifter(), "b": Drifter()}, TWO_AGENT_FORMULA)
    assert list(env.task.roles.policies.values()) == [("a", "b")]
    steps = run_plan(env, [{"a": 1, "b": 1}] * 12, seed=1)
    a, b = ([step[4][run]["signals"]["x"] for step in steps] for run in "ab")
    assert not set(a) & set(b)
    assert (len(set(a)), len(set(b))) == (env.env["a"].t, env.env["b"].t)
    assert env.env["a"].t != env.env["b"].t


def test_reset_options_by_run():
    env = attach({"a": Echo(), "b": Echo()}, TWO_AGENT_FORMULA, reset_options={"a": {"start": 1}})
    env.reset()
    assert [run.options for run in env.env.values()] == [{"start": 1}, None]
    env.reset(options={"start": 2})
    assert [run.options for run in env.env.values()] == [{"start": 2}] * 2


def test_reset_option_may_have_the_name_of_a_trace_variable():
    env = attach(Echo(), SINGLE_AGENT_FORMULA)
    env.reset(options={"a": 3})
    assert env.env.options == {"a": 3}


def test_horizon_is_smallest_time_limit():
    def get_horizon(env, **options):
        return attach(
            env, SINGLE_AGENT_FORMULA, signals=lambda *_: {"x": 0}, **options
        ).task.horizon

    assert get_horizon(gymnasium.make("CartPole-v1")) == 500
    assert get_horizon(gymnasium.make("CartPole-v1", max_episode_steps=900)) == 900
    assert [get_horizon(TimeLimit(Echo(), limit)) for limit in (3, 9)] == [3, 5]
    assert get_horizon(Echo(), horizon=2) == 2
    with pytest.raises(ValueError, match=r"no time limit.*Give horizon"):
        get_horizon(gymnasium.make("CliffWalking-v1"))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Echo(), "one agent.*one run of the env for each"),
        (dict.fromkeys("ab", Echo()), "same env instance"),
        ({"a": Echo(), "b": tictactoe_v3.env()}, "single-agent Gymnasium"),
        ({"a": Echo(), "c": Echo()}, "no agent 'b'"),
        ([Echo(), Echo()], "runs by trace variable"),
        ({"a": Echo(mask=[1, 1, 0]), "b": Echo()}, "cannot share a policy"),
        ("CartPole-v1", "is a name"),
        (Echo, "is a class"),
        (simple_spread_v4, "is a module"),
        (gymnasium.make_vec("CartPole-v1", 2), "vector env"),
        ({run: Echo(spaces.Sequence(spaces.Discrete(2))) for run in "ab"}, "no fixed size"),
    ],
)
def test_unsupported_env_error_names_cause(env, message):
    with pytest.raises(ValueError, match=message):
        attach(env, TWO_AGENT_FORMULA)
