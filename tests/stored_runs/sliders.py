"""Envs of stored runs whose spaces need migration. Changing them would change their results."""

import gymnasium
import numpy as np
from gymnasium import spaces

import hyprl_envs

FORMULA = "forall a. F(x[a] > 1) & F(x[a] < -1) & G(x[a] < 9)"
HORIZON = 8
CHARSET = "rlgeifth"  # not sorted
ACTION_SPACES = {
    "discrete": spaces.Discrete(3, start=-1),
    "half_bounded": spaces.Box(-1, np.inf, (1,)),
    "multi_discrete": spaces.MultiDiscrete([3, 2], np.int8, start=[-1, 0]),
    "multi_binary": spaces.MultiBinary(2),
    "dict": spaces.Dict(
        move=spaces.MultiDiscrete([3], start=[-1]),
        push=spaces.Box(-1, np.inf, (1,)),
        switch=spaces.MultiBinary(2),
    ),
}


class Slider(gymnasium.Env):
    """A point on a line. The signal `x` is only in the info, and the observation is noisy."""

    def __init__(self, actions="discrete", text=False):
        self.action_space, self.has_text = ACTION_SPACES[actions], text
        self.observation_space = spaces.Box(-50, 50, (1,))
        if text:
            side_space = spaces.Text(5, charset=CHARSET)
            self.observation_space = spaces.Dict(position=self.observation_space, side=side_space)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1)
        return self._observe(), {"x": self.x}

    def step(self, action):
        self.x += float(np.clip(_compute_displacement(action), -2, 2))
        return self._observe(), -abs(self.x), False, False, {"x": self.x}

    def _observe(self):
        position = np.float32([self.x + self.np_random.normal(0, 0.2)])
        if not self.has_text:
            return position
        return {"position": position, "side": "left" if self.x < 0 else "right"}


def _compute_displacement(action):
    if isinstance(action, dict):
        return sum(map(_compute_displacement, action.values()))
    components = np.ravel(action).astype(float)
    return components[0] - components[1:].sum()


def make_env(actions="discrete", text=False):
    return hyprl_envs.attach(Slider(actions, text), FORMULA, horizon=HORIZON)
