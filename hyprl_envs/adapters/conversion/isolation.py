"""Runs a user's `signals` function with access to nothing but the observation and constants.

The env, the info and every object that the function refers to are replaced by `Unknown`, which
propagates through arithmetic and indexing. A signal that still has a value does not depend on them.
"""

import builtins
import copy
from collections.abc import Callable
from contextlib import suppress
from dis import get_instructions
from enum import Enum
from functools import partial
from numbers import Number
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, NoReturn

import numpy as np

CONSTANT_TYPES = (NoneType, Number, str, bytes, slice, range, Enum, np.generic, type, ModuleType)
PROPAGATING_METHODS = [
    *("call", "getitem", "array_ufunc", "array_function", "neg", "pos", "abs", "invert", "round"),
    *("eq", "ne", "lt", "le", "gt", "ge"),
    *(
        prefix + operator
        for operator in [
            "add",
            "sub",
            "mul",
            "matmul",
            "truediv",
            "floordiv",
            "mod",
            "divmod",
            "pow",
            "and",
            "or",
            "xor",
        ]
        for prefix in ("", "r")
    ),
]
CONCRETIZING_METHODS = [
    "bool",
    "float",
    "int",
    "index",
    "len",
    "iter",
    "contains",
    "hash",
    "array",
    "str",
    "format",
]
# These must return a concrete value, so they can only propagate `Unknown` if they are replaced.
CONCRETIZING_BUILTINS = [
    "bool",
    "float",
    "int",
    "str",
    "len",
    "tuple",
    "list",
    "min",
    "max",
    "sum",
    "any",
    "all",
]


class ConcretizationError(BaseException):
    """The function needs the value of an `Unknown`. A user's `except Exception` cannot hide it."""


class Unknown:
    """A value that is not computable from the observation."""

    def __getattr__(self, name: str) -> "Unknown":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def _propagate(self, *args: Any, **kwargs: Any) -> "Unknown":
        return self

    def _reject_concretization(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ConcretizationError


for _name in PROPAGATING_METHODS:
    setattr(Unknown, f"__{_name}__", Unknown._propagate)
for _name in CONCRETIZING_METHODS:
    setattr(Unknown, f"__{_name}__", Unknown._reject_concretization)


def isolate_function(function: Callable[..., Any], *, replace_builtins: bool) -> Any:
    """Return a copy of `function` with copies of its plain data, and `Unknown` for all else.

    With `replace_builtins`, a call such as `float(info["x"])` gives `Unknown` and does not raise.
    """
    if not isinstance(function, FunctionType | MethodType | partial):
        function = MethodType(type(function).__call__, function)
    return _Isolator(replace_builtins).isolate(function)


class _Isolator:
    def __init__(self, replace_builtins: bool) -> None:
        self._builtins = {
            name: partial(_call_if_known, getattr(builtins, name))
            for name in (CONCRETIZING_BUILTINS if replace_builtins else ())
        }
        self._copies: dict[int, Any] = {}  # by the id of the original
        self._module_globals: dict[str, Any] | None = None  # of the outermost function

    def isolate(self, value: Any) -> Any:
        if id(value) not in self._copies:
            self._copies[id(value)] = Unknown()  # for a reference cycle
            self._copies[id(value)] = self._copy_value(value)
        return self._copies[id(value)]

    def _copy_value(self, value: Any) -> Any:
        if isinstance(value, CONSTANT_TYPES):
            return value
        if isinstance(value, np.ndarray) and value.dtype != object:
            return value.copy()
        if type(value) in (set, frozenset):
            return copy.copy(value)
        if type(value) in (list, tuple):
            return type(value)(map(self.isolate, value))
        if type(value) is dict:
            return {key: self.isolate(item) for key, item in value.items()}
        if isinstance(value, partial):
            arguments = map(self.isolate, value.args)
            return partial(self.isolate(value.func), *arguments, **self._copy_value(value.keywords))
        if isinstance(value, MethodType):
            return MethodType(self.isolate(value.__func__), self.isolate(value.__self__))
        if isinstance(value, FunctionType):
            if self._module_globals is None:
                self._module_globals = value.__globals__
            is_imported = value.__globals__ is not self._module_globals
            return value if is_imported else self._copy_function(value)
        return value if _is_compiled_function(value) else Unknown()

    def _copy_function(self, function: FunctionType) -> FunctionType:
        # cloudpickle serializes a function of __main__ by value.
        namespace = {"__name__": "__main__", "__builtins__": builtins, **self._builtins}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        isolated = FunctionType(function.__code__, namespace, closure=cells)
        self._copies[id(function)] = isolated  # it may call itself
        for name in _find_global_names(function.__code__) & function.__globals__.keys():
            namespace[name] = self.isolate(function.__globals__[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # the variable is not assigned yet
                cell.cell_contents = self.isolate(original.cell_contents)
        isolated.__defaults__ = self.isolate(function.__defaults__)
        isolated.__kwdefaults__ = self.isolate(function.__kwdefaults__)
        return isolated


def _is_compiled_function(value: Any) -> bool:
    """Return True for a library's compiled function, such as `math.hypot` or `np.abs`."""
    owner = getattr(value, "__self__", None)
    is_unbound = owner is None or isinstance(owner, ModuleType)
    return callable(value) and is_unbound and not isinstance(type(value).__call__, FunctionType)


def _find_global_names(code: CodeType) -> set[str]:
    names = {op.argval for op in get_instructions(code) if op.opname == "LOAD_GLOBAL"}
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return names.union(*map(_find_global_names, nested))


def _call_if_known(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if any(isinstance(argument, Unknown) for argument in args):
        return Unknown()
    return function(*args, **kwargs)
