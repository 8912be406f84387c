"""One training run in one directory, which can be stopped at any moment and resumed."""

import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from hyprl_envs import Frame, Task

from ..errors import RunError
from ..policies.joint_policy import JointPolicy
from ..recipe import RECIPE_CLASSES, TrainingRecipe, select_default_recipe
from ..task_config import TaskConfig
from . import migrations
from .assessment import ShowProgress, assess_policy
from .checkpoints import Checkpoints
from .description import Description, describe_run
from .directory import RunDirectory, lock_run_directory
from .figures import plot_learning_curve, record_episode_gif
from .files import encode_csv, encode_json
from .preflight import describe_hidden_state, validate_initial_states
from .report import Report, create_report
from .request import RunRequest
from .resume import read_resumable_policy, resume_trainer, select_better_policy
from .storage import (
    CURVE_FILE,
    DESCRIPTION_FILE,
    REPORT_FILE,
    create_loader,
    encode_run_files,
    encode_state_files,
    read_description,
)

if TYPE_CHECKING:  # it imports torch, and an invalid command should be reported at once
    from ..control.trainer import Trainer

# A resumed run takes these from the new description, and keeps the other stored values.
UPDATED_KEYS = ("recipe", "horizon", "stop_rule", "versions")


class Backend(Protocol):
    """A trainer with its workers: local ones, or those of an RLlib algorithm."""

    @property
    def trainer(self) -> "Trainer": ...
    def train(self) -> dict[str, Any]: ...
    def stop(self) -> None: ...


class Display(Protocol):
    @property
    def show_progress(self) -> ShowProgress: ...
    def print_line(self, line: str) -> None: ...
    def show_recipe(self, recipe: TrainingRecipe) -> None: ...
    def show_metrics(self, metrics: dict[str, Any]) -> None: ...


CreateBackend = Callable[[TaskConfig, Task, TrainingRecipe, type | None], Backend]


class LocalBackend:
    """Trains in this process, without Ray."""

    def __init__(self, task: Task, recipe: TrainingRecipe, module_class: type | None) -> None:
        from ..algorithms import TRAINER_CLASSES  # it imports torch

        if recipe.seed is not None:  # for an env that uses a global generator
            random.seed(recipe.seed)
            np.random.seed(recipe.seed % 2**32)
        self.trainer = TRAINER_CLASSES[recipe.algorithm].create_local(task, recipe, module_class)

    def train(self) -> dict[str, Any]:
        return self.trainer.run_iteration()

    def stop(self) -> None:
        self.trainer.workers.discard_episodes()


def train_run(
    request: RunRequest, create_backend: CreateBackend, display: Display
) -> tuple[Report, Frame]:
    """Train until done. Return the report, and the last frame of one episode.

    On Ctrl-C, save a checkpoint and raise `KeyboardInterrupt`.
    """
    path, stored, stored_policy = request.directory, None, None
    load_module, overridden_settings = create_loader(request.module_class), set(request.overrides)
    if request.resume and (path / DESCRIPTION_FILE).exists():
        stored = read_description(path)
        if stored["world"] == request.task_config.name:
            stored = migrations.resolve_formula_source(
                stored, request.task_config.world, display.print_line
            )
        stored_policy = read_resumable_policy(path, load_module, display.print_line)
        if stored["horizon"] is None and stored_policy and stored_policy.env_metadata:
            stored["horizon"] = stored_policy.env_metadata["horizon"]
        request = request.merge_stored_run(stored, stored_policy)
        overridden_settings.update(stored["overridden_settings"])

    algorithm = request.algorithm or "ppo"
    config = request.task_config.with_algorithm_defaults(algorithm)
    task, config = config.create_task(), config.inline_files()
    with closing(task.simulator):
        if stored:  # first, since the stored recipe may be invalid for another task
            placeholder_recipe = RECIPE_CLASSES[algorithm]()
            request.validate_same_task(stored, describe_run(config, task, placeholder_recipe))
        recipe = _select_recipe(task, algorithm, request, stored)
        description = describe_run(config, task, recipe, overridden_settings)
        if stored:
            description = stored | {
                key: description[key] for key in (*UPDATED_KEYS, "overridden_settings")
            }
        stored_policy = stored_policy and stored_policy.with_task(task)
        validate_initial_states(task)
        for note in filter(
            None, [*task.spec.traps(task.horizon), describe_hidden_state(task, recipe)]
        ):
            display.print_line(f"Note: {note}")

        # With opponents a score depends on the pairing, which only the league's evaluation handles.
        had_finished = (path / REPORT_FILE).exists() and not task.roles.opponents
        with lock_run_directory(path, is_resuming=bool(stored)) as directory:
            backend = create_backend(config, task, recipe, request.module_class)
            trainer = backend.trainer
            try:
                display.show_recipe(recipe)
                directory.write_files(encode_run_files(description, None))
                if stored:
                    resume_trainer(trainer, path, stored_policy, load_module, display.print_line)
                _run_iterations(
                    backend, directory, description, request.checkpoint_seconds, display
                )
            finally:
                backend.stop()
            policy = trainer.best_policy
            if (
                stored_policy
                and had_finished
                and not _is_same_policy(description, stored_policy, policy)
            ):
                policy = select_better_policy(task, trainer.selector, stored_policy, policy)
            return _write_results(task, trainer, policy, directory, description, request, display)


