"""A horizon inferred from an env's attributes does not cut its episodes."""

import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from hyprl_envs import attach
from hyprl_envs.adapters import make_task_from_factory
from hyprl_envs.adapters.interfaces.overrun import MIN_LOOKAHEAD_STEPS

from ..envs.rollouts import get_last_info, run_plan
from .test_aec import FORMULA as TURNS_FORMULA
from .test_aec import NAMES, RandomTurns

FORMULA = "forall a. F(t[a] == 9)"
PLAN = [{"a": 0}] * 20


class Clock(gymnasium.Env):
    """Ends at step `length`, whatever its `attributes` suggest. It rejects the masked action."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, length=9, truncates=True, **attributes):
        self.length, self.truncates = length, truncates
        vars(self).update(attributes)

    def reset(self, seed=None, options=None):
        self.t = 0
        return 0, {"t": 0, "action_mask": [1, 0]}

    def step(self, action):
        assert action == 0
        self.t += 1
        is_last = self.t == self.length
        info = {"t": self.t, "action_mask": [1, 0]}
        return 0, 0.0, is_last and not self.truncates, is_last and self.truncates, info


@pytest.mark.parametrize("truncates", [False, True])
@pytest.mark.parametrize("limit", [3, 8])
@pytest.mark.parametrize("name", ["max_steps", "max_cycles", "horizon", "time_limit"])
def test_later_end_requests_horizon(name, limit, truncates):
    with pytest.raises(ValueError, match=f"still running after {limit} steps.*Give horizon"):
        run_plan(attach(Clock(9, truncates, **{name: limit}), FORMULA), PLAN)
    steps = run_plan(attach(Clock(9, truncates, **{name: limit}), FORMULA, horizon=9), PLAN)
    assert get_last_info(steps)["is_success"]


@pytest.mark.parametrize("name", ["max_steps", "time_limit"])
def test_enforced_limit_is_accepted(name):
    assert get_last_info(run_plan(attach(Clock(**{name: 9}), FORMULA), PLAN))["is_success"]


def test_declared_limit_ends_env_without_time_limit():
    env = attach(Clock(length=None, max_steps=4), FORMULA)
    assert [len(run_plan(env, PLAN)) for _ in range(2)] == [4, 4]
    assert env.env.t == 4


def test_many_sub_envs_need_only_one_lookahead():
    class CountingClock(Clock):
        step_count = 0

        def step(self, action):
            CountingClock.step_count += 1
            return super().step(action)

    def make_env():
        return attach(CountingClock(length=None, max_steps=4), FORMULA)

    task = make_task_from_factory("clock", make_env, {"workers": 0}, {})
    envs = task.make_vector_env(32, np.random.default_rng(0))
    for _ in range(4):
        envs.step({"a": np.zeros(32, int)})
    assert CountingClock.step_count == 32 * 4 + MIN_LOOKAHEAD_STEPS


def test_explicit_horizon_cuts_episode():
    assert len(run_plan(attach(Clock(max_steps=3), FORMULA, horizon=5), PLAN)) == 5


def test_env_that_cannot_be_copied_requests_horizon():
    env = attach(Clock(max_steps=3, lock=threading.Lock()), FORMULA)
    with pytest.raises(ValueError, match=r"could not be continued\. Give horizon"):
        run_plan(env, PLAN)


def test_cycle_with_extra_moves_requests_horizon():
    inner = RandomTurns()
    inner.max_cycles = 1
    with pytest.raises(
        ValueError, match=r"after 3 steps.*the maximum number of moves of all agents"
    ):
        run_plan(attach(inner, TURNS_FORMULA), [dict.fromkeys(NAMES, 0)] * 9)
