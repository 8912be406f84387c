"""Encodes a crowd agent's local observation. docs/worlds/crowd.md lists the features."""

from typing import NamedTuple

import numpy as np

from hyprl_spec.compiler import jit_compile

from ...world import Array, State
from ..grid import MOVES, Grid
from .distances import is_closer_to_goal

NO_AGENT = -1
DIRECTIONS = np.array(list(MOVES.values())[1:])
CONFLICT_RADIUS = 2  # only agents within this distance can target the same cell in one step
LOOKAHEAD_STEPS = 3  # the length of the observed shortest-path prefixes
FEATURES_PER_NEIGHBOUR = len(DIRECTIONS) + 2
EGO_FEATURE_COUNT = 3 * len(DIRECTIONS) + 5
# A count n is encoded as n / (n + scale), which is below 1 on any map.
SHORT_DISTANCE_SCALE, LONG_DISTANCE_SCALE, STALL_SCALE = 2, 16, 6

# Visit probabilities are accumulated on a square, row-major patch centred on the agent.
PATCH_SIDE = 2 * (CONFLICT_RADIUS + LOOKAHEAD_STEPS) + 1
PATCH_CENTRE = PATCH_SIDE * PATCH_SIDE // 2
MAX_PATH_CELLS = 1 + 2 * LOOKAHEAD_STEPS * (LOOKAHEAD_STEPS + 1)


class PathPrefixes(NamedTuple):
    """The cells in the first LOOKAHEAD_STEPS steps of each agent's shortest paths, in one env.

    The first axis is the agent. Entry 0 is the agent's current cell.
    """

    entry_counts: Array
    cells: Array
    patch_offsets: Array  # relative to the agent's current cell
    visit_probabilities: Array  # under a uniform choice among the optimal moves at each step
    optimal_moves: Array  # for each direction, 1 if it reduces the agent's goal distance


class ObservationEncoder:
    """Cells are ordered by Manhattan distance, so each feature block covers a prefix of them."""

    def __init__(self, grid: Grid, view_radius: int) -> None:
        self._grid = grid
        side = 2 * view_radius + 1
        offsets = np.indices((side, side)).reshape(2, -1).T - view_radius
        distances = np.abs(offsets).sum(axis=1)
        # The offsets and both counts exclude the agent's own cell.
        self._view_offsets = offsets[distances.argsort(kind="stable")][1:]
        self._conflict_cell_count = int((distances <= CONFLICT_RADIUS).sum()) - 1
        self._lookahead_cell_count = int((distances <= LOOKAHEAD_STEPS).sum()) - 1
        self.feature_count = (
            2 * len(self._view_offsets)
            + (2 * self._lookahead_cell_count + 1)
            + FEATURES_PER_NEIGHBOUR * self._conflict_cell_count
            + EGO_FEATURE_COUNT
        )

    def encode_state(self, walls: Array, state: State) -> Array:
        """Return observations of shape (agents, envs, features). `walls` is (maps, cells)."""
        num_envs, agent_count = state["cell"].shape
        observations = np.zeros((agent_count, num_envs, self.feature_count), np.float32)
        _write_view_features(
            observations,
            self._view_offsets,
            self._conflict_cell_count,
            self._lookahead_cell_count,
            self._grid.neighbours,
            self._grid.columns,
            walls,
            state["chart"],
            state["cell"],
            state["way"],
        )
        _write_ego_features(
            observations,
            self._grid.positions,
            state["cell"],
            state["prev"],
            state["goal"],
            state["way"],
            state["stalled"],
            state["blocked"],
        )
        return observations


@jit_compile
def _write_view_features(
    observations: Array,
    view_offsets: Array,
    conflict_cell_count: int,
    lookahead_cell_count: int,
    neighbours: Array,
    columns: int,
    walls: Array,
    distance_fields: Array,
    cells: Array,
    distances: Array,
) -> None:
    """Write every feature up to and including the agent's optimal moves."""
    num_envs, agent_count = cells.shape
    rows, view_cell_count = len(neighbours) // columns, len(view_offsets)
    # The index of each feature block. The wall features start at 0.
    occupancy_start = view_cell_count
    ego_path_start = 2 * view_cell_count
    other_paths_start = ego_path_start + lookahead_cell_count
    neighbours_start = other_paths_start + lookahead_cell_count + 1
    optimal_moves_start = neighbours_start + FEATURES_PER_NEIGHBOUR * conflict_cell_count

    patch_indices = view_offsets[:, 0] * PATCH_SIDE + view_offsets[:, 1] + PATCH_CENTRE
    ego_patch = np.empty(PATCH_SIDE * PATCH_SIDE, np.float32)
    others_patch = np.empty(PATCH_SIDE * PATCH_SIDE, np.float32)
    occupants = np.full(len(neighbours), NO_AGENT, np.int16)
    paths = PathPrefixes(
        np.empty(agent_count, np.intp),
        np.empty((agent_count, MAX_PATH_CELLS), np.intp),
        np.zeros((agent_count, MAX_PATH_CELLS), np.intp),
        np.ones((agent_count, MAX_PATH_CELLS), np.float32),
        np.empty((agent_count, len(DIRECTIONS)), np.float32),
    )
    for env in range(num_envs):
        env_walls = walls[env % len(walls)]
        for agent in range(agent_count):
            occupants[cells[env, agent]] = agent
        _expand_path_prefixes(paths, neighbours, env_walls, distance_fields, env, cells, distances)
        for agent in range(agent_count):
            features, cell = observations[agent, env], cells[env, agent]
            row, column = divmod(cell, columns)
            for index in range(view_cell_count):
                view_row = row + view_offsets[index, 0]
                view_column = column + view_offsets[index, 1]
                in_bounds = (
                    (view_row >= 0)
                    & (view_row < rows)
                    & (view_column >= 0)
                    & (view_column < columns)
                )
                # Branchless: an out-of-bounds position reads cell 0, and the result is masked.
                view_cell = np.uintp((view_row * columns + view_column) * in_bounds)
                features[index] = env_walls[view_cell] | ~in_bounds
                features[occupancy_start + index] = in_bounds & (occupants[view_cell] != NO_AGENT)

            ego_patch[:] = others_patch[:] = 0
            for entry in range(1, paths.entry_counts[agent]):
                probability = paths.visit_probabilities[agent, entry]
                ego_patch[PATCH_CENTRE + paths.patch_offsets[agent, entry]] = probability
            for index in range(conflict_cell_count):
                if features[occupancy_start + index]:
                    cell_offset = view_offsets[index, 0] * columns + view_offsets[index, 1]
                    other = occupants[cell + cell_offset]
                    start = neighbours_start + FEATURES_PER_NEIGHBOUR * index
                    for move in range(len(DIRECTIONS)):
                        features[np.uintp(start + move)] = paths.optimal_moves[other, move]
                    other_distance = distances[env, other]
                    features[start + len(DIRECTIONS)] = other_distance == 0
                    features[start + len(DIRECTIONS) + 1] = other_distance > distances[env, agent]
                    for entry in range(1, paths.entry_counts[other]):
                        target = np.uintp(patch_indices[index] + paths.patch_offsets[other, entry])
                        others_patch[target] += paths.visit_probabilities[other, entry]
            for index in range(lookahead_cell_count):
                features[ego_path_start + index] = min(1, ego_patch[patch_indices[index]])
                features[other_paths_start + index] = min(1, others_patch[patch_indices[index]])
            features[other_paths_start + lookahead_cell_count] = min(1, others_patch[PATCH_CENTRE])
            for move in range(len(DIRECTIONS)):
                features[optimal_moves_start + move] = paths.optimal_moves[agent, move]
        for agent in range(agent_count):
            occupants[cells[env, agent]] = NO_AGENT


