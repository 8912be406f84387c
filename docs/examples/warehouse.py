"""The multi-robot warehouse, a Gymnasium env with a tuple of agents: pip install rware

hyprl train warehouse:make_env
hyprl train warehouse:make_env --set reward=env
"""

import gymnasium

import hyprl_envs

FORMULA = """
# Each robot lifts a requested shelf, and brings it to a goal.
forall robots. all(F(loaded[r] & F(to_goal[r] < 1 & Y loaded[r])) for r in robots)
"""


def signals(env, agent, observation, info):
    warehouse = env.unwrapped
    robot = warehouse.agents[agent]
    return {
        "loaded": robot.carrying_shelf in warehouse.request_queue,
        "to_goal": min(abs(robot.x - x) + abs(robot.y - y) for x, y in warehouse.goals),
    }


def make_env():
    env = gymnasium.make("rware:rware-tiny-2ag-v2", disable_env_checker=True)
    return hyprl_envs.attach(env, FORMULA, signals=signals, agents={"robots": [0, 1]})
