"""Renders each world near the end of an episode, to WORLD.png in the current directory."""

import numpy as np
from PIL import Image

import hyprl_envs

OPTIONS = {
    "wildfire": {"size": 5},
    "navigation": {"agents": 3},
    "fairness": {"quota": 14},
    "crowd": {"agents": 64},
}
OPTIMAL_MOVE_FEATURES = slice(-17, -13)  # of a crowd robot's observation
STAY_SCORE = 0.5


def generate_noisy_greedy_actions(env, step_count):
    """Yield joint actions that favour shortest-path moves. A crowd is too large for the planner."""
    rng = np.random.default_rng(0)
    for _ in range(step_count):
        actions = {}
        for robot, observation in env.episode.snapshot.observations.items():
            scores = np.r_[STAY_SCORE, observation[0, OPTIMAL_MOVE_FEATURES]]
            actions[robot] = np.argmax(scores + rng.gumbel(0, 0.15, 5))
        yield actions


for name in hyprl_envs.WORLDS:
    options = OPTIONS.get(name, {})
    env = hyprl_envs.parallel_env(name, render_mode="rgb_array", **options)
    env.reset(seed=0)
    if name == "crowd":
        plan = generate_noisy_greedy_actions(env, 30)
    else:
        plan = hyprl_envs.shortest_plan(name, seed=0, **options)[:-2]
    for actions in plan:
        env.step(actions)
    Image.fromarray(env.render()).save(f"{name}.png", optimize=True)
