"""Atomic writes, and JSON and safetensors files with checksums."""

import csv
import hashlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ..errors import RunError
from ..policies.policy import Tensors

FORMAT = 3
CHECKSUM_KEY = "checksum"
HEADER_KEY = "hyprl"  # the only metadata key, since several would be written in no fixed order


class DamagedFileError(RunError):
    def __init__(self, path: Path) -> None:
        super().__init__(path, path.exists())

    def __str__(self) -> str:
        path, exists = self.args
        problem = "is cut short, edited or from another run" if exists else "is missing"
        return f"{path} {problem}. Restore it from a copy."

    def __reduce__(self) -> tuple[Any, ...]:
        return RunError, (str(self),)


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        write_atomically(directory / name, content)


def write_atomically(path: Path, content: bytes) -> None:
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if no error occurs."""
    temporary_path = path.with_name(f".partial.{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def encode_json(content: Mapping[str, Any]) -> bytes:
    """Return `content` with its checksum."""
    return (
        json.dumps({**content, CHECKSUM_KEY: compute_digest(content)}, indent=2) + "\n"
    ).encode()


def read_json(path: Path) -> dict[str, Any]:
    """Read a file from `encode_json`, and verify its checksum."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        is_newer = content.get("format", FORMAT) > FORMAT
        checksum = content.pop(CHECKSUM_KEY, None)
    except (FileNotFoundError, ValueError, AttributeError, TypeError):
        raise DamagedFileError(path) from None
    if is_newer:
        raise RunError(f"{path} has format {content['format']}, above {FORMAT}. Upgrade hyprl.")
    if checksum != compute_digest(content):
        raise DamagedFileError(path)
    return content


def encode_tensors(tensors: Tensors, header: Mapping[str, Any] | None = None) -> bytes:
    contiguous = {name: np.array(values, order="C") for name, values in tensors.items()}
    return safetensors.numpy.save(contiguous, {HEADER_KEY: json.dumps(header)} if header else None)


def read_tensors(path: Path) -> tuple[Tensors, dict[str, Any]]:
    """Return the tensors and their header."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            header = json.loads((file.metadata() or {}).get(HEADER_KEY, "{}"))
            return {name: file.get_tensor(name) for name in names}, dict(header)
    except (safetensors.SafetensorError, FileNotFoundError, ValueError, TypeError):
        raise DamagedFileError(path) from None


def encode_csv(rows: list[dict[str, Any]]) -> bytes:
    """NaN becomes an empty cell."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: cell for name, cell in row.items() if cell == cell} for row in rows)
    return text.getvalue().encode()


def compute_digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def compute_tensor_digests(tensors: Tensors) -> dict[str, Any]:
    return {
        name: [str(values.dtype), values.shape, hashlib.sha256(values.tobytes()).hexdigest()]
        for name, values in tensors.items()
    }
