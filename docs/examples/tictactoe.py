"""Tic-tac-toe, in which agents take turns and some moves are illegal.

hyprl train tictactoe:make_env
"""

import numpy as np
from pettingzoo.classic import tictactoe_v3

import hyprl_envs

FORMULA = "forall noughts. exists crosses. G(in_line[noughts] < 3)"  # crosses never lose


def signals(env, agent, observation, info):
    marks = observation["observation"][:, :, 0]
    return {"in_line": max(*marks.sum(0), *marks.sum(1), marks.trace(), np.fliplr(marks).trace())}


def make_env():
    agents = {"crosses": "player_1", "noughts": "player_2"}
    env = tictactoe_v3.env()
    return hyprl_envs.attach(
        env, FORMULA, signals=signals, agents=agents, horizon=9, opponents=["noughts"]
    )
