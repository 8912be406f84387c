"""Iterative post-order traversal of DAGs, which is not subject to the recursion limit."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)
Value = TypeVar("Value")


def fold(
    root: Item,
    get_children: Callable[[Item], Sequence[Item]],
    combine: Callable[[Item, list[Value]], Value],
    cache: dict[Item, Value] | None = None,
) -> Value:
    """Apply `combine(item, child_values)` once per item. `cache` memoizes across calls."""
    cache = {} if cache is None else cache
    stack: list[tuple[Item, Sequence[Item] | None]] = [(root, None)]
    while stack:
        item, children = stack.pop()
        if children is not None:
            cache[item] = combine(item, [cache[child] for child in children])
        elif item not in cache:
            children = get_children(item)
            stack.append((item, children))
            for child in reversed(children):
                if child not in cache:
                    stack.append((child, None))
    return cache[root]


def walk(root: Item, get_children: Callable[[Item], Sequence[Item]]) -> list[Item]:
    """Return the distinct items under `root`, in post-order."""
    visited: dict[Item, None] = {}
    fold(root, get_children, lambda item, children: None, visited)
    return list(visited)
