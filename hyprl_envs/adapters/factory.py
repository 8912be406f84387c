"""Builds a task from a user's env factory."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hyprl_spec import Spec, SpecLike

from ..catalog import validate_option_names
from ..env import FormulaEnv
from ..simulator import Simulator
from ..task import TASK_OPTIONS, Task
from .attach import IS_CREATING_SUB_ENV, AttachedEnv, make_simulator
from .interfaces.attachment import Attachment
from .simulator import AttachedSimulator

# Arguments of `attach` that options override, unless the factory has a parameter of that name.
ATTACH_OPTIONS = ("horizon", "flat_observations", "workers")


def make_task_from_factory(
    name: str,
    factory: Callable[..., Any],
    options: Mapping[str, Any],
    task_options: Mapping[str, Any],
    fallback_spec: Spec | None = None,
) -> Task:
    """Return the task of the env that `factory(**options)` makes. `name` is for error messages.

    `task_options` override those of that env. `fallback_spec` is used if neither has a formula.
    """
    parameters = inspect.signature(factory).parameters
    arguments, overrides = dict(options), {}
    for key in ATTACH_OPTIONS:
        if key not in parameters and (value := arguments.pop(key, None)) is not None:
            overrides[key] = value
    validate_option_names(name, factory, arguments)
    if arguments.get("horizon") is None:
        arguments.pop("horizon", None)  # None is passed on for other parameters
    for key, parameter in parameters.items():
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        is_required = parameter.default is parameter.empty and not is_variadic
        if key == "spec" and key in task_options:
            arguments[key] = read_formula_text(task_options[key])
        elif is_required and key in task_options:
            arguments[key] = task_options[key]
        elif is_required and key not in arguments:
            raise ValueError(f"{name} needs a value for '{key}'. Give it with --set {key}=VALUE.")

    env = _call_factory(name, factory, arguments)
    if isinstance(env, FormulaEnv):
        task_options = {key: getattr(env.task, key) for key in TASK_OPTIONS} | dict(task_options)
        env = env.task.simulator
    if fallback_spec and not (isinstance(env, Simulator) and env.formula):
        task_options = {"spec": fallback_spec, **task_options}
    if isinstance(env, Simulator) and not isinstance(env, AttachedSimulator):
        overrides.pop("flat_observations", None)  # a world's observations are always flat
        if overrides:
            raise ValueError(
                f"{name} makes its own world. Give it a {min(overrides)} parameter to set that."
            )
        return Task(env, **task_options)
    if env is None:
        raise ValueError(f"{name} returned nothing. Make it return the env.")
    if "spec" not in task_options:
        raise ValueError(f"the env from {name} has no formula. Give one as spec (--spec FILE).")
    simulator = make_simulator(
        replace(_get_attachment(env), **overrides),
        task_options["spec"],
        partial(_make_attachment, factory, arguments, overrides),
    )
    return Task(simulator, **{**task_options, "spec": simulator.spec})


def _call_factory(name: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Call `factory`, and attribute an unexplained failure to the arguments that are None."""
    try:
        return factory(**arguments)
    except Exception as error:
        null_options = ", ".join(f"{key}=null" for key, value in arguments.items() if value is None)
        if not null_options or isinstance(error, ValueError):
            raise
        raise ValueError(
            f"{name} failed with {null_options}: {type(error).__name__}: {error}. "
            "Give a value, or omit the option to use its default."
        ) from error


def _make_attachment(
    factory: Callable[..., Any], arguments: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Attachment:
    """Call `factory` for a further sub-env, without compiling its formula."""
    context = copy_context()
    context.run(IS_CREATING_SUB_ENV.set, True)
    return replace(_get_attachment(context.run(factory, **arguments)), **overrides)


def _get_attachment(env: Any) -> Attachment:
    if isinstance(env, FormulaEnv) and not isinstance(env, AttachedEnv):
        env = env.task.simulator
    if isinstance(env, AttachedEnv | AttachedSimulator):
        return env.attachment
    return Attachment(env)


def read_formula_text(formula: SpecLike) -> str:
    """Return the source text. Parsing needs the env's groups, and reports an unreadable file."""
    if isinstance(formula, Spec):
        return formula.text
    try:
        return Path(formula).read_text(encoding="utf-8-sig")
    except (OSError, ValueError):
        return os.fspath(formula)
