"""Opens a stored run under the options of `hyprl evaluate` or `hyprl verify`."""

from argparse import Namespace
from typing import NamedTuple

from hyprl_envs import TASK_OPTIONS, Task

from ..errors import RunError
from ..policies.joint_policy import JointPolicy
from ..runs.description import Description, create_task_config
from ..runs.migrations import resolve_formula_source
from ..runs.storage import load_team, read_description
from ..task_config import is_built_in
from .common import get_env_options, get_module_class

# The env's current values of these are used, unless the run overrode them. The other task options
# define the team's inputs, and are always the run's.
VERDICT_OPTIONS = ("spec", "stop")


class StoredRun(NamedTuple):
    description: Description
    policy: JointPolicy
    task: Task
    notes: list[str]

    @property
    def formula_differs(self) -> bool:
        return bool(self.task.spec.text != self.description["formula"])


def open_stored_run(arguments: Namespace) -> StoredRun:
    """Return the run with its task under `--set`, `--spec` and `--env`."""
    description, options = read_description(arguments.directory), get_env_options(arguments)
    world = arguments.world or description["world"]
    if not (arguments.world or is_built_in(world)):
        raise RunError(
            f"this run used the env {world!r}. Code is never run because a run names it: if you "
            f"trust that module, add --env {world!r}"
        )
    policy, notes = load_team(arguments.directory, get_module_class(arguments)), list[str]()
    stored_options = set(TASK_OPTIONS)
    if options or not is_built_in(world) or world != description["world"]:
        if "spec" not in options:
            description = resolve_formula_source(description, world, notes.append)
        stored_options -= set(VERDICT_OPTIONS).difference(description["explicit_options"])
    task = (
        create_task_config(description, world, stored_options).with_options(options).create_task()
    )
    policy.validate_task(task)
    policy.validate_opponents(task)
    run = StoredRun(description, policy, task, notes)
    if run.formula_differs:
        notes.append(
            "The formula differs from the one that the team was trained on. This one is judged:\n"
            + task.spec.text.strip()
        )
    return run
