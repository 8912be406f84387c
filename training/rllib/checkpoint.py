"""RLlib checkpoints as JSON and safetensors, which refer to no code."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_LEARNER_GROUP, COMPONENT_RL_MODULE
from ray.rllib.utils.checkpoints import Checkpointable

from hyprl_spec import suggest_name

from ..control.trainer import Trainer
from ..errors import RunError
from ..policies.joint_policy import JointPolicy
from ..policies.serialization import ModuleLoader
from ..recipe import InactiveSettingError
from ..runs.description import Description, create_task_config, find_task_difference
from ..runs.storage import (
    DESCRIPTION_FILE,
    STATE_FILE,
    read_description,
    read_report_values,
    read_state,
)
from ..task_config import is_built_in
from .config import TeamConfig
from .module import get_model_keys
from .validation import get_changed_settings

DERIVED_SETTINGS = ("algo_class", "resolved", "env_config", "policies", "policy_mapping_fn")
MODULE_COMPONENT_PATH = (COMPONENT_LEARNER_GROUP, COMPONENT_LEARNER, COMPONENT_RL_MODULE)


def describe_settings(config: TeamConfig) -> dict[str, Any]:
    """Return the changed settings that JSON can hold, and the names of those that are code."""
    settings = get_changed_settings(config)
    for name in (*DERIVED_SETTINGS, "policies_to_train"):
        settings.pop(name, None)
    if "model_config" in settings:
        settings["model_config"] = get_model_keys(settings["model_config"])
    assert config.resolved
    if trained_names := getattr(config.resolved.recipe, "policies_to_train", None):
        settings["policies_to_train"] = trained_names
    code_names = [name for name, value in settings.items() if not _is_json(value)]
    json_settings = {name: value for name, value in settings.items() if name not in code_names}
    return {"settings": json_settings, "code": code_names}


def read_config(directory: Path, config: TeamConfig) -> TeamConfig:
    """Apply the stored settings to `config`, which is a new one, and return it."""
    description = read_description(directory)
    stored = read_state(directory).get("rllib", {}) if (directory / STATE_FILE).exists() else {}
    code_names = [] if is_built_in(description["world"]) else [description["world"]]
    code_names += stored.get("code", [])
    if code_names:
        raise RunError(
            f"{directory} needs your code for {', '.join(code_names)}, and code is never run "
            "because a run names it. Build the algorithm with make_config, and call "
            "restore_from_path."
        )
    if description["algo"] != config.ALGORITHM:
        raise RunError(f"{directory} was trained by {description['algo']}, not {config.ALGORITHM}.")
    # A run from the command line has no RLlib settings, and its description names its overrides.
    overrides = {name: description["recipe"][name] for name in description["overridden_settings"]}
    settings = dict(stored.get("settings", overrides))
    config.rl_module(model_config=settings.pop("model_config", {}))
    config.update_from_dict({**settings, "seed": description["seed"]})
    config.environment(env_config=create_task_config(description).to_env_config())
    if stored.get("may_have_inactive_settings"):
        _reset_inactive_settings(config)
    return config


def adapt_config(
    config: TeamConfig, trainer: Trainer, directory: Path, policy: JointPolicy
) -> TeamConfig | None:
    """Return a copy of `config` whose unset inputs and networks are the stored team's.

    Return None if they are already.
    """
    assert config.resolved
    task, options, settings = trainer.task, {}, dict[str, Any]()
    observed_signals = read_description(directory)["observed_signals"]
    if (
        task.layout.hidden_signals
        and task.observed_signals is None
        and observed_signals is not None
    ):
        options["observed_signals"] = observed_signals
    if activation := _find_other_activation(trainer, policy):
        settings["fcnet_activation"] = activation
    if options or policy.is_recurrent != trainer.policy.is_recurrent:
        settings["use_lstm"] = policy.is_recurrent
    unset_names = set(config.get_recipe_fields()).difference(config.resolved.overridden_settings)
    settings = {name: value for name, value in settings.items() if name in unset_names}
    if not (options or settings):
        return None
    adapted = config.copy(copy_frozen=False).training(**settings)
    adapted.env_config = {**adapted.env_config, **options}
    return adapted


def restore_trainer(
    trainer: Trainer,
    description: Description,
    directory: Path,
    policy: JointPolicy,
    load_module: ModuleLoader | None,
) -> int:
    """Restore from a checkpoint, or from a run that holds `policy`. Return its iteration."""
    _validate_stored_policy(trainer, policy)
    state = read_state(directory) if (directory / STATE_FILE).exists() else {}
    stored = read_description(directory)
    if not trainer.task.layout.hidden_signals:  # the option then makes no difference
        stored["observed_signals"] = description["observed_signals"]
    try:
        # Scores and the archive are valid only for the task that they were measured on.
        if state and not find_task_difference(stored, description):
            trainer.set_state(state, load_module)
        else:
            counters = state.get("counters") or read_report_values(directory, "env_steps")
            trainer.resume_from_policy(
                policy, counters.get("env_steps", 0), counters.get("episodes", 0)
            )
            if not trainer.compute_affordable_step_count():  # the budget is then for the new task
                trainer.resume_from_policy(policy)
    except (RuntimeError, IndexError) as error:
        raise _create_shape_error(error) from None
    return int(state.get("rllib", {}).get("iteration", 0))


def select_policy_names(component: str, module_ids: Mapping[str, str]) -> list[str]:
    """Return the policies that RLlib's `component` path contains."""
    parts = tuple(component.strip("/").split("/"))
    prefix = "/".join(MODULE_COMPONENT_PATH)
    if parts == MODULE_COMPONENT_PATH[: len(parts)]:
        return list(module_ids)
    paths = {f"{prefix}/{module_id}": name for name, module_id in module_ids.items()}
    if "/".join(parts) not in paths:
        choices = suggest_name(component, [prefix, *paths])
        raise ValueError(f"component={component!r} is not one of the learner's modules. {choices}")
    return [paths["/".join(parts)]]


