"""Level-based foraging, a Gymnasium env with a tuple of agents: pip install lbforaging

hyprl train foraging:make_env
hyprl train foraging:make_env --set fair=true
"""

import gymnasium
import numpy as np

import hyprl_envs

ALL_EATEN = "forall a. forall b. F(left[a] < 1)"
FAIRLY = f"{ALL_EATEN} & G(abs(score[a] - score[b]) <= 0.5)"


def signals(env, agent, observation, info):
    game = env.unwrapped
    return {"left": np.count_nonzero(game.field), "score": game.players[agent].score}


def make_env(fair=False):
    name = "Foraging-8x8-2p-2f-v3" if fair else "Foraging-8x8-2p-2f-coop-v3"
    env = gymnasium.make(f"lbforaging:{name}", disable_env_checker=True)
    return hyprl_envs.attach(env, FAIRLY if fair else ALL_EATEN, signals=signals)
