"""The column layout of a trace table, and the row blocks that it is read in."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..language.errors import SpecError, TraceError, format_names, suggest_name
from ..language.normalization import normalize_text
from ..language.syntax import Signal

Indices = NDArray[np.integer[Any]]

KEY_COLUMNS = ("episode", "step", "agent")
SIGNAL_PREFIX = "signal."  # distinguishes a signal from a key column of the same name
LAYOUT_HINT = "The columns are episode, step, optionally agent, and one for each signal."
# A spreadsheet would evaluate such a cell, so it is escaped with an apostrophe.
SPREADSHEET_FORMULA = re.compile(r"'*[=+\-@\t\r]")
COMPONENT_SUFFIX = r"(?:\.(\d+)|\[(\d+)\])"


class Cells(NamedTuple):
    """A dictionary-encoded column of a block: row i is `values[codes[i]]`."""

    values: Sequence[Any]  # text from CSV, any JSON value otherwise, None where absent
    codes: Indices

    def select_rows(self, rows: Indices) -> "Cells":
        used_codes, codes = np.unique(self.codes[rows], return_inverse=True)
        return Cells([self.values[code] for code in used_codes.tolist()], codes)


@dataclass(frozen=True)
class Block:
    """A batch of rows of a table."""

    file: str
    rows: Indices  # each row's number in the file
    names: Sequence[str]
    cells: Callable[[str], Cells]  # by a column's name
    delimiter: str = ""  # in a CSV file

    def make_error(self, index: int, message: str) -> TraceError:
        return TraceError(f"{self.file}, row {self.rows[index]}: {message}")

    def find_signal_columns(self, signal: Signal) -> list[str]:
        """Return the columns of `signal`: `pos`, or `pos.0`, `pos.1`, ...

        Letter case is ignored only if there is no exact match.
        """
        for flags in (re.NOFLAG, re.IGNORECASE):
            for name in dict.fromkeys([get_column_name(signal.name), signal.name]):
                pattern = re.compile(f"{re.escape(name)}{COMPONENT_SUFFIX}?", flags)
                matches = filter(None, map(pattern.fullmatch, self.names))
                components = sorted(
                    (int(match[1] or match[2] or -1), match[0]) for match in matches
                )
                indices = [index for index, _ in components]
                columns = [column for _, column in components]
                if components and indices in ([-1], list(range(len(components)))):
                    return columns
                if components:
                    raise SpecError(
                        f"{self.file} has the columns {format_names(columns)}. Give either one "
                        f"'{name}', or '{name}.0', '{name}.1' and so on.",
                        signal.span,
                    )
        names = {
            re.sub(f"{COMPONENT_SUFFIX}$", "", column): None
            for column in self.names
            if column not in KEY_COLUMNS
        }
        message = (
            f"unknown signal '{signal.name}' in {self.file}. {suggest_name(signal.name, names)}"
        )
        raise SpecError(message, signal.span)


def get_column_name(signal: str) -> str:
    """Return the column name of `signal`, with a prefix if it conflicts with a key column."""
    is_conflict = signal.lower() in KEY_COLUMNS or signal.startswith(SIGNAL_PREFIX)
    return SIGNAL_PREFIX + signal if is_conflict else signal


def normalize_column_names(raw_names: Sequence[str], file: str) -> list[str]:
    names = [
        name.lower() if name.lower() in KEY_COLUMNS else normalize_text(name) for name in raw_names
    ]
    unique_names = set()
    for name in filter(None, names):
        if name in unique_names:
            raise TraceError(f"{file} has two columns called '{name}'. Rename one.")
        unique_names.add(name)
    return names


def unescape_cell(cell: str) -> str:
    """Return a CSV cell's text without padding, quotes or an escaping apostrophe."""
    text = cell.strip()
    if cell.startswith(' "') and text.endswith('"'):  # as in: 0, 0, "idle"
        text = text[1:-1]
    return text[1:] if text.startswith("'") and SPREADSHEET_FORMULA.match(text) else text
