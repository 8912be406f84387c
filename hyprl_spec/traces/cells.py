"""Convert the cells of a block to numbers, Booleans or text, and report invalid rows."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..compiler.signals import EXACT_BITS, INEXACT_INTEGER_HINT, find_inexact_integer
from ..language.errors import TraceError
from ..language.normalization import normalize_text
from .layout import Block, Cells, Indices, unescape_cell

Value = TypeVar("Value")

BOOLEAN_WORDS = {"true": True, "false": False, "yes": True, "no": False}
PARENTHESIZED_NUMBER = re.compile(r"\s*\([\d.]+\)\s*")
INTEGER = re.compile(r"([-+]?\d+)(?:\.0*)?")
# By separator: numbers in which it may group thousands, and numbers in which it cannot.
# The patterns search a column's cells joined by newlines.
SIGN = r"^[^\S\n]*[-+−]?"
THOUSANDS_PATTERNS = {
    separator: re.compile(rf"{SIGN}[1-9]\d{{0,2}}[{separator}]\d{{3}}[^\S\n]*$", re.M)
    for separator in ".,"
}
FRACTION_PATTERNS = {
    separator: re.compile(
        rf"(?!{THOUSANDS_PATTERNS[separator].pattern}){SIGN}\d*[{separator}]\d", re.M
    )
    for separator in ".,"
}


class ColumnReader:
    """Parses the selected `rows` of one column of a block."""

    def __init__(self, block: Block, name: str, rows: Indices, cells: Cells) -> None:
        self._block, self._name, self._rows, self.cells = block, name, rows, cells
        self._decimal_comma = block.delimiter not in ("", ",")

    def read_numbers(self) -> NDArray[Any]:
        """Return an array of rows x width. It is Boolean if every cell is a Boolean word."""
        values, codes = self.cells
        with suppress(ValueError, TypeError, OverflowError):
            array = np.array(values, float).reshape(len(values), -1)
            is_exact = array.size and (abs(array) < 2**EXACT_BITS).all()
            if is_exact and np.asarray(values[0]).dtype != bool:
                return array[codes]
        parsed = self._convert_cells(lambda cell: _parse_vector(cell, self._decimal_comma))
        width = len(parsed[codes[0]])
        for code, vector in enumerate(parsed):
            if len(vector) != width:
                raise self.make_error(
                    code, f"has {len(vector)} numbers, and {width} in earlier rows"
                )
        return np.array(parsed)[codes]

    def read_texts(self) -> NDArray[np.object_]:
        return np.array(self._convert_cells(self._parse_text), object)[self.cells.codes, None]

    def read_labels(self) -> list[str]:
        """Return the episode or agent name for each dictionary code."""
        return self._convert_cells(self._parse_label)

    def is_mostly_words(self) -> bool:
        word_count = 0
        for cell in self.cells.values:
            try:
                _parse_vector(cell, self._decimal_comma)
            except ValueError:
                if isinstance(cell, str) and re.search(r"[^\W\d]", cell):
                    word_count += 1
        return 2 * word_count > len(self.cells.values)

    def make_error(self, code: int, message: str) -> TraceError:
        row = int(self._rows[np.argmax(self.cells.codes == code)])
        return self._block.make_error(row, f"'{self._name}' {message}.")

    def _convert_cells(self, convert: Callable[[Any], Value]) -> list[Value]:
        converted: list[Value] = []
        try:
            converted.extend(map(convert, self.cells.values))
        except ValueError as error:
            raise self.make_error(len(converted), str(error)) from None
        return converted

    def _parse_text(self, cell: Any) -> str:
        if cell is None or (self._block.delimiter and not cell.strip()):
            raise ValueError("is empty. Give it a value at every step")
        if not isinstance(cell, str):
            raise ValueError(f"is {cell!r}, where the formula needs text. Put it in quotes")
        return unescape_cell(cell) if self._block.delimiter else cell

    def _parse_label(self, cell: Any) -> str:
        label = "" if cell is None else normalize_text(unescape_cell(str(cell)))
        if not label:
            raise ValueError("is empty. Give it a value on every row")
        return label.removesuffix(".0") if label[:-2].isdecimal() else label


class DecimalSeparatorChecker:
    """Decides from a whole file whether `1.200` and `1,200` are fractions or thousands."""

    def __init__(self) -> None:
        self._ambiguity_errors: dict[
            str, TraceError
        ] = {}  # by separator, for its first ambiguous number
        self._decimal_separators: set[str] = set()  # seen as an unambiguous decimal point
        self._delimiter = ""

    def add_column(self, column: ColumnReader, delimiter: str) -> None:
        self._delimiter = delimiter
        text = "" if delimiter in ("", ",") else "\n".join(map(str.strip, column.cells.values))
        for separator in ".,":
            if separator not in text:
                continue
            if separator not in self._decimal_separators and FRACTION_PATTERNS[separator].search(
                text
            ):
                self._decimal_separators.add(separator)
            if separator not in self._ambiguity_errors and (
                match := THOUSANDS_PATTERNS[separator].search(text)
            ):
                self._ambiguity_errors[separator] = column.make_error(
                    text.count("\n", 0, match.start()),
                    f"is {match[0]!r}, which may be thousands or a fraction. Write it without a "
                    "thousands separator, or save the file with commas between cells and "
                    "decimal points",
                )

    def validate_unambiguous(self) -> None:
        # Spreadsheets use the semicolon delimiter in locales with a decimal comma.
        decimal_separators = self._decimal_separators or (
            set() if self._delimiter == ";" else {"."}
        )
        for separator, ambiguity_error in self._ambiguity_errors.items():
            if decimal_separators != {separator}:
                raise ambiguity_error


def _parse_vector(cell: Any, decimal_comma: bool) -> tuple[float, ...]:
    if isinstance(cell, str):
        cell = unescape_cell(cell)
        if PARENTHESIZED_NUMBER.fullmatch(cell.replace(",", ".") if decimal_comma else cell):
            message = f"is {cell!r}, which may mean a negative number. Remove the parentheses"
            raise ValueError(message)
        if list_match := re.fullmatch(r"[\[(](.*)[\])]", cell):
            cell = list_match[1].split(",") if "," in list_match[1] else list_match[1].split()
    if not isinstance(cell, list | tuple | np.ndarray):
        return (_parse_scalar(cell, decimal_comma),)
    components = tuple(_parse_scalar(component, False) for component in np.array(cell, object).flat)
    if not components:
        raise ValueError("is empty. Give it a value at every step")
    return components


def _parse_scalar(cell: Any, decimal_comma: bool) -> float:
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    text = "" if cell is None else str(cell).strip().lower().replace("−", "-")
    if text in BOOLEAN_WORDS:
        return BOOLEAN_WORDS[text]
    if not text:
        raise ValueError("is empty. Give it a value at every step")
    text = text.replace(",", ".") if decimal_comma else text
    try:
        value = float(text)
    except ValueError:
        raise ValueError(f"is {cell!r:.60}. Give a plain number, true, false or a list") from None
    if math.isnan(value):
        raise ValueError("is NaN. Give it a value at every step")
    integer_match = INTEGER.fullmatch(text) if abs(value) >= 2**EXACT_BITS else None
    if integer_match and find_inexact_integer([int(integer_match[1])]):
        raise ValueError(f"is {integer_match[1]:.60}, {INEXACT_INTEGER_HINT}")
    return value
