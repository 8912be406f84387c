"""`hyprl evaluate`"""

import json
from argparse import Namespace
from contextlib import closing

from ..runs.directory import explain_full_disk
from ..runs.report import create_report
from ..runs.storage import read_report_values
from .common import get_env_options, print_escaped, validate_output_path
from .progress import show_progress
from .report_text import format_report, format_trace_probabilities
from .stored_run import open_stored_run


def run_command(arguments: Namespace) -> int:
    validate_output_path(arguments.traces)
    run = open_stored_run(arguments)
    description, policy, task, notes = run
    stored_keys = ["env_steps", "first_satisfied_at"]
    is_trained_task = (
        not (get_env_options(arguments) or run.formula_differs)
        and arguments.world in (None, description["world"])
        and description["horizon"] in (None, task.horizon)
        and description.get("stop_rule") in (None, task.stop_rule)
    )
    if is_trained_task:
        stored_keys += ["exact", "against"]
    stored_values = read_report_values(arguments.directory, *stored_keys)

    with (
        closing(task.simulator),
        show_progress("Running", "episodes") as on_progress,
        explain_full_disk(
            f"{arguments.traces} was not written. Free some space, or lower --episodes."
        ),
    ):
        report = create_report(
            task,
            policy,
            description["seed"] if arguments.seed is None else arguments.seed,
            arguments.episodes,
            arguments.traces,
            cut=description["cut_traces"],
            on_progress=on_progress,
        )
    if arguments.json:
        print(
            json.dumps(report | stored_values | {"formula_differs": run.formula_differs}, indent=2)
        )
    else:
        print_escaped(
            "\n".join([*notes, *format_report(report), *format_trace_probabilities(report)])
        )
    return 0
