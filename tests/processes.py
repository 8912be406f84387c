"""Runs Python in a subprocess, and finds the processes that it starts."""

import os
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs" / "examples"
HYPRL = ["-m", "hyprl_training"]
MARKER_VARIABLE = "HYPRL_TEST_PROCESS_TREE"
TIMEOUT_SECONDS = 400


class Python(subprocess.Popen):
    """Its environment has a unique marker, which all of its descendants inherit."""

    def __init__(self, *arguments, cwd, env=None, command_prefix=(), **options):
        self._marker = uuid.uuid4().hex
        # Without SPT_NOENV, Ray's agents overwrite their environment with a process title.
        variables = {MARKER_VARIABLE: self._marker, "SPT_NOENV": "1"}
        super().__init__(
            [*command_prefix, sys.executable, *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, **variables, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def finish(self, expected_status=0):
        """Wait for the process to exit with `expected_status`, and return its output."""
        try:
            output, _ = self.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            self.kill()
        assert self.returncode == expected_status, output
        return output

    def read_until(self, text):
        """Return the first output line that contains `text`."""
        lines = []
        for line in self.stdout:
            lines.append(line)
            if text in line:
                return line
        raise AssertionError(f"no line contains {text!r}:\n{''.join(lines)}")

    def find_processes(self):
        """Return this process and its descendants, including orphaned ones."""
        processes = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARKER_VARIABLE) == self._marker:
                    processes.append(process)
        return processes

    def find_leaked_processes(self):
        """Wait for all descendants to exit, and return those that have not."""
        wait_until(lambda: not self.find_processes(), timeout=20)
        return self.find_processes()


def get_loopback_prefix():
    """Return a prefix that runs a command in a loopback-only network namespace, or skip."""
    user_options = [] if os.geteuid() == 0 else ["--map-root-user"]
    prefix = ["unshare", "--net", *user_options, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("creating a network namespace needs unshare and ip")
    return prefix


def wait_until(condition, timeout=120):
    """Poll `condition` until it is true or `timeout` seconds pass. Return its last result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result