def _select_recipe(
    task: Task, algorithm: str, request: RunRequest, stored: Description | None
) -> TrainingRecipe:
    if algorithm == "cq" and request.module_class:
        raise ValueError("cq learns tables, so --module would have no effect. Leave it out.")
    return select_default_recipe(
        task,
        algorithm,
        request.overrides,
        has_custom_networks=bool(request.module_class),
        unchecked_settings=(stored and stored["recipe"]) or (),
    )


def _is_same_policy(description: Description, first: JointPolicy, second: JointPolicy) -> bool:
    return encode_run_files(description, first) == encode_run_files(description, second)


def _run_iterations(
    backend: Backend,
    directory: RunDirectory,
    description: Description,
    checkpoint_seconds: float,
    display: Display,
) -> None:
    from .tensorboard import TensorBoardLogger  # slow to import

    trainer, checkpoints = backend.trainer, Checkpoints(directory.path)

    def save_run(with_checkpoint: bool) -> None:
        """The curve precedes the team: on resuming, it shows if that is past the checkpoint."""
        directory.validate_location()
        files = encode_run_files(description, trainer.best_policy)
        if with_checkpoint:
            state_files = encode_state_files(trainer.get_state())
            checkpoints.save_checkpoint(trainer.counters.env_steps, files | state_files)
        (directory.path / REPORT_FILE).unlink(missing_ok=True)  # it describes an earlier team
        directory.write_files({CURVE_FILE: encode_csv(trainer.curve), **files})

    if trainer.finished:
        return
    next_checkpoint_time = 0.0
    logger = TensorBoardLogger(directory.path, trainer.counters.env_steps)
    with _defer_interrupts() as received_signals, closing(logger):
        while not trainer.finished:
            try:
                backend.train()
            except RunError as error:
                if trainer.selector.best:
                    save_run(with_checkpoint=False)
                raise RunError(f"{error} {directory.path} keeps the last good state.") from None
            metrics = trainer.get_metrics()  # an RLlib result also has strings and its config
            display.show_metrics(metrics)
            logger.log_metrics(metrics)
            if received_signals or trainer.finished or time.monotonic() >= next_checkpoint_time:
                save_run(with_checkpoint=True)
                next_checkpoint_time = time.monotonic() + checkpoint_seconds
            if received_signals and not trainer.finished:
                raise KeyboardInterrupt


def _write_results(
    task: Task,
    trainer: "Trainer",
    policy: JointPolicy,
    directory: RunDirectory,
    description: Description,
    request: RunRequest,
    display: Display,
) -> tuple[Report, Frame]:
    seed, env_steps = description["seed"], trainer.counters.env_steps

    def create_policy_report(policy: JointPolicy) -> Report:
        episode_count, cut = request.report_episode_count, description["cut_traces"]
        with display.show_progress("Running the report's episodes", "episodes") as on_progress:
            return create_report(
                task, policy, seed, episode_count, cut=cut, on_progress=on_progress
            )

    policy, report = assess_policy(
        task, policy, create_policy_report, seed, env_steps, display.show_progress
    )
    report |= {"env_steps": env_steps, "first_satisfied_at": trainer.selector.first_satisfied_at}
    gif, final_frame = record_episode_gif(task, policy, seed)
    files = encode_run_files(description, policy) | {"team.gif": gif}
    if trainer.curve:
        files[CURVE_FILE] = encode_csv(trainer.curve)
        files["curve.png"] = plot_learning_curve(trainer.curve)
    directory.write_files(files | {REPORT_FILE: encode_json(report)})
    return report, final_frame


@contextmanager
def _defer_interrupts() -> Iterator[list[int]]:
    """Record Ctrl-C or SIGTERM, to act on between iterations. A second one interrupts at once."""
    received_signals: list[int] = []

    def handle_signal(number: int, _: object) -> None:
        if received_signals:
            raise KeyboardInterrupt
        received_signals.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM)
    previous_handlers = {number: signal.signal(number, handle_signal) for number in numbers}
    try:
        yield received_signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
