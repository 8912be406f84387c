"""Error types, source locations and message formatting."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

EXCERPT_RADIUS = 60
MAX_LISTED_NAMES = 12
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True, eq=False)
class Source:
    """The text of a formula, and the name of its file if it has one."""

    text: str
    name: str = ""


@dataclass(frozen=True)
class SourceSpan:
    """The half-open range of character offsets `[start, end)` in a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    def format_message(self, message: str) -> str:
        """Return `message` with its line and column, an excerpt of that line and a caret."""
        line = self.source.text.split("\n")[self.line - 1].replace("\t", " ")
        excerpt_start = max(0, self.column - 1 - EXCERPT_RADIUS)
        excerpt = CONTROL_CHARACTER.sub("?", line[excerpt_start : self.column + EXCERPT_RADIUS])
        file_prefix = f"{self.source.name}, " if self.source.name else ""
        caret = " " * (self.column - 1 - excerpt_start) + "^"
        location = f"{file_prefix}line {self.line}, column {self.column}"
        return f"{location}: {escape_control_chars(message)}\n  {excerpt}\n  {caret}"


class SpecError(ValueError):
    """An invalid formula, or a mismatch between a formula and its signals."""

    def __init__(self, message: str, span: SourceSpan | None = None) -> None:
        super().__init__(span.format_message(message) if span else message)
        self.line = span.line if span else None
        self.column = span.column if span else None


class TraceError(ValueError):
    """Invalid recorded traces."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(escape_control_chars, message.split("\n"))))


def suggest_name(name: str, choices: Iterable[str]) -> str:
    """Return a sentence with the closest match to `name` and the list of `choices`."""
    names = [str(choice) for choice in choices]
    if not names:
        return "There are none."
    names_by_lowercase = {choice.lower(): choice for choice in names}
    matches = difflib.get_close_matches(str(name).lower(), names_by_lowercase, n=1, cutoff=0.4)
    hint = (
        f"Did you mean '{escape_control_chars(names_by_lowercase[matches[0]])}'? "
        if matches
        else ""
    )
    period = "." if len(names) <= MAX_LISTED_NAMES else ""
    return f"{hint}Choose from: {format_names(names)}{period}"


def format_names(names: Sequence[str]) -> str:
    """Return at most `MAX_LISTED_NAMES` names, comma-separated and escaped."""
    ellipsis = ", ..." if len(names) > MAX_LISTED_NAMES else ""
    return escape_control_chars(", ".join(names[:MAX_LISTED_NAMES])) + ellipsis


def escape_control_chars(text: str) -> str:
    """Return `text` with control characters escaped, so that a terminal does not interpret them."""
    return CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)
