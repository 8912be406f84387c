"""Opacity on FrozenLake: an observer who sees only the row cannot tell two starts apart."""

import gymnasium

import hyprl_envs

FORMULA = "forall a. forall b. F goal[a] & F goal[b] & G(row[a] == row[b])"
LAKES = {"a": ["SFFF", "FHHF", "FFFF", "HFFG"], "b": ["FFFS", "FHHF", "FFFF", "HFFG"]}


def signals(env, run, cell, info):
    return {"row": cell // 4, "goal": cell == 15}


def make_env():
    runs = {
        run: gymnasium.make("FrozenLake-v1", desc=lake, is_slippery=False, max_episode_steps=20)
        for run, lake in LAKES.items()
    }
    return hyprl_envs.attach(runs, FORMULA, signals=signals)
