"""One trial of a study: trains a method on a case, and evaluates its teams at several budgets."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from hyprl_envs import State, Task

from ..algorithms import TRAINER_CLASSES
from ..collection.evaluation import evaluate_policy, run_episodes
from ..data.seeding import RandomStream, create_rng
from ..errors import RunError
from ..policies.joint_policy import JointPolicy
from ..recipe import select_default_recipe
from ..runs.description import describe_run
from ..runs.recording import StepHistory
from ..runs.storage import encode_run_files, load_team
from ..task_config import TaskConfig
from .design import Study

RECORD_FILE = "record.json"
NOISY_EPISODE_COUNT = 128
EVALUATION_INTERVAL = 4096  # env steps; the same for every algorithm, so that none has an advantage
CURVE_COLUMNS = ("env_steps", "episodes", "satisfaction", "steps")


class TrialKey(NamedTuple):
    case: str
    method: str
    seed: int


class TrialRecord(NamedTuple):
    key: TrialKey
    rows: list[dict[str, Any]]  # one for each evaluated team
    curve: list[dict[str, Any]]
    policy: JointPolicy  # the best


def run_trial(study: Study, key: TrialKey) -> dict[str, bytes]:
    """Return the trial's files: its record, and its best team, which `load_team` opens."""
    case = next(case for case in study.cases if case.name == key.case)
    method = next(method for method in study.methods if method.name == key.method)
    config = TaskConfig(study.world, {**case.options, **method.options})
    config = config.with_algorithm_defaults(method.algo)
    task = config.create_task()
    # The tables compare satisfaction, so each method keeps its most satisfying team.
    overrides = {"seed": key.seed, "max_env_steps": case.env_steps, "patience": None}
    settings = {**overrides, "selection_criterion": "satisfaction", **method.settings}
    recipe = select_default_recipe(task, method.algo, settings)
    rollout_size = recipe.num_envs_per_env_runner * recipe.fragment_length
    recipe = replace(recipe, rounds_per_iteration=max(1, EVALUATION_INTERVAL // rollout_size))
    trainer = TRAINER_CLASSES[method.algo].create_local(task, recipe)

    # Each entry is a policy with the env steps and episodes at which it was taken.
    by_episode_budget = dict.fromkeys(study.paper_episodes, (trainer.policy, 0, 0))
    while not trainer.finished:
        trainer.run_iteration()
        best = trainer.best_policy, trainer.counters.env_steps, trainer.counters.episodes
        for budget in study.paper_episodes:
            if trainer.counters.episodes <= budget:
                by_episode_budget[budget] = best
    teams = {"best": best, "last": (trainer.policy, *best[1:])}
    teams |= {f"{budget} episodes": entry for budget, entry in by_episode_budget.items()}

    rows = [
        key._asdict()
        | {"team": name, "env_steps": env_steps, "episodes": episodes}
        | _compute_measures(study, task, policy, key.seed)
        | {"first_satisfied_at": trainer.selector.first_satisfied_at if name == "best" else None}
        for name, (policy, env_steps, episodes) in teams.items()
    ]
    curve = [key._asdict() | {name: row[name] for name in CURVE_COLUMNS} for row in trainer.curve]
    files = encode_run_files(describe_run(config, task, recipe, settings), trainer.best_policy)
    return files | {RECORD_FILE: json.dumps({"rows": rows, "curve": curve}).encode()}


def read_record(path: Path) -> TrialRecord | None:
    """Return None if the trial was stopped while it was being stored."""
    try:
        content, policy = json.loads(path.read_bytes()), load_team(path.parent)
    except (ValueError, RunError):
        return None
    key = TrialKey(*(content["rows"][0][name] for name in TrialKey._fields))
    return TrialRecord(key, content["rows"], content["curve"], policy)


def _compute_measures(study: Study, task: Task, policy: JointPolicy, seed: int) -> dict[str, float]:
    """These worlds are deterministic, so one episode is exact unless actions are random."""
    statistics = evaluate_policy(task, policy, 1, create_rng(seed, RandomStream.REPORT))
    noise = study.random_action_probability
    episode_count = NOISY_EPISODE_COUNT if noise else 1
    rng = create_rng(seed, RandomStream.EXPLORATION)
    states: StepHistory[str] = StepHistory()
    for step in run_episodes(
        task, policy, episode_count, rng, to_horizon=True, random_action_probability=noise
    ):
        states.add_step(step.episode_indices, step.envs.snapshot.state)
    measures = task.simulator.measures(cast(State, states))
    if noise:  # as in the paper's table, an episode that never arrives counts as the horizon
        measures = {
            name: np.nan_to_num(values, nan=task.horizon) for name, values in measures.items()
        }
    return {
        "satisfied": statistics.satisfaction_rate,
        "steps": statistics.mean_satisfaction_step,
        **{name: float(values.mean()) for name, values in measures.items()},
    }
