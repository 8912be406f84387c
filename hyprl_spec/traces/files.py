"""Read a CSV file, a JSON Lines file or in-memory rows, one block at a time."""

import csv
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from ..language.errors import TraceError
from ..language.normalization import normalize_text
from .layout import LAYOUT_HINT, Block, Cells, normalize_column_names, unescape_cell

Traces = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

DELIMITERS = ",;\t|"
MAX_BYTES = 2_000_000_000
CHARACTERS_PER_BLOCK = 1 << 19
RECORDS_PER_BLOCK = 1 << 13


def get_source_name(traces: Traces) -> str:
    return str(traces) if isinstance(traces, str | os.PathLike) else "the traces"


def read_blocks(traces: Traces) -> Iterator[Block]:
    name = get_source_name(traces)
    if not isinstance(traces, str | os.PathLike):
        yield from _batch_records(enumerate(traces, 1), name)
        return
    try:
        if Path(traces).stat().st_size > MAX_BYTES:
            raise TraceError(f"{name} exceeds the limit of {MAX_BYTES:,} bytes. Split it.")
        with open(traces, encoding="utf-8-sig") as lines:
            yield from _read_file_blocks(lines, name)
    except UnicodeDecodeError:
        raise TraceError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise TraceError(f"cannot read the trace file {name}: {error.strerror}.") from None


def _read_file_blocks(lines: TextIO, file: str) -> Iterator[Block]:
    for row_number, line in enumerate(lines, 1):  # skip title lines
        if line.lstrip().startswith(("{", "[{")):
            return _batch_records(_read_json_records(chain([line], lines), row_number, file), file)
        for delimiter in DELIMITERS:
            names = {name.strip().strip("\"'").strip().lower() for name in line.split(delimiter)}
            if {"episode", "step"} <= names:
                return _CsvFile(file, line, row_number, delimiter).read_blocks(lines)
    raise TraceError(f"{file} has no header with 'episode' and 'step', and no JSON. {LAYOUT_HINT}")


def _read_json_records(
    lines: Iterable[str], first_row: int, file: str
) -> Iterator[tuple[int, Any]]:
    for row_number, line in enumerate(lines, first_row):
        if line.strip():
            try:
                yield row_number, json.loads(line)
            except (ValueError, RecursionError):
                message = "JSON Lines needs one object on each line."
                raise TraceError(f"{file}, row {row_number}: {message}") from None


def _batch_records(
    records: Iterator[tuple[int, Any]], file: str, delimiter: str = ""
) -> Iterator[Block]:
    while numbered_records := list(islice(records, RECORDS_PER_BLOCK)):
        for row_number, record in numbered_records:
            if not isinstance(record, dict | Mapping):
                raise TraceError(
                    f"{file}, row {row_number}: "
                    "each row must be an object that maps column names to values."
                )
        keys = list(dict.fromkeys(chain.from_iterable(record for _, record in numbered_records)))
        if len({normalize_text(str(key)) for key in keys}) < len(keys):
            # Rows may spell one key in different Unicode forms.
            numbered_records = [
                (row_number, _normalize_keys(record, file))
                for row_number, record in numbered_records
            ]
            keys = list(
                dict.fromkeys(chain.from_iterable(record for _, record in numbered_records))
            )
        names = normalize_column_names([str(key).strip() for key in keys], file)
        codes = np.arange(len(numbered_records))
        columns = {
            name: Cells([record.get(key) for _, record in numbered_records], codes)
            for name, key in zip(names, keys, strict=True)
        }
        rows = np.array([row_number for row_number, _ in numbered_records], np.uint32)
        yield Block(file, rows, names, columns.__getitem__, delimiter)


def _normalize_keys(record: Mapping[Any, Any], file: str) -> dict[str, Any]:
    return dict(
        zip(normalize_column_names(list(map(str, record)), file), record.values(), strict=True)
    )


