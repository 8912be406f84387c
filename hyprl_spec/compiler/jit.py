"""Numba compilation with an optional disk cache."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def jit_compile(function: Function) -> Function:
    """Apply `numba.njit`, with a disk cache if the install or home directory is writable."""
    from numba import njit  # slow to import, and not needed for parsing

    options: dict[str, Any] = {"error_model": "numpy", "nogil": True}
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # no writable cache directory
        return cast(Function, njit(**options)(function))
