"""Append-only tables: named columns, and a hash index of distinct rows."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from hyprl_spec.compiler import jit_compile

from ..world import Array
from .limits import MAX_CHUNK_BYTES, SearchBudget

MIN_CAPACITY = 64
EMPTY_BUCKET = -1
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


class ColumnTable:
    """Named arrays of equal length. Growth is checked against the memory limit of `budget`."""

    def __init__(self, budget: SearchBudget) -> None:
        self._budget = budget
        self._columns: dict[str, Array] = {}
        self._row_count = 0

    def __len__(self) -> int:
        return self._row_count

    def __getitem__(self, name: str) -> Array:
        return self._columns[name][: self._row_count]

    @property
    def row_bytes(self) -> int:
        return get_row_bytes(self._columns.values())

    def take(self, indices: Array) -> dict[str, Array]:
        _check_allocation(self._budget, len(indices) * self.row_bytes)
        return {name: column.take(indices, axis=0) for name, column in self._columns.items()}

    def append(self, rows: Mapping[str, Array]) -> None:
        start = self._row_count
        for name, values in rows.items():
            self._row_count = start + len(values)
            column = self._columns.get(name, values[:0])
            column = self._columns[name] = _reserve_rows(column, self._row_count, self._budget)
            column[start : self._row_count] = values


class StateIndex:
    """Assigns consecutive indices to distinct rows. Whole rows are compared, not only hashes."""

    def __init__(self, budget: SearchBudget) -> None:
        self._budget = budget
        self._keys = np.empty((0, 0), np.uint64)
        self._buckets = np.empty(0, np.int32)
        self._key_count = 0

    def __len__(self) -> int:
        return self._key_count

    def add(self, arrays: Sequence[Array]) -> tuple[Array, Array]:
        """Add the rows that run through `arrays`.

        Return the index of each row, and the positions in `arrays` of the rows that are new.
        """
        # The packed rows, their stored copies, and the two results.
        _check_allocation(self._budget, len(arrays[0]) * (2 * get_row_bytes(arrays) + 16))
        keys = _pack_rows(arrays)
        if not self._key_count:
            self._keys = keys[:0]
        if keys.shape[1] != self._keys.shape[1]:
            raise ValueError(
                "an array of the world changes its shape between steps. Keep it fixed."
            )
        max_count = self._key_count + len(keys)
        self._keys = _reserve_rows(self._keys, max_count, self._budget)
        if 2 * max_count > len(self._buckets):
            bucket_count = 2 << max_count.bit_length()
            _check_allocation(self._budget, 4 * bucket_count + 16 * max_count + keys.nbytes)
            self._buckets = np.full(bucket_count, EMPTY_BUCKET, np.int32)
            _insert_keys(self._keys[: self._key_count], self._keys, 0, self._buckets)
        indices, new_positions = _insert_keys(keys, self._keys, self._key_count, self._buckets)
        self._key_count += len(new_positions)
        return indices, new_positions


def find_unique_rows(arrays: Sequence[Array], budget: SearchBudget) -> tuple[Array, Array]:
    """Return each row's index among the distinct rows, and the first position of each of those."""
    return StateIndex(budget).add(arrays)


def get_row_bytes(arrays: Iterable[Array]) -> int:
    return sum(array.itemsize * math.prod(array.shape[1:]) for array in arrays)


def _check_allocation(budget: SearchBudget, byte_count: int) -> None:
    if byte_count > MAX_CHUNK_BYTES:  # the budget reserves memory for smaller allocations
        budget.check_memory_limit(byte_count)


def _reserve_rows(array: Array, row_count: int, budget: SearchBudget) -> Array:
    """Return `array`, or a larger copy if it has fewer than `row_count` rows."""
    if len(array) >= max(1, row_count):
        return array
    _check_allocation(budget, row_count * get_row_bytes([array]))  # unwritten pages are free
    larger = np.empty((max(2 * row_count, MIN_CAPACITY), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _pack_rows(arrays: Sequence[Array]) -> Array:
    """Concatenate the arrays' rows, with each array padded to whole 64-bit words."""
    row_count = len(arrays[0])
    matrices = [array.reshape(row_count, math.prod(array.shape[1:])) for array in arrays]
    word_counts = [math.ceil(get_row_bytes([matrix]) / 8) for matrix in matrices]
    words = np.zeros((row_count, sum(word_counts)), np.uint64)
    start = 0
    for matrix, word_count in zip(matrices, word_counts, strict=True):
        words[:, start : start + word_count].view(matrix.dtype)[:, : matrix.shape[1]] = matrix
        start += word_count
    return words


@jit_compile
def _insert_keys(keys: Array, stored: Array, count: int, buckets: Array) -> tuple[Array, Array]:
    """Open addressing: `buckets` holds row indices of `stored`, to which new keys are appended."""
    indices, new_positions = np.empty(len(keys), np.intp), np.empty(len(keys), np.intp)
    initial_count, width, bucket_mask = count, keys.shape[1], len(buckets) - 1
    for row in range(len(keys)):
        digest = np.uint64(0)
        for word in range(width):
            digest = (digest ^ keys[row, word]) * HASH_MULTIPLIER
            digest ^= digest >> np.uint64(32)
        bucket = np.intp(digest * HASH_MULTIPLIER >> np.uint64(32)) & bucket_mask
        while buckets[bucket] != EMPTY_BUCKET:
            matched = 0
            while matched < width and stored[buckets[bucket], matched] == keys[row, matched]:
                matched += 1
            if matched == width:
                break
            bucket = (bucket + 1) & bucket_mask
        if buckets[bucket] == EMPTY_BUCKET:
            for word in range(width):
                stored[count, word] = keys[row, word]
            buckets[bucket], new_positions[count - initial_count] = count, row
            count += 1
        indices[row] = buckets[bucket]
    return indices, new_positions[: count - initial_count]
