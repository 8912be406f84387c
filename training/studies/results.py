"""A study's directory: its finished trials, and its data, tables and figures."""

import json
from dataclasses import asdict
from pathlib import Path

from hyprl_envs import shortest_plan

from ..errors import RunError
from ..runs.files import encode_csv, write_atomically, write_files
from ..runs.migrations import upgrade_study_design
from .design import Study
from .figures import plot_opening_example, plot_success_curves
from .tables import Rows, create_tables, format_latex, format_markdown
from .trial import RECORD_FILE, TrialKey, TrialRecord, read_record

FIRST_SEED = 200  # lower seeds were used to choose the defaults
TRIALS_DIRECTORY, DESIGN_FILE = "trials", "study.json"


def validate_study_directory(study: Study, seed_count: int, directory: Path, resume: bool) -> None:
    """Raise `RunError` unless the directory is empty, or holds this study and it is resumed."""
    if not directory.exists() or not any(directory.iterdir()):
        return
    if not resume:
        raise RunError(f"{directory} already exists. Use --resume, or choose a new --out.")
    path = directory / DESIGN_FILE
    stored = upgrade_study_design(json.loads(path.read_bytes())) if path.exists() else None
    if stored != json.loads(_encode_design(study, seed_count)):
        raise RunError(
            f"{directory} holds another study. Resume it with the --quick, --seeds and --method "
            "that it had, or choose a new --out."
        )


def create_study_directory(study: Study, seed_count: int, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    write_atomically(directory / DESIGN_FILE, _encode_design(study, seed_count))


def read_records(
    study: Study, seed_count: int, directory: Path
) -> dict[TrialKey, TrialRecord | None]:
    """Return every trial of the study in order, with None for those that have not finished."""
    paths = directory.glob(f"{TRIALS_DIRECTORY}/*/checkpoint_*/{RECORD_FILE}")
    finished = {record.key: record for record in map(read_record, paths) if record}
    keys = (
        TrialKey(case.name, method.name, seed)
        for case in study.cases
        for method in study.methods
        for seed in range(FIRST_SEED, FIRST_SEED + seed_count)
    )
    return {key: finished.get(key) for key in keys}


def write_results(study: Study, records: list[TrialRecord], directory: Path) -> str:
    """Write all files, and return the tables as Markdown."""
    files = encode_summary_files(study, [row for record in records for row in record.rows])
    files["curves.csv"] = encode_csv([row for record in records for row in record.curve])
    if study.world == "wildfire":
        files["opening.png"] = plot_opening_example(study, records)
    write_files(directory, files)
    return files["tables.md"].decode()


def encode_summary_files(study: Study, rows: Rows) -> dict[str, bytes]:
    optimal_lengths = {
        case.name: len(shortest_plan(study.world, **case.options) or ()) for case in study.cases
    }
    tables = create_tables(study, rows, optimal_lengths)
    return {
        "seeds.csv": encode_csv(rows),
        "curves.png": plot_success_curves(study, rows),
        "tables.md": "\n".join(map(format_markdown, tables)).encode(),
        "tables.tex": "\n".join(map(format_latex, tables)).encode(),
    }


def _encode_design(study: Study, seed_count: int) -> bytes:
    return json.dumps(asdict(study) | {"seeds": seed_count}, indent=2).encode()
