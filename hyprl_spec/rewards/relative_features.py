"""Relative features: the differences between signals that a formula's atoms compare.

A network is slow to learn that only the difference of two positions matters. An atom such as
`dist(pos[a], pos[b])` identifies that difference, so it is added to the observation.
"""

from collections.abc import Iterator

from ..compiler.circuit import Wire
from ..compiler.features import ObservationFeature
from ..compiler.normal_form import get_subformulas
from ..compiler.semantics import Semantics
from ..language.syntax import COMPARISONS, Apply, Signal, get_operands
from ..language.traversal import walk

DIFFERENCE_SCALE = 8.0  # in signal units; a larger difference saturates, and only its sign remains
# The 2D offsets at Manhattan distance 1 or 2.
NEIGHBOR_OFFSETS = [(x, y) for x in range(-2, 3) for y in range(-2, 3) if 0 < abs(x) + abs(y) <= 2]
MAX_PAIRS = 64  # of traces; with more, pair features would dominate the observation


def build_relative_features(semantics: Semantics) -> list[ObservationFeature]:
    """Return the sign and the scaled value of one signal difference per trace and pair of traces.

    For 2D signals, also return the occupancy of the cells around each trace by the other traces.
    """
    features = []
    # By (trace, signal, other signal) and then other trace: its distance to each neighbor cell.
    cell_distances: dict[tuple[str, str, str], dict[str, list[Wire]]] = {}
    for pair in _select_signal_pairs(semantics):
        is_same_trace = pair[0].trace.name == pair[1].trace.name
        differences = _build_differences(semantics, *pair)
        wires = [
            wire.clamp_min(-1).clamp_max(1)
            for difference in differences
            for wire in (difference, difference / DIFFERENCE_SCALE)
        ]
        # Each of two traces observes the difference from its own side. No third trace does.
        for sign in (1,) if is_same_trace else (1, -1):
            left, right = pair[::sign]
            traces = (left.trace.name, right.trace.name)
            audience = None if is_same_trace else traces[:1]
            names = (left.name, right.name)
            signals = frozenset(zip(traces, names, strict=True))
            features += [
                ObservationFeature(
                    wire if sign > 0 else -wire, traces, (*names, index), signals, audience
                )
                for index, wire in enumerate(wires)
            ]
            if not is_same_trace and len(differences) == 2:
                distances = [
                    _build_chebyshev_distance(differences, (sign * x, sign * y))
                    for x, y in NEIGHBOR_OFFSETS
                ]
                cell_distances.setdefault((traces[0], *names), {})[traces[1]] = distances

    variables = semantics.spec.variables
    for (trace, name, other_name), others in cell_distances.items():
        index = variables.index(trace)
        rotated_variables = variables[index:] + variables[:index]
        ordered_traces = (trace, *(other for other in rotated_variables if other in others))
        # Occupancy is 1 if another trace is on the cell, and decreases to 0 at distance 1.
        min_distances = map(semantics.circuit.all, zip(*others.values(), strict=True))
        occupancies = ((-distance + 1).clamp_min(0) for distance in min_distances)
        signals = frozenset([(trace, name), *((other, other_name) for other in others)])
        features += [
            ObservationFeature(wire, ordered_traces, (name, other_name, cell), signals, (trace,))
            for cell, wire in zip(NEIGHBOR_OFFSETS, occupancies, strict=True)
        ]
    return features


def _select_signal_pairs(semantics: Semantics) -> list[tuple[Signal, Signal]]:
    """Return the first pair of compared signals for each trace, then for each pair of traces."""
    first_pairs: dict[frozenset[str], tuple[Signal, Signal]] = {}
    for left, right in _iterate_compared_signals(semantics):
        first_pairs.setdefault(frozenset((left.trace.name, right.trace.name)), (left, right))
    groups = semantics.spec.groups
    group_by_member = {member: name for name, members in groups.items() for member in members}
    within_trace, between_traces = [], []
    for traces, pair in first_pairs.items():
        if len(traces) == 1:
            within_trace.append(pair)
        # Pairs within a group are omitted, so that the observation size does not depend on it.
        elif len({group_by_member.get(trace, trace) for trace in traces}) > 1:
            between_traces.append(pair)
    return within_trace + between_traces if len(between_traces) <= MAX_PAIRS else within_trace


def _iterate_compared_signals(semantics: Semantics) -> Iterator[tuple[Signal, Signal]]:
    for clause in semantics.spec.clause_formulas.values():
        for atom in (child.atom for child in walk(clause, get_subformulas) if child.atom):
            for node in walk(atom, get_operands):
                match node:
                    case Apply(operator=operator, operands=(Signal() as left, Signal() as right)):
                        if operator in ("dist", "-", *COMPARISONS):
                            yield left, right


def _build_differences(semantics: Semantics, left: Signal, right: Signal) -> list[Wire]:
    if not semantics.types[left].width or semantics.types[left] != semantics.types[right]:
        return []
    vectors = (semantics.terms.build_term(signal) for signal in (left, right))
    return [a - b for a, b in zip(*vectors, strict=True)]


def _build_chebyshev_distance(differences: list[Wire], cell: tuple[int, int]) -> Wire:
    x, y = (abs(difference - offset) for difference, offset in zip(differences, cell, strict=True))
    return x.clamp_min(y)
