"""Validates the options of worlds. Each function returns the normalized value."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

from hyprl_spec import suggest_name

MAX_HORIZON = 1_000_000
MAX_SIDE = 2048  # of a grid, in cells


def validate_integer(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be an integer from {low} to {high:,}, not {value!r}.")
    return int(value)


def validate_horizon(value: Any) -> int:
    return validate_integer("horizon", value, 1, MAX_HORIZON)


def validate_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"unknown {name} {value!r}. {suggest_name(str(value), choices)}")
    return value.lower()