@jit_compile
def _expand_path_prefixes(
    paths: PathPrefixes,
    neighbours: Array,
    walls: Array,
    distance_fields: Array,
    env: int,
    cells: Array,
    distances: Array,
) -> None:
    """Fill `paths` for one env, by breadth-first expansion along optimal moves."""
    paths.optimal_moves[:] = 0
    for agent in range(len(paths.entry_counts)):
        paths.cells[agent, 0] = cells[env, agent]
        level_start, entry_count = 0, 1
        goal_distance = distances[env, agent]
        for distance in range(goal_distance, max(0, goal_distance - LOOKAHEAD_STEPS), -1):
            level_end = entry_count
            for entry in range(level_start, level_end):
                cell, move_bitmask, move_count = paths.cells[agent, entry], 0, 0
                for move in range(len(DIRECTIONS)):
                    neighbour = neighbours[cell, move + 1]
                    is_free = (neighbour != cell) & ~walls[neighbour]
                    is_closer = is_closer_to_goal(distance_fields, env, agent, neighbour, distance)
                    is_optimal = is_free & is_closer
                    move_bitmask |= is_optimal << move
                    move_count += is_optimal
                for move in range(len(DIRECTIONS)):
                    if not (move_bitmask >> move) & 1:
                        continue
                    if entry == 0:
                        paths.optimal_moves[agent, move] = 1
                    # Find the neighbour's entry in the next level, or append one.
                    neighbour, child = neighbours[cell, move + 1], level_end
                    while child < entry_count and paths.cells[agent, child] != neighbour:
                        child += 1
                    if child == entry_count:
                        shift = DIRECTIONS[move, 0] * PATCH_SIDE + DIRECTIONS[move, 1]
                        parent_offset = paths.patch_offsets[agent, entry]
                        paths.patch_offsets[agent, child] = parent_offset + shift
                        paths.cells[agent, child] = neighbour
                        paths.visit_probabilities[agent, child] = 0
                        entry_count += 1
                    probability = paths.visit_probabilities[agent, entry] / move_count
                    paths.visit_probabilities[agent, child] += probability
            level_start = level_end
        paths.entry_counts[agent] = entry_count


@jit_compile
def _write_ego_features(
    observations: Array,
    positions: Array,
    cells: Array,
    previous_cells: Array,
    goals: Array,
    distances: Array,
    stalled_steps: Array,
    was_blocked: Array,
) -> None:
    """Write the features that follow the agent's optimal moves."""
    direction_count = len(DIRECTIONS)
    for agent in range(len(observations)):
        for env in range(len(cells)):
            features = observations[agent, env, direction_count - EGO_FEATURE_COUNT :]
            cell, distance = cells[env, agent], distances[env, agent]
            for move in range(direction_count):
                # Project the goal offset and the last displacement onto this direction.
                goal_offset = displacement = 0
                for axis in range(2):
                    sign, coordinate = DIRECTIONS[move, axis], positions[cell, axis]
                    previous_coordinate = positions[previous_cells[env, agent], axis]
                    goal_offset += sign * (positions[goals[env, agent], axis] - coordinate)
                    displacement += sign * (coordinate - previous_coordinate)
                goal_offset = max(0, goal_offset)
                features[move] = goal_offset / (goal_offset + SHORT_DISTANCE_SCALE)
                features[direction_count + move] = displacement > 0
            features[-5] = distance == 0
            features[-4] = distance / (distance + SHORT_DISTANCE_SCALE)
            features[-3] = distance / (distance + LONG_DISTANCE_SCALE)
            features[-2] = stalled_steps[env, agent] / (stalled_steps[env, agent] + STALL_SCALE)
            features[-1] = was_blocked[env, agent]
