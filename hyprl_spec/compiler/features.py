"""Observation features derived from a formula, and the agents that may observe them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..language.syntax import Groups, Node, Signal, get_children
from ..language.traversal import fold
from .circuit import Wire
from .normal_form import Formula, get_subformulas


@dataclass(frozen=True)
class ObservationFeature:
    """A circuit output that an agent may observe if it may observe all of `traces`.

    Features with equal `shape` differ only in their traces.
    """

    wire: Wire
    traces: tuple[str, ...]
    shape: Hashable
    signals: frozenset[tuple[str, str]]  # the (trace, name) pairs that it is computed from
    audience: Collection[str] | None = None  # if not None, only these agents observe it
    requires_history: bool = False  # a policy without this feature needs recurrent state

    def __reduce__(self) -> tuple[Any, ...]:
        # The wire is not needed after compilation.
        fields = (self.traces, self.shape, self.signals, self.audience, self.requires_history)
        return ObservationFeature, (None, *fields)


def build_automaton_features(
    bits: Mapping[Formula, list[Wire]], history_dependent: Collection[Formula], groups: Groups
) -> list[ObservationFeature]:
    """Return one 0/1 feature for each state bit of each formula."""
    features = []
    for formula, formula_bits in bits.items():
        if not formula_bits:
            continue
        traces, shape, signals = _compute_structure(formula)
        requires_history = formula in history_dependent
        for index, bit in enumerate(formula_bits):
            features.append(
                ObservationFeature(
                    bit.select(1, 0), traces, (shape, index), signals, None, requires_history
                )
            )
    return _restrict_pair_features(features, groups) if groups else features


def _restrict_pair_features(
    features: list[ObservationFeature], groups: Groups
) -> list[ObservationFeature]:
    """Restrict each per-pair feature to the two members, and hide features of larger tuples.

    An observation's size is then at most linear in the group size.
    """
    group_by_member = {member: name for name, members in groups.items() for member in members}
    traces_by_shape: defaultdict[Hashable, set[tuple[str, ...]]] = defaultdict(set)
    for feature in features:
        traces_by_shape[feature.shape].add(feature.traces)
    restricted = []
    for feature in features:
        members = tuple(trace for trace in feature.traces if trace in group_by_member)
        if len(members) < 2 or len(traces_by_shape[feature.shape]) < 2:
            restricted.append(feature)
        elif len(members) > 2:
            restricted.append(replace(feature, audience=()))
        else:
            swap = dict(zip(members, members[::-1], strict=True))
            mirror = tuple(swap.get(trace, trace) for trace in feature.traces)
            if (
                len({*map(group_by_member.get, members)}) > 1
                or mirror in traces_by_shape[feature.shape]
            ):
                restricted.append(replace(feature, audience=members))
            else:  # A symmetric formula exists once per pair, so add its mirror image.
                restricted.append(replace(feature, audience=members[:1]))
                restricted.append(replace(feature, traces=mirror, audience=members[1:]))
    return restricted


def _compute_structure(formula: Formula) -> tuple[tuple[str, ...], int, frozenset[tuple[str, str]]]:
    """Return the traces in order of mention, a hash with traces replaced by ranks, and signals."""
    ranks: dict[str, int] = {}
    term_hashes: dict[Node, int] = {}

    def hash_term(node: Node, child_hashes: list[int]) -> int:
        if isinstance(node, Signal):
            return hash((node.name, ranks.setdefault(node.trace.name, len(ranks))))
        return hash(
            (str(getattr(node, "operator", None) or getattr(node, "value", "")), *child_hashes)
        )

    def hash_formula(subformula: Formula, child_hashes: list[int]) -> int:
        atom = subformula.atom and fold(subformula.atom, get_children, hash_term, term_hashes)
        return hash(
            (
                subformula.kind,
                subformula.strong,
                subformula.window,
                subformula.negated,
                atom,
                *child_hashes,
            )
        )

    shape = fold(formula, get_subformulas, hash_formula)
    signals = frozenset(
        (node.trace.name, node.name) for node in term_hashes if isinstance(node, Signal)
    )
    return tuple(ranks), shape, signals
