"""`hyprl verify`"""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from hyprl_envs import Frame, Task
from hyprl_envs.exact import (
    MAX_TRANSITIONS,
    Failure,
    SearchLimitError,
    UnsearchableError,
    Verification,
    verify,
)
from hyprl_envs.rendering import Viewer

from ..runs.figures import MAX_FRAMES, encode_gif
from ..runs.files import write_atomically
from .common import print_escaped, print_trajectories, validate_output_path
from .plan import (
    EXIT_LIMIT_EXCEEDED,
    describe_actions,
    describe_horizon,
    describe_stop_rule,
    format_probability,
)
from .progress import show_progress
from .stored_run import open_stored_run

FAILURE_GIF = "failure.gif"


def run_command(arguments: Namespace) -> int:
    run = open_stored_run(arguments)
    _, policy, task, notes = run
    if policy.is_recurrent:
        raise UnsearchableError(
            "a recurrent team's state is continuous, so it cannot be searched",
            "Train with --network feedforward.",
        )
    validate_output_path(arguments.gif)
    try:
        result = verify(
            task,
            policy.chances(task),
            against=arguments.against,
            trace=bool(arguments.gif),
            limit=arguments.limit or MAX_TRANSITIONS,
        )
    except SearchLimitError as error:
        print(f"hyprl: {error}", file=sys.stderr)
        return EXIT_LIMIT_EXCEEDED

    last_frame = gif_path = None
    if result.failure:
        gif, last_frame = _render_failure(task, result.failure)
        gif_path = _save_gif(arguments.gif or arguments.directory / FAILURE_GIF, gif)
    if arguments.json:
        failure = _serialize_failure(result.failure, gif_path) if result.failure else None
        output = vars(result) | {"against": arguments.against, "failure": failure}
        output |= {"formula": task.spec.text, "formula_differs": run.formula_differs}
        print(json.dumps(output, indent=2))
        return 0
    for note in notes:
        print_escaped(note)
    _print_result(task, result, arguments.against)
    if result.failure and last_frame:
        _print_failure(task, result.failure, last_frame)
    if gif_path:
        print_escaped(f"It is drawn in {gif_path}")
    return 0


def _print_result(task: Task, result: Verification, against: list[str]) -> None:
    adversaries = ", ".join(dict.fromkeys(against))
    prefix = f"With {adversaries} at its worst, the" if against else "The"
    duration = "" if result.steps is None else f", in {result.steps:.4g} steps on average"
    probability = format_probability(result.probability)
    print_escaped(f"{prefix} exact chance of satisfaction is {probability}{duration}.")
    for name, clause_probability in result.clauses.items():
        print_escaped(f"  {format_probability(clause_probability):>9}  {name}")
    if result.guaranteed:
        last_step = describe_horizon(task)
        if result.ends_at_success:
            last_step = "the step at which an episode ends at success, and no further"
        condition = f", whatever {adversaries} may do" if against else ""
        print_escaped(f"Guaranteed up to {last_step}: no episode fails{condition}.")
    print_escaped(describe_stop_rule(task))
    if task.roles.opponents and not against:
        options = " ".join(f"--against {agent}" for agent in task.roles.opponents)
        print_escaped(f"The opponents played as they were trained. For their worst, add {options}")


def _print_failure(task: Task, failure: Failure, last_frame: Frame) -> None:
    print_escaped(
        f"The likeliest failing episode has a chance of {format_probability(failure.chance)}. "
        f"It fails {', '.join(failure.clauses)} at step {len(failure.actions)}:"
    )
    print_trajectories(last_frame)
    if not last_frame.scene.trails:
        for agent, signals in _get_traces(failure).items():
            for name, values in signals.items():
                print_escaped(f"  {name}[{agent}]  {' '.join(map(str, values))}")
    print_escaped(f"The actions that were taken:\n{describe_actions(task, failure.actions)}")


def _serialize_failure(failure: Failure, gif_path: Path | None) -> dict[str, Any]:
    return {
        "probability": failure.chance,
        "clauses": failure.clauses,
        "path": _get_traces(failure),
        "actions": failure.actions,
        "gif": str(gif_path) if gif_path else None,
    }


def _get_traces(failure: Failure) -> dict[str, dict[str, list[Any]]]:
    """Return the values of each agent's signals, by step."""
    steps = [snapshot.signals for snapshot in failure.snapshots]
    return {
        agent: {
            name: np.concatenate([step[agent][name] for step in steps]).tolist() for name in signals
        }
        for agent, signals in steps[0].items()
    }


def _render_failure(task: Task, failure: Failure) -> tuple[bytes, Frame]:
    """Return the episode as a GIF, and its last frame."""
    viewer, machine, images = Viewer(task, "rgb_array"), task.machine, []
    monitor_state, last_step = machine.start(1), len(failure.actions)
    stride = 1 + last_step // MAX_FRAMES
    with show_progress("Drawing the failure", "steps") as report_progress:
        for step, snapshot in enumerate(failure.snapshots):
            monitor_state = machine.step(monitor_state, snapshot.signals, snapshot.terminated)
            viewer.record_step(snapshot.state, machine.status(monitor_state))
            if step % stride == 0 or step == last_step:
                images.append(np.asarray(viewer.render()))
            report_progress(step, last_step)
    return encode_gif(images), viewer.get_frame()


def _save_gif(path: Path, gif: bytes) -> Path | None:
    """Return None if `path` cannot be written, so that the result is still printed."""
    try:
        write_atomically(path, gif)
    except OSError as error:
        print(f"hyprl: cannot write {path}: {error.strerror}. Choose --gif.", file=sys.stderr)
        return None
    return path
