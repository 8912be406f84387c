"""`hyprl reproduce`"""

import sys
from argparse import Namespace
from pathlib import Path

from tqdm import tqdm

from hyprl_spec import suggest_name

from ..rllib.cluster import connect_to_ray
from ..rllib.studies import run_study
from ..studies.design import STUDIES, Study
from ..studies.results import validate_study_directory
from ..task_config import TaskConfig
from .progress import create_progress_callback

SEED_COUNT, QUICK_SEED_COUNT = 10, 2


def run_command(arguments: Namespace) -> int:
    output_directory = arguments.out or Path(
        "runs", "reproduce-quick" if arguments.quick else "reproduce"
    )
    seed_count = arguments.seeds or (QUICK_SEED_COUNT if arguments.quick else SEED_COUNT)
    names = [arguments.study] if arguments.study else list(STUDIES)
    studies = _select_studies(names, arguments.methods, arguments.quick)
    for name, study in studies.items():
        validate_study_directory(study, seed_count, output_directory / name, arguments.resume)
        for case in study.cases:
            TaskConfig(
                name, case.options
            ).create_task()  # reports a missing map before any training

    connect_to_ray(arguments.address, log_to_driver=False)  # or every trial would print its log
    for name, study in studies.items():
        directory = output_directory / name
        try:
            with tqdm(desc=name, unit=" runs", mininterval=5) as bar:
                tables = run_study(study, seed_count, directory, create_progress_callback(bar))
        except KeyboardInterrupt:
            print("Stopped and saved. To continue, add --resume to this command.", file=sys.stderr)
            raise
        print(f"\n{tables}\nThe data, tables and curves are in {directory}\n", flush=True)
    return 0


def _select_studies(names: list[str], patterns: list[str], is_quick: bool) -> dict[str, Study]:
    method_names = list(
        dict.fromkeys(method.name for name in names for method in STUDIES[name].methods)
    )
    for pattern in patterns:
        if not any(STUDIES[name].filter_methods([pattern]).methods for name in names):
            raise ValueError(
                f"no method has '{pattern}' in its name. {suggest_name(pattern, method_names)}"
            )
    studies = {name: STUDIES[name].filter_methods(patterns) for name in names}
    return {
        name: study.to_quick_study() if is_quick else study
        for name, study in studies.items()
        if study.methods
    }
