"""Attribute the failure of a clause to members of a group."""

import math
from collections import defaultdict
from dataclasses import replace

from ..language.syntax import (
    FUTURE_OPERATORS,
    PAST_OPERATORS,
    Aggregate,
    Apply,
    Node,
    get_operands,
    list_conjunct_nodes,
)
from ..language.traversal import fold, walk
from .circuit import Wire
from .semantics import Semantics

# Whether an operator increases (1) or decreases (-1) in its first and later operands.
MONOTONICITY = {
    **dict.fromkeys(
        [*FUTURE_OPERATORS, *PAST_OPERATORS, "&", "|", "+", "sum", "min", "max"], (1, 1)
    ),
    **dict.fromkeys(["->", "<", "<="], (-1, 1)),
    **dict.fromkeys(["-", ">", ">="], (1, -1)),
    **dict.fromkeys(["!", "negate"], (-1, -1)),
}


def build_violating_agents(semantics: Semantics) -> dict[tuple[str, str], Wire]:
    """Return, for each (clause, member) pair, whether that member causes the clause to fail."""
    violations: defaultdict[tuple[str, str], list[Wire]] = defaultdict(list)
    for clause, tree in semantics.spec.clause_trees.items():
        for conjunct in list_conjunct_nodes(tree, split_aggregates=False):
            for aggregate, polarity in _find_aggregates(conjunct):
                if semantics.types[aggregate].temporal:
                    wires = _attribute_temporal_failure(semantics, conjunct, aggregate)
                else:
                    wires = _attribute_state_failure(semantics, conjunct, aggregate, polarity)
                for member, wire in wires.items():
                    violations[clause, member].append(wire)
    return {key: semantics.circuit.any(wires) for key, wires in violations.items()}


def _get_operands_above_aggregates(node: Node) -> tuple[Node, ...]:
    return () if isinstance(node, Aggregate) else get_operands(node)


def _find_aggregates(root: Node) -> list[tuple[Aggregate, int]]:
    """Return the outermost aggregates with their polarity in `root`: 1, -1, or 0 for mixed."""

    def get_signed_children(item: tuple[Node, int]) -> list[tuple[Node, int]]:
        node, polarity = item
        first, later = (
            MONOTONICITY.get(node.operator, (0, 0)) if isinstance(node, Apply) else (0, 0)
        )
        children = _get_operands_above_aggregates(node)
        return [
            (child, polarity * (later if index else first)) for index, child in enumerate(children)
        ]

    return [
        (node, polarity)
        for node, polarity in walk((root, 1), get_signed_children)
        if isinstance(node, Aggregate)
    ]


def _group_instances_by_member(aggregate: Aggregate) -> dict[str, list[Node]]:
    instances: defaultdict[str, list[Node]] = defaultdict(list)
    for instance, members in zip(aggregate.operands, aggregate.members, strict=True):
        for member in members:
            instances[member].append(instance)
    return instances


def _attribute_temporal_failure(
    semantics: Semantics, root: Node, aggregate: Aggregate
) -> dict[str, Wire]:
    """Select each member for which `root` fails, and also fails on its instances alone."""

    def build_failure_wires(instances: list[Node]) -> tuple[Wire, Wire]:
        def substitute_instances(node: Node, children: list[Node]) -> Node:
            if node is aggregate:
                return replace(aggregate, operands=tuple(instances))
            if isinstance(node, Apply) and children and children != list(node.operands):
                return replace(node, operands=tuple(children))
            return node

        formula = semantics.spec.formulas.normalize(
            fold(root, _get_operands_above_aggregates, substitute_instances)
        )
        verdict = semantics.build_verdict(formula, root.span)
        return ~verdict.satisfied, ~verdict.is_satisfiable

    fails, is_violated = build_failure_wires(list(aggregate.operands))
    # If `root` is violated, a member whose own instances are only pending is not responsible.
    wires = {}
    for member, instances in _group_instances_by_member(aggregate).items():
        fails_alone, is_violated_alone = build_failure_wires(instances)
        wires[member] = fails & is_violated.select(is_violated_alone, fails_alone)
    return wires


def _attribute_state_failure(
    semantics: Semantics, root: Node, aggregate: Aggregate, polarity: int
) -> dict[str, Wire]:
    """Select the violators at the violating step, or else at the step with the fewest."""
    circuit = semantics.circuit
    verdict = semantics.build_verdict(semantics.spec.formulas.normalize(root), root.span)
    member_violations = {
        member: circuit.any(
            _build_instance_violation(semantics, aggregate, instance, polarity)
            for instance in instances
        )
        for member, instances in _group_instances_by_member(aggregate).items()
    }
    violator_count = circuit.sum(violation.select(1, 0) for violation in member_violations.values())
    # Ignore steps without a violating member.
    violator_count = violator_count.select(violator_count, math.inf)
    is_minimum = ~(violator_count > -(-violator_count).running_max())
    is_recorded = verdict.is_satisfiable.delay(math.inf) & (~verdict.is_satisfiable | is_minimum)
    wires = {}
    for member, violation in member_violations.items():
        register = circuit.add_register(-math.inf)
        register.next = is_recorded.select(violation, register)
        wires[member] = register.next & ~verdict.satisfied
    return wires


def _build_instance_violation(
    semantics: Semantics, aggregate: Aggregate, instance: Node, polarity: int
) -> Wire:
    terms, value_type = semantics.terms, semantics.types[instance]
    if value_type.width != 1:
        return semantics.circuit.true
    if value_type.may_be_boolean:
        truth = terms.build_atom(instance).truth
        is_true_expected = polarity > 0 if polarity else aggregate.operator in ("&", "min")
        return ~truth if is_true_expected else truth
    (value,), (aggregate_value,) = terms.build_term(instance), terms.build_term(aggregate)
    if aggregate.operator == ("min" if polarity > 0 else "max"):
        return ~(abs(value - aggregate_value) > 0)
    return value > 0 if aggregate.operator == "sum" and polarity < 0 else semantics.circuit.true
