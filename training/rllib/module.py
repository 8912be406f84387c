"""The RLModule of each policy: a built-in network shaped by `model_config`, or the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.util import log_once

from hyprl_envs import VECTOR, Task
from hyprl_spec import suggest_name

from ..policies.actor import Actor
from ..policies.architecture import ARCHITECTURE_KEYS, Architecture
from ..policies.indices import compute_policy_indices
from ..policies.module_actor import ModuleActor
from ..policies.networks import Network, create_actor
from ..policies.policy import NUMPY_ACTIVATIONS, TabularPolicy

STATE_KEY = "state"
# Suppresses a warning that RLlib gives about its own code when the first module is built.
log_once("RLModule(config=[RLModuleConfig object])")


class PolicyModule(TorchRLModule):
    """A built-in network on one agent's observation. Critics belong to the learner."""

    model_config: dict[str, Any]
    table: TabularPolicy | None = None  # a tabular algorithm's policy, which then acts instead

    def setup(self) -> None:
        self.network = Network.from_description(self.model_config)

    def get_initial_state(self) -> dict[str, Any]:
        size = self.network.state_size
        return {STATE_KEY: np.zeros(size, np.float32)} if size else {}

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        inputs = batch[Columns.OBS]
        if not isinstance(inputs, Mapping):
            inputs = {VECTOR: inputs}
        if self.table:
            q_values, _ = self.table({VECTOR: inputs[VECTOR].numpy()}, np.empty(0))
            return {Columns.ACTION_DIST_INPUTS: torch.tensor(q_values)}
        if not self.network.state_size:
            return {Columns.ACTION_DIST_INPUTS: self.network(inputs, inputs[VECTOR][:, :0])[0]}
        state = batch[Columns.STATE_IN][STATE_KEY]
        time_major = {name: values.transpose(0, 1).flatten(0, 1) for name, values in inputs.items()}
        outputs, next_state = self.network(time_major, state)
        return {
            Columns.ACTION_DIST_INPUTS: outputs.unflatten(0, (-1, len(state))).transpose(0, 1),
            Columns.STATE_OUT: {STATE_KEY: next_state},
        }


def get_actor(module: Any) -> Actor:
    return module.network if isinstance(module, PolicyModule) else ModuleActor(module)


def get_model_keys(model_config: Any) -> dict[str, Any]:
    """Return a dict. Of a `DefaultModelConfig`, it has the supported keys and any changed ones."""
    if model_config is None or isinstance(model_config, Mapping):
        return dict(model_config or {})
    defaults = asdict(DefaultModelConfig())
    keys = {
        key: value
        for key, value in asdict(model_config).items()
        if key in ARCHITECTURE_KEYS or key not in defaults or value != defaults[key]
    }
    if not keys["use_lstm"] and keys["lstm_cell_size"] == defaults["lstm_cell_size"]:
        del keys["lstm_cell_size"]
    return keys


def select_architecture_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: keys[key] for key in ARCHITECTURE_KEYS if keys.get(key) is not None}


def get_specs_by_module(
    spec: RLModuleSpec | MultiRLModuleSpec | None, module_ids: Sequence[str]
) -> dict[str, RLModuleSpec]:
    """Validate the config's `rl_module_spec`, and return the spec of each module."""
    specs = dict.fromkeys(module_ids, spec if isinstance(spec, RLModuleSpec) else RLModuleSpec())
    if isinstance(spec, MultiRLModuleSpec):
        _validate_unused_fields(spec, MultiRLModuleSpec(rl_module_specs=spec.rl_module_specs))
        assert isinstance(spec.rl_module_specs, dict)
        if unknown := spec.rl_module_specs.keys() - specs.keys():
            name = min(unknown)
            raise ValueError(
                f"rl_module_spec names no policy in '{name}'. {suggest_name(name, module_ids)}"
            )
        specs |= spec.rl_module_specs
    for module_spec in specs.values():
        module_class = module_spec.module_class
        _validate_unused_fields(
            module_spec, RLModuleSpec(module_class, model_config=module_spec.model_config)
        )
        if module_class and not issubclass(module_class, TorchRLModule):
            raise ValueError(f"rl_module_spec needs a TorchRLModule, not {module_class}.")
    return specs


def is_custom_network(spec: RLModuleSpec) -> bool:
    """Return whether the spec makes a module that is not a plain built-in MLP."""
    keys = get_model_keys(spec.model_config)
    is_mlp = not keys.get("use_lstm") and keys.get("fcnet_activation") in (None, *NUMPY_ACTIVATIONS)
    return bool(spec.module_class) or not is_mlp


def create_multi_module_spec(
    task: Task,
    module_ids: Mapping[str, str],
    architecture: Architecture,
    shared_keys: Mapping[str, Any],
    user_specs: Mapping[str, RLModuleSpec],
) -> MultiRLModuleSpec:
    """Return a complete spec for each policy. `shared_keys` are the config's `model_config`."""
    has_user_module = any(spec.module_class for spec in user_specs.values())
    specs = {}
    for name, indices in compute_policy_indices(task).items():
        user_spec = user_specs[module_ids[name]]
        keys = {**shared_keys, **get_model_keys(user_spec.model_config)}
        if user_spec.module_class is None:
            module_architecture = replace(architecture, **select_architecture_keys(keys))
            if not has_user_module:  # otherwise the shared keys may be meant for that module
                _validate_model_keys(keys, module_architecture, task)
            keys = create_actor(task, indices, module_architecture).to_description()
        specs[module_ids[name]] = RLModuleSpec(
            user_spec.module_class or PolicyModule,
            task.layout.views[indices.agents[0]].space,
            indices.distribution.space,
            model_config=keys,
        )
    return MultiRLModuleSpec(rl_module_specs=specs)


def _validate_unused_fields(spec: Any, expected: Any) -> None:
    for field in fields(expected):
        if getattr(spec, field.name) != getattr(expected, field.name):
            raise ValueError(f"{field.name} in rl_module_spec would have no effect. Leave it out.")


def _validate_model_keys(keys: Mapping[str, Any], architecture: Architecture, task: Task) -> None:
    if unknown := keys.keys() - ARCHITECTURE_KEYS:
        raise ValueError(
            f"model_config's '{min(unknown)}' would have no effect. It takes "
            f"{', '.join(ARCHITECTURE_KEYS)}. For more, give your own module as rl_module_spec."
        )
    if architecture.conv_filters and not task.layout.image_spaces:
        raise ValueError("conv_filters would have no effect: this env has no uint8 images.")
    if architecture.lstm_cell_size != Architecture.lstm_cell_size and not architecture.use_lstm:
        raise ValueError("lstm_cell_size would have no effect without use_lstm=True.")
