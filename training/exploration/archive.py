"""Go-Explore's archive: the graph of observed transitions, and trajectories back to its cells.

A shortest path may join parts of different episodes. It counts only once the env has replayed it.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from hyprl_envs import Array

from .action_sequences import POLICY_ACTION

MAX_EDGE_COUNT = 400_000  # above it the archive is cleared, which bounds memory and time
TARGET_COUNT = 128  # cells sampled for each of exploitation and coverage
MAX_DETOUR = 2  # steps by which a promising path to success may exceed the shortest
PROGRESS_INVERSE_TEMPERATURE = 20  # of a cell's sampling weight, until the first success
DELAY_DECAY = 0.5  # until then, the weight's factor for each step without progress
PROGRESS_LEVELS = 100
CELL_DTYPE = np.dtype(
    [("progress", float), ("visits", float), ("is_conclusive", bool), ("is_success", bool)]
)


class Archive:
    _cells: Array
    _edges: Array  # edges x (source, target)
    _edge_actions: Array

    def __init__(self, action_counts: Sequence[int]) -> None:
        self._action_counts = np.array(action_counts)
        self._start_hash: int | None = None
        self._clear()

    def __len__(self) -> int:
        return len(self._edges)

    def add_transitions(
        self, state_hashes: Array, actions: Array, next_state_hashes: Array, updates: Array
    ) -> None:
        """`updates` describes each next state, except that "visits" counts for the source."""
        if self._start_hash is None:
            self._start_hash = int(state_hashes[0])
        if len(self) > MAX_EDGE_COUNT:
            self._clear()
        hashes, inverse = np.unique([state_hashes, next_state_hashes], return_inverse=True)
        indices = self._cell_indices
        indices.setdefault(self._start_hash, 0)
        unique_indices = [indices.setdefault(key, len(indices)) for key in hashes.tolist()]
        sources, targets = np.array(unique_indices)[inverse]

        if len(indices) > len(self._cells):
            self._cells = np.concatenate([self._cells, np.zeros(len(indices), CELL_DTYPE)])
        np.maximum.at(self._cells["progress"], targets, updates["progress"])
        np.add.at(self._cells["visits"], sources, updates["visits"])
        for flag in ("is_conclusive", "is_success"):
            self._cells[flag][targets[updates[flag]]] = True

        edge_keys, first_indices = np.unique(sources << 32 | targets, return_index=True)
        new = first_indices[[key not in self._edge_keys for key in edge_keys.tolist()]]
        self._edge_keys.update(edge_keys.tolist())
        new_edges = np.column_stack([sources[new], targets[new]]).astype(np.int32)
        self._edges = np.concatenate([self._edges, new_edges])
        self._edge_actions = np.concatenate([self._edge_actions, actions[new].astype(np.int32)])

    def sample_return_trajectories(
        self, best_length: float, rng: np.random.Generator
    ) -> list[Array]:
        """Return paths to promising and to rarely visited cells, each with a random last action."""
        cells = self._cells[: len(self._cell_indices)]
        # An edge's weight is its index plus 1. The searches are unweighted.
        edge_ids = np.arange(1.0, len(self) + 1)
        graph = csr_array((edge_ids, tuple(self._edges.T)), (len(cells), len(cells)))
        depths, parents = dijkstra(graph, indices=0, return_predecessors=True, unweighted=True)
        goals = np.flatnonzero(cells["is_success"] & np.isfinite(depths))
        shortest_length = depths[goals].min(initial=np.inf)
        candidates = np.flatnonzero(~cells["is_conclusive"] & (depths < shortest_length - 1))
        if not candidates.size:
            return []

        progress, novelty = cells["progress"][candidates], 1 / (1 + cells["visits"][candidates])
        levels = (progress * PROGRESS_LEVELS).round().astype(int)
        if goals.size:
            goal_distances = dijkstra(graph.T, indices=goals, min_only=True, unweighted=True)
            values = (depths + goal_distances)[candidates] <= shortest_length + MAX_DETOUR
        else:
            min_depth_by_level = np.full(PROGRESS_LEVELS + 1, np.inf)
            np.minimum.at(min_depth_by_level, levels, depths[candidates])
            delays = (depths[candidates] - min_depth_by_level[levels]).astype(int)
            values = np.exp(PROGRESS_INVERSE_TEMPERATURE * (progress - progress.max()))
            values *= DELAY_DECAY**delays
        # Shallow cells are cheap to return to, and no progress level may dominate the sample.
        coverage = novelty / (1 + depths[candidates]) ** 2
        coverage /= np.sqrt(np.bincount(levels, coverage))[levels]
        targets = np.concatenate(
            [
                rng.choice(candidates, TARGET_COUNT, p=weights / weights.sum())
                for weights in (values * np.sqrt(novelty), coverage)
            ]
        )
        np.add.at(cells["visits"], targets, 1)
        if shortest_length < best_length:
            targets = np.append(targets, [goals[depths[goals].argmin()]] * (TARGET_COUNT // 8))
        return self._build_trajectories(targets, graph, depths[targets].astype(int), parents, rng)

    def _build_trajectories(
        self,
        targets: Array,
        graph: csr_array,
        depths: Array,
        parents: Array,
        rng: np.random.Generator,
    ) -> list[Array]:
        count, action_size, max_depth = len(targets), len(self._action_counts), depths.max()
        paths, cells = np.zeros((count, max_depth + 1), int), targets
        for distance in range(max_depth):  # from the targets back to the start
            (unfinished,) = np.nonzero(depths > distance)
            paths[unfinished, depths[unfinished] - distance] = cells[unfinished]
            cells = np.maximum(parents[cells], 0)
        actions = np.zeros((*paths.shape, action_size), np.int32)
        rows, steps = np.nonzero(np.arange(max_depth) < depths[:, None])
        if rows.size:
            edge_indices = graph[paths[rows, steps], paths[rows, steps + 1]].astype(int) - 1
            actions[rows, steps] = self._edge_actions[edge_indices]
        random_actions = rng.integers(self._action_counts, size=(count, action_size))
        # In half of the trajectories only one component is random, and the policy sets the rest.
        is_other_component = np.arange(action_size) != rng.integers(action_size, size=(count, 1))
        is_policy_action = is_other_component & (rng.random((count, 1)) < 0.5)
        actions[np.arange(count), depths] = np.where(
            is_policy_action, POLICY_ACTION, random_actions
        )
        return [row[: depth + 1] for row, depth in zip(actions, depths.tolist(), strict=True)]

    def _clear(self) -> None:
        self._cell_indices: dict[int, int] = {}  # by state hash
        self._cells = np.zeros(0, CELL_DTYPE)
        self._edge_keys: set[int] = set()
        self._edges = np.zeros((0, 2), np.int32)
        self._edge_actions = np.zeros((0, len(self._action_counts)), np.int32)
