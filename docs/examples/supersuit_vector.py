"""Pad, stack and vectorise a world with SuperSuit, and still read each episode's verdict."""

import numpy as np
import supersuit

import hyprl_envs

env = hyprl_envs.parallel_env("wildfire", size=3)
agents = len(env.possible_agents)
env = supersuit.pad_observations_v0(env)  # med sees more than ff does
env = supersuit.frame_stack_v1(env, 3)
envs = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), 4)

observations, _ = envs.reset(seed=0)
print(f"{envs.num_envs} rows of {observations.shape[1]} numbers")
for joint in hyprl_envs.shortest_plan("wildfire", size=3):
    _, _, ended, _, infos = envs.step(np.tile([*joint.values()], envs.num_envs // agents))

# After the automatic reset "satisfied" is the new episode's, and "is_success" the old one's.
print(f"{sum(infos[row]['is_success'] for row in np.flatnonzero(ended))} rows ended in success")
