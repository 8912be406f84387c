"""The errors of a search, and its limits on work and memory."""

import math
import mmap
import sys
from collections.abc import Iterator
from types import TracebackType
from typing import Self

from .progress import ProgressDisplay

MAX_TRANSITIONS = 100_000_000
MAX_BYTES = 4 * 2**30
# Memory that the process held before the search counts towards MAX_BYTES, up to this amount.
MAX_BASELINE_BYTES = 2**30
# Reserved for the temporary arrays of one chunk, which are allocated between two checks.
RESERVED_BYTES = 384 * 2**20
MAX_CHUNK_ROWS, MAX_CHUNK_BYTES = 8192, 16 * 2**20  # a chunk's arrays should stay in cache
LOOKUPS_PER_TRANSITION = 128  # the cost of computing a transition, relative to reading a stored one
SAMPLING_ADVICE = "To estimate a trained team's probability by sampling, use `hyprl evaluate`."


class SearchLimitError(RuntimeError):
    """The search would exceed a limit, so it has no result."""

    def __init__(self, reason: str, remedy: str = "Try a smaller world or fewer agents.") -> None:
        super().__init__(f"{reason}. {remedy} {SAMPLING_ADVICE}")
        self.reason = reason


class UnsearchableError(ValueError):
    """The world's states or outcomes cannot be enumerated."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(" ".join(filter(None, [f"{reason}.", remedy, SAMPLING_ADVICE])))
        self.reason = reason


class SearchBudget:
    """Enforces the limits of one search and displays its progress.

    It counts work and not time, so that the result does not depend on the processor's speed.
    """

    def __init__(self, limit: int = MAX_TRANSITIONS, progress: bool = True) -> None:
        if not limit >= 1:
            raise ValueError(f"limit must be 1 or more transitions, not {limit!r}.")
        self.limit = limit
        self.transition_count = self.lookup_count = 0
        self._ignored_bytes = max(0, get_resident_bytes() - MAX_BASELINE_BYTES)
        self._display = ProgressDisplay(limit, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._display.close()

    def report_progress(self, stage: str, step: int, horizon: int) -> None:
        self._display.stage = f"{stage}, step {step} of {horizon}"
        self._display.update(self.transition_count)

    def check_transition_limit(self, additional_count: float) -> None:
        """Raise SearchLimitError if `additional_count` more transitions would exceed the limit."""
        if self.transition_count + additional_count > self.limit:
            raise SearchLimitError(f"the search exceeds its limit of {self.limit:,} transitions")

    def add_transitions(self, count: int) -> None:
        self.check_transition_limit(count)
        self.transition_count += count
        self._display.update(self.transition_count)

    def check_lookup_limit(self, additional_count: int) -> None:
        """Raise SearchLimitError if `additional_count` more lookups would exceed the limit."""
        lookup_limit = self.limit * LOOKUPS_PER_TRANSITION
        if self.lookup_count + additional_count > lookup_limit:
            raise SearchLimitError(
                f"the search exceeds its limit of {lookup_limit:,} lookups",
                "Try a smaller world or a shorter horizon.",
            )

    def add_lookups(self, count: int) -> None:
        self.check_lookup_limit(count)
        self.lookup_count += count
        self._display.update(self.transition_count)

    def check_memory_limit(self, additional_bytes: int = 0) -> None:
        """Raise SearchLimitError if allocating `additional_bytes` could exceed MAX_BYTES.

        The resident set is measured, so that the world's and the policy's allocations count too.
        """
        used_bytes = get_resident_bytes() - self._ignored_bytes
        if used_bytes + additional_bytes + RESERVED_BYTES > MAX_BYTES:
            raise SearchLimitError(
                f"the search exceeds its memory limit of {MAX_BYTES / 2**30:.3g} GB"
            )


def get_resident_bytes() -> int:
    """Return the resident set size of this process or, without /proc, its peak."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(256).split()[1]) * mmap.PAGESIZE
    except OSError:
        if sys.platform == "win32":
            return 0
        import resource  # not available on Windows

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024


def get_chunk_size(row_bytes: int) -> int:
    """Return how many rows of `row_bytes` bytes to process at a time."""
    return max(1, min(MAX_CHUNK_ROWS, MAX_CHUNK_BYTES // max(1, row_bytes)))


def iterate_chunks(
    count: int, chunk_size: int = MAX_CHUNK_ROWS, rows_per_item: int = 1
) -> Iterator[slice]:
    """Yield slices of `count` items, each of at most `chunk_size` rows or of one item."""
    stride = max(1, chunk_size // rows_per_item)
    return (slice(start, min(start + stride, count)) for start in range(0, count, stride))


def format_count(count: int) -> str:
    """Format a count that may have hundreds of digits."""
    return f"{count:,}" if count < 10**12 else f"about 10^{math.log10(count):.0f}"
