"""The syntax tree. Nodes compare by identity, so an inlined `let` is shared and never copied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from .errors import SourceSpan
from .traversal import walk

CONNECTIVES = frozenset({"!", "&", "|", "->", "<->", "xor"})
FUTURE_OPERATORS = frozenset({"X", "WX", "F", "G", "U", "R", "W"})
PAST_OPERATORS = frozenset({"Y", "O", "H", "S"})
FORMULA_OPERATORS = CONNECTIVES | FUTURE_OPERATORS | PAST_OPERATORS
COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
# The arity of each function, or None if it is variadic.
FUNCTIONS = {"abs": 1, "sqrt": 1, "norm": 1, "dist": 2, "min": None, "max": None, "sum": None}
# The operator that combines the instances of each kind of comprehension.
AGGREGATES = {"all": "&", "any": "|", "sum": "sum", "min": "min", "max": "max"}

Groups = Mapping[str, Sequence[str]]  # each group's members


@dataclass(frozen=True, eq=False)
class Node:
    span: SourceSpan


@dataclass(frozen=True, eq=False)
class Number(Node):
    value: float
    is_rounded: bool = False  # written as an integer that a float cannot hold


@dataclass(frozen=True, eq=False)
class Boolean(Node):
    value: bool


@dataclass(frozen=True, eq=False)
class Text(Node):
    value: str


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str


@dataclass(frozen=True, eq=False)
class Signal(Node):
    name: str
    trace: Name


@dataclass(frozen=True, eq=False)
class Apply(Node):
    """An application of a canonical operator, a function, "negate", "tuple" or "index"."""

    operator: str
    operands: tuple[Node, ...]
    bounds: tuple[Node, ...] = ()


@dataclass(frozen=True, eq=False)
class Call(Apply):
    """A use of a `let` with parameters, whose name is `operator`. Expansion removes it."""


@dataclass(frozen=True)
class Range:
    """`for r, s in robots`. The variables are bound to distinct members."""

    variables: tuple[Name, ...]
    group: Name


@dataclass(frozen=True, eq=False)
class Comprehension(Apply):
    """`all(p for r in robots if r != s)`, as written. Expansion makes it an `Aggregate`."""

    ranges: tuple[Range, ...] = ()
    distinct: tuple[Name, ...] = ()  # the two sides of its `if`


@dataclass(frozen=True, eq=False)
class Aggregate(Apply):
    """An operator over a comprehension's instances. `members[i]` are those of `operands[i]`."""

    members: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True)
class Let:
    name: Name
    parameters: tuple[Name, ...]
    body: Node


@dataclass(frozen=True)
class Quantifier:
    kind: Literal["forall", "exists"]
    variable: Name  # a trace variable or a group


@dataclass(frozen=True)
class Document:
    """A parsed file before expansion. `clauses` maps source text to the body's conjuncts."""

    lets: tuple[Let, ...]
    prefix: tuple[Quantifier, ...]
    body: Node
    clauses: dict[str, Node]
    numeric_booleans: bool = False  # AutoHyper syntax, in which 1 is true and 0 is false


def get_operands(node: Node) -> tuple[Node, ...]:
    return node.operands if isinstance(node, Apply) else ()


def list_conjunct_nodes(root: Node, *, split_aggregates: bool) -> list[Node]:
    """Return the distinct conjuncts of `root`. `split_aggregates` also splits `all(...)`."""

    def get_conjuncts(node: Node) -> tuple[Node, ...]:
        if isinstance(node, Aggregate) and not split_aggregates:
            return ()
        return node.operands if isinstance(node, Apply) and node.operator == "&" else ()

    return [node for node in walk(root, get_conjuncts) if not get_conjuncts(node)]


def get_children(node: Node) -> tuple[Node, ...]:
    return node.operands + node.bounds if isinstance(node, Apply) else ()


def get_operator(node: Node) -> str:
    """Return the built-in operator or function at the root of `node`, or the empty string."""
    return node.operator if isinstance(node, Apply) and not isinstance(node, Call) else ""


def get_window(node: Apply) -> tuple[int, int] | None:
    bounds = [int(bound.value) for bound in node.bounds if isinstance(bound, Number)]
    return (bounds[0], bounds[1]) if len(bounds) == 2 else None


def is_logical(node: Node) -> bool:
    """Return True for a connective or a future operator. Automata treat other nodes as atoms."""
    return isinstance(node, Apply) and (
        node.operator in CONNECTIVES or node.operator in FUTURE_OPERATORS
    )
