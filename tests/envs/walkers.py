"""A third-party PettingZoo env with no formula: agents that move along a line."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

OBSERVATIONS = {
    "box": (spaces.Box(-50, 50, (1, 1)), lambda x: np.full((1, 1), x, np.float32)),
    "discrete": (spaces.Discrete(41, start=-20), int),
    "dict": (
        spaces.Dict(x=spaces.Box(-50, 50, (1,)), ahead=spaces.Discrete(2)),
        lambda x: {"x": np.full(1, x, np.float32), "ahead": int(x > 0)},
    ),
}


class Walkers(ParallelEnv):
    """Each action is a displacement from -1 to 1. An agent terminates when x >= `exit_position`."""

    render_mode = None

    def __init__(
        self, observation="box", continuous=False, exit_position=20, names=("a", "b"), start_range=0
    ):
        self.metadata = {"name": "walkers"}
        self.possible_agents = list(names)
        self.max_cycles = 8
        self.observation_kind = observation
        self.exit_position = exit_position
        self.start_range = start_range
        self._action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3, start=-1)

    def observation_space(self, agent):
        return OBSERVATIONS[self.observation_kind][0]

    def action_space(self, agent):
        return self._action_space

    def reset(self, seed=None, options=None):
        rng = np.random.default_rng(seed)
        self.agents = self.possible_agents[:]
        self.x = {
            agent: float(rng.integers(-self.start_range, self.start_range + 1))
            for agent in self.agents
        }
        return self._get_observations_and_infos()

    def step(self, actions):
        assert set(actions) == set(self.agents)
        for agent, action in actions.items():
            assert action in self._action_space
            self.x[agent] += np.sum(action).item()
        observations, infos = self._get_observations_and_infos()
        terminations = {agent: self.x[agent] >= self.exit_position for agent in self.agents}
        self.agents = [agent for agent in self.agents if not terminations[agent]]
        rewards = {agent: -self.x[agent] for agent in terminations}
        return observations, rewards, terminations, dict.fromkeys(terminations, False), infos

    def _get_observations_and_infos(self):
        encode_position = OBSERVATIONS[self.observation_kind][1]
        return (
            {agent: encode_position(self.x[agent]) for agent in self.agents},
            {agent: {"x": self.x[agent], "mood": "calm"} for agent in self.agents},
        )
