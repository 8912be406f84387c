"""Env steps per second of each built-in world, relative to mpe2's simple_spread with two agents."""

import argparse

import hyprl_envs

from .examples import import_example
from .stepping import create_step_function, create_vector_step_function
from .timing import print_row, time_interleaved

NUM_ENVS = 1024


def define_open_map(size, agent_count):
    """Return a navigation case with no walls, in which agents cross from top to bottom."""
    starts = [[0, column] for column in range(agent_count)]
    goals = [[size - 1, column] for column in range(agent_count)]
    return "navigation", {"map": ["." * size] * size, "starts": starts, "goals": goals}


CASES = {
    **{name: (name, {}) for name in hyprl_envs.WORLDS},
    "wildfire 100x100": ("wildfire", {"size": 100}),
    "navigation 10x10, 8 agents": define_open_map(10, 8),
    "navigation 100x100, 8 agents": define_open_map(100, 8),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.15, help="of each timing")
    arguments = parser.parse_args()
    step_peer = create_step_function(import_example("spread").make_env().env)
    for label, (world, options) in CASES.items():
        env = hyprl_envs.parallel_env(world, **options)
        peer_time, single_time, vector_time = time_interleaved(
            step_peer,
            create_step_function(env),
            create_vector_step_function(env.task, NUM_ENVS),
            seconds=arguments.seconds,
        )
        rates = 1 / single_time, NUM_ENVS / vector_time
        print_row(label, *(f"{rate:,.0f} ({rate * peer_time:.1f}x)" for rate in rates))


if __name__ == "__main__":
    main()
