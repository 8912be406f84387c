"""Connected components of grid maps, for sampling starts and reachable goals."""

from typing import NamedTuple

import numpy as np

from hyprl_spec.compiler import jit_compile

from ..world import Array
from .grid import MOVES, Grid

UNVISITED = -1
MOVE_COUNT = len(MOVES)


class ConnectedComponents(NamedTuple):
    """The connected components of a batch of maps. The first axis of each array is the map.

    An isolated cell belongs to no component, because no goal is reachable from it.
    """

    cells: Array  # the cells of all components, concatenated
    offsets: Array  # for each cell, the index in `cells` at which its component starts
    sizes: Array  # for each cell, the size of its component, or 0
    cell_counts: Array  # the total size of the map's components

    @classmethod
    def from_walls(cls, grid: Grid, walls: Array) -> "ConnectedComponents":
        """Find the components of `walls`, which has shape (maps, cells of `grid`)."""
        return cls(*_find_components(grid.neighbours, walls))

    @classmethod
    def from_grid(cls, grid: Grid, agent_count: int) -> "ConnectedComponents":
        """Find the components of `grid`. Raise ValueError if `agent_count` agents do not fit."""
        components = cls.from_walls(grid, grid.walls.reshape(1, -1))
        cell_count = components.cell_counts[0]
        if agent_count > cell_count:
            raise ValueError(
                f"{agent_count} agents are too many for this map, which has {cell_count} free "
                "cells that are not isolated. Use fewer agents or a larger map."
            )
        return components

    def sample_cells(self, num_envs: int, agent_count: int, rng: np.random.Generator) -> Array:
        """Sample cells uniformly without replacement, with shape (num_envs, agent_count)."""
        map_indices = self._get_map_indices(num_envs)
        ranks = rng.integers(self.cell_counts[map_indices] - np.arange(agent_count))
        indices = _decode_lehmer_code(ranks, np.zeros(ranks.shape, np.int32))
        cells: Array = self.cells[map_indices, indices]
        return cells.astype(int)

    def sample_reachable_cells(self, sources: Array, rng: np.random.Generator) -> Array:
        """Sample another cell in each source's component. Within an env, results are distinct.

        `sources` has shape (envs, agents). There is no rejection sampling, so that the exact
        solvers can enumerate the outcomes.
        """
        map_indices = self._get_map_indices(len(sources))
        offsets, sizes = self.offsets[map_indices, sources], self.sizes[map_indices, sources]
        ranks = rng.integers(sizes - _count_preceding_in_component(offsets))
        indices = _decode_lehmer_code(ranks, offsets)
        samples: Array = self.cells[map_indices, offsets + indices].astype(int)
        is_fixed_point = samples == sources
        shifts = 1 + rng.integers(np.where(is_fixed_point, sizes - 1, 1))
        replacements = self.cells[map_indices, offsets + (indices + shifts) % sizes]
        _replace_fixed_points(samples, sources, replacements)
        return samples

    def _get_map_indices(self, num_envs: int) -> Array:
        """Return each env's map index. There is either one shared map or one map per env."""
        return np.arange(num_envs)[:, None] % len(self.cells)


def compute_reachable_mask(grid: Grid, start: int) -> Array:
    """Return, for each cell, whether it is reachable from `start`."""
    distances = np.full(grid.walls.size, UNVISITED, np.int32)
    queue = np.empty(len(distances) + 1, np.int32)
    search_breadth_first(grid.neighbours, grid.walls.ravel(), int(start), distances, queue)
    is_reachable: Array = distances != UNVISITED
    return is_reachable


@jit_compile
def search_breadth_first(
    neighbours: Array, walls: Array, source: int, distances: Array, queue: Array
) -> int:
    """Visit the UNVISITED cells that are reachable from `source`, and return their count.

    Write their distances to `distances`, and the cells to the front of `queue`, which needs one
    spare entry.
    """
    distances[source], queue[0] = 0, source
    head, tail = 0, 1
    while head < tail:
        cell = np.uintp(queue[head])
        head += 1
        next_distance = distances[cell] + 1
        # Branchless, with unsigned indices: a branch or a signed index doubles Crowd's reset time.
        for move in range(1, MOVE_COUNT):
            neighbour = np.uintp(neighbours[cell, move])
            is_new = (distances[neighbour] == UNVISITED) & ~walls[neighbour]
            distances[neighbour] += is_new * (next_distance - UNVISITED)
            queue[np.uintp(tail)] = neighbour
            tail += is_new
    return tail


@jit_compile
def _find_components(neighbours: Array, walls: Array) -> tuple[Array, Array, Array, Array]:
    cells = np.zeros((len(walls), walls.shape[1] + 1), np.int32)
    offsets = np.zeros(walls.shape, np.int32)
    sizes = np.zeros(walls.shape, np.int32)
    cell_counts = np.zeros(len(walls), np.int32)
    distances = np.empty(walls.shape[1], np.int32)
    for map_index in range(len(walls)):
        distances[:] = UNVISITED
        for source in range(len(distances)):
            if distances[source] == UNVISITED and not walls[map_index, source]:
                offset = cell_counts[map_index]
                queue = cells[map_index, offset:]
                size = search_breadth_first(neighbours, walls[map_index], source, distances, queue)
                if size > 1:
                    for cell in queue[:size]:
                        offsets[map_index, cell], sizes[map_index, cell] = offset, size
                    cell_counts[map_index] += size
    return cells, offsets, sizes, cell_counts


@jit_compile
def _count_preceding_in_component(component_ids: Array) -> Array:
    """Return, for each agent, the number of lower-indexed agents in the same component."""
    counts = np.zeros(component_ids.shape, np.int64)
    for env in range(len(component_ids)):
        for agent in range(component_ids.shape[1]):
            for other in range(agent):
                counts[env, agent] += component_ids[env, other] == component_ids[env, agent]
    return counts


@jit_compile
def _decode_lehmer_code(ranks: Array, component_ids: Array) -> Array:
    """Return indices that are distinct within each component.

    An agent's rank is its position among the indices that lower-indexed agents have not taken.
    """
    indices = ranks.copy()
    for env in range(len(indices)):
        for agent in range(indices.shape[1] - 2, -1, -1):
            component, index = component_ids[env, agent], indices[env, agent]
            for later in range(agent + 1, indices.shape[1]):
                same_component = component_ids[env, later] == component
                indices[env, later] += same_component & (indices[env, later] >= index)
    return indices


@jit_compile
def _replace_fixed_points(samples: Array, sources: Array, replacements: Array) -> None:
    """Replace each sample that equals its source, swapping if another agent has the replacement."""
    for env in range(len(samples)):
        for agent in range(samples.shape[1]):
            if samples[env, agent] == sources[env, agent]:
                for other in range(samples.shape[1]):
                    if samples[env, other] == replacements[env, agent]:
                        samples[env, other] = sources[env, agent]
                samples[env, agent] = replacements[env, agent]
