"""Reads and writes run files at a URI or on a `pyarrow.fs` filesystem, as RLlib and Tune do."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyarrow import fs

from ..errors import RunError
from .files import write_files


def resolve_location(source: Any, filesystem: Any = None) -> tuple[Any, str]:
    """Return the filesystem and path of a path, a URI, or a Tune result, trial or checkpoint."""
    filesystem = filesystem or getattr(source, "filesystem", None)
    filesystem = filesystem or getattr(getattr(source, "storage", None), "storage_filesystem", None)
    path = os.fspath(getattr(source, "path", source))
    if filesystem is None:
        filesystem, path = (
            fs.FileSystem.from_uri(path) if "://" in path else (fs.LocalFileSystem(), path)
        )
    return filesystem, path


@contextmanager
def open_local_directory(
    source: Any, file_names: Sequence[str], filesystem: Any = None
) -> Iterator[Path]:
    """Yield the directory if it is local, and else a temporary copy of these of its files."""
    filesystem, path = resolve_location(source, filesystem)
    if isinstance(filesystem, fs.LocalFileSystem):
        yield Path(path)
        return
    with tempfile.TemporaryDirectory() as directory:
        for name in file_names:
            if filesystem.get_file_info(f"{path}/{name}").is_file:
                with filesystem.open_input_stream(f"{path}/{name}") as file:
                    Path(directory, name).write_bytes(file.read())
        try:
            yield Path(directory)
        except RunError as error:
            raise RunError(str(error).replace(directory, path)) from None


def write_to_filesystem(filesystem: Any, path: str, files: Mapping[str, bytes]) -> None:
    """Create the directory, and replace each of these files atomically."""
    filesystem.create_dir(path)
    if isinstance(filesystem, fs.LocalFileSystem):
        write_files(Path(path), files)
        return
    for name, content in files.items():
        with filesystem.open_output_stream(f"{path}/.partial.{name}") as file:
            file.write(content)
        filesystem.move(f"{path}/.partial.{name}", f"{path}/{name}")
