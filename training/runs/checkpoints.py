"""The checkpoints of a run directory. Each is either complete or absent."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from .files import write_files
from .migrations import is_pickle_checkpoint

KEPT_CHECKPOINT_COUNT = 2


class Checkpoints:
    def __init__(self, run_directory: Path) -> None:
        self._directory = run_directory / "checkpoints"

    def save_checkpoint(self, env_steps: int, files: Mapping[str, bytes]) -> None:
        final_path = self._directory / f"{env_steps:012}"
        temporary_path = self._directory / ".partial"
        shutil.rmtree(temporary_path, ignore_errors=True)
        try:
            self._directory.mkdir(exist_ok=True)
            temporary_path.mkdir()
            write_files(temporary_path, files)
            shutil.rmtree(final_path, ignore_errors=True)
            temporary_path.rename(final_path)
        finally:
            shutil.rmtree(temporary_path, ignore_errors=True)
        # A checkpoint with more env steps was skipped as damaged when the run resumed.
        paths = self._list_paths()
        kept_paths = [path for path in paths if path <= final_path][:KEPT_CHECKPOINT_COUNT]
        for path in set(paths).difference(kept_paths):
            shutil.rmtree(path.rename(temporary_path))

    def list_loadable_paths(self) -> list[Path]:
        """Return the checkpoints that may be opened, the newest first."""
        return [path for path in self._list_paths() if not is_pickle_checkpoint(path)]

    @property
    def latest_env_steps(self) -> int:
        """The env steps of the newest checkpoint, whether or not it can be loaded."""
        return max((int(path.name) for path in self._list_paths()), default=0)

    def _list_paths(self) -> list[Path]:
        paths = (path for path in self._directory.glob("*/") if path.name.isdecimal())
        return sorted(paths, reverse=True)
