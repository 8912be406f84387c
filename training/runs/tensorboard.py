"""Writes a run's metrics as TensorBoard events."""

import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

UNLOGGED_METRICS = ("env_steps", "first_satisfied_at", "done")


class TensorBoardLogger:
    """Writes in the caller's thread. `SummaryWriter`'s own thread would die on a full disk."""

    def __init__(self, directory: Path, env_steps: int) -> None:
        """Events past `env_steps` are purged: a killed run may have logged past its checkpoint."""
        # The file's name has the time in seconds, so a quick resume needs the suffix.
        self._writer = EventsWriter(str(directory.resolve() / "events"), f".{time.time_ns()}")
        session_start = SessionLog(status=SessionLog.START)
        self._writer.write_event(
            Event(wall_time=time.time(), step=env_steps + 1, session_log=session_start)
        )

    def log_metrics(self, metrics: Mapping[str, Any]) -> None:
        logged = {name: value for name, value in metrics.items() if name not in UNLOGGED_METRICS}
        event = Event(wall_time=time.time(), step=metrics["env_steps"])
        for tag, value in _flatten_metrics(logged):
            event.summary.MergeFrom(scalar(tag, value))
        self._writer.write_event(event)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def _flatten_metrics(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            yield from _flatten_metrics(value, f"{prefix}{name}/")
        elif not math.isnan(value):
            yield prefix + name, value
