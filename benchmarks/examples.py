"""Satisfaction rates after default training on the third-party envs of docs/examples.

python -m benchmarks.examples spread foraging-fair --seeds 200 205
"""

import argparse
import json
import sys
from dataclasses import dataclass, field, replace
from importlib import import_module

import numpy as np

from hyprl_training.collection.evaluation import EVALUATION_BATCH_SIZE, run_episodes

from . import EXAMPLES_DIRECTORY
from .timing import print_row
from .trainers import train_ppo

CURVE_BIN_COUNT = 5


@dataclass(frozen=True)
class Case:
    example_name: str
    max_env_steps: int
    options: dict = field(default_factory=dict)
    batch_count: int = 8  # of evaluation episodes
    recipe_overrides: dict = field(default_factory=dict)


CASES = {
    "spread": Case("spread", 750_000),
    "foraging-fair": Case("foraging", 150_000, {"fair": True}),
    "foraging-fair-env-reward": Case("foraging", 150_000, {"fair": True, "reward": "env"}),
    "foraging-coop": Case("foraging", 2_000_000),
    "warehouse": Case("warehouse", 500_000, batch_count=2),
    "warehouse-env-reward": Case("warehouse", 500_000, {"reward": "env"}, batch_count=2),
    "pursuit-images": Case("pursuit_images", 200_000, batch_count=2),
    "vmas": Case("vmas_navigation", 1_500_000),
    "tictactoe": Case("tictactoe", 100_000),
    "spread-6-group": Case("spread_group", 160_000, {"robots": 6}, batch_count=4),
    "spread-6-separate": Case(
        "spread_group", 160_000, {"robots": 6, "same_policy": []}, batch_count=4
    ),
    "opacity": Case("opacity", 100_000, batch_count=1),
    "tag": Case("tag", 400_000),
    "tag-cooperative": Case("tag", 400_000, {"opponents": []}),
}


def import_example(name):
    if str(EXAMPLES_DIRECTORY) not in sys.path:
        sys.path.insert(0, str(EXAMPLES_DIRECTORY))
    return import_module(name)


def train_case(case, seed):
    """Return a context manager that yields the finished trainer."""
    # The table reports satisfaction, so it also selects the policy under the env's reward.
    overrides = {"max_env_steps": case.max_env_steps, "selection_criterion": "satisfaction"}
    make_env = import_example(case.example_name).make_env
    return train_ppo(make_env, case.options, seed, **(overrides | case.recipe_overrides))


def measure_satisfaction_rate(task, policy, batch_count, random_action_probability=0):
    """Return the rate over new episodes, excluding those whose initial state is a violation."""
    rng, eligible_count, success_count = np.random.default_rng(0), 0, 0
    for _ in range(batch_count):
        steps = run_episodes(
            task,
            policy,
            EVALUATION_BATCH_SIZE,
            rng,
            random_action_probability=random_action_probability,
        )
        for step_index, step in enumerate(steps):
            status = step.envs.status
            if step_index == 0:
                eligible_count += (~status.violated).all(axis=1).sum()
            success_count += status.success[step.decided_indices].sum()
    return success_count / eligible_count


def bin_learning_curve(curve, max_env_steps):
    """Return the training episodes' satisfaction rate in equal intervals of the budget."""
    bins = [[] for _ in range(CURVE_BIN_COUNT)]
    for point in curve:
        rate = point["sampled_satisfaction"]
        if not np.isnan(rate):
            bins[(point["env_steps"] - 1) * CURVE_BIN_COUNT // max_env_steps].append(rate)
    return [np.mean(rates) if rates else np.nan for rates in bins]


def report_case(name, case, seeds):
    rates, curves = [], []
    for seed in seeds:
        with train_case(case, seed) as trainer:
            task, policy = trainer.task, trainer.best_policy
            if case.example_name == "tag":  # evaluated against a held-out, scripted chaser
                rates.append(import_example("tag").share_uncaught(policy))
            else:
                rates.append(measure_satisfaction_rate(task, policy, case.batch_count))
            if seed == seeds[0]:
                random_rate = measure_satisfaction_rate(
                    task, policy, case.batch_count, random_action_probability=1
                )
            curves.append(bin_learning_curve(trainer.curve, case.max_env_steps))
    print_row(
        name,
        f"{case.max_env_steps:,}",
        f"{np.mean(rates):.3f}",
        ", ".join(f"{rate:.3f}" for rate in rates),
        f"{random_rate:.3f}",
        ", ".join(f"{rate:.2f}" for rate in np.mean(curves, axis=0)),
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--seeds", nargs=2, type=int, default=[200, 203], metavar=("START", "STOP"))
    parser.add_argument("--steps", type=int, help="overrides each case's budget of env steps")
    parser.add_argument("--recipe", type=json.loads, default={}, help="recipe overrides as JSON")
    arguments = parser.parse_args(argv)
    print_row("Case", "Env steps", "Mean", "By seed", "Random policy", "In training, by fifths")
    for name in arguments.cases:
        max_env_steps = arguments.steps or CASES[name].max_env_steps
        case = replace(CASES[name], max_env_steps=max_env_steps, recipe_overrides=arguments.recipe)
        report_case(name, case, range(*arguments.seeds))


if __name__ == "__main__":
    main()
