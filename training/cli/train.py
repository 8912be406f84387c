"""`hyprl train`"""

import json
import math
import re
import shlex
import sys
import textwrap
import time
from argparse import Namespace
from itertools import count
from pathlib import Path
from typing import Any

from hyprl_envs import Frame, Task
from hyprl_spec import escape_control_chars

from ..recipe import RECIPE_CLASSES, TrainingRecipe
from ..runs.request import RunRequest
from ..runs.session import Backend, LocalBackend, train_run
from ..runs.storage import DESCRIPTION_FILE
from ..task_config import TaskConfig
from .common import get_module_class, get_task_config, print_escaped, print_trajectories
from .progress import show_progress
from .report_text import format_report

PRINT_INTERVAL_SECONDS = 2.0
MAX_PRINTED_TRAJECTORIES = 8
LINE_WIDTH = 100
CLUSTER_FLAGS = ("address", "runners", "learners")


def run_command(arguments: Namespace) -> int:
    if arguments.resume and not arguments.out:
        raise ValueError("--resume needs --out DIR, the directory of the run to continue.")
    directory = arguments.out or _select_new_directory(arguments.world)
    request = RunRequest(
        directory,
        get_task_config(arguments),
        arguments.algo,
        _get_recipe_overrides(arguments),
        arguments.episodes,
        arguments.resume,
        arguments.checkpoint_every,
        get_module_class(arguments),
    )
    cluster_options = {name: getattr(arguments, name) for name in CLUSTER_FLAGS}

    def create_backend(
        config: TaskConfig, task: Task, recipe: TrainingRecipe, module_class: type | None
    ) -> Backend:
        if not any(cluster_options.values()):
            return LocalBackend(task, recipe, module_class)
        from ..rllib.launch import build_algorithm  # Ray takes seconds to import

        return build_algorithm(config, recipe, module_class, **cluster_options)

    try:
        report, frame = train_run(request, create_backend, TerminalDisplay())
    except KeyboardInterrupt:
        if (directory / DESCRIPTION_FILE).exists():
            command = escape_control_chars(_format_resume_command(arguments, directory))
            print(f"\nStopped and saved. To continue:\n  {command}", file=sys.stderr)
        raise
    except ValueError as error:
        raise _add_recipe_hint(error, arguments) from None

    print_escaped("\n".join(["", *format_report(report)]))
    if _has_printable_trajectories(frame):
        is_exact = report["interval"] is None
        print_escaped("The path taken:" if is_exact else "The path taken in one episode:")
        print_trajectories(frame)
    print_escaped(f"The team, its report, its learning curve and a GIF are in {directory}")
    return 0


class TerminalDisplay:
    """Prints a line whenever the best team changes, and otherwise at intervals."""

    print_line, show_progress = staticmethod(print_escaped), staticmethod(show_progress)

    def __init__(self) -> None:
        self._last_summary, self._shows_return = "", False
        self._last_print_time = -math.inf

    def show_recipe(self, recipe: TrainingRecipe) -> None:
        self._shows_return = recipe.selection_criterion == "return"
        settings = [
            f"{name}={json.dumps(value, separators=(',', ':'))}"
            for name, value in recipe.to_dict().items()
        ]
        text = f"Recipe ({recipe.algorithm}; change with --recipe KEY=VALUE): {' '.join(settings)}"
        print_escaped(textwrap.fill(text, LINE_WIDTH, subsequent_indent="  "))

    def show_metrics(self, metrics: dict[str, Any]) -> None:
        if not self._last_summary:
            print(f"{'env steps':>11}  {'training':>9}  best team")
        summary = f"{metrics['satisfaction']:.1%} satisfied".replace("nan%", "not yet")
        if self._shows_return and not math.isnan(metrics["team_return"]):
            summary = f"return {metrics['team_return']:.4g}, {summary}"
        if metrics["steps"] > 0:
            summary += f" in {metrics['steps']:.4g} steps"
        is_due = time.monotonic() > self._last_print_time + PRINT_INTERVAL_SECONDS
        if summary != self._last_summary or metrics["done"] or is_due:
            sampled_rate = f"{metrics['sampled']['satisfaction']:.1%}".replace("nan%", "-")
            print(f"{metrics['env_steps']:>11,}  {sampled_rate:>9}  {summary}", flush=True)
            self._last_summary, self._last_print_time = summary, time.monotonic()


def _get_recipe_overrides(arguments: Namespace) -> dict[str, Any]:
    overrides = dict(arguments.recipe)
    use_lstm = None if arguments.network is None else arguments.network == "recurrent"
    if arguments.algo == "cq" and use_lstm is False:
        use_lstm = None  # a table is feedforward
    flags = {
        "seed": ("--seed", arguments.seed),
        "max_env_steps": ("--steps", arguments.steps),
        "patience": ("--patience", arguments.patience),
        "use_lstm": ("--network", use_lstm),
    }
    for name, (flag, value) in flags.items():
        if value is not None and overrides.setdefault(name, value) != value:
            raise ValueError(f"{flag} and --recipe {name}= disagree. Give only one of them.")
    return overrides


def _add_recipe_hint(error: ValueError, arguments: Namespace) -> ValueError:
    """Point to `--recipe` if `--set` named a learner setting."""
    recipe_fields = RECIPE_CLASSES[arguments.algo or "ppo"]().to_dict()
    for name, _ in arguments.set:
        if name in recipe_fields and str(error).startswith(f"unknown option '{name}'"):
            return ValueError(f"'{name}' is a learner setting. Give it as --recipe {name}=VALUE.")
    return error


def _has_printable_trajectories(frame: Frame) -> bool:
    """A crowd has too many, and its scene keeps only the end of each."""
    trajectories = frame.scene.trails.values()
    are_complete = all(len(cells) > frame.step for cells in trajectories)
    is_small_team = len(trajectories) <= MAX_PRINTED_TRAJECTORIES
    return bool(frame.scene.walls.size) and are_complete and is_small_team


def _select_new_directory(world: str) -> Path:
    name = re.sub(r"\W+", "-", world)
    paths = (Path("runs", f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(path for path in paths if not path.exists())


def _format_resume_command(arguments: Namespace, directory: Path) -> str:
    words = ["hyprl", "train", arguments.world, "--out", str(directory), "--resume"]
    for name in CLUSTER_FLAGS:
        if value := getattr(arguments, name):
            words += [f"--{name}", str(value)]
    if arguments.module_class:
        words += ["--module", arguments.module_class]
    return shlex.join(words)