class _CsvFile:
    def __init__(self, file: str, header: str, header_row: int, delimiter: str) -> None:
        self._file, self._delimiter, self._next_row = file, delimiter, header_row + 1
        self._header = [cell.strip() for cell in self._split_row(header, header_row)]
        self._names = normalize_column_names([unescape_cell(cell) for cell in self._header], file)

    def read_blocks(self, lines: TextIO) -> Iterator[Block]:
        while text := lines.read(CHARACTERS_PER_BLOCK):
            chunks = [text, lines.readline()]
            quote_count = sum(chunk.count('"') for chunk in chunks)
            if quote_count % 2:  # a quoted cell continues on the next line
                for line in islice(lines, CHARACTERS_PER_BLOCK):
                    chunks.append(line)
                    quote_count += line.count('"')
                    if quote_count % 2 == 0:
                        break
            yield from self._parse_chunk("".join(chunks))

    def _parse_chunk(self, text: str) -> Iterator[Block]:
        # Arrow is slow to import, and training imports this package without reading files.
        import pyarrow as pa
        import pyarrow.compute as pc
        from pyarrow import csv as arrow_csv

        ragged_rows: dict[int, str] = {}  # rows with more or fewer cells than the header

        def defer_ragged_row(row: Any) -> str:
            ragged_rows[self._next_row + row.number - 1] = row.text
            return "skip"

        data, keys = text.encode(), [str(index) for index in range(len(self._names))]
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=defer_ragged_row,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
            pa.system_memory_pool(),
        )
        row_count = len(table) + len(ragged_rows)
        rows = np.arange(self._next_row, self._next_row + row_count, dtype=np.uint32)
        self._next_row += row_count
        if text.count('"') % 2 and row_count < text.count("\n"):
            raise TraceError(f"{self._file}, row {rows[-1]}: a quote is never closed. Close it.")

        # Arrow's own conversions to NumPy would load pandas, hence `from_dlpack`.
        def match_rows(row: list[str]) -> NDArray[np.bool_]:
            is_match = np.ones(len(table), bool)
            for column, cell in zip(table.columns, row, strict=True):
                if is_match.any():
                    matches = pc.match_substring_regex(column, rf"^[\s\pZ]*\Q{cell}\E[\s\pZ]*$")
                    is_match &= np.from_dlpack(matches.combine_chunks().cast(pa.uint8())) > 0
            return is_match

        is_data = ~(match_rows([""] * len(keys)) | match_rows(self._header))

        def get_cells(name: str) -> Cells:
            column = table.column(self._names.index(name)).combine_chunks().dictionary_encode()
            codes = np.from_dlpack(column.indices).astype(np.intp)
            all_cells = Cells(column.dictionary.to_pylist(), codes)
            return all_cells if is_data.all() else all_cells.select_rows(np.flatnonzero(is_data))

        if is_data.any():
            rows = rows[~np.isin(rows, [*ragged_rows])][is_data]
            yield Block(self._file, rows, self._names, get_cells, self._delimiter)
        yield from _batch_records(self._pad_ragged_rows(ragged_rows), self._file, self._delimiter)

    def _pad_ragged_rows(self, ragged_rows: dict[int, str]) -> Iterator[tuple[int, dict[str, str]]]:
        width = max(row_number for row_number, name in enumerate(self._names, 1) if name)
        for row_number, text in ragged_rows.items():
            row = self._split_row(text, row_number)
            if "".join(row[width:]).strip():
                message = "it has more cells than the header. Quote a cell with a comma."
                raise TraceError(f"{self._file}, row {row_number}: {message}")
            if "".join(row).strip() and row[:width] != self._header[:width]:
                yield (
                    row_number,
                    dict(zip(self._names, row + [""] * len(self._names), strict=False)),
                )

    def _split_row(self, text: str, row_number: int) -> list[str]:
        try:
            return next(csv.reader([text], delimiter=self._delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise TraceError(f"{self._file}, row {row_number}: {error}.") from None
