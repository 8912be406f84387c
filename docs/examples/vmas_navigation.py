"""VMAS's navigation, which steps all its sub-envs as one batch of tensors: pip install vmas

hyprl train vmas_navigation:make_env
hyprl train vmas_navigation:make_env --set careful=true
"""

import vmas

import hyprl_envs

ARRIVE = "forall robots. F(all(norm(to_goal[r]) < 0.1 for r in robots))"
CAREFULLY = f"{ARRIVE} & G(all(norm(pos[r] - pos[s]) > 0.2 for r, s in robots))"


def signals(env, agent, observation, info):
    return {"pos": observation[:, 0:2], "to_goal": observation[:, 4:6]}  # one row per sub-env


def make_env(robots=3, num_envs=512, careful=False):
    env = vmas.make_env("navigation", num_envs=num_envs, max_steps=100, n_agents=robots)
    group = {"robots": [agent.name for agent in env.agents]}
    return hyprl_envs.attach(env, CAREFULLY if careful else ARRIVE, signals=signals, agents=group)
