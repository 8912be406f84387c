"""Converts runs of format 1 to format 2."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...policies.joint_policy import JointPolicy
from ...policies.policy import Tensors
from ...policies.serialization import select_tensors
from ...task_config import is_built_in
from ..description import Description, create_task_config
from ..files import CHECKSUM_KEY, compute_digest, compute_tensor_digests

IDENTITY_KEYS = ("world", "options", "formula", "reward", "sharing", "stop", "algo", "seed")
# An upgraded description keeps the original identity, which the policies' checksum covers.
ORIGINAL_IDENTITY_KEY = "format_1_identity"
INPUT_PARTS = "own seen clock memory"  # only their total size was stored
# The current names of the defaults that these runs were trained with.
RENAMED_VALUES = {("reward", "progress"): "progress-v1", ("stop", None): "default-v1"}


def upgrade_description(description: Description) -> Description:
    options = dict(description["options"])
    if not is_built_in(description["world"]):
        options["flat_observations"] = True
    return _rename_values(description) | {
        "format": 2,
        "options": options,
        "same_policy": None,
        "opponents": [],
        "memory": True,
        ORIGINAL_IDENTITY_KEY: [description[key] for key in IDENTITY_KEYS],
    }


def upgrade_requested_options(
    description: Description, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the options of a `--resume` command, which may repeat the run's original ones."""
    return _rename_values(options) if ORIGINAL_IDENTITY_KEY in description else dict(options)


def is_pickle_checkpoint(directory: Path) -> bool:
    """Return True for a checkpoint of format 1, which must never be opened."""
    return (directory / "manifest.json").exists()


def has_valid_checksum(description: Description, tensors: Tensors) -> bool:
    weights = {name: values for name, values in tensors.items() if name != CHECKSUM_KEY}
    identity = description.get(ORIGINAL_IDENTITY_KEY)
    expected = compute_digest([identity, compute_tensor_digests(weights)])
    return CHECKSUM_KEY in tensors and tensors[CHECKSUM_KEY].tobytes().hex() == expected


def describe_team(description: Description, tensors: Tensors) -> dict[str, Any]:
    """Return the format 2 header of these tensors."""
    return {
        "agents": description["agents"],
        "sampling": False,
        "safeguard": "shield" if "walls" in tensors else None,
        "surroundings": None,
        "policies": [
            _describe_policy(agent, select_tensors(tensors, agent))
            for agent in description["agents"]
        ],
    }


def add_env_metadata(policy: JointPolicy, description: Description) -> JointPolicy:
    """A built-in world supplies what the files omit, unless its map is unavailable."""
    if is_built_in(description["world"]):
        with suppress(ValueError, OSError):
            return policy.with_task(create_task_config(description).create_task())
    return policy


def _rename_values(options: Mapping[str, Any]) -> dict[str, Any]:
    renamed = dict(options)
    for (key, old_value), new_value in RENAMED_VALUES.items():
        if key in options and options[key] == old_value:
            renamed[key] = new_value
    return renamed


def _describe_policy(agent: str, tensors: Tensors) -> dict[str, Any]:
    if "marks" in tensors:
        policy, input_size = {"kind": "table"}, int(tensors["width"])
    else:
        policy, input_size = {"kind": "mlp", "activation": "tanh"}, tensors["weight.0"].shape[1]
    low, high = tensors["low"], tensors["high"]
    actions: dict[str, Any]
    if low.dtype.kind == "f":
        actions = {"space": "Box", "low": low, "high": high, "dtype": str(low.dtype)}
    else:
        actions = {"space": "Discrete", "n": int(high - low) + 1, "start": int(low)}
    return {
        "name": agent,
        "agents": [agent],
        "observes": [[INPUT_PARTS, input_size]],
        "unread": None,
        "actions": actions,
        "policy": policy,
    }
