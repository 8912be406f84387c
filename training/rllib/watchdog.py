"""Kills a private Ray's processes, and deletes its files, once their owner has exited.

It runs as a script whose standard input the owner holds open, so it also detects `kill -9`.
"""

import shutil
import sys
from contextlib import suppress

import psutil

MARKER_VARIABLE = "HYPRL_RAY_DIRECTORY"


def kill_marked_processes(directory: str) -> None:
    killed = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARKER_VARIABLE) == directory:
                process.kill()
                killed.append(process)
    psutil.wait_procs(killed, timeout=1)


if __name__ == "__main__":
    sys.stdin.read()
    kill_marked_processes(sys.argv[1])
    shutil.rmtree(sys.argv[1], ignore_errors=True)
