"""Functions that step an env once per call with random actions, and reset it as needed."""

import itertools

import numpy as np


def create_step_function(env):
    """Return a function that steps a PettingZoo parallel env."""
    env.reset(seed=0)
    joint_actions = itertools.cycle(
        [
            {agent: env.action_space(agent).sample() for agent in env.possible_agents}
            for _ in range(199)
        ]
    )

    def step_env():
        if not env.agents:
            env.reset()
        env.step(next(joint_actions))

    return step_env


def create_vector_step_function(task, num_envs):
    """Return a function that steps `num_envs` sub-envs of `task`."""
    rng = np.random.default_rng(0)
    envs = task.make_vector_env(num_envs, rng)
    action_counts = {agent: task.simulator.action_spaces[agent].n for agent in task.agents}
    joint_actions = itertools.cycle(
        [
            {agent: rng.integers(count, size=num_envs) for agent, count in action_counts.items()}
            for _ in range(19)
        ]
    )

    def step_envs():
        envs.step(next(joint_actions))
        done_indices = np.flatnonzero(task.is_done(envs.status))
        if done_indices.size:
            envs.reset_envs(done_indices)

    return step_envs
