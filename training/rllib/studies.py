"""Runs the unfinished trials of a study as a Tune experiment."""

import tempfile
from pathlib import Path
from typing import Any

from ray import tune

from ..errors import RunError
from ..runs.files import write_files
from ..runs.report import OnProgress
from ..studies.design import Study
from ..studies.results import TRIALS_DIRECTORY, create_study_directory, read_records, write_results
from ..studies.trial import TrialKey, run_trial


class _ProgressCallback(tune.Callback):
    def __init__(self, initial_count: int, total_count: int, on_progress: OnProgress) -> None:
        self._initial_count, self._total_count = initial_count, total_count
        self._on_progress, self._reported_count = on_progress, -1

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        count = self._initial_count + sum(trial.status == trial.TERMINATED for trial in trials)
        if count != self._reported_count:
            self._reported_count = count
            self._on_progress(count, self._total_count)


def run_study(study: Study, seed_count: int, directory: Path, on_progress: OnProgress) -> str:
    """Run the missing trials and write all files. Return the tables as Markdown."""
    create_study_directory(study, seed_count, directory)
    # Tune's own resume would unpickle files of the directory.
    records = read_records(study, seed_count, directory)
    if missing_keys := [key for key, record in records.items() if not record]:
        callback = _ProgressCallback(len(records) - len(missing_keys), len(records), on_progress)
        _run_trials(study, missing_keys, directory.resolve(), callback)
        records = read_records(study, seed_count, directory)
    if not all(records.values()):
        raise KeyboardInterrupt  # Tune caught it
    return write_results(study, list(filter(None, records.values())), directory)


def _run_trials(
    study: Study, keys: list[TrialKey], directory: Path, callback: tune.Callback
) -> None:
    analysis = tune.run(
        tune.with_parameters(_run_tune_trial, study=study),
        name=TRIALS_DIRECTORY,
        storage_path=str(directory),
        config={"trial": tune.grid_search([key._asdict() for key in keys])},
        trial_dirname_creator=lambda trial: trial.trial_id,
        reuse_actors=True,  # a new process would take longer to start than a trial takes to run
        raise_on_failed_trial=False,
        callbacks=[callback],
        verbose=0,
    )
    for trial in analysis.trials:
        if trial.status == trial.ERROR:
            raise RunError(f"{trial.config['trial']} failed: see {trial.path}. Then use --resume.")


def _run_tune_trial(config: dict[str, Any], study: Study) -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_files(Path(directory), run_trial(study, TrialKey(**config["trial"])))
        tune.report({}, checkpoint=tune.Checkpoint.from_directory(directory))
