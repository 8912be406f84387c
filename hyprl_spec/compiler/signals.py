"""Bind the signals of a formula to the arrays that an env or a trace provides."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..language.errors import SpecError, suggest_name
from ..language.normalization import find_key, normalize_text
from ..language.syntax import Signal
from ..language.type_check import TEXT, ValueType

Signals = Mapping[str, Mapping[str, ArrayLike]]  # trace variable, then signal name
SignalTypes = dict[tuple[str, str], ValueType]

EXACT_BITS = 53  # float64 represents all integers of up to this many bits exactly
INEXACT_INTEGER_HINT = "which a float cannot hold exactly. Subtract an offset, or use a larger unit"


def get_signal_values(signal: Signal, signals: Signals) -> NDArray[Any]:
    """Return the validated values of `signal`. The first axis is the batch or the steps."""
    name, trace = signal.name, signal.trace
    if (trace_key := find_key(signals, trace.name)) is None:
        message = f"there is no agent '{trace.name}'. {suggest_name(trace.name, signals)}"
        raise SpecError(message, trace.span)
    trace_signals = signals[trace_key]
    if (key := find_key(trace_signals, name)) is None:
        message = f"unknown signal '{name}' of '{trace.name}'. {suggest_name(name, trace_signals)}"
        raise SpecError(message, signal.span)
    try:
        values = _convert_to_array(trace_signals[key])
    except ValueError:
        message = (
            f"{name}[{trace.name}] has entries of different lengths. "
            "Use one length for all entries."
        )
        raise SpecError(message, signal.span) from None
    is_text = _is_text(values) and values.shape[1:] in ((), (1,))
    if not is_text and (integer := find_inexact_integer(trace_signals[key])):
        raise SpecError(f"{name}[{trace.name}] is {integer}, {INEXACT_INTEGER_HINT}.", signal.span)
    if not (values.dtype.kind in "biuf" or is_text) or not values.ndim or not values.size:
        raise SpecError(
            f"{name}[{trace.name}] must be an array of numbers, Booleans, vectors or text, "
            f"with one entry per batch element or step, not {trace_signals[key]!r:.60}.",
            signal.span,
        )
    return values


def _convert_to_array(raw_values: ArrayLike) -> NDArray[Any]:
    values = np.asarray(raw_values)
    if values.dtype.kind == "O" or (values.dtype.kind == "U" and values is not raw_values):
        return np.asarray(raw_values, object)  # NumPy would turn numbers among text into text
    return values


def _is_text(values: NDArray[Any]) -> bool:
    if values.dtype.kind == "O":
        return all(issubclass(kind, str) for kind in set(map(type, values.flat)))
    return values.dtype.kind in "UT"


def find_inexact_integer(raw_values: ArrayLike) -> int | None:
    """Return the first integer in `raw_values` that float64 cannot represent exactly, or None."""
    values = np.asarray(raw_values)
    if values.dtype.kind not in "iufO" or (values.dtype.kind == "f" and values is raw_values):
        return None
    if values.dtype.kind != "O":
        is_large = (values > 2**EXACT_BITS - 1) | (values < 1 - 2**EXACT_BITS)
        values = np.asarray(raw_values, object)[is_large] if is_large.any() else values[is_large]
    for value in values.flat:
        if isinstance(value, int | np.integer):
            significant_bits = f"{abs(int(value)):b}".rstrip("0")
            if len(significant_bits) > EXACT_BITS:
                return int(value)
    return None


def infer_type(values: NDArray[Any]) -> ValueType:
    if values.dtype.kind in "UTO":
        return TEXT
    return ValueType(values.size // len(values), may_be_boolean=values.dtype == bool)


def infer_signal_types(used_signals: Iterable[Signal], signals: Signals) -> SignalTypes:
    return {
        (signal.trace.name, signal.name): infer_type(get_signal_values(signal, signals))
        for signal in used_signals
    }


@lru_cache(maxsize=4096)
def hash_text(text: str) -> float:
    """Return a 53-bit hash of `text` as a float. The collision probability is about 1e-16."""
    encoded = normalize_text(text).encode(errors="surrogatepass")
    digest = hashlib.blake2b(encoded, digest_size=8).digest()
    return float(int.from_bytes(digest) >> (64 - EXACT_BITS))


@dataclass(frozen=True)
class InputBinding:
    """The input rows of a circuit that one signal is written to."""

    signal: Signal
    rows: slice
    is_text: bool

    def read_values(self, signals: Signals, count: int) -> NDArray[Any]:
        """Return the signal as a numeric array of rows x `count`."""
        values = get_signal_values(self.signal, signals)
        name = f"{self.signal.name}[{self.signal.trace.name}]"
        width = self.rows.stop - self.rows.start
        if len(values) != count or values.size != count * width:
            raise SpecError(
                f"{name} has shape {values.shape}, where "
                f"{(count, width) if width > 1 else (count,)} is needed: one entry per "
                "batch element or step, all of the same length.",
                self.signal.span,
            )
        if infer_type(values).is_text != self.is_text:
            message = f"{name} changes between text and numbers. Use one type at every step."
            raise SpecError(message, self.signal.span)
        if self.is_text:
            values = np.fromiter(map(hash_text, values.ravel().tolist()), float, count)
        return values.reshape(count, width).T
