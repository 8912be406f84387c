"""A custom batched world: two carts on a line of ten cells."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import hyprl_envs

CELLS = 10


class Relay(hyprl_envs.World):
    agents = ("left", "right")
    horizon = 30
    random_start = random_steps = False
    default_stop = "achieved"
    formula = """
        let hand_over = x[left] == x[right];
        forall left. exists right. F(hand_over & F(x[right] == 9)) & G(x[left] <= 4)
    """

    def __init__(self):
        self.observation_spaces = {agent: Box(0, 1, (CELLS,)) for agent in self.agents}
        self.action_spaces = {agent: Discrete(3, start=-1) for agent in self.agents}

    def reset(self, slots, rng):
        return {"left": np.zeros(len(slots), int), "right": np.full(len(slots), CELLS - 1)}

    def step(self, state, actions, rng):
        return {agent: (state[agent] + actions[agent]).clip(0, CELLS - 1) for agent in self.agents}

    def signals(self, state):
        return {agent: {"x": state[agent]} for agent in self.agents}

    def observe(self, state):
        return {agent: np.eye(CELLS)[state[agent]] for agent in self.agents}
