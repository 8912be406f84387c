"""Substitution: instantiate a `let` with arguments, or a comprehension's body with members."""

from collections.abc import Iterable, Sequence

from .errors import SpecError
from .syntax import Aggregate, Apply, Boolean, Name, Node, Number, Signal, get_children
from .traversal import fold

MAX_BOUND = 10_000
# Commutative operators. Mirrored applications are interned as one node.
COMMUTATIVE_OPERATORS = frozenset(
    {"dist", "==", "!=", "+", "*", "&", "|", "<->", "xor", "min", "max"}
)
IF_DISTINCT = "if"  # a pseudo-operator over an instance and two unresolved traces


class Variable(Name):
    """A `let` parameter or a comprehension variable, before substitution."""


class TemplateInstantiator:
    """Interns the nodes that it creates, so that common subexpressions are computed once."""

    def __init__(self) -> None:
        self._interned: dict[tuple[object, ...], Node] = {}

    def instantiate(
        self, root: Node, variables: Sequence[Variable], choices: Iterable[Sequence[Node]]
    ) -> list[Node]:
        """Return one copy of `root` for each tuple of values for `variables` in `choices`."""
        is_dependent: dict[Node, bool] = dict.fromkeys(variables, True)
        fold(root, get_children_and_trace, lambda node, children: any(children), is_dependent)
        dependent_nodes = [
            (node, get_children_and_trace(node))
            for node, has_variable in is_dependent.items()
            if has_variable and not isinstance(node, Variable)
        ]
        copies = []
        for values in choices:
            substitution: dict[Node, Node] = dict(zip(variables, values, strict=True))
            for node, children in dependent_nodes:
                substitution[node] = self._intern_copy(
                    node, [substitution.get(child, child) for child in children]
                )
            copies.append(substitution.get(root, root))
        return copies

    def _intern_copy(self, node: Node, children: list[Node]) -> Node:
        if isinstance(node, Signal):
            key: tuple[object, ...] = (Signal, node.name, children[0])
        elif isinstance(node, Aggregate):
            key = (node.members, node.operator, *children)
        else:
            assert isinstance(node, Apply)
            is_swapped = (
                len(children) == 2
                and node.operator in COMMUTATIVE_OPERATORS
                and id(children[0]) > id(children[1])
            )
            key = (node.operator, *(children[::-1] if is_swapped else children))
        if key not in self._interned:
            self._interned[key] = rebuild_node(node, children)
        return self._interned[key]


def get_children_and_trace(node: Node) -> tuple[Node, ...]:
    return (node.trace,) if isinstance(node, Signal) else get_children(node)


def rebuild_node(node: Node, children: list[Node]) -> Node:
    """Return a copy of `node` with new `children`, and validate those that are resolved."""
    if isinstance(node, Signal):
        return Signal(node.span, node.name, _require_trace(children[0]))
    assert isinstance(node, Apply)
    if isinstance(node, Aggregate):
        return build_aggregate(node, children, node.members)
    operand_count = len(node.operands)
    if node.bounds:
        _validate_bounds(node, children[operand_count:])
    if node.operator == "index":
        return _build_index_node(node, *children)
    if node.operator == IF_DISTINCT:
        for side in children[1:]:
            _require_trace(side)
    return Apply(
        node.span, node.operator, tuple(children[:operand_count]), tuple(children[operand_count:])
    )


def build_aggregate(node: Apply, instances: list[Node], members: Sequence[tuple[str, ...]]) -> Node:
    """Return the operator of `node` over `instances`, without those that the `if` excludes."""
    kept_instances = []
    for instance, instance_members in zip(instances, members, strict=True):
        if isinstance(instance, Apply) and instance.operator == IF_DISTINCT:
            body, left, right = instance.operands
            if left is right:
                continue
            if not (isinstance(left, Variable) or isinstance(right, Variable)):
                instance = body
        kept_instances.append((instance, instance_members))
    if kept_instances:
        operands, kept_members = zip(*kept_instances, strict=True)
        return Aggregate(node.span, node.operator, operands, (), kept_members)
    if node.operator in ("min", "max"):
        message = f"'{node.operator}' has an empty range here. Add members to the group."
        raise SpecError(message, node.span)
    is_sum = node.operator == "sum"
    return Number(node.span, 0.0) if is_sum else Boolean(node.span, node.operator == "&")


def _require_trace(node: Node) -> Name:
    if not isinstance(node, Name):
        message = "this is a value, where a trace is needed. Pass a trace variable."
        raise SpecError(f"{message} (For a component of a parameter, write '(v)[i]'.)", node.span)
    return node


def _build_index_node(node: Apply, vector: Node, index: Node) -> Node:
    if isinstance(index, Name) and not isinstance(index, Variable):
        message = f"'{index.name}' is a trace, where a component index is needed."
        raise SpecError(message, node.span)
    if not (isinstance(index, Variable) or _is_non_negative_integer(index)):
        raise SpecError("an index must be a non-negative integer.", node.span)
    return Apply(node.span, "index", (vector, index))


def _validate_bounds(node: Apply, bounds: list[Node]) -> None:
    values = []
    for original, bound in zip(node.bounds, bounds, strict=True):
        if isinstance(bound, Variable):
            continue
        if not (isinstance(bound, Number) and _is_non_negative_integer(bound)):
            raise SpecError("a bound must be a non-negative integer.", original.span)
        if bound.value > MAX_BOUND:
            message = (
                f"the bound {bound.value:,.0f} exceeds the limit of {MAX_BOUND:,}. "
                "Compare a clock signal instead."
            )
            raise SpecError(message, original.span)
        values.append(bound.value)
    if values != sorted(values):
        raise SpecError("the lower bound exceeds the upper bound. Swap them.", node.span)


def _is_non_negative_integer(node: Node) -> bool:
    return isinstance(node, Number) and node.value.is_integer() and node.value >= 0
