"""The only code that knows the run formats before the current one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...policies.joint_policy import JointPolicy
from ...policies.policy import Tensors
from ...policies.serialization import ModuleLoader, deserialize_policy
from ..description import Description
from ..files import DamagedFileError
from . import format_1, format_2
from .format_1 import is_pickle_checkpoint, upgrade_requested_options
from .format_2 import infer_recipe_overrides, resolve_formula_source, upgrade_study_design

__all__ = [
    "infer_recipe_overrides",
    "is_pickle_checkpoint",
    "resolve_formula_source",
    "upgrade_description",
    "upgrade_policy",
    "upgrade_requested_options",
    "upgrade_state",
    "upgrade_study_design",
]


def upgrade_description(description: Description) -> Description:
    if description["format"] == 1:
        description = format_1.upgrade_description(description)
    if description["format"] == 2:
        description = format_2.upgrade_description(description)
    return description


def upgrade_policy(
    path: Path,
    description: Description,
    header: Mapping[str, Any],
    tensors: Tensors,
    load_module: ModuleLoader | None,
) -> JointPolicy:
    """Load a policies file of an earlier format. `description` is in the current one."""
    if not header:
        if not format_1.has_valid_checksum(description, tensors):
            raise DamagedFileError(path)
        team = format_2.upgrade_team(format_1.describe_team(description, tensors))
        return format_1.add_env_metadata(deserialize_policy(team, tensors), description)
    if not format_2.has_valid_checksum(description, header, tensors):
        raise DamagedFileError(path)
    return deserialize_policy(format_2.upgrade_team(header["team"]), tensors, load_module)


def upgrade_state(state: dict[str, Any], stored_format: int) -> dict[str, Any]:
    return format_2.upgrade_state(state) if stored_format == 2 else state
