"""Write recorded traces with constant memory."""

import csv
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from .layout import SPREADSHEET_FORMULA


def write_records(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    """Write CSV if `path` ends in .csv, else JSON Lines. Key signals by `get_column_name`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix.lower() == ".csv":
            _write_csv(file, records, path.parent)
        else:
            file.writelines(json.dumps(record) + "\n" for record in records)


def _write_csv(file: TextIO, records: Iterable[Mapping[str, Any]], directory: Path) -> None:
    """Buffer rows in a temporary file until the header is known, since any row may add a column."""
    columns: dict[str, None] = {}
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=directory) as buffer:
        writer = csv.writer(buffer)
        for record in records:
            row = dict(_flatten_record(record))
            columns.update(dict.fromkeys(row))
            writer.writerow([_escape_cell(row.get(column, "")) for column in columns])
        buffer.seek(0)
        writer = csv.writer(file)
        writer.writerow(map(_escape_cell, columns))
        writer.writerows(row + [""] * (len(columns) - len(row)) for row in csv.reader(buffer))


def _flatten_record(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, list):
            yield from (
                (f"{key}.{index}", component)
                for index, component in enumerate(np.ravel(value).tolist())
            )
        else:
            yield key, value


def _escape_cell(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and SPREADSHEET_FORMULA.match(cell) else cell
