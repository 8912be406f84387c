"""A minimal world and a constant policy, for the tests of this package."""

import numpy as np
from gymnasium import spaces

from hyprl_envs import VECTOR, World


def start_at_zero(rng, count):
    return np.zeros(count, int)


def flip_coin(rng, count):
    return rng.integers(2, size=count)


class Walk(World):
    """One agent, whose position increases by `draw_stride(rng, count)` whatever its action."""

    agents, horizon, formula = ("a",), 1, "forall a. F(x[a] == 1)"

    def __init__(self, draw_stride=None, draw_start=start_at_zero, **attributes):
        self.draw_stride, self.draw_start = draw_stride, draw_start
        self.observation_spaces = {"a": spaces.Box(-99, 99, (1,))}
        self.action_spaces = {"a": spaces.Discrete(2)}
        vars(self).update(attributes)

    def reset(self, slots, rng):
        return {"x": self.draw_start(rng, len(slots))}

    def step(self, state, actions, rng):
        return {"x": state["x"] + self.draw_stride(rng, len(state["x"]))}

    def signals(self, state):
        return {"a": state}

    def observe(self, state):
        return {"a": state["x"][:, None]}


def make_constant_policy(task, probabilities):
    def policy(observation):
        return dict.fromkeys(task.agents, np.tile(probabilities, (len(observation[VECTOR]), 1)))

    return policy
