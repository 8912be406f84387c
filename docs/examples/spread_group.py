"""mpe2's simple_spread with any number of agents, as a group with one policy: pip install mpe2

hyprl train spread_group:make_env --set robots=4
"""

from mpe2 import simple_spread_v4

import hyprl_envs

FORMULA = """
# At some step every landmark has a robot on it. Each robot reports on one landmark.
forall robots. F(all(any(norm(pos[s] - landmark[r]) < 0.2 for s in robots) for r in robots))
"""


def signals(env, agent, observation, info):
    landmark = env.unwrapped.world.landmarks[env.possible_agents.index(agent)]
    return {"pos": observation[2:4], "landmark": landmark.state.p_pos}


def make_env(robots=3, nearest_first=True):
    # One policy cannot tell which robot it acts for, so it needs things listed by their distance.
    order = {"num_agent_neighbors": robots - 1, "num_landmark_neighbors": robots}
    env = simple_spread_v4.parallel_env(N=robots, **order if nearest_first else {})
    return hyprl_envs.attach(env, FORMULA, signals=signals, agents={"robots": env.possible_agents})
