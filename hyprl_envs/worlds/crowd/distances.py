"""Each agent's shortest-path distance field, compressed to one bit per cell.

On a grid, the distances from two adjacent cells to a goal differ by exactly 1, so the distance
modulo 4 determines which is closer. Bit 0 alternates between adjacent cells, so only bit 1 is
stored. The distances ignore other agents.
"""

import numpy as np

from hyprl_spec.compiler import jit_compile

from ...world import Array
from ..components import UNVISITED, search_breadth_first


@jit_compile
def compute_distance_fields(
    neighbours: Array, walls: Array, starts: Array, goals: Array
) -> tuple[Array, Array]:
    """Return each agent's packed distance field, and the distance from its start to its goal.

    `walls` has shape (maps, cells), and `starts` and `goals` have shape (envs, agents).
    """
    num_envs, agent_count = goals.shape
    cell_count = walls.shape[1]
    fields = np.zeros((num_envs, agent_count, (cell_count + 7) // 8), np.uint8)
    start_distances = np.empty((num_envs, agent_count), np.int64)
    distances, queue = np.empty(cell_count + 7, np.int32), np.empty(cell_count + 1, np.int32)
    for env in range(num_envs):
        for agent in range(agent_count):
            distances[:] = UNVISITED
            search_breadth_first(
                neighbours, walls[env % len(walls)], goals[env, agent], distances, queue
            )
            start_distances[env, agent] = distances[starts[env, agent]]
            for byte in range(fields.shape[2]):
                bits = 0
                for bit in range(8):
                    bits |= ((distances[np.uintp(8 * byte + bit)] >> 1) & 1) << bit
                fields[env, agent, byte] = bits
    return fields, start_distances


@jit_compile
def is_closer_to_goal(fields: Array, env: int, agent: int, neighbour: int, distance: int) -> bool:
    """Return True if the free cell `neighbour`, adjacent to a cell at `distance`, is closer."""
    stored_bit = (fields[env, agent, neighbour >> 3] >> (neighbour & 7)) & 1
    return bool(stored_bit == ((distance - 1) >> 1) & 1)


@jit_compile
def compute_next_distances(
    fields: Array, distances: Array, cells: Array, next_cells: Array
) -> Array:
    """Return the goal distances after the agents move from `cells` to `next_cells`."""
    next_distances = distances.copy()
    for env in range(len(distances)):
        for agent in range(distances.shape[1]):
            next_cell = next_cells[env, agent]
            if next_cell != cells[env, agent]:
                is_closer = is_closer_to_goal(fields, env, agent, next_cell, distances[env, agent])
                next_distances[env, agent] += -1 if is_closer else 1
    return next_distances
