"""The report at the end of training, with a best-response opponent and exact probabilities."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from hyprl_envs import Task
from hyprl_envs.exact import try_exact_probabilities

from ..policies.joint_policy import JointPolicy
from .report import OnProgress, Report

OPPONENT_REPORT_KEYS = ("satisfaction", "interval", "episodes")

# Opens a progress display, given a job's name and its unit.
ShowProgress = Callable[[str, str], AbstractContextManager[OnProgress]]


def assess_policy(
    task: Task,
    policy: JointPolicy,
    create_report: Callable[[JointPolicy], Report],
    seed: int | None,
    env_steps: int,
    show_progress: ShowProgress,
) -> tuple[JointPolicy, Report]:
    """Return the policy with the stronger of two opponents, if it has any, and its report.

    The new opponent may train for as many `env_steps` as the team did.
    """
    report = create_report(policy)
    if task.roles.opponents:
        from ..algorithms.best_response import train_best_response  # it imports torch

        with show_progress("Training a fresh opponent", "env steps") as on_progress:
            challenged = train_best_response(task, policy, seed, on_progress, env_steps)
        reports = {"training": report, "fresh": create_report(challenged)}
        if reports["fresh"]["satisfaction"] < report["satisfaction"]:
            policy, report = challenged, reports["fresh"]
        against = {
            name: {key: opponent_report[key] for key in OPPONENT_REPORT_KEYS}
            for name, opponent_report in reports.items()
        }
        report = report | {"against": against}
    return policy, report | {"exact": _compute_exact_probabilities(task, policy, report)}


def _compute_exact_probabilities(
    task: Task, policy: JointPolicy, report: Report
) -> dict[str, float | None] | None:
    """They are computed after the policy has been selected, so training cannot use them."""
    if report["interval"] is None and report["satisfaction"] and not task.roles.opponents:
        return {"probability": 1.0, "best": 1.0}
    probability, best = try_exact_probabilities(
        task, None if policy.is_recurrent else policy.chances(task)
    )
    if probability is None and best is None:
        return None
    return {"probability": probability, "best": best}
