"""The RLlib settings that have an effect, and the rejection of all others."""

from collections.abc import Collection
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from hyprl_spec import suggest_name

from .callbacks import ALGORITHM_EVENTS, EPISODE_EVENTS, find_handled_events
from .internals import get_config_attributes

# The fields of an algorithm's recipe are supported too.
DRIVER_SETTINGS = {
    *("algo_class", "resolved", "env_config", "seed", "log_level", "log_sys_usage"),
    *("policies", "policy_mapping_fn", "train_batch_size", "rollout_fragment_length"),
    *("min_time_s_per_iteration", "min_sample_timesteps_per_iteration"),
    *("evaluation_interval", "evaluation_duration", "evaluation_duration_unit"),
    *("evaluation_config", "evaluation_num_env_runners"),
    *("num_cpus_for_main_process", "custom_resources_for_main_process", "placement_strategy"),
    *("callbacks_class", "stats_cls_lookup"),
    *(f"callbacks_{event}" for event in ALGORITHM_EVENTS),
}
WORKER_SETTINGS = {
    *("model_config", "rl_module_spec"),
    *("num_env_runners", "num_cpus_per_env_runner", "custom_resources_per_env_runner"),
    *("restart_failed_env_runners", "ignore_env_runner_failures", "max_num_env_runner_restarts"),
    *("env_runner_health_probe_timeout_s", "delay_between_env_runner_restarts_s"),
    *("num_learners", "num_cpus_per_learner", "num_gpus_per_learner"),
    *("custom_resources_per_learner", "local_gpu_idx"),
    *(f"callbacks_{event}" for event in EPISODE_EVENTS),
}
EVALUATION_SETTINGS = ("env_config", "explore", "seed")  # the keys of `evaluation_config`

WRAP_REMEDY = "Wrap the env instead, before it is attached."
REMEDIES = {
    "env": "Give the env to make_config.",
    "model": "Use rl_module(model_config=...).",
    "num_gpus": "Use learners(num_gpus_per_learner=...).",
    "explore": "Give it in evaluation_config.",
    "clip_rewards": "Rewards are scaled already.",
    "algorithm_config_overrides_per_module": "All modules learn with one optimizer.",
    "env_to_module_connector": WRAP_REMEDY,
    "module_to_env_connector": WRAP_REMEDY,
    "observation_filter": WRAP_REMEDY,
}


def get_changed_settings(config: AlgorithmConfig) -> dict[str, Any]:
    """Return the settings that differ from those of a new config of the same class."""
    defaults = get_config_attributes(type(config)())
    return {
        name: value
        for name, value in get_config_attributes(config).items()
        if name not in defaults or not _is_equal(value, defaults[name])
    }


def validate_supported_settings(
    config: AlgorithmConfig, algorithm: str, supported: Collection[str]
) -> None:
    """Raise `ValueError`, naming a changed setting or a callback that is not `supported`."""
    if unsupported := get_changed_settings(config).keys() - set(supported):
        name = min(unsupported)
        is_known = name in get_config_attributes(type(config)())
        remedy = REMEDIES.get(
            name, "Leave it out." if is_known else suggest_name(name, sorted(supported))
        )
        raise ValueError(
            f"the setting {name} would have no effect on hyprl's {algorithm}. {remedy}"
        )
    for event in sorted(find_handled_events(config)):
        if f"callbacks_{event}" not in supported:
            raise ValueError(f"hyprl's {algorithm} would never call {event}. Leave it out.")
    overrides: Any = config.evaluation_config or {}
    if not isinstance(overrides, dict):
        raise ValueError("evaluation_config must be a dict, as AlgorithmConfig.overrides() gives.")
    if unsupported := overrides.keys() - EVALUATION_SETTINGS:
        raise ValueError(
            f"{min(unsupported)} in evaluation_config would have no effect. It takes "
            f"{', '.join(EVALUATION_SETTINGS)}."
        )


def _is_equal(first: Any, second: Any) -> bool:
    try:
        return bool(first is second or first == second)
    except ValueError:  # an array has no single truth value
        return False
