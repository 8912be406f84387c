"""`hyprl plan`"""

import json
import sys
from argparse import Namespace
from typing import Any

import numpy as np

from hyprl_envs import Task, World
from hyprl_envs.exact import (
    MAX_TRANSITIONS,
    NoSinglePlanError,
    Plan,
    SearchLimitError,
    UnsearchableError,
    best_chance,
    has_single_initial_state,
    shortest_plan,
    validate_search_options,
)

from .common import get_task_config, print_escaped

EXIT_NO_PLAN, EXIT_LIMIT_EXCEEDED = 1, 3
MIN_DIGITS = 5


def run_command(arguments: Namespace) -> int:
    validate_search_options(dict(arguments.set))
    task = get_task_config(arguments).create_task()
    try:
        result = _run_searches(task, arguments)
    except SearchLimitError as error:
        print(f"hyprl: {error}", file=sys.stderr)
        return EXIT_LIMIT_EXCEEDED
    if arguments.json:
        qualifiers = {
            "is_upper_bound": result["probability"] is not None,
            "stop_rule": task.stop_rule,
            "ends_at_success": task.machine.ends_at_success,
            "horizon": task.horizon,
        }
        print(json.dumps(result | qualifiers))
    is_satisfiable = result["plan"] if "seed" in result else result["probability"]
    return 0 if is_satisfiable else EXIT_NO_PLAN


def _run_searches(task: Task, arguments: Namespace) -> dict[str, Any]:
    """Return the JSON result. Text is printed after each search, since the next may be slow."""
    limit = arguments.limit or MAX_TRANSITIONS

    def print_text(*lines: str) -> None:
        if not arguments.json:
            print_escaped("\n".join(lines))

    try:
        plan = shortest_plan(task, seed=arguments.seed, limit=limit)
    except NoSinglePlanError:
        probability = best_chance(task, limit=limit)
        subject = "The best chance of satisfying the formula"
        print_text(_describe_bound(task, probability, subject), describe_stop_rule(task))
        return {"steps": None, "since": None, "plan": None, "probability": probability}

    step_count = satisfaction_step = None
    if plan:
        step_count = len(plan)
        satisfaction_step = _get_satisfaction_step(task, plan, arguments.seed)
    result = {"steps": step_count, "since": satisfaction_step, "plan": plan, "seed": arguments.seed}
    is_only_start = has_single_initial_state(task)
    seed = None if is_only_start else arguments.seed
    print_text(
        _describe_plan(task, plan, satisfaction_step, seed), describe_stop_rule(task, step_count)
    )
    if is_only_start:
        return result | {"probability": 1.0 if plan else 0.0}
    try:
        probability = best_chance(task, limit=limit)
    except (SearchLimitError, UnsearchableError) as error:
        print_text(f"Other starts may differ, and were not searched: {error.reason}.")
        return result | {"probability": None}
    print_text(_describe_bound(task, probability, "Over all starts, the best chance"))
    return result | {"probability": probability}


def _get_satisfaction_step(task: Task, plan: Plan, seed: int) -> int:
    episode = task.make_vector_env(1, np.random.default_rng(seed))
    for actions in plan:
        episode.step({agent: np.array([action]) for agent, action in actions.items()})
    return int(episode.status.satisfaction_step[0])


def _describe_plan(
    task: Task, plan: Plan | None, satisfaction_step: int | None, seed: int | None
) -> str:
    """`seed` is None if the world has one initial state."""
    origin = "" if seed is None else f" from the start of seed {seed}"
    if plan is None:
        episodes = "episode" if seed is None else "episode from it"
        return (
            f"No plan exists{origin}: no {episodes} satisfies the formula "
            f"within the horizon of {task.horizon} steps."
        )
    length = "1 step" if len(plan) == 1 else f"{len(plan)} steps"
    lines = [f"The shortest plan{origin} has {length}.", describe_actions(task, plan)]
    if satisfaction_step != len(plan):
        lines.append(
            f"The formula holds from step {satisfaction_step}, and the later steps keep it so."
        )
    return "\n".join(lines)


def _describe_bound(task: Task, probability: float, subject: str) -> str:
    quantity = "every team's probability"
    if task.roles.opponents:
        quantity = f"what any team can guarantee against {', '.join(task.roles.opponents)}"
    return (
        f"{subject} within {task.horizon} steps is {format_probability(probability)}.\n"
        f"That is an upper bound on {quantity}: it assumes one controller that observes the full "
        "state."
    )


def describe_stop_rule(task: Task, last_step: int | None = None) -> str:
    """Say up to which step invariants are evaluated. `last_step` is that of a plan."""
    horizon = f"the horizon of {task.horizon} steps"
    if task.machine.ends_at_success and last_step != task.horizon:
        step = "that step" if last_step is None else f"step {last_step}"
        return (
            f"Episodes end at success (stop={task.stop_rule}), so invariants are judged only up "
            f"to {step}. Add --set stop=horizon to judge them up to {horizon}."
        )
    return f"Invariants are judged up to {describe_horizon(task)} (stop={task.stop_rule})."


def describe_horizon(task: Task) -> str:
    horizon = f"the horizon of {task.horizon} steps"
    termination_method = getattr(task.simulator, "over", None)
    if getattr(termination_method, "__func__", None) is World.over:
        return horizon
    return f"{horizon}, or the step at which the world ends the episode"


def describe_actions(task: Task, plan: Plan) -> str:
    """Return a line for each agent, with the world's `action_names` if it has any."""
    action_names = getattr(task.simulator, "action_names", ())
    labels = {
        agent: [action_names[step[agent]] if action_names else str(step[agent]) for step in plan]
        for agent in plan[0]
    }
    agent_width = max(map(len, labels))
    label_width = max(len(label) for row in (action_names, *labels.values()) for label in row)
    lines = []
    for agent, row in labels.items():
        columns = " ".join(label.ljust(label_width) for label in row)
        lines.append(f"  {agent:<{agent_width}}  {columns}".rstrip())
    return "\n".join(lines)


def format_probability(probability: float) -> str:
    """Use enough digits that a probability below 1 is not shown as 1."""
    digits = MIN_DIGITS
    while probability < 1 and float(f"{probability:.{digits}g}") == 1:
        digits += 1
    return f"{probability:.{digits}g}"
