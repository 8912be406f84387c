"""Exact satisfaction probabilities of a shared policy on mazes, and against the worst-case chaser.

python -m benchmarks.hyperproperties mazes|pursuit
"""

import argparse

import hyprl_envs
from hyprl_envs.exact import verify
from hyprl_envs.worlds.maze import ARRIVALS, FORMULAS, RUNS
from hyprl_spec import parse
from hyprl_training.task_config import TaskConfig
from tests.envs.best_policy import GOAL_ONLY, find_best_single_policy

from .timing import print_row
from .trainers import train_ppo

EPISODES_PER_RUN = 8  # enough to cover every initial state


def train_policies(world, options, seeds, max_env_steps):
    """Return the best policy of each seed.

    A run stops early at a satisfaction rate of 1, unless `options` has `opponents` or `spec`: its
    training objective then differs from the evaluation, whose result may still change.
    """
    may_stop_early = not options.keys() & {"opponents", "spec"}

    def should_stop(metrics):
        return may_stop_early and metrics["satisfaction"] == 1

    policies = []
    for seed in seeds:
        with train_ppo(world, options, seed, should_stop, max_env_steps=max_env_steps) as trainer:
            policies.append(trainer.best_policy)
    return policies


def verify_policies(world, options, policies, against=()):
    task = TaskConfig(world, options).create_task()
    return [
        verify(task, policy.chances(task), against=against, progress=False) for policy in policies
    ]


def format_probabilities(results):
    return ", ".join(f"{result.probability:.3f}" for result in results)


def record_independent_traces(policy, property_name):
    """Run `policy` in single-run envs, and yield trace rows that do not identify the run."""
    for run, (goal_formula,) in zip(RUNS, ARRIVALS.values(), strict=True):
        formula = f"forall {run}. {goal_formula}"
        env = hyprl_envs.parallel_env("maze", property=property_name, spec=formula)
        for seed in range(EPISODES_PER_RUN):
            observations, infos = env.reset(seed=seed)
            policy.reset(seed=seed)
            for step in range(env.task.horizon + 1):
                yield {"episode": f"{run}{seed}", "step": step, **infos[run]["signals"]}
                if not env.agents:
                    break
                observations, *_, infos = env.step(policy.act(observations))


def check_independent_traces(policy, property_name):
    """Return whether independently recorded traces of `policy` satisfy the maze's property."""
    rows = list(record_independent_traces(policy, property_name))
    return parse(FORMULAS[property_name]).check(rows).satisfied


def report_maze(property_name, seeds, max_env_steps):
    options = {"property": property_name}
    optimum = find_best_single_policy(hyprl_envs.make_world("maze", **options)).probability
    policies = train_policies("maze", options, seeds, max_env_steps)
    goal_policies = train_policies("maze", options | {"spec": GOAL_ONLY}, seeds, max_env_steps)
    accepted_count = sum(check_independent_traces(policy, property_name) for policy in policies)
    print_row(
        property_name,
        f"{optimum:.3f}",
        format_probabilities(verify_policies("maze", options, policies)),
        format_probabilities(verify_policies("maze", options, goal_policies)),
        f"{accepted_count} of {len(policies)} accepted on independent traces",
    )


def report_pursuit(seeds, max_env_steps):
    cases = {
        "fork, hostile": {"map": "fork", "opponents": ["chaser"]},
        "fork, cooperative": {"map": "fork"},
        "guarded, hostile": {"map": "guarded", "opponents": ["chaser"]},
    }
    for name, options in cases.items():
        policies = train_policies("pursuit", options, seeds, max_env_steps)
        results = verify_policies("pursuit", options, policies, against=["chaser"])
        guaranteed_count = sum(result.guaranteed for result in results)
        print_row(name, format_probabilities(results), f"{guaranteed_count} of {len(results)}")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["mazes", "pursuit"])
    parser.add_argument("--seeds", nargs=2, type=int, default=[200, 205], metavar=("START", "STOP"))
    parser.add_argument("--steps", type=int, help="a budget of env steps; by default none")
    arguments = parser.parse_args(argv)
    seeds = range(*arguments.seeds)
    if arguments.study == "pursuit":
        report_pursuit(seeds, arguments.steps)
    else:
        for property_name in ("opacity", "robustness", "noninterference"):
            report_maze(property_name, seeds, arguments.steps)


if __name__ == "__main__":
    main()
