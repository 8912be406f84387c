"""mpe2's simple_tag, in which a runner must escape a chaser that learns too: pip install mpe2

hyprl train tag:make_env --out runs/tag
python tag.py runs/tag
"""

import sys

import numpy as np
from mpe2 import simple_tag_v4

import hyprl_envs

FORMULA = """
let uncaught = G(norm(pos[runner] - pos[chaser]) >= 0.125);  # the two radii
let inside = G(max(abs(pos[runner])) <= 1.2);  # or the faster runner would simply leave

forall chaser. exists runner. uncaught & inside
"""
LEFT, RIGHT, DOWN, UP = 1, 2, 3, 4


def signals(env, agent, observation, info):
    return {"pos": observation[2:4]}


def make_env(max_cycles=25):
    env = simple_tag_v4.parallel_env(num_adversaries=1, max_cycles=max_cycles)
    agents = {"chaser": "adversary_0", "runner": "agent_0"}
    return hyprl_envs.attach(env, FORMULA, signals=signals, agents=agents, opponents=["chaser"])


def select_chaser_action(infos):
    """Return a scripted move towards the runner, along the axis of greatest distance."""
    x, y = infos["runner"]["signals"]["pos"] - infos["chaser"]["signals"]["pos"]
    if abs(x) > abs(y):
        return RIGHT if x > 0 else LEFT
    return UP if y > 0 else DOWN


def share_uncaught(team, episodes=1000):
    """Return the runner's success rate against the scripted chaser, which it never trained on."""
    env, escapes = make_env(), []
    for seed in range(episodes):
        observations, infos = env.reset(seed=seed)
        team.reset(seed=seed)
        while env.agents:
            actions = team.act({"runner": observations["runner"]})
            actions["chaser"] = select_chaser_action(infos)
            observations, *_, infos = env.step(actions)
        escapes.append(infos["runner"]["is_success"])
    return np.mean(escapes)


if __name__ == "__main__":
    import hyprl_training

    print(f"Uncaught in {share_uncaught(hyprl_training.load_team(sys.argv[1])):.1%} of episodes.")
