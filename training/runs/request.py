"""What a user asks to train, and how that is reconciled with a run that is resumed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import RunError
from ..policies.joint_policy import JointPolicy
from ..task_config import TaskConfig, is_built_in
from . import migrations
from .description import Description, create_task_config, find_task_difference
from .report import DEFAULT_EPISODE_COUNT

CHANGEABLE_SETTINGS = ("max_env_steps", "patience")
# Their defaults depend on `max_env_steps`, so they are selected again unless they were overridden.
BATCH_SETTINGS = ("num_envs_per_env_runner", "train_batch_size_per_learner", "minibatch_size")


@dataclass(frozen=True)
class RunRequest:
    """Whatever is None or omitted takes its default, or on resuming the run's value."""

    directory: Path
    task_config: TaskConfig
    algorithm: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)  # of the recipe
    report_episode_count: int = DEFAULT_EPISODE_COUNT
    resume: bool = False
    checkpoint_seconds: float = 5.0
    module_class: type | None = None

    def merge_stored_run(self, stored: Description, policy: JointPolicy | None) -> "RunRequest":
        """Return the request with the run's options and settings where it gives none.

        The env is always the one that the user named, and never one that the directory names.
        """
        if stored["world"] != self.task_config.name:
            raise self._create_mismatch_error(
                f"world {stored['world']}, not {self.task_config.name}"
            )
        if self.algorithm not in (None, stored["algo"]):
            raise self._create_mismatch_error(f"algo {stored['algo']}, not {self.algorithm}")

        # A factory supplies the other task options again, so that a change in it is detected.
        task_options = set(stored["explicit_options"])
        if is_built_in(self.task_config.world):
            task_options.add("spec")
        task_config = create_task_config(stored, self.task_config.world, task_options)
        options = migrations.upgrade_requested_options(stored, self.task_config.options)

        settings = stored["recipe"] or migrations.infer_recipe_overrides(stored, policy)
        settings = {"seed": stored["seed"], **settings}
        for name, value in self.overrides.items():
            if name in CHANGEABLE_SETTINGS or settings.get(name, value) == value:
                continue
            if name == "use_lstm":
                kinds = ("feedforward", "recurrent")
                raise self._create_mismatch_error(
                    f"network {kinds[settings[name]]}, not {kinds[not settings[name]]}"
                )
            raise self._create_mismatch_error(f"{name} {settings[name]}, not {value}")
        for name in set(BATCH_SETTINGS).difference(stored["overridden_settings"]):
            settings.pop(name, None)
        return replace(
            self,
            task_config=task_config.with_options(options),
            algorithm=stored["algo"],
            overrides={**settings, **self.overrides},
        )

    def validate_same_task(self, stored: Description, current: Description) -> None:
        if difference := find_task_difference(stored, current):
            raise self._create_mismatch_error(difference)

    def _create_mismatch_error(self, difference: str) -> RunError:
        return RunError(
            f"the run in {self.directory} has {difference}. Resume it as it was, or choose a new "
            "--out."
        )
