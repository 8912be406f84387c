"""Inline `let` definitions and expand comprehensions, leaving only signals of named traces."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, permutations, product

from .errors import SpecError
from .normalization import normalize_text
from .scopes import Scopes
from .syntax import (
    AGGREGATES,
    FORMULA_OPERATORS,
    Apply,
    Boolean,
    Call,
    Comprehension,
    Document,
    Groups,
    Name,
    Node,
    Number,
    Quantifier,
    Signal,
    get_children,
    get_operator,
)
from .templates import (
    IF_DISTINCT,
    TemplateInstantiator,
    Variable,
    build_aggregate,
    get_children_and_trace,
    rebuild_node,
)
from .traversal import fold, walk

MAX_TERMS = 2_000_000  # a few clauses over all pairs of 256 members use half of this


def expand_clauses(
    document: Document, quantifiers: Mapping[str, Quantifier], groups: Groups
) -> dict[str, Node]:
    """Return the clauses by name, without any `Name`, `Call` or `Comprehension` node."""
    scopes = Scopes(document, quantifiers, groups)
    _validate_term_count(document, scopes, groups)
    expander = _Expander(scopes, groups, document.numeric_booleans)
    for let in scopes.sorted_lets:
        expander.expanded_lets[let.name.name] = expander.expand_tree(let.body)
    return {name: expander.expand_tree(node) for name, node in document.clauses.items()}


class _Expander:
    def __init__(self, scopes: Scopes, groups: Groups, numeric_booleans: bool) -> None:
        self.expanded_lets: dict[str, Node] = {}
        self._scopes, self._groups, self._numeric_booleans = scopes, groups, numeric_booleans
        self._instantiator = TemplateInstantiator()
        self._variables: dict[Name, Variable] = {}

    def expand_tree(self, root: Node) -> Node:
        return fold(root, self._get_children, self._expand_node)

    def _get_children(self, node: Node) -> tuple[Node, ...]:
        return () if self._reorder_hyperqb_index(node) else get_children(node)

    def _expand_node(self, node: Node, children: list[Node]) -> Node:
        if isinstance(node, Name):
            return self._resolve_name(node)
        if isinstance(node, Signal):
            return Signal(node.span, node.name, self._resolve_trace(node.trace))
        if not isinstance(node, Apply):
            return node
        if isinstance(node, Call):
            parameters = map(self._get_variable, self._scopes.lets[node.operator].parameters)
            body = self.expanded_lets[node.operator]
            return self._instantiator.instantiate(body, list(parameters), [children])[0]
        for original, child in zip(node.operands, children, strict=False):
            if isinstance(original, Name) and type(child) is Name and node.operator != "index":
                raise SpecError(
                    f"'{original.name}' is a trace variable and has no value. "
                    f"Use one of its signals, as in 'pos[{original.name}]'.",
                    original.span,
                )
        if isinstance(node, Comprehension):
            return self._expand_comprehension(node, children[0])
        if self._numeric_booleans and node.operator in FORMULA_OPERATORS:
            children[: len(node.operands)] = map(
                _convert_to_boolean, children[: len(node.operands)]
            )
        return self._reorder_hyperqb_index(node) or rebuild_node(node, children)

    def _resolve_name(self, name: Name) -> Node:
        scopes = self._scopes
        if name in scopes.locals:
            return self._get_variable(scopes.locals[name])
        resolved = (
            self.expanded_lets.get(name.name)
            or scopes.traces.get(name.name)
            or scopes.parse_suffixed_signal(name)
        )
        if not resolved:
            raise scopes.make_unknown_name_error(name)
        return resolved

    def _resolve_trace(self, name: Name) -> Name:
        if name in self._scopes.locals:
            return self._get_variable(self._scopes.locals[name])
        if name.name not in self._scopes.traces:
            raise self._scopes.make_unbound_trace_error(name)
        declared_name = self._scopes.traces[name.name].name
        return name if declared_name == name.name else Name(name.span, declared_name)

    def _get_variable(self, declaration: Name) -> Variable:
        return self._variables.setdefault(declaration, Variable(declaration.span, declaration.name))

    def _reorder_hyperqb_index(self, node: Node) -> Node | None:
        """Return `PIN[A][2]` for HyperQB's `PIN[2][A]`, and None for any other node."""
        match node:
            case Apply(
                operator="index",
                operands=(
                    Apply(operator="index", operands=(Name() as name, Number() as index)) as inner,
                    Name() as trace,
                ),
            ) if trace.name in self._scopes.traces and trace not in self._scopes.locals:
                return rebuild_node(
                    inner, [Signal(name.span, name.name, self._resolve_trace(trace)), index]
                )
            case Apply(
                operator="index", operands=(Signal(), Name(name=name) as trajectory)
            ) if not (trajectory in self._scopes.locals or name in self._scopes.lets):
                message = f"'{name}' is not a component index, and trajectories are not supported."
                raise SpecError(message, trajectory.span)
        return None

    def _expand_comprehension(self, node: Comprehension, body: Node) -> Node:
        # Rewrite all(G p) over pairs as G(all(p)): one automaton instead of one per pair.
        is_invariant = node.operator == "all" and get_operator(body) == "G"
        if is_invariant and isinstance(body, Apply) and _count_variables(body) > 1:
            return replace(
                body, operands=(self._instantiate_comprehension(node, body.operands[0]),)
            )
        return self._instantiate_comprehension(node, body)

    def _instantiate_comprehension(self, node: Comprehension, body: Node) -> Node:
        variables = [self._get_variable(name) for loop in node.ranges for name in loop.variables]
        if node.distinct:
            body = Apply(node.span, IF_DISTINCT, (body, *map(self._resolve_name, node.distinct)))
            body = rebuild_node(body, list(body.operands))
        tuples_by_range = (
            permutations(self._groups[loop.group.name], len(loop.variables)) for loop in node.ranges
        )
        member_tuples = [tuple(chain(*choice)) for choice in product(*tuples_by_range)]
        choices = (
            [self._scopes.traces[normalize_text(name)] for name in members]
            for members in member_tuples
        )
        instances = self._instantiator.instantiate(body, variables, choices)
        return build_aggregate(
            Apply(node.span, AGGREGATES[node.operator], ()), instances, member_tuples
        )


def _count_variables(root: Node) -> int:
    return sum(isinstance(node, Variable) for node in walk(root, get_children_and_trace))


def _convert_to_boolean(node: Node) -> Node:
    if isinstance(node, Number) and node.value in (0, 1):
        return Boolean(node.span, bool(node.value))
    return node


def _validate_term_count(document: Document, scopes: Scopes, groups: Groups) -> None:
    """Raise `SpecError` if the expansion would exceed `MAX_TERMS`, before any node is copied."""
    sizes: dict[str, int] = {}
    total_size = 0

    def count_terms(node: Node, child_sizes: list[int]) -> int:
        size = 1 + sum(child_sizes)
        if isinstance(node, Call):
            size += sizes[node.operator]
        elif isinstance(node, Comprehension):
            for loop in node.ranges:
                instance_count = math.perm(len(groups[loop.group.name]), len(loop.variables))
                size = 1 + (size - 1) * instance_count
        if total_size + size > MAX_TERMS:
            raise SpecError(
                f"the expanded formula exceeds the limit of {MAX_TERMS:,} terms here. "
                "Range over fewer members at once, or nest fewer lets with parameters.",
                node.span,
            )
        return size

    for let in scopes.sorted_lets:
        sizes[let.name.name] = fold(let.body, get_children, count_terms)
        total_size += sizes[let.name.name]
    fold(document.body, get_children, count_terms)
