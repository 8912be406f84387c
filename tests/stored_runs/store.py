"""Stores runs of the current format with their results: python -m tests.stored_runs.store

Run it once for each new format. It never overwrites a stored run.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hyprl_training.runs.files import FORMAT

from .actions import record_actions

STORED_RUNS = Path(__file__).parent
STORED_FILES = ("run.json", "policies.safetensors", "report.json", "curve.csv")
BOATS_FORMULA = "forall a. exists b. F(x[a] > 3) & F(x[b] < -3) & G(x[a] < 6)"
SMALL_MLP = ["--recipe=fcnet_hiddens=[16]"]
SMALL_LSTM = [*SMALL_MLP, "--network=recurrent", "--recipe=lstm_cell_size=8"]
TRAIN_ARGUMENTS = {
    "wildfire": ["wildfire", "--set=slip=0.1", "--steps=100000", *SMALL_MLP],
    "recurrent": ["boats:make_env", f"--spec={BOATS_FORMULA}", "--steps=30000", *SMALL_LSTM],
    "spaces": [
        *("sliders:make_env", "--set=actions=dict", "--set=text=true", "--steps=10000"),
        *SMALL_LSTM,
    ],
}


def run_cli(*arguments):
    command = [sys.executable, "-m", "hyprl_training", *arguments]
    return subprocess.run(command, cwd=STORED_RUNS, check=True, stdout=subprocess.PIPE).stdout


def store_run(directory, world, *arguments):
    """Store the run's files and its last checkpoint, with its evaluation and its actions."""
    with tempfile.TemporaryDirectory() as run:
        run_cli("train", world, *arguments, f"--out={run}")
        checkpoint = max(Path(run).glob("checkpoints/*"))
        shutil.copytree(checkpoint, directory / "checkpoints" / checkpoint.name)
        for name in STORED_FILES:
            shutil.copy(Path(run, name), directory)
    options = [f"--env={world}", "--episodes=200", "--seed=3", "--json"]
    (directory / "evaluation.json").write_bytes(run_cli("evaluate", directory, *options))
    if world != "boats:make_env":
        (directory / "actions.json").write_text(json.dumps(record_actions(directory)) + "\n")


if __name__ == "__main__":
    for name, arguments in TRAIN_ARGUMENTS.items():
        directory = STORED_RUNS / f"format-{FORMAT}-{name}"
        if not directory.exists():
            store_run(directory, *arguments)
