"""Runs a command, and turns errors into messages and exit statuses."""

import io
import logging
import os
import sys
from argparse import Namespace
from importlib import import_module
from traceback import format_exc, walk_tb

from ..errors import RunError
from ..extra import MissingExtraError, explain_missing_extra
from .arguments import create_parser

# Commands report verdicts as 0, 1 and 3, so no failure may exit with Python's default status of 1.
EXIT_BAD_INPUT, EXIT_CRASH, EXIT_INTERRUPTED = 2, 70, 130


def main(argv: list[str] | None = None) -> int:
    # The matrices are small, so more threads would only contend with each other and with runners.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # With a read-only home directory, matplotlib has no font cache and would warn at length.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for an ASCII locale
    arguments = create_parser().parse_args(argv)
    try:
        with explain_missing_extra():
            status: int = import_module(f".{arguments.module}", __package__).run_command(arguments)
        return status
    except (BrokenPipeError, KeyboardInterrupt):
        return EXIT_INTERRUPTED
    except MemoryError:
        print("hyprl: out of memory. Try a smaller input, or a larger machine.", file=sys.stderr)
        return EXIT_CRASH
    except (Exception, SystemExit) as error:
        is_input_error = isinstance(error, ValueError | OSError | RunError | MissingExtraError)
        if is_input_error and not _is_raised_by_user_code(error, arguments):
            _print_error(f"hyprl: {error}")
            return EXIT_BAD_INPUT
        _print_error(format_exc().rstrip())
        return EXIT_CRASH


def _is_raised_by_user_code(error: BaseException, arguments: Namespace) -> bool:
    """An error in the user's env needs its traceback."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    world = getattr(arguments, "world", None) or ""
    return ":" in world and not modules[-1].startswith("hyprl_")


def _print_error(text: str) -> None:
    from hyprl_spec import escape_control_chars  # imported here, so that `--help` is fast

    print("\n".join(map(escape_control_chars, text.split("\n"))), file=sys.stderr)
