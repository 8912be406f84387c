"""The speedup from a second remote runner, its upper bound, and memory over a long run.

python -m benchmarks.scaling runners|memory
"""

import argparse
from dataclasses import replace
from functools import partial
from statistics import mean
from unittest.mock import patch

import psutil

import hyprl_training
from hyprl_training.collection.collector import RolloutConfig

from .examples import import_example
from .timing import format_duration, print_row, time_call, time_interleaved
from .trainers import open_algorithm

WILDFIRE = "wildfire", {"size": 10}


def create_config(world, options, runner_count=0):
    config = hyprl_training.make_config(world, "ppo", options)
    return config.env_runners(num_env_runners=runner_count).training(patience=None)


def create_sample_arguments(trainer, step_count):
    return {"policy": replace(trainer.policy, sampling=True), "config": RolloutConfig(step_count)}


def report_sampling(label, world, options, step_count, seconds):
    """Print the rates of 1 and 2 remote runners. Return a rollout's local and remote seconds."""
    with open_algorithm(create_config(world, options, runner_count=2)) as algorithm:
        arguments = create_sample_arguments(algorithm.trainer, step_count)
        sample_remotely = partial(
            algorithm.env_runner_group.foreach_env_runner,
            "sample",
            kwargs=arguments,
            local_env_runner=False,
        )
        local_time, one_runner_time, two_runner_time = time_interleaved(
            partial(algorithm.env_runner.sample, **arguments),
            partial(sample_remotely, remote_worker_ids=[1]),
            partial(sample_remotely, remote_worker_ids=[1, 2]),
            round_count=7,
            seconds=seconds,
        )
        batch_size = step_count * algorithm.trainer.settings.num_envs_per_env_runner
    print_row(
        label,
        f"{batch_size:,}",
        f"{batch_size / one_runner_time:,.0f}",
        f"{2 * batch_size / two_runner_time:,.0f}",
        f"{2 * one_runner_time / two_runner_time:.2f}x",
    )
    return local_time, one_runner_time


def time_training_step(algorithm, iteration_count):
    """Return the mean seconds of a whole training step, and of its learner update."""
    trainer, update_times = algorithm.trainer, []
    update_policy = trainer.update_policy

    def record_update(batch, config):
        update_times.append(time_call(partial(update_policy, batch, config)))

    with patch.object(trainer, "update_policy", record_update):
        total_time = sum(time_call(algorithm.train) for _ in range(iteration_count))
    return total_time / len(update_times), mean(update_times)


def report_runners(seconds):
    print_row("Env", "Batch size", "1 runner, env steps/s", "2 runners", "Ratio")
    sample_time, remote_time = report_sampling("wildfire 10", *WILDFIRE, 32, seconds)
    report_sampling("wildfire 10", *WILDFIRE, 128, seconds)
    report_sampling("simple_spread", import_example("spread").make_env, {}, 32, seconds)
    print_row("sampling a batch", format_duration(sample_time))
    print_row("transferring it", format_duration(remote_time - sample_time))

    with open_algorithm(create_config(*WILDFIRE)) as algorithm:
        time_training_step(algorithm, iteration_count=10)  # warm-up
        step_time, update_time = time_training_step(algorithm, iteration_count=20)
        batch_size = algorithm.trainer.settings.train_batch_size_per_learner
    print_row("learner update", format_duration(update_time))
    print_row("exploration and other", format_duration(step_time - update_time - sample_time))
    max_rate = batch_size / (step_time - sample_time)
    print_row("upper bound with one learner", f"{max_rate:,.0f} env steps/s")


def report_memory(max_env_steps):
    with open_algorithm(create_config(*WILDFIRE)) as algorithm:
        for fraction in (0.05, 0.1, 0.25, 0.5, 0.75, 1):
            target_step = round(fraction * max_env_steps)
            while algorithm.trainer.counters.env_steps < target_step:
                algorithm.train()
            megabytes = psutil.Process().memory_info().rss / 1e6
            print_row(f"{target_step:,} env steps", f"{megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["runners", "memory"])
    parser.add_argument("--seconds", type=float, default=0.4, help="of each timing, for `runners`")
    parser.add_argument("--steps", type=int, default=20_000_000, help="env steps, for `memory`")
    arguments = parser.parse_args()
    if arguments.measurement == "runners":
        report_runners(arguments.seconds)
    else:
        report_memory(arguments.steps)


if __name__ == "__main__":
    main()
