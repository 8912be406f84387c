"""Hosts an object in a subprocess, and calls its methods over a pipe.

The process is a new interpreter. A fork is unsafe with the threads of torch and Ray, and
multiprocessing's spawn method would run the user's script again.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
import weakref
from contextlib import suppress
from typing import Any

import cloudpickle

# Replies get the real stdout before anything can print, and prints go to stderr.
BOOTSTRAP_SCRIPT = f"""
import os, pickle, sys
replies = os.dup(1)
os.dup2(2, 1)
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import serve_requests
serve_requests(replies, int(sys.argv[1]))
"""
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
PARENT_POLL_INTERVAL_SECONDS = 0.5
EXIT_TIMEOUT_SECONDS = 5  # for a worker to close its envs


class Worker:
    def __init__(self, target: object) -> None:
        """`target` is sent to the process with cloudpickle. It must have a `close` method."""
        pickled = cloudpickle.dumps(target)
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-c", BOOTSTRAP_SCRIPT, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **SINGLE_THREAD_ENVIRONMENT, "PYGAME_HIDE_SUPPORT_PROMPT": "1"},
            start_new_session=True,  # only the parent handles Ctrl-C
        )
        assert process.stdin and process.stdout
        self._requests, self._replies = process.stdin, process.stdout
        self.close = weakref.finalize(self, _stop_process, process)
        self._has_pending_call = False
        self._write_message(sys.path)
        self._write_message(pickled)

    def send_call(self, method_name: str, *arguments: Any) -> None:
        if self._has_pending_call:  # an error or Ctrl-C came between the last request and its reply
            self._read_reply()
        self._write_message((method_name, arguments))
        self._has_pending_call = True

    def receive_result(self) -> Any:
        result, error = self._read_reply()
        if error:
            raise error
        return result

    def _write_message(self, message: Any) -> None:
        with suppress(BrokenPipeError):  # `_read_reply` reports that the process has exited
            self._requests.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self._requests.flush()

    def _read_reply(self) -> Any:
        try:
            reply = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            self.close()
            raise RuntimeError(
                f"a process that steps the env ended with status {self._process.returncode}. "
                "To see why, step the env in the main process, with workers=0."
            ) from None
        self._has_pending_call = False
        return reply


def serve_requests(reply_descriptor: int, parent_pid: int) -> None:
    """Serve requests until the parent closes the pipe or exits."""
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    requests, target = sys.stdin.buffer, None
    with suppress(EOFError, BrokenPipeError), open(reply_descriptor, "wb") as replies:
        pickled = pickle.load(requests)
        while True:
            method_name, arguments = pickle.load(requests)
            try:
                target = target or pickle.loads(pickled)
                reply = pickle.dumps((getattr(target, method_name)(*arguments), None), protocol=5)
            except Exception as error:
                reply = _serialize_error(error)
            replies.write(reply)
            replies.flush()
    if target:
        target.close()


def _serialize_error(error: Exception) -> bytes:
    traceback_text = "".join(traceback.format_exception(error))
    try:
        error.add_note(f"In a process that steps the env:\n{traceback_text}")
        pickled = cloudpickle.dumps((None, error))
        pickle.loads(pickled)  # some exceptions fail only when they are unpickled
    except Exception:
        return pickle.dumps((None, RuntimeError(f"the env failed:\n{traceback_text}")))
    return bytes(pickled)


def _exit_with_parent(parent_pid: int) -> None:
    """Poll the parent. A closed pipe is not detected during a step, or if a fork holds it open."""
    while os.name != "posix" or os.getppid() == parent_pid:
        time.sleep(PARENT_POLL_INTERVAL_SECONDS)
    os._exit(0)


def _stop_process(process: "subprocess.Popen[bytes]") -> None:
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(BrokenPipeError):
            pipe.close()
    try:
        process.wait(EXIT_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
