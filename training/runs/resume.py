"""Resumes a run from its newest checkpoint, or else from its team, curve and counters."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hyprl_envs import Task

from ..collection.evaluation import EVALUATION_BATCH_SIZE, evaluate_policy
from ..data.seeding import RandomStream, create_rng
from ..data.statistics import EpisodeStatistics
from ..errors import RunError
from ..policies.joint_policy import JointPolicy
from ..policies.serialization import ModuleLoader
from .checkpoints import Checkpoints
from .files import DamagedFileError
from .storage import CURVE_FILE, POLICIES_FILE, read_policy, read_report_values, read_state

if TYPE_CHECKING:
    from ..control.selection import BestPolicySelector
    from ..control.trainer import Trainer

INTEGER_COLUMNS = ("env_steps", "episodes")  # of the curve; the others are floats
COMPARISON_BATCH_COUNT = 8  # about as many episodes as a report has

PrintLine = Callable[[str], None]


def read_resumable_policy(
    directory: Path, load_module: ModuleLoader | None, print_line: PrintLine
) -> JointPolicy | None:
    """Return the stored team. If its file is damaged, return that of a checkpoint."""
    if not (directory / POLICIES_FILE).exists():
        return None
    try:
        return read_policy(directory, load_module)
    except DamagedFileError as error:
        for checkpoint in Checkpoints(directory).list_loadable_paths():
            try:
                policy = read_policy(checkpoint, load_module)
            except RunError:
                continue
            print_line(
                f"{directory / POLICIES_FILE} is damaged, so the team of {checkpoint} is used."
            )
            return policy
        raise error from None


def resume_trainer(
    trainer: "Trainer",
    directory: Path,
    policy: JointPolicy | None,
    load_module: ModuleLoader | None,
    print_line: PrintLine,
) -> None:
    """`policy` is the stored team, which stays the best until an evaluation beats it."""
    checkpoints, curve = Checkpoints(directory), _read_curve(directory / CURVE_FILE)
    last_row = curve[-1] if curve else dict.fromkeys(INTEGER_COLUMNS, 0)
    if state := _read_newest_state(checkpoints, print_line):
        trainer.set_state(state, load_module)
        counters = trainer.counters
        print_line(f"Resuming from {counters.env_steps:,} env steps.")
        if policy and last_row["env_steps"] > counters.env_steps:  # the team is the newer
            first_satisfied_at = _find_first_satisfied_at(directory, curve)
            trainer.resume_from_policy(
                policy, counters.env_steps, counters.episodes, first_satisfied_at
            )
    elif policy:
        reported_steps = read_report_values(directory, "env_steps").get("env_steps", 0)
        env_steps = max(reported_steps, last_row["env_steps"], checkpoints.latest_env_steps)
        print_line(
            f"Resuming from {env_steps:,} env steps, with the stored team and a new optimizer."
        )
        trainer.curve = curve
        first_satisfied_at = _find_first_satisfied_at(directory, curve)
        trainer.resume_from_policy(policy, env_steps, last_row["episodes"], first_satisfied_at)


def select_better_policy(
    task: Task, selector: "BestPolicySelector", stored: JointPolicy, trained: JointPolicy
) -> JointPolicy:
    """Compare two policies on the same initial states, none of which the report uses.

    A resumed run's last evaluation may have had the budget for only a few episodes.
    """

    def compute_score(policy: JointPolicy) -> tuple[float, ...]:
        is_exact = task.simulator.deterministic and not policy.sampling
        batch_sizes = [1] if is_exact else [EVALUATION_BATCH_SIZE] * COMPARISON_BATCH_COUNT
        statistics = EpisodeStatistics()
        for index, size in enumerate(batch_sizes):
            rng = create_rng(selector.recipe.seed, RandomStream.SELECTION, 0, index)
            statistics.merge(evaluate_policy(task, policy, size, rng))
        return selector.compute_score(statistics)

    return max(stored, trained, key=compute_score)


def _read_newest_state(checkpoints: Checkpoints, print_line: PrintLine) -> dict[str, Any] | None:
    for checkpoint in checkpoints.list_loadable_paths():
        try:
            return read_state(checkpoint)
        except RunError as error:
            print_line(f"Skipping a checkpoint: {error}")
    return None


def _find_first_satisfied_at(directory: Path, curve: list[dict[str, Any]]) -> int | None:
    from_curve = next((row["env_steps"] for row in curve if row["satisfaction"] > 0), None)
    reported = read_report_values(directory, "first_satisfied_at")
    env_steps: int | None = reported.get("first_satisfied_at", from_curve)
    return env_steps


def _read_curve(path: Path) -> list[dict[str, Any]]:
    if not path.exists():
        return []
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return [
                {name: float(cell or "nan") for name, cell in row.items()}
                | {name: int(row[name]) for name in INTEGER_COLUMNS}
                for row in csv.DictReader(file)
            ]
    except (ValueError, KeyError, TypeError):
        raise DamagedFileError(path) from None
