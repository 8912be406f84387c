"""Reads an agent's signals, infers their types, and converts their values to arrays."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from hyprl_spec import SpecError, normalize_text, suggest_name

from ...simulator import Array
from ..interfaces.attachment import AgentName, SignalReader

MAX_EXACT_INTEGER = 2.0**53  # a float64 represents every integer up to this
SMALL_ARRAY_SIZE = 16  # up to this size, a Python loop is faster than NumPy
SIGNAL_TYPES_BY_DTYPE_KIND: dict[str, type] = {
    "b": bool,
    "i": float,
    "u": float,
    "f": float,
    "U": str,
}


def read_signals(
    reader: SignalReader | None, env: Any, name: AgentName, observation: Any, info: Any
) -> Mapping[str, Any]:
    signals = reader(env, name, observation, info) if reader else info.get("signals", info)
    if type(signals) is not dict and not isinstance(signals, Mapping):
        raise ValueError(f"signals must return a dict by name, not {signals!r:.60}.")
    for key in signals:
        if isinstance(key, str) and not key.isascii():
            return _normalize_names(name, signals)
    return signals


def _normalize_names(name: AgentName, signals: Mapping[Any, Any]) -> dict[str, Any]:
    """Return `signals` by their names in NFC, as a parsed formula has them."""
    normalized: dict[str, Any] = {}
    for key, value in signals.items():
        signal_name = normalize_text(key) if isinstance(key, str) else key
        if signal_name in normalized:
            raise ValueError(
                f"{name!r} has two signals named '{signal_name}', in different Unicode forms. "
                "Rename one."
            )
        normalized[signal_name] = value
    return normalized


def infer_signal_types(
    formula_signals: Sequence[Any], initial_signals: Mapping[str, Any], has_reader: bool
) -> dict[str, type]:
    """Return the type of each signal to record, given one agent's signals at reset."""
    signal_types = {}
    for name, value in initial_signals.items():
        if signal_type := _infer_signal_type(value):
            signal_types[name] = signal_type
    for signal in formula_signals:
        variable = signal.trace.name
        if signal.name in initial_signals and signal.name not in signal_types:
            raise SpecError(
                f"the signal '{signal.name}' of '{variable}' is "
                f"{initial_signals[signal.name]!r:.60}. "
                "Give a number, a Boolean, a vector or a text.",
                signal.span,
            )
        if signal.name not in signal_types:
            source = "signals=" if has_reader else "its info, or by signals="
            raise SpecError(
                f"unknown signal '{signal.name}' of '{variable}'. "
                f"{suggest_name(signal.name, signal_types)} "
                f"Provide it at reset and at every step, in {source}.",
                signal.span,
            )
    if has_reader:
        return signal_types
    # An info's other entries need not be present at every step.
    return {signal.name: signal_types[signal.name] for signal in formula_signals}


def stack_signals(
    name: AgentName, signal_types: Mapping[str, type], rows: Sequence[Mapping[str, Any]]
) -> dict[str, Array]:
    """Return one array for each signal, given each sub-env's signals."""
    batches = {}
    for signal, signal_type in signal_types.items():
        values = []
        for row in rows:
            values.append(row.get(signal))
        batches[signal] = to_signal_array(name, signal, signal_type, values)
    return batches


def to_signal_array(name: AgentName, signal: str, signal_type: type, values: Any) -> Array:
    """Return a new array of `signal_type`, given one value for each sub-env."""
    try:
        batch = np.array(values)
    except ValueError:
        batch = np.array(None)
    if signal_type is float and batch.dtype.type is np.float32:  # it cannot hold a rounded integer
        return batch.astype(float)
    dtype_kind = batch.dtype.kind
    if signal_type is float and dtype_kind != "b" and _may_be_rounded(batch):
        for value in np.array(values, object).flat:
            if isinstance(value, Integral) and not _is_exact_as_float(int(value)):
                raise ValueError(
                    f"the signal '{signal}' of {name!r} is {value}, which a float cannot "
                    "hold exactly. Subtract an offset from it, or give it as text."
                )
    if SIGNAL_TYPES_BY_DTYPE_KIND.get(dtype_kind) is not signal_type and not (
        dtype_kind == "b" and signal_type is float
    ):
        raise ValueError(
            f"the signal '{signal}' of {name!r} is missing, or has changed its type or length "
            "since reset. Provide it with one type and length at every step, including the last."
        )
    return batch.astype(signal_type, copy=False)


def _is_exact_as_float(integer: int) -> bool:
    return integer.bit_length() <= 63 and float(integer) == integer


def _may_be_rounded(batch: Array) -> bool:
    if batch.dtype.kind == "f" and batch.itemsize < 8:
        return False  # NumPy gives large integers a wider type
    if batch.dtype.kind in "iuf":
        if batch.size <= SMALL_ARRAY_SIZE:
            return any(map(MAX_EXACT_INTEGER.__le__, map(abs, batch.ravel().tolist())))
        return bool((np.abs(batch, dtype=float) >= MAX_EXACT_INTEGER).any())
    return batch.dtype.kind == "O" and batch.ndim > 0


def _infer_signal_type(value: Any) -> type | None:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return float
    try:
        return SIGNAL_TYPES_BY_DTYPE_KIND.get(np.asarray(value).dtype.kind)
    except ValueError:
        return None
