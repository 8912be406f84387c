"""The env of the stored runs on an attached env. Changing it would change their results."""

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv


class Boats(ParallelEnv):
    """Each boat steers along a river by up to 1 a step, and the current adds noise."""

    max_cycles, render_mode = 8, None

    def __init__(self, sensors=1):
        self.metadata, self.possible_agents, self.sensors = {}, ["a", "b"], sensors

    def observation_space(self, agent):
        return Box(-20, 20, (self.sensors,))

    def action_space(self, agent):
        return Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.rng, self.agents = np.random.default_rng(seed), self.possible_agents[:]
        self.x = {agent: self.rng.uniform(-2, 2) for agent in self.agents}
        return self._observe()

    def step(self, actions):
        for agent in self.agents:
            self.x[agent] += float(actions[agent][0]) + self.rng.normal(0, 0.3)
        observations, infos = self._observe()
        all_false = dict.fromkeys(self.agents, False)
        return observations, dict.fromkeys(self.agents, 0.0), all_false, all_false, infos

    def _observe(self):
        observations = {a: np.full(self.sensors, x, np.float32) for a, x in self.x.items()}
        return observations, {agent: {"x": x} for agent, x in self.x.items()}


def make_env(sensors=1):
    return Boats(sensors)
