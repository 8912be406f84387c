"""A formula on a third-party env: mpe2's simple_spread with two agents."""

from pathlib import Path

from mpe2 import simple_spread_v4

import hyprl_envs

FORMULA = Path(__file__).with_name("spread.hltl").read_text()
LANDMARK = {"agent_0": slice(4, 6), "agent_1": slice(6, 8)}  # relative to the agent


def signals(env, agent, observation, info):
    return {"pos": observation[2:4], "landmark": observation[LANDMARK[agent]]}


def make_env(continuous=False):
    env = simple_spread_v4.parallel_env(N=2, max_cycles=25, continuous_actions=continuous)
    agents = {"a": "agent_0", "b": "agent_1"}
    return hyprl_envs.attach(env, FORMULA, horizon=25, signals=signals, agents=agents)
