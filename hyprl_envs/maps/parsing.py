"""Parses a grid map from rows of 0 and 1, ASCII art or the MovingAI format."""

import re

import numpy as np

from ..options import MAX_SIDE
from ..world import Array

FREE_SYMBOLS, WALL_SYMBOLS = "0.GS_ ", "1#@OTWX*█"
IS_WALL = {**dict.fromkeys(FREE_SYMBOLS, False), **dict.fromkeys(WALL_SYMBOLS, True)}
SYMBOL_HINT = "Write 0 or . for a free cell, 1 or # for a wall."
WORD_PATTERN = re.compile(r"[^\W\d_]{2}")
DELIMITER_PATTERN = re.compile(r" *[,;\t|] *")
FLOAT_CELL_PATTERN = re.compile(r"(?<![\w.])([01])(?:\.0+|(?:\.0+)?[eE]\+0+)(?![\w.])")
# If any row matches, spaces separate cells. Otherwise the map is ASCII art with blank free cells.
EXPLICIT_CELL_PATTERN = re.compile(r"[01._GS,;\t|]")

NumberedLine = tuple[int, str]  # the line number, from 1, and the text


def parse_walls(text: str, source_name: str) -> Array:
    """Return a Boolean array that is True at walls. Errors refer to the map as `source_name`."""
    cleaned_text = re.sub('["\ufeff]', "", text).replace("\xa0", " ")
    raw_lines = list(enumerate(cleaned_text.splitlines(), 1))
    lines = [(number, line.rstrip(" \t,;|")) for number, line in raw_lines]
    lines = [(number, line) for number, line in lines if line.strip()]
    header = []
    while lines and _is_header_line(lines[0][1]):
        header.append(lines.pop(0))
    if not lines:
        raise ValueError(f"{source_name} has no rows. {SYMBOL_HINT}")

    if any(EXPLICIT_CELL_PATTERN.search(line) for _, line in lines):
        rows = [_split_cells(line) for _, line in lines]
    else:
        header_end = header[-1][0] if header else 0
        body = [(number, line.rstrip("\t,;|")) for number, line in raw_lines[header_end:]]
        lines = _extract_ascii_art_rows(body, source_name)
        rows = [list(line) for _, line in lines]
    _validate_rows(rows, [number for number, _ in lines], source_name)
    walls = np.array([[IS_WALL[cell] for cell in row] for row in rows])
    _validate_declared_size("\n".join(line for _, line in header), walls, source_name)
    return walls


def _extract_ascii_art_rows(lines: list[NumberedLine], source_name: str) -> list[NumberedLine]:
    """Return the rows of ASCII art in which a space is either a free cell or padding."""
    non_blank = [line.rstrip() for _, line in lines if line.strip()]
    left = min(len(line) - len(line.lstrip()) for line in non_blank)
    right = max(map(len, non_blank))
    border = non_blank[0][left:] + non_blank[-1][left:] + "".join(line[left] for line in non_blank)
    has_outer_wall = (
        " " not in border and all(len(line) == right for line in non_blank) and len(non_blank) > 2
    )

    def is_row(line: str) -> bool:
        return bool(line.strip()) or len(line) >= right

    if has_outer_wall:  # everything outside the outer wall is padding
        row_indices = [index for index, (_, line) in enumerate(lines) if line.strip()]
        lines = lines[row_indices[0] : row_indices[-1] + 1]
        return [(number, line[left:right]) for number, line in lines if is_row(line)]

    row_indices = [index for index, (_, line) in enumerate(lines) if is_row(line)]
    lines = lines[row_indices[0] : row_indices[-1] + 1]
    width = len(lines[0][1])
    for number, line in lines:
        if len(line) != width or left != width - right:
            raise ValueError(
                f"{source_name}, line {number}: its spaces may be free cells or only layout, "
                "because the rows are ragged or have a blank margin on one side. "
                "Write . for each free cell."
            )
    return lines


def _is_header_line(line: str) -> bool:
    """Return True for a line of words, and False for a row, even one with a mistyped cell."""
    without_cells = re.sub(f"[{FREE_SYMBOLS}{WALL_SYMBOLS}]", " ", line)
    if not WORD_PATTERN.search(without_cells):
        return False
    valid_cell_count = sum(cell in IS_WALL for cell in _split_cells(line))
    if DELIMITER_PATTERN.search(line):
        return valid_cell_count == 0
    if " " in line:
        return valid_cell_count <= 1  # as in "height 1"
    return 2 * without_cells.count(" ") < len(line)


def _split_cells(line: str) -> list[str]:
    line = line.strip(" \t|")
    if DELIMITER_PATTERN.search(line):
        return DELIMITER_PATTERN.split(FLOAT_CELL_PATTERN.sub(r"\1", line))
    if " " in line:
        return FLOAT_CELL_PATTERN.sub(r"\1", line).split()
    return list(line)


def _validate_rows(rows: list[list[str]], line_numbers: list[int], source_name: str) -> None:
    width = len(rows[0])
    if max(len(rows), width) > MAX_SIDE:
        raise ValueError(
            f"{source_name} has {len(rows)} x {width} cells, which exceeds the limit of "
            f"{MAX_SIDE} rows or columns. Use a smaller map."
        )
    for number, row in zip(line_numbers, rows, strict=True):
        unknown_symbols = set(row) - IS_WALL.keys()
        if unknown_symbols:
            column = min(map(row.index, unknown_symbols))
            raise ValueError(
                f"{source_name}, line {number}: cell {column + 1} is {row[column]!r}. {SYMBOL_HINT}"
            )
        if len(row) != width:
            raise ValueError(
                f"{source_name} has ragged rows: line {number} has {len(row)} cells and line "
                f"{line_numbers[0]} has {width}. Give every row the same length."
            )


def _validate_declared_size(header: str, walls: Array, source_name: str) -> None:
    for dimension, actual in zip(("height", "width"), walls.shape, strict=True):
        declared = re.search(rf"^\s*{dimension}\s+(\d+)$", header, re.IGNORECASE | re.MULTILINE)
        if declared and int(declared[1]) != actual:
            raise ValueError(
                f"{source_name} declares {dimension} {declared[1]}, but its actual {dimension} is "
                f"{actual}. The file may be truncated."
            )
