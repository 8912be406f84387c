"""Stores the successor distributions of the transitions that have more than one successor."""

import numpy as np

from ..finite import ColumnTable, SearchBudget, find_unique_rows
from ..world import Array

EXPANSION_BYTES_PER_BRANCH = 96  # the arrays that `expand` and its callers allocate


class SuccessorDistributions:
    """A distribution is a list of branches: nodes with probabilities.

    The target of a transition is a node, or the negative index -1, -2, ... of a distribution.
    """

    def __init__(self, budget: SearchBudget) -> None:
        self._budget = budget
        self._distributions, self._branches = ColumnTable(budget), ColumnTable(budget)

    @property
    def branch_count(self) -> int:
        return len(self._branches)

    def add(self, origins: Array, nodes: Array, probabilities: Array) -> Array:
        """Return the targets of consecutive transitions, given all their outcomes in order."""
        if len(origins) == origins[-1] - origins[0] + 1:
            return nodes
        branch_indices, positions = find_unique_rows([origins, nodes], self._budget)
        origins, nodes = origins[positions] - origins[0], nodes[positions]
        probabilities = np.bincount(branch_indices, probabilities)
        sizes = np.bincount(origins)
        targets: Array = nodes[sizes.cumsum() - 1]
        is_stochastic = sizes > 1
        is_stored, sizes = is_stochastic[origins], sizes[is_stochastic]
        targets[is_stochastic] = ~(len(self._distributions) + np.arange(len(sizes)))
        starts = len(self._branches) + sizes.cumsum() - sizes
        self._distributions.append({"start": starts, "size": sizes})
        self._branches.append({"node": nodes[is_stored], "probability": probabilities[is_stored]})
        return targets

    def expand(self, targets: Array) -> tuple[Array, Array, Array]:
        """Return, for each successor, its position in `targets`, its node and its probability."""
        distributions = self._distributions.take(~targets[targets < 0])
        sizes = distributions["size"]
        successor_counts = np.ones(len(targets), int)
        successor_counts[targets < 0] = sizes
        self._budget.check_memory_limit(EXPANSION_BYTES_PER_BRANCH * int(successor_counts.sum()))
        positions = np.arange(len(targets)).repeat(successor_counts)
        nodes, probabilities = targets[positions], np.ones(len(positions))
        offsets = (distributions["start"] - sizes.cumsum() + sizes).repeat(sizes)
        branches = self._branches.take(offsets + np.arange(len(offsets)))
        is_branch = nodes < 0
        nodes[is_branch], probabilities[is_branch] = branches["node"], branches["probability"]
        return positions, nodes, probabilities

    def append_expectations(self, node_values: Array) -> Array:
        """Return the nodes' values and then the distributions', so that a target indexes them."""
        if not self._distributions:
            return node_values
        weighted = node_values[self._branches["node"]] * self._branches["probability"]
        expectations = np.add.reduceat(weighted, self._distributions["start"])
        return np.concatenate([node_values, expectations[::-1]])
