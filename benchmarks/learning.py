"""The optimality gap of default training, and ablations of the recipe.

python -m benchmarks.learning suite --seeds 200 210 --variant default no-openings
"""

import argparse
import json
import math
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import mean, median

import numpy as np

import hyprl_envs
from hyprl_envs.exact import verify
from hyprl_training.collection.evaluation import evaluate_policy
from hyprl_training.task_config import TaskConfig

from .suite import GROUPS, RANDOM_START_TASKS, STOCHASTIC_TASKS, TASKS
from .timing import print_row
from .trainers import train_ppo

VARIANTS = {
    "default": {},
    "plain": {"replay": False, "caution": 0, "forgiveness": 0, "pull": 0},
    "no-replay": {"replay": False},
    "no-openings": {"openings": False},
    "no-variations": {"variations": False},
    "no-imitation": {"imitation": 0},
    "no-distillation": {"distillation": False},
    "no-trembling": {"trembling": 0},
    "no-caution": {"caution": 0},
    "no-forgiveness": {"forgiveness": 0},
}
MONTE_CARLO_EPISODE_COUNT = 10_000
RESULT_KEYS = ("satisfaction", "steps", "env_steps", "first_satisfied_at")


def compute_optimal_length(task_name):
    """Return the length of the shortest plan, or None for a stochastic task."""
    if task_name in STOCHASTIC_TASKS:
        return None
    world, options = TASKS[task_name]
    return len(hyprl_envs.shortest_plan(world, **options))


def compute_satisfaction_probability(policy, task_name):
    """Return the exact probability, or with random starts a Monte Carlo estimate."""
    task = TaskConfig(*TASKS[task_name]).create_task()
    if task_name in RANDOM_START_TASKS:
        rng = np.random.default_rng(0)
        return evaluate_policy(task, policy, MONTE_CARLO_EPISODE_COUNT, rng).satisfaction_rate
    return verify(task, policy.chances(task), negligible=1e-10, progress=False).probability


def run_trial(task_name, seed, variant, max_env_steps, optimal_length):
    """Train one seed, stopping early at `optimal_length`, and return its `RESULT_KEYS`."""
    world, options = TASKS[task_name]
    if task_name == "demo":
        options = options | {"slip": 0}
    overrides = VARIANTS[variant] if variant in VARIANTS else json.loads(variant)

    def is_optimal(metrics):
        return metrics["steps"] == optimal_length

    with train_ppo(
        world, options, seed, is_optimal, max_env_steps=max_env_steps, **overrides
    ) as trainer:
        metrics, policy = trainer.get_metrics(), trainer.best_policy
    result = {key: metrics[key] for key in RESULT_KEYS}
    if optimal_length is None:
        result["satisfaction"] = compute_satisfaction_probability(policy, task_name)
    return result


def report_task(task_name, optimal_length, results):
    successful_lengths = [
        result["steps"]
        for result in results
        if result["satisfaction"] and not math.isnan(result["steps"])
    ]
    mean_length = mean(successful_lengths) if successful_lengths else math.nan
    env_steps = [result["env_steps"] for result in results]
    if optimal_length is None:
        probabilities = [result["satisfaction"] for result in results]
        print_row(
            task_name,
            f"{mean(probabilities):.4f}",
            f"{min(probabilities):.4f}",
            f"{mean_length:.1f}",
            f"{min(env_steps) / 1e6:.1f} to {max(env_steps) / 1e6:.1f}",
        )
        return
    first_success_step = median(result["first_satisfied_at"] or math.inf for result in results)
    optimal_count = sum(result["steps"] == optimal_length for result in results)
    print_row(
        task_name,
        optimal_length,
        f"{len(successful_lengths)}/{len(results)}",
        f"{optimal_count}/{len(results)}",
        f"{mean_length:.1f}",
        "never" if math.isinf(first_success_step) else f"{first_success_step / 1000:.0f}k",
        f"{median(env_steps) / 1000:.0f}k",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=[*GROUPS, *TASKS])
    parser.add_argument("--seeds", nargs=2, type=int, default=[200, 205], metavar=("START", "STOP"))
    parser.add_argument(
        "--variant",
        nargs="+",
        default=["default"],
        help=f"recipe overrides as JSON, or any of {', '.join(VARIANTS)}",
    )
    parser.add_argument("--steps", type=int, help="a budget of env steps; by default none")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    names = [name for selection in arguments.tasks for name in GROUPS.get(selection, [selection])]

    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        optima = dict(zip(names, pool.map(compute_optimal_length, names), strict=True))
        for variant in arguments.variant:
            futures_by_task = {
                name: [
                    pool.submit(run_trial, name, seed, variant, arguments.steps, optima[name])
                    for seed in range(*arguments.seeds)
                ]
                for name in names
            }
            print(f"\n{variant}")
            for name, futures in futures_by_task.items():
                report_task(name, optima[name], [future.result() for future in futures])


if __name__ == "__main__":
    main()
