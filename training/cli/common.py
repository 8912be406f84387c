"""Argument handling and output that several commands share."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from hyprl_envs import Frame
from hyprl_spec import escape_control_chars

from ..errors import RunError
from ..task_config import TaskConfig, import_callable

MAX_PRINTED_CELLS = 120


def get_task_config(arguments: Namespace) -> TaskConfig:
    return TaskConfig(arguments.world, get_env_options(arguments))


def get_env_options(arguments: Namespace) -> dict[str, Any]:
    flags = {key: getattr(arguments, key, None) for key in ("spec", "reward", "shield")}
    return dict(arguments.set) | {key: value for key, value in flags.items() if value}


def get_module_class(arguments: Namespace) -> Any:
    return import_callable(arguments.module_class) if arguments.module_class else None


def validate_output_path(path: Path | None) -> None:
    if path and path.exists():
        raise RunError(f"{path} already exists. Remove it, or choose another name.")
    if path and not path.parent.is_dir():
        raise RunError(f"there is no directory {path.parent}. Create it, or choose another name.")


def print_escaped(text: str = "") -> None:
    """Print lines that may contain users' text, with terminal control characters escaped."""
    print("\n".join(map(escape_control_chars, text.split("\n"))), flush=True)


def print_trajectories(frame: Frame) -> None:
    width = max(map(len, frame.scene.trails), default=0)
    for agent, cells in frame.scene.trails.items():
        words = [f"({row},{column})" for row, column in cells[:MAX_PRINTED_CELLS]]
        if len(cells) > MAX_PRINTED_CELLS:
            words.append("...")
        print_escaped(f"  {agent:<{width}}  {' '.join(words)}")
    for mark in frame.scene.marks:
        if mark.kind == "caption":
            print_escaped(f"  {mark.label}")
