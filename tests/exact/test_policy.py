"""`verify` rejects an invalid policy output, with the cause and the remedy."""

import numpy as np
import pytest
from gymnasium import spaces

from hyprl_envs import VECTOR, Task
from hyprl_envs.exact import verify

from .worlds import Walk, make_constant_policy


class MaskedWalk(Walk):
    """Action 1 moves right, and is masked from `x == 2`."""

    horizon, formula = 4, "forall a. F(x[a] == 3)"

    def step(self, state, actions, rng):
        return {"x": state["x"] + actions["a"]}

    def masks(self, state):
        return {"a": np.column_stack([state["x"] >= 0, state["x"] < 2])}


@pytest.mark.parametrize("probability", [1, 1e-9])
def test_probability_on_masked_action_is_rejected(probability):
    task = Task(MaskedWalk())
    policy = make_constant_policy(task, [1 - probability, probability])
    with pytest.raises(ValueError, match=r"masked action 1 of 'a' at step 2.*probability 0"):
        verify(task, policy, negligible=0)


def test_masked_component_is_rejected():
    def get_masks(state):
        return {"a": np.tile([True, True, True, False], (len(state["x"]), 1))}

    action_spaces = {"a": spaces.MultiDiscrete([2, 2])}
    task = Task(Walk(lambda rng, n: 1, action_spaces=action_spaces, masks=get_masks))
    assert verify(task, make_constant_policy(task, [0.5, 0.5, 1, 0])).probability == 1
    with pytest.raises(ValueError, match=r"masked action \[0, 1\]"):
        verify(task, make_constant_policy(task, [1, 0, 0.5, 0.5]))


def test_policy_of_adversary_is_not_used():
    assert verify(Task(MaskedWalk()), lambda observation: {}, against=["a"]).probability == 0


INVALID_OUTPUTS = {
    "actions": (lambda n: {"a": np.zeros(n, int)}, r"returned actions.*np.eye\(2\)\[actions\]"),
    "one action": (lambda n: {"a": 1}, "returned actions"),
    "no dict": (lambda n: np.full((n, 2), 0.5), "type ndarray. Return a dict"),
    "none": (lambda n: None, "type NoneType. Return a dict"),
    "missing agent": (lambda n: {"b": 0}, r"no probabilities for 'a', only for \['b'\]. Add"),
    "nan": (lambda n: {"a": np.full((n, 2), np.nan)}, "'a' contain NaN.*Return finite"),
    "columns": (lambda n: {"a": np.full((n, 4), 0.25)}, r"shape \(1, 4\), and \(1, 2\) was"),
    "no batch axis": (lambda n: {"a": [0.5, 0.5]}, "one row for each observation"),
    "logits": (lambda n: {"a": np.tile([2, -1], (n, 1))}, "negative value -1.*softmax"),
    "sum": (lambda n: {"a": np.full((n, 2), 0.4)}, "sum to 0.8. Normalize"),
    "text": (lambda n: {"a": "left"}, "not a numeric array"),
}


@pytest.mark.parametrize(("make_output", "message"), INVALID_OUTPUTS.values(), ids=INVALID_OUTPUTS)
def test_invalid_output_is_rejected(make_output, message):
    with pytest.raises(ValueError, match=message):
        verify(Task(MaskedWalk()), lambda observation: make_output(len(observation[VECTOR])))


def test_policy_that_is_not_callable_is_rejected():
    with pytest.raises(ValueError, match=r"type dict.*team.chances\(task\)"):
        verify(Task(MaskedWalk()), {"a": 0})
