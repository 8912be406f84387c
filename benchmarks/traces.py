"""`hyprl check` on a CSV file of two million rows, against pandas only reading the file."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from .timing import measure_python_process, print_row

EPISODE_LENGTH = 1000
FORMULA = "forall a. G(x[a] < 100)"
PANDAS_SCRIPT = "import sys, pandas; pandas.read_csv(sys.argv[1])"


def write_traces(path, episode_count):
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("episode,step,x\n")
        for episode in range(episode_count):
            values = rng.random(EPISODE_LENGTH) * 99
            file.writelines(f"{episode},{step},{value:.4f}\n" for step, value in enumerate(values))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", nargs="+", type=int, default=[1, 2000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "traces.csv")
        for episode_count in arguments.episodes:
            write_traces(path, episode_count)
            usage = measure_python_process("-m", "hyprl_training", "check", FORMULA, path)
            pandas_usage = measure_python_process("-c", PANDAS_SCRIPT, path)
            print_row(
                f"{episode_count * EPISODE_LENGTH:,} rows, {path.stat().st_size / 1e6:.0f} MB",
                usage,
                f"pandas {pandas_usage}",
                f"{pandas_usage.seconds / usage.seconds:.1f}x",
            )


if __name__ == "__main__":
    main()
