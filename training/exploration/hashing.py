"""64-bit hashes of states and action histories, and a test of determinism that uses them."""

import numpy as np

from hyprl_envs import Array

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: Fibonacci hashing
TABLE_BITS = 20


class StateHasher:
    """Hashes the leading columns of joint observation vectors."""

    def __init__(self, columns: slice) -> None:
        self._columns = columns
        rng = np.random.default_rng(0)  # fixed, so that all runners agree
        self._weights = rng.integers(2**63, size=columns.stop, dtype=np.uint64) * 2 + 1

    def __call__(self, vectors: Array) -> Array:
        bits = vectors[..., self._columns].view(np.uint32)
        # A float's low bits are often all zero, so its exponent is mixed into them.
        hashes: Array = (bits ^ (bits >> 23)) @ self._weights
        return hashes


def extend_history_hashes(hashes: Array, flat_actions: Array) -> Array:
    """Return each episode's action-history hash after one more step."""
    for column in flat_actions.view(np.uint32).T:
        hashes = (hashes + column + 1) * HASH_MULTIPLIER
        hashes ^= hashes >> 32
    return hashes


class DeterminismTest:
    """`is_deterministic` holds until two episodes differ in their start or after equal actions."""

    def __init__(self) -> None:
        self.is_deterministic = True
        self._start_hash: int | None = None
        # A direct-mapped table from history hashes to outcomes, so that its memory is constant.
        self._keys = np.zeros(1 << TABLE_BITS, np.uint64)
        self._outcomes = np.zeros_like(self._keys)

    def add_observations(self, start_hashes: Array, history_hashes: Array, outcomes: Array) -> None:
        if start_hashes.size and self._start_hash is None:
            self._start_hash = int(start_hashes[0])
        slots = ((history_hashes * HASH_MULTIPLIER) >> (64 - TABLE_BITS)).astype(np.intp)
        conflicts_with_table = self._has_conflict(slots, history_hashes, outcomes)
        self._keys[slots] = history_hashes
        is_stored = self._keys[slots] == history_hashes
        self._outcomes[slots[is_stored]] = outcomes[is_stored]
        conflicts_within_batch = self._has_conflict(slots, history_hashes, outcomes)
        has_other_start = (start_hashes != self._start_hash).any()
        if has_other_start or conflicts_with_table or conflicts_within_batch:
            self.is_deterministic = False

    def _has_conflict(self, slots: Array, history_hashes: Array, outcomes: Array) -> bool:
        is_same_history = self._keys[slots] == history_hashes
        return bool((is_same_history & (self._outcomes[slots] != outcomes)).any())
