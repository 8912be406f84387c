"""Timing of calls and processes, and output as rows of Markdown tables."""

import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple


class ProcessUsage(NamedTuple):
    seconds: float
    peak_megabytes: float

    def __str__(self):
        return f"{format_duration(self.seconds)}, {self.peak_megabytes:.0f} MB"


def time_interleaved(*functions, round_count=5, seconds=0.15):
    """Return each function's median seconds per call, after one warm-up call.

    Each round calls each function repeatedly for `seconds`, so that drift affects all equally.
    """
    samples_by_function = [[] for _ in functions]
    for function in functions:
        function()
    for _ in range(round_count):
        for function, samples in zip(functions, samples_by_function, strict=True):
            start_time, call_count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start_time) < seconds or not call_count:
                function()
                call_count += 1
            samples.append(elapsed / call_count)
    return [statistics.median(samples) for samples in samples_by_function]


def time_call(function):
    """Return the seconds that one call takes."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_python_process(*arguments, allowed_statuses=(0,)):
    """Run Python with `arguments`, and return its wall time and peak resident memory."""
    command = [sys.executable, *map(str, arguments)]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    elapsed = time.perf_counter() - start_time
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode not in allowed_statuses:
        raise subprocess.CalledProcessError(process.returncode, command)
    return ProcessUsage(elapsed, usage.ru_maxrss / 1000)


def read_process_result(command, **options):
    """Run `command`, and return the number that ends its output."""
    return float(subprocess.check_output(command, **options).split()[-1])


def format_duration(seconds):
    for unit, unit_seconds in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if abs(seconds) >= unit_seconds:
            return f"{seconds / unit_seconds:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
