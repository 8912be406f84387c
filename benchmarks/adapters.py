"""The overhead of `attach` on mpe2's simple_spread, and the training speedup from a second core."""

import argparse
import os
import sys
import time
from functools import partial
from statistics import median

from .examples import import_example
from .stepping import create_step_function
from .timing import format_duration, print_row, read_process_result, time_interleaved
from .trainers import create_ppo_trainer


def report_overhead():
    print_row("simple_spread", "Bare", "Attached", "Overhead")
    make_spread = import_example("spread").make_env
    make_group = import_example("spread_group").make_env
    factories = {
        "2 agents": make_spread,
        "2 agents, continuous": partial(make_spread, continuous=True),
        "3 agents, as a group": partial(make_group, nearest_first=False),
    }
    for label, make_env in factories.items():
        bare, attached = time_interleaved(
            create_step_function(make_env().env), create_step_function(make_env()), round_count=25
        )
        overhead = f"{attached / bare - 1:+.0%}"
        print_row(label, format_duration(bare), format_duration(attached), overhead)


def measure_training_rate(example_name, max_env_steps):
    """Return the env steps per second, excluding the first iteration."""
    trainer = create_ppo_trainer(import_example(example_name).make_env, max_env_steps=max_env_steps)
    start_step = trainer.run_iteration()["env_steps"]
    start_time = time.perf_counter()
    while not trainer.finished:
        trainer.run_iteration()
    return (trainer.counters.env_steps - start_step) / (time.perf_counter() - start_time)


def measure_rate_on_cores(example_name, max_env_steps, core_count):
    """Run `measure_training_rate` in a process that is pinned to `core_count` cores."""
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    command = [sys.executable, "-m", __spec__.name, example_name, f"--steps={max_env_steps}"]
    return read_process_result(command, preexec_fn=partial(os.sched_setaffinity, 0, cores))


def report_core_scaling(max_env_steps, repeat_count):
    print_row("Training, env steps/s", "One core", "Two cores", "Ratio")
    for name in ("spread", "spread_group"):
        rates = {1: [], 2: []}  # by core count
        for _ in range(repeat_count):
            for core_count, samples in rates.items():
                samples.append(measure_rate_on_cores(name, max_env_steps, core_count))
        one_core, two_cores = median(rates[1]), median(rates[2])
        print_row(name, f"{one_core:,.0f}", f"{two_cores:,.0f}", f"{two_cores / one_core:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", nargs="?", help="print only this example's training rate")
    parser.add_argument("--steps", type=int, default=60_000, help="env steps of each run")
    parser.add_argument("--repeats", type=int, default=3, help="runs for each core count")
    arguments = parser.parse_args()
    if arguments.example:
        print(measure_training_rate(arguments.example, arguments.steps))
    else:
        report_overhead()
        report_core_scaling(arguments.steps, arguments.repeats)


if __name__ == "__main__":
    main()
