"""An env's outputs for its agents become the correct trace."""

import copy

import numpy as np
import pytest
import supersuit

from hyprl_envs import attach, parallel_env

from ..envs.rollouts import get_last_info, run_plan
from ..envs.walkers import Walkers
from .envs import Drifter, Scripted

PREFIX = "forall a. forall b. "
PLAN = [{"a": 0, "b": 0}] * 6


def get_trace(steps, agent):
    return [step[4][agent]["signals"]["t"] for step in steps]


def test_termination_ends_agent_that_is_still_listed():
    env = attach(Scripted(terminated=lambda t: "ab" if t == 2 else ""), PREFIX + "F(t[a] > 4)")
    steps = run_plan(env, PLAN)
    assert (get_trace(steps, "a"), get_last_info(steps)["is_success"]) == ([1, 2], False)


def test_terminated_agent_is_frozen_when_env_reuses_buffers():
    env = attach(
        Scripted(terminated=lambda t: "a" if t == 2 else ""), PREFIX + "G(t[a] + t[b] < 99)"
    )
    steps = run_plan(env, PLAN)
    assert (get_trace(steps, "a"), get_trace(steps, "b")) == (
        [1, 2, 2, 2, 2, 2],
        [1, 2, 3, 4, 5, 6],
    )
    assert (steps[-1][0]["a"][0], steps[-1][4]["a"]["env_reward"]) == (2, 0)


def test_respawned_agent_is_read_immediately():
    inner = Scripted(listed=lambda t: "b" if t in (2, 3) else "ab")
    assert get_trace(run_plan(attach(inner, PREFIX + "G(t[a] < 9)"), PLAN), "a") == [
        1,
        2,
        2,
        4,
        5,
        6,
    ]


def test_last_step_without_signals_is_rejected():
    def select_agents_at_step_five(t):
        return "ab" if t == 5 else ""

    with pytest.raises(ValueError, match="no observation of 'a', so this step has no signals"):
        run_plan(
            attach(
                Scripted(
                    terminated=select_agents_at_step_five, unobserved=select_agents_at_step_five
                ),
                PREFIX + "G(t[a] < 5)",
            ),
            PLAN,
        )
    env_without_last_info = Scripted(
        terminated=select_agents_at_step_five, info=lambda t: {"t": t} if t < 5 else {}
    )
    with pytest.raises(ValueError, match="signal 't' of 'a' is missing"):
        run_plan(attach(env_without_last_info, PREFIX + "G(t[a] < 5)"), PLAN)


@pytest.mark.parametrize(
    "large_value", [2**53 + 1, np.int64(1 - 2**62), 10**30, [0.5, 2**53 + 1]], ids=str
)
def test_inexact_integer_is_rejected(large_value):
    inner = Scripted(
        info=lambda t: {"t": large_value if t == 2 else np.zeros(np.shape(large_value))}
    )
    with pytest.raises(ValueError, match=r"'t' of 'a' is .*Subtract an offset"):
        run_plan(attach(inner, PREFIX + "G(norm(t[a]) >= 0)"), PLAN)


def test_large_floats_and_strings_are_signals():
    def signals(env, agent, observation, info):
        return {"t": 1e300, "phase": "late" if info["t"] else "beginning"}

    env = attach(Scripted(), PREFIX + "G(t[a] > 0)", signals=signals)
    assert get_last_info(run_plan(env, PLAN))["signals"] == {"t": 1e300, "phase": "late"}
    assert env.episode.snapshot.signals["a"]["phase"].dtype.kind == "U"


def test_mask_absent_at_reset_is_rejected():
    inner = Scripted(info=lambda t: {"t": t, "action_mask": [1, 0]} if t else {"t": t})
    with pytest.raises(ValueError, match="had none at reset"):
        run_plan(attach(inner, PREFIX + "G(t[a] < 9)"), PLAN)


@pytest.mark.parametrize("was_reset", [False, True])
@pytest.mark.parametrize("attached", [False, True])
def test_unseeded_vector_copies_are_independent(attached, was_reset):
    env = (
        attach(Drifter(), "forall a. G(x[a] < 50)")
        if attached
        else parallel_env("wildfire", size=9, slip=0.9, stop="horizon", sharing="full")
    )
    if was_reset:
        env.reset()
    envs = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), 3)
    envs.reset()
    observations = np.hstack([envs.step(np.zeros(envs.num_envs, int))[0] for _ in range(30)])
    assert len({rows.tobytes() for rows in np.split(observations, 3)}) == 3


def test_seed_is_forwarded_and_deep_copy_matches():
    env = attach(Walkers(start_range=9), PREFIX + "F(x[a] > 19)")
    assert env.reset(seed=3)[0]["a"][0] == Walkers(start_range=9).reset(seed=3)[0]["a"].item()
    clone = copy.deepcopy(env)
    assert np.array_equal(env.step({"a": 1, "b": 1})[0]["a"], clone.step({"a": 1, "b": 1})[0]["a"])
