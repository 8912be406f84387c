"""The crowd env's step and training cost by team size, and its speed against POGEMA's env.

    python -m venv pogema && pogema/bin/pip install pogema==1.4.0
    python -m benchmarks.crowd_world pogema/bin/python

Both envs take random actions and reset when episodes end. Ours includes the monitor and reward.
"""

import argparse
from functools import partial
from pathlib import Path

import hyprl_envs

from .stepping import create_vector_step_function
from .timing import format_duration, print_row, read_process_result, time_interleaved
from .trainers import create_ppo_trainer

AGENTS_PER_BATCH = 8192  # summed over the sub-envs
MAX_POGEMA_AGENTS = 64  # more do not fit on its map


def report_step_cost(agent_counts, seconds, pogema_python=None):
    """`seconds` should cover several episodes, so that the timing includes resets."""
    tasks = [hyprl_envs.parallel_env("crowd", agents=count).task for count in agent_counts]
    step_functions = [
        create_vector_step_function(task, AGENTS_PER_BATCH // len(task.agents)) for task in tasks
    ]
    batch_times = time_interleaved(*step_functions, seconds=seconds)
    print_row("Robots", "Agent step", f"Relative to {agent_counts[0]}", "Env steps/s", "POGEMA")
    for agent_count, batch_time in zip(agent_counts, batch_times, strict=True):
        rate, comparison = AGENTS_PER_BATCH / agent_count / batch_time, ""
        if pogema_python and agent_count <= MAX_POGEMA_AGENTS:
            script = Path(__file__).with_name("pogema_peer.py")
            peer_rate = read_process_result([pogema_python, script, str(agent_count), "5"])
            comparison = f"{peer_rate:,.0f} (hyprl is {rate / peer_rate:.1f}x)"
        print_row(
            agent_count,
            format_duration(batch_time / AGENTS_PER_BATCH),
            f"{batch_time / batch_times[0]:.2f}x",
            f"{rate:,.0f}",
            comparison,
        )


def report_training_cost(agent_counts, seconds):
    """Time whole training steps of the default recipe: sampling, credit assignment and update."""
    trainers = [create_ppo_trainer("crowd", {"agents": count}) for count in agent_counts]
    step_functions = [
        partial(trainer.run_training_step, trainer.settings.fragment_length) for trainer in trainers
    ]
    step_times = time_interleaved(*step_functions, seconds=seconds)
    costs = [
        step_time / trainer.settings.train_batch_size_per_learner / len(trainer.task.agents)
        for step_time, trainer in zip(step_times, trainers, strict=True)
    ]
    print_row("Robots", "Agent step in training", f"Relative to {agent_counts[0]}")
    for agent_count, cost in zip(agent_counts, costs, strict=True):
        print_row(agent_count, format_duration(cost), f"{cost / costs[0]:.2f}x")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", help="an interpreter that has pogema")
    parser.add_argument("--agents", nargs="+", type=int, default=[16, 32, 64, 256])
    parser.add_argument("--seconds", type=float, default=2.0, help="of each env timing")
    arguments = parser.parse_args(argv)
    report_step_cost(arguments.agents, arguments.seconds, arguments.python)
    report_training_cost(arguments.agents, arguments.seconds / 2)


if __name__ == "__main__":
    main()
