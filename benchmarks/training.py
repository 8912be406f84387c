"""Env steps per second in training, against stock RLlib, bare torch and JaxMARL, on one core."""

import argparse
import os
import time
from functools import partial
from pathlib import Path

from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig

import hyprl_envs
import hyprl_training

from . import bare_torch
from .timing import print_row, read_process_result
from .trainers import open_algorithm

MODEL_CONFIG = {"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"}
EPOCH_COUNT = 2
ROUND_COUNT = 3


def run_iterations(config):
    """Train indefinitely, and yield the env steps of each iteration."""
    with open_algorithm(config) as algorithm:
        previous_total = 0
        while True:
            total = algorithm.train()["num_env_steps_sampled_lifetime"]
            yield total - previous_total
            previous_total = total


def create_hyprl_loop(world, options, algorithm="ppo", **overrides):
    config = hyprl_training.make_config(world, algorithm, options)
    return run_iterations(config.training(patience=None, **overrides))


def create_stock_loop(config, world, options):
    agents = hyprl_envs.parallel_env(world, **options).possible_agents
    config.environment(hyprl_training.RLlibEnv, env_config={"world": world, **options})
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=64)
    config.multi_agent(policies=agents, policy_mapping_fn=lambda agent, *_, **__: agent)
    return run_iterations(config.rl_module(model_config=MODEL_CONFIG))


def measure_rates(*loops, seconds):
    """Return each loop's env steps per second, interleaved, after one warm-up iteration."""
    step_counts, durations = [0] * len(loops), [0.0] * len(loops)
    for loop in loops:
        next(loop)
    for _ in range(ROUND_COUNT):
        for index, loop in enumerate(loops):
            start_time = time.perf_counter()
            while time.perf_counter() - start_time < seconds:
                step_counts[index] += next(loop)
            durations[index] += time.perf_counter() - start_time
    for loop in loops:
        loop.close()
    return [count / duration for count, duration in zip(step_counts, durations, strict=True)]


def report_ppo(world, options, seconds):
    """The ratios use `replay=False`, which trains on every step, as the baselines do."""
    stock_config = PPOConfig().training(
        num_epochs=EPOCH_COUNT, lr=3e-3, train_batch_size_per_learner=4096, minibatch_size=512
    )
    task = hyprl_envs.parallel_env(world, **options).task
    rate, default_rate, *baseline_rates = measure_rates(
        create_hyprl_loop(world, options, num_epochs=EPOCH_COUNT, replay=False),
        create_hyprl_loop(world, options, num_epochs=EPOCH_COUNT),
        create_stock_loop(stock_config, world, options),
        bare_torch.run_training_steps(task, EPOCH_COUNT),
        seconds=seconds,
    )
    print_row(
        f"PPO, {world} {options}, {EPOCH_COUNT} epochs",
        f"{rate:,.0f}",
        *(f"{baseline:,.0f} ({rate / baseline:.2f}x)" for baseline in baseline_rates),
        f"{default_rate:,.0f}",
    )


def report_dqn(world, options, seconds):
    """Both use a replay ratio of 4 and minibatches of 256."""
    stock_config = DQNConfig().env_runners(rollout_fragment_length=1)
    stock_config.training(
        replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer", "capacity": 50_000},
        train_batch_size_per_learner=256,
        num_steps_sampled_before_learning_starts=0,
        dueling=False,
    )
    rate, stock_rate = measure_rates(
        create_hyprl_loop(world, options, "dqn"),
        create_stock_loop(stock_config, world, options),
        seconds=seconds,
    )
    comparison = f"{stock_rate:,.0f} ({rate / stock_rate:.1f}x)"
    print_row(f"DQN, {world} {options}", f"{rate:,.0f}", comparison)


def report_jaxmarl(python, seconds):
    """Both use our default batch sizes and SGD settings, on envs of similar size."""
    command = [python, Path(__file__).with_name("jaxmarl_peer.py")]
    peer_rate = read_process_result(command, preexec_fn=partial(os.sched_setaffinity, 0, [0]))
    rates = measure_rates(
        create_hyprl_loop("wildfire", {}, replay=False),
        create_hyprl_loop("wildfire", {}),
        seconds=seconds,
    )
    comparisons = [f"{rate:,.0f} ({rate / peer_rate:.2f}x)" for rate in rates]
    print_row("JaxMARL", f"{peer_rate:,.0f}", *comparisons)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", help="an interpreter that has jaxmarl and optax")
    parser.add_argument("--seconds", type=float, default=1.5, help="of each timing")
    arguments = parser.parse_args()
    hyprl_training.start_ray()
    print_row("Env steps/s", "hyprl", "Stock RLlib", "Bare torch", "hyprl, default recipe")
    report_ppo("wildfire", {"size": 10}, arguments.seconds)
    report_ppo("wildfire", {"size": 3}, arguments.seconds)
    report_ppo("navigation", {"map": "warehouse", "agents": 4}, arguments.seconds)
    report_dqn("wildfire", {"size": 5}, arguments.seconds)
    if arguments.python:
        report_jaxmarl(arguments.python, arguments.seconds)


if __name__ == "__main__":
    main()
