"""PettingZoo's pursuit, in which each pursuer sees a 7 x 7 image: pip install pymunk

hyprl train pursuit_images:make_env
"""

from pettingzoo.sisl import pursuit_v6

import hyprl_envs

FORMULA = "forall pursuers. F(all(evaders[p] < 1 for p in pursuers))"


def signals(env, agent, observation, info):
    return {"evaders": env.unwrapped.env.evader_layer.n_agents()}


def make_env(size=10, pursuers=4, evaders=4, max_cycles=50):
    env = pursuit_v6.parallel_env(
        x_size=size,
        y_size=size,
        max_cycles=max_cycles,
        n_pursuers=pursuers,
        n_evaders=evaders,
        surround=False,
    )
    return hyprl_envs.attach(
        env, FORMULA, signals=signals, agents={"pursuers": env.possible_agents}
    )
