"""Dynamic taint tracking: finds the arrays of a state on which a function's result depends."""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..world import State
from .limits import SearchLimitError, UnsearchableError

Sources = frozenset[str]

# Operations whose result has a shape that does not depend on the operands' values.
PROPAGATING_METHODS = {
    *("all", "any", "argmax", "argmin", "astype", "clip", "copy", "cumsum", "flatten", "max"),
    *("mean", "min", "prod", "ravel", "reshape", "round", "squeeze", "sum", "swapaxes", "take"),
    "transpose",
}
PROPAGATING_FUNCTIONS = {
    *PROPAGATING_METHODS,
    *("column_stack", "concatenate", "count_nonzero", "expand_dims", "hstack", "isin", "roll"),
    *("select", "sort", "stack", "take_along_axis", "vstack"),
}
# Attributes and functions that do not read an array's values.
METADATA_ATTRIBUTES = {"dtype", "ndim", "shape", "size"}
METADATA_FUNCTIONS = {"full_like", "ndim", "ones_like", "shape", "zeros_like"}


class DependencyError(Exception):
    """A computation may depend on the arrays named in `sources`."""

    def __init__(self, sources: Sources) -> None:
        super().__init__(f"a search traces the arrays {sorted(sources)}, and cannot read them here")
        self.sources = sources


class TracedArray(NDArrayOperatorsMixin):
    """An array whose values derive from the state arrays named in `sources`.

    It is not an ndarray, so its values are reachable only through the methods below. Each either
    returns a TracedArray or raises DependencyError. A plain result of a computation is therefore
    independent of the values of every traced input.
    """

    def __init__(self, values: Any, sources: Sources, leaked_sources: set[str]) -> None:
        self._values, self._sources = np.asarray(values), sources
        self._leaked_sources = leaked_sources  # records a DependencyError that the caller catches

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Make `isinstance(value, np.ndarray)` select the same branch as without tracing."""
        return np.ndarray

    def __getattr__(self, name: str) -> Any:
        if name in METADATA_ATTRIBUTES:
            return getattr(self._values, name)
        if name in PROPAGATING_METHODS:
            return partial(self._apply, getattr(self._values, name))
        if name == "T":
            return self._apply(self._values.transpose)
        return self._reject_read()

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        for part in index if isinstance(index, tuple) else [index]:
            is_traced_mask = type(part) is TracedArray and part.dtype == bool
            if is_traced_mask or (type(part) is list and find_sources(part)):
                self._reject_read(part)  # the result's shape could reveal the index's values
        return self._apply(operator.getitem, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._values[remove_tracing(index)] = remove_tracing(value)

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self._apply(self._values.copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at" and type(inputs[0]) is not TracedArray:
            self._reject_read(inputs)
        return self._apply(getattr(ufunc, method), *inputs, **options)

    def __array_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        name = function.__name__
        if name in PROPAGATING_FUNCTIONS or (name == "where" and len(arguments) == 3):
            return self._apply(function, *arguments, **options)
        if name in METADATA_FUNCTIONS and arguments and arguments[0] is self:
            return function(self._values, *arguments[1:], **options)
        return self._reject_read([arguments, options])

    def _apply(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        result = function(*remove_tracing(arguments), **remove_tracing(options))
        operands = _flatten([arguments, options])
        sources = self._sources | find_sources(operands)
        results = result if isinstance(result, tuple) else (result,)
        for output in results:
            if isinstance(output, np.ndarray) and any(output is operand for operand in operands):
                self._reject_read(operands)  # it was written into a plain array, as by `out=`
        traced = tuple(TracedArray(output, sources, self._leaked_sources) for output in results)
        return traced if isinstance(result, tuple) else traced[0]

    def _reject_read(self, *operands: Any, **options: Any) -> NoReturn:
        sources = self._sources | find_sources(operands)
        self._leaked_sources.update(sources)
        raise DependencyError(sources)

    __copy__ = __deepcopy__
    __array__ = __bool__ = __float__ = __index__ = __int__ = _reject_read


def call_traced(
    function: Callable[[State], Any], state: State, sources: Mapping[str, Sources]
) -> Any:
    """Return `function(state)`, with the arrays named in `sources` traced.

    Raise DependencyError if the function reads a traced array in a way that cannot be tracked.
    """
    if not sources:
        return function(state)
    leaked_sources: set[str] = set()
    traced_state: dict[str, Any] = dict(state)
    for name, array_sources in sources.items():
        traced_state[name] = TracedArray(state[name], array_sources, leaked_sources)
    try:
        result = function(traced_state)
    except (SearchLimitError, UnsearchableError):
        raise
    except Exception as error:
        # If the error is unrelated to tracing, it recurs when no array is traced.
        raise DependencyError(
            frozenset(leaked_sources or set().union(*sources.values()))
        ) from error
    if leaked_sources:
        raise DependencyError(frozenset(leaked_sources))
    return result


def find_sources(value: Any) -> Sources:
    """Return the sources of every TracedArray in nested dicts, lists and tuples."""
    traced = (item for item in _flatten(value) if type(item) is TracedArray)
    return frozenset[str]().union(*(array._sources for array in traced))


def remove_tracing(value: Any) -> Any:
    """Replace every TracedArray in nested dicts, lists and tuples with its values."""
    if type(value) is TracedArray:
        return value._values
    if isinstance(value, dict):
        return {key: remove_tracing(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(remove_tracing, value))
    return value


def _flatten(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _flatten(item)]
    return [value]
