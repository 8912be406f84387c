"""Kill one training run at seeded random times, resume it each time, and report the steps lost."""

import argparse
import json
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from hyprl_training.runs.checkpoints import Checkpoints

# `hyprl`, printing a line for every iteration, so that the output shows all work before a kill.
VERBOSE_CLI = (
    "from hyprl_training.cli import main, train; train.PRINT_INTERVAL_SECONDS = 0; exit(main())"
)
TRAIN_ARGUMENTS = ["train", "wildfire", "--set=size=5", "--patience=0", "--checkpoint-every=0"]
STARTUP_KILL_PROBABILITY = 0.25


class Kill(NamedTuple):
    delay_seconds: float
    is_during_startup: bool  # if so, the delay starts at launch, and otherwise at a checkpoint


def sample_kill(rng):
    if rng.random() < STARTUP_KILL_PROBABILITY:
        return Kill(rng.uniform(0.5, 8), is_during_startup=True)
    return Kill(rng.uniform(0, 0.5), is_during_startup=False)


def run_training(run_directory, max_env_steps, kill):
    """Start or resume the run, and return its output. If `kill` is None, let it finish."""
    command = [sys.executable, "-c", VERBOSE_CLI, *TRAIN_ARGUMENTS, "--resume"]
    command += [f"--steps={max_env_steps}", f"--out={run_directory}"]
    checkpoints = Checkpoints(run_directory)
    initial_step = checkpoints.latest_env_steps
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        if kill:
            if not kill.is_during_startup:
                while checkpoints.latest_env_steps == initial_step and process.poll() is None:
                    time.sleep(0.05)
            time.sleep(kill.delay_seconds)
            process.kill()
        output, _ = process.communicate()
    expected_status = -signal.SIGKILL if kill else 0
    if process.returncode != expected_status:
        raise RuntimeError(
            f"hyprl train exited with status {process.returncode}, not {expected_status}. "
            f"If it finished before the kill, raise --steps. Its output:\n{output}"
        )
    return output


def find_integers(pattern, output):
    return [int(match.replace(",", "")) for match in re.findall(pattern, output, re.MULTILINE)]


def measure_lost_steps(run_directory, max_env_steps, kills):
    """Return, for each resume, the env steps that were reported but not restored."""
    reported_step, lost_steps = 0, []
    for kill in [*kills, None]:
        output = run_training(run_directory, max_env_steps, kill)
        for resumed_step in find_integers(r"Resuming from ([\d,]+)", output):
            lost_steps.append(reported_step - resumed_step)
        reported_step = max(find_integers(r"^ +([\d,]+) ", output), default=reported_step)
    return lost_steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--steps", type=int, default=1_500_000, help="the run's env steps")
    arguments = parser.parse_args()
    rng = random.Random(20)
    kills = [sample_kill(rng) for _ in range(arguments.kills)]
    with tempfile.TemporaryDirectory() as directory:
        run_directory = Path(directory, "run")
        lost_steps = measure_lost_steps(run_directory, arguments.steps, kills)
        report = json.loads((run_directory / "report.json").read_text())
    print(f"kills during startup: {sum(kill.is_during_startup for kill in kills)}")
    print(f"env steps lost at each resume: {lost_steps}")
    print(f"finished at {report['env_steps']:,} env steps, with a {report['steps']:g}-step team")


if __name__ == "__main__":
    main()
