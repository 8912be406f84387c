"""Print the env steps per second of POGEMA's env, with the crowd's default settings.

POGEMA pins old libraries, so crowd_world.py runs this script in POGEMA's venv. Its arguments are
the number of agents and the seconds to run.
"""

import sys
import time

import numpy as np
from pogema import GridConfig, pogema_v0


def main():
    agent_count, seconds = int(sys.argv[1]), float(sys.argv[2])
    rules = {"on_target": "nothing", "collision_system": "soft", "max_episode_steps": 128}
    env = pogema_v0(GridConfig(num_agents=agent_count, size=19, density=0.2, obs_radius=3, **rules))
    env.reset()
    joint_actions = np.random.default_rng(0).integers(5, size=(199, agent_count)).tolist()
    start_time, step_count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start_time) < seconds:
        actions = joint_actions[step_count % len(joint_actions)].copy()
        _, _, terminated, truncated, _ = env.step(actions)
        step_count += 1
        if all(terminated) or all(truncated):
            env.reset()
    print(step_count / elapsed)


if __name__ == "__main__":
    main()
