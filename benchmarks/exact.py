"""The time to compute the maximum satisfaction probability, against Storm, with model building.

Set STORM_PYTHON to an interpreter that has stormpy, unless this one has it.
"""

import resource
import time

from hyprl_envs import best_chance
from tests.exact.storm_models import PYTHON, ask_storm

from .timing import format_duration, print_row

SIZES, SLIP = (5, 10), 0.1


def main():
    if not PYTHON:
        raise SystemExit("Install stormpy, or set STORM_PYTHON to an interpreter that has it.")
    best_chance("wildfire", slip=SLIP)  # loads the kernels, since Storm's import is not timed
    print_row("World", "Probability", "hyprl", "Peak memory", "Storm", "Storm's model", "Ratio")
    print_row(*["---"] * 7)
    for size in SIZES:
        start_time = time.perf_counter()
        probability = best_chance("wildfire", size=size, slip=SLIP, progress=False)
        elapsed = time.perf_counter() - start_time
        storm = ask_storm("wildfire", size=size, slip=SLIP)
        assert abs(probability - storm["probability"]) < 1e-9
        print_row(
            f"wildfire {size}, slip {SLIP}",
            f"{probability:.5f}",
            format_duration(elapsed),
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB",
            format_duration(storm["seconds"]),
            f"{storm['states']:,} states, {storm['transitions']:,} transitions",
            f"{storm['seconds'] / elapsed:.1f}x",
        )


if __name__ == "__main__":
    main()
