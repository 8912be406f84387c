"""Shows the progress of a long search on the standard error stream."""

import sys
import time

DELAY_SECONDS = 2  # a shorter search shows nothing
TERMINAL_INTERVAL_SECONDS, LOG_INTERVAL_SECONDS = 0.2, 5


class ProgressDisplay:
    """Rewrites one line on a terminal. Elsewhere it writes whole lines, which a log can show."""

    def __init__(self, transition_limit: int, is_enabled: bool) -> None:
        self.stage = "Starting"
        self._transition_limit, self._is_enabled = transition_limit, is_enabled
        self._start_time = time.monotonic()
        self._next_time = self._start_time + DELAY_SECONDS
        self._line_width = 0  # of the unfinished line on a terminal

    def update(self, transition_count: int) -> None:
        now = time.monotonic()
        if not self._is_enabled or now < self._next_time:
            return
        line = (
            f"{self.stage}: {transition_count:,} of at most {self._transition_limit:,} "
            f"transitions [{now - self._start_time:.0f} s]"
        )
        if sys.stderr.isatty():
            self._line_width = max(self._line_width, len(line))
            print(f"\r{line:<{self._line_width}}", end="", file=sys.stderr, flush=True)
            self._next_time = now + TERMINAL_INTERVAL_SECONDS
        else:
            print(line, file=sys.stderr, flush=True)
            self._next_time = now + LOG_INTERVAL_SECONDS

    def close(self) -> None:
        if self._line_width:
            print(f"\r{' ' * self._line_width}\r", end="", file=sys.stderr, flush=True)
