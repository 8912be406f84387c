"""The files of a run directory: the description, the team, the report and a trainer's state."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import RunError
from ..policies.joint_policy import JointPolicy
from ..policies.policy import Tensors
from ..policies.serialization import ModuleLoader, deserialize_policy, serialize_policy
from . import migrations
from .description import IDENTITY_KEYS, Description
from .files import (
    CHECKSUM_KEY,
    FORMAT,
    DamagedFileError,
    compute_digest,
    compute_tensor_digests,
    encode_json,
    encode_tensors,
    read_json,
    read_tensors,
)
from .filesystems import open_local_directory

DESCRIPTION_FILE, POLICIES_FILE = "run.json", "policies.safetensors"
REPORT_FILE, CURVE_FILE = "report.json", "curve.csv"
STATE_FILE, STATE_TENSORS_FILE = "state.json", "state.safetensors"
CHECKPOINT_FILES = (DESCRIPTION_FILE, POLICIES_FILE, REPORT_FILE, STATE_FILE, STATE_TENSORS_FILE)
# In a trainer's state, a value that JSON cannot hold becomes an object with one of these keys.
TENSOR_KEY, FLOAT_KEY = "$tensor", "$float"


def load_team(run: Any, module_class: type | Sequence[type] | None = None) -> JointPolicy:
    """Load the best team of a run directory or URI, or of a Tune result, trial or checkpoint.

    A team made of your own RLModule needs its class.
    """
    with open_local_directory(run, (DESCRIPTION_FILE, POLICIES_FILE)) as directory:
        return read_policy(directory, create_loader(module_class))


def create_loader(module_class: type | Sequence[type] | None) -> ModuleLoader | None:
    if not module_class:
        return None
    from ..policies.module_actor import create_module_loader  # most teams do not need torch

    return create_module_loader(module_class)


def encode_run_files(description: Description, policy: JointPolicy | None) -> dict[str, bytes]:
    """A team is in one file, so that a kill between two writes leaves a valid run."""
    files = {DESCRIPTION_FILE: encode_json(description)}
    if policy:
        team, tensors = serialize_policy(policy)
        checksum = _compute_checksum(description, team, tensors)
        header = {"format": FORMAT, "team": team, CHECKSUM_KEY: checksum}
        files[POLICIES_FILE] = encode_tensors(tensors, header)
    return files


def read_description(directory: Path) -> Description:
    """Return the description in the current format."""
    path = directory / DESCRIPTION_FILE
    if not path.is_file():
        raise RunError(f"{path} does not exist. Give the directory of a run or of a Tune trial.")
    return migrations.upgrade_description(read_json(path))


def read_policy(directory: Path, load_module: ModuleLoader | None = None) -> JointPolicy:
    description, path = read_description(directory), directory / POLICIES_FILE
    if not path.is_file():
        raise RunError(f"{path} does not exist. If training was interrupted, use --resume.")
    tensors, header = read_tensors(path)
    if header.get("format") != FORMAT:
        return migrations.upgrade_policy(path, description, header, tensors, load_module)
    if header.get(CHECKSUM_KEY) != _compute_checksum(description, header.get("team"), tensors):
        raise DamagedFileError(path)
    return deserialize_policy(header["team"], tensors, load_module)


def read_report_values(directory: Path, *keys: str) -> dict[str, Any]:
    """Return these entries of the report, if the run has finished and the report has them."""
    path = directory / REPORT_FILE
    report = read_json(path) if path.exists() else {}
    return {key: report[key] for key in keys if key in report}


def encode_state_files(state: Mapping[str, Any]) -> dict[str, bytes]:
    """Encode nested JSON values, arrays, NaN and infinities. Tuples are read back as lists."""
    tensors: Tensors = {}
    values = _extract_tensors(state, tensors)
    digest = compute_digest(compute_tensor_digests(tensors))
    content = {"format": FORMAT, "state": values, "tensors": digest}
    return {STATE_TENSORS_FILE: encode_tensors(tensors), STATE_FILE: encode_json(content)}


def read_state(directory: Path) -> dict[str, Any]:
    """Return the state in the current format. Raises `RunError` if a file is damaged."""
    content = read_json(directory / STATE_FILE)
    tensors, _ = read_tensors(directory / STATE_TENSORS_FILE)
    if content["tensors"] != compute_digest(compute_tensor_digests(tensors)):
        raise DamagedFileError(directory / STATE_TENSORS_FILE)
    return migrations.upgrade_state(_insert_tensors(content["state"], tensors), content["format"])


def _compute_checksum(description: Description, team: Any, tensors: Tensors) -> str:
    identity = [description[key] for key in IDENTITY_KEYS]
    return compute_digest([identity, team, compute_tensor_digests(tensors)])


def _extract_tensors(value: Any, tensors: Tensors) -> Any:
    """Return `value` as JSON, after moving its arrays into `tensors`."""
    match value:
        case np.ndarray():
            name = str(len(tensors))
            tensors[name] = value
            return {TENSOR_KEY: name}
        case np.generic():
            return _extract_tensors(value.item(), tensors)
        case float() if not math.isfinite(value):
            return {FLOAT_KEY: str(value)}
        case Mapping():
            return {key: _extract_tensors(item, tensors) for key, item in value.items()}
        case list() | tuple():
            return [_extract_tensors(item, tensors) for item in value]
    return value


def _insert_tensors(value: Any, tensors: Tensors) -> Any:
    if isinstance(value, list):
        return [_insert_tensors(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if TENSOR_KEY in value:
        return tensors[value[TENSOR_KEY]]
    if FLOAT_KEY in value:
        return float(value[FLOAT_KEY])
    return {key: _insert_tensors(item, tensors) for key, item in value.items()}
