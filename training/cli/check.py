"""`hyprl check`"""

import json
import math
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

from tqdm import tqdm

from hyprl_spec import escape_control_chars

from .explain import bind_groups

SECONDS_BEFORE_PROGRESS = 3.0
TERMINAL_REFRESH_SECONDS = 0.5
LOG_REFRESH_SECONDS = 5.0  # if stderr is no terminal, each report is a line of its own


def run_command(arguments: Namespace) -> int:
    spec = bind_groups(arguments.spec, arguments)
    with _show_progress() as on_progress:
        result = spec.check(arguments.traces, on_progress, cut=arguments.cut)

    if arguments.json:
        # JSON has no infinity.
        robustness = (
            result.robustness if math.isfinite(result.robustness) else str(result.robustness)
        )
        print(json.dumps(asdict(result) | {"robustness": robustness}, indent=2))
    else:
        episodes = result.witness or result.counterexample or {}
        assignment = ", ".join(
            f"{variable} in episode {episode}" for variable, episode in episodes.items()
        )
        print(f"satisfied: {'yes' if result.satisfied else 'no'}")
        print(f"robustness: {result.robustness:g}")
        print(f"probability: {result.probability:g}")
        print(
            f"{'witness' if result.satisfied else 'counterexample'}: "
            f"{escape_control_chars(assignment)}"
        )
        for fault in result.faults:
            when = "is violated at" if fault.settled else "is still unmet at the end,"
            members = f" ({', '.join(fault.members)})" if fault.members else ""
            print(
                escape_control_chars(f"at fault: {fault.clause} {when} step {fault.step}{members}")
            )
        if result.truncated:
            print("note: traces of unequal length were cut to the shorter.")
        if result.extended:
            print("note: of traces of unequal length, the shorter held its last step.")
    return 0 if result.satisfied else 1


@contextmanager
def _show_progress() -> Iterator[Callable[[float, int], None]]:
    """Report on stderr from a thread, which also covers the time before the first callback."""
    start_time, is_finished = time.monotonic(), threading.Event()
    fraction_done: float | None = None

    def on_progress(done_count: float, tuple_count: int) -> None:
        nonlocal fraction_done
        fraction_done = done_count / tuple_count

    def format_status() -> str:
        elapsed = tqdm.format_interval(time.monotonic() - start_time)
        if fraction_done is None:
            return f"reading the traces [{elapsed}]"
        return f"checking: {fraction_done:.1%} [{elapsed}]"

    def report_until_finished() -> None:
        if is_finished.wait(SECONDS_BEFORE_PROGRESS):
            return
        is_terminal = sys.stderr.isatty()
        print_in_place = tqdm.status_printer(sys.stderr)
        while not is_finished.is_set():
            if is_terminal:
                print_in_place(format_status())
            else:
                print(format_status(), file=sys.stderr, flush=True)
            is_finished.wait(TERMINAL_REFRESH_SECONDS if is_terminal else LOG_REFRESH_SECONDS)
        if is_terminal:
            print_in_place("")
            print(end="\r", file=sys.stderr, flush=True)

    reporter = threading.Thread(target=report_until_finished, daemon=True)
    reporter.start()
    try:
        yield on_progress
    finally:
        is_finished.set()
        reporter.join()
