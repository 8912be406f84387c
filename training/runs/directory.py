"""Exclusive use of a run directory while a run is trained in it."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import RunError
from .files import write_files
from .storage import DESCRIPTION_FILE

DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class RunDirectory:
    """The directory that was locked. Writes fail if another now has its path, or none does."""

    def __init__(self, path: Path) -> None:
        self.path, self._initial_stat = path, path.stat()

    @property
    def is_moved(self) -> bool:
        return not (self.path.exists() and os.path.samestat(self.path.stat(), self._initial_stat))

    def validate_location(self) -> None:
        if self.is_moved:
            raise RunError(
                f"{self.path} was moved or deleted during training, which has stopped. If it was "
                "moved, it has the last checkpoint: continue with --resume and its new path."
            )

    def write_files(self, files: Mapping[str, bytes]) -> None:
        self.validate_location()
        write_files(self.path, files)


@contextmanager
def lock_run_directory(path: Path, is_resuming: bool) -> Iterator[RunDirectory]:
    """Create and lock the directory, which must be empty unless its run is being resumed."""
    created_paths = [directory for directory in (path, *path.parents) if not directory.exists()]
    path.mkdir(parents=True, exist_ok=True)
    run_directory, lock = RunDirectory(path), FileLock(path / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RunError(
            f"another process is training in {path}. Wait, or choose a new --out."
        ) from None
    try:
        if not is_resuming and any(not entry.name.startswith(".") for entry in path.iterdir()):
            has_run = (path / DESCRIPTION_FILE).exists()
            remedy = "Continue it with --resume, or choose" if has_run else "Choose"
            raise RunError(f"{path} already exists and is not empty. {remedy} a new --out.")
        remedy = f"{path} keeps the last good state: free some space, and continue with --resume."
        with explain_full_disk(remedy):
            yield run_directory
    finally:
        lock.release()
        has_started = run_directory.is_moved or (path / DESCRIPTION_FILE).exists()
        if created_paths and not has_started:
            with suppress(OSError):
                Path(lock.lock_file).unlink(missing_ok=True)
                for directory in created_paths:
                    directory.rmdir()


@contextmanager
def explain_full_disk(remedy: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL_ERRORS:
            raise
        raise RunError(f"the disk is full ({os.strerror(error.errno)}). {remedy}") from None