def is_rllib_checkpoint(filesystem: Any, path: str) -> bool:
    """Return whether RLlib's own `Checkpointable.save_to_path` wrote the directory."""
    metadata, description = filesystem.get_file_info(
        [f"{path}/{Checkpointable.METADATA_FILE_NAME}", f"{path}/{DESCRIPTION_FILE}"]
    )
    return bool(metadata.is_file and not description.is_file)


def load_policies(trainer: Trainer, stored: JointPolicy, names: Collection[str]) -> None:
    """Copy these policies' weights into the learner, and leave all other state as it is."""
    _validate_stored_policy(trainer, stored)
    try:
        trainer.load_weights({name: stored.policies[name] for name in names})
    except (RuntimeError, IndexError) as error:
        raise _create_shape_error(error) from None


def _validate_stored_policy(trainer: Trainer, policy: JointPolicy) -> None:
    policy.validate_task(trainer.task)
    if activation := _find_other_activation(trainer, policy):
        raise RunError(f"the stored networks use {activation}. Give that as fcnet_activation.")


def _create_shape_error(cause: Exception) -> RunError:
    return RunError(f"the stored networks have other shapes. Use its model_config. {cause}")


def _find_other_activation(trainer: Trainer, stored: JointPolicy) -> str | None:
    """Return the stored team's activation, if the trainer's differs. An opponent's may be any."""
    roles, current = trainer.task.roles, trainer.policy.policies
    for name, policy in stored.policies.items():
        is_team = name in current and roles.policies[name][0] in roles.team
        if is_team and current[name].activation not in (None, policy.activation):
            return policy.activation
    return None


def _reset_inactive_settings(config: TeamConfig) -> None:
    while True:
        try:
            config.resolve_task()
        except InactiveSettingError as error:
            if error.name not in get_changed_settings(config):
                raise
            setattr(config, error.name, getattr(type(config)(), error.name))
        else:
            return


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except TypeError:
        return False
    return True
