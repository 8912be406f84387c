"""Grid geometry, and the base class of the grid worlds.

A position is a (row, column) pair. A cell is the row-major index of a position.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from ..options import validate_horizon
from ..scene import Cell, Mark, Scene
from ..world import Actions, Array, State, World

MOVES = {"stay": (0, 0), "up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
STAY = 0


class Grid:
    """A wall map and its transition table, `neighbours[cell, action]`."""

    def __init__(self, walls: Array) -> None:
        self.walls = walls
        self.rows: int = walls.shape[0]
        self.columns: int = walls.shape[1]
        self.positions: Array = np.indices(walls.shape).reshape(2, -1).T.copy()
        padded_walls = np.pad(walls, 1, constant_values=True)
        cells = np.arange(walls.size)
        next_cells = []
        for row_offset, column_offset in MOVES.values():
            shifted_walls = np.roll(padded_walls, (-row_offset, -column_offset), (0, 1))
            is_blocked = shifted_walls[1:-1, 1:-1].ravel()
            targets = cells + row_offset * self.columns + column_offset
            next_cells.append(np.where(is_blocked, cells, targets))
        self.neighbours: Array = np.column_stack(next_cells)

    @property
    def free_cell_count(self) -> int:
        return int((~self.walls).sum())

    def parse_cells(self, kind: str, positions: Any) -> Array:
        """Return the cells of user-supplied `positions`, which must be distinct and free.

        `kind` is the option's name in the singular, such as "start", for error messages.
        """
        if not _is_sequence(positions) or not all(map(_is_integer_pair, positions)):
            raise ValueError(f"{kind}s must be a list of (row, column) pairs, not {positions!r}.")
        cells: dict[int, None] = {}  # an ordered set
        for row, column in positions:
            description = f"{kind} ({row}, {column})"
            if not (0 <= row < self.rows and 0 <= column < self.columns):
                last_position = (self.rows - 1, self.columns - 1)
                raise ValueError(
                    f"{description} is off the map. Choose a cell from (0, 0) to {last_position}."
                )
            if self.walls[row, column]:
                raise ValueError(f"{description} is in a wall. Choose a free cell.")
            cell = row * self.columns + column
            if cell in cells:
                raise ValueError(f"{description} is given twice. The {kind}s must be distinct.")
            cells[cell] = None
        return np.array(list(cells), int)

    def get_position(self, cell: int) -> Cell:
        return divmod(int(cell), self.columns)

    def get_next_cells(self, cells: Array, actions: Array) -> Array:
        next_cells: Array = self.neighbours.take(cells * len(MOVES) + actions)
        return next_cells

    def compute_manhattan_distance(self, cells: Array, other_cells: Array) -> Array:
        offsets: Array = np.abs(
            self.positions.take(cells, axis=0) - self.positions.take(other_cells, axis=0)
        )
        return offsets[..., 0] + offsets[..., 1]

    def encode_cells(self, cells: Array) -> Array:
        """Return each cell's one-hot row followed by its one-hot column, on a new last axis."""
        width = self.rows + self.columns
        encoded = np.zeros((*cells.shape, width), np.float32)
        rows, columns = np.divmod(cells.ravel(), self.columns)
        offsets = np.arange(0, encoded.size, width)
        encoded.put(offsets + rows, 1)
        encoded.put(offsets + columns + self.rows, 1)
        return encoded


class GridWorld(World):
    """Agents move simultaneously and do not block each other.

    `state["cell"]` and `state["prev"]`, the previous step's cells, have shape (envs, agents).
    """

    grid: Grid
    starts: Array
    slip: float
    random_start: bool | None = False
    observes_signals = True
    default_stop = "achieved"
    action_names = tuple(MOVES)

    def __init__(
        self, grid: Grid, agents: Sequence[str], starts: Array, horizon: int, slip: float
    ) -> None:
        if not (np.issubdtype(type(slip), np.number) and 0 <= slip <= 1):
            raise ValueError(f"slip must be a probability from 0 to 1, not {slip!r}.")
        self.grid = grid
        self.agents = tuple(agents)
        self.starts = starts
        self.horizon = validate_horizon(horizon)
        self.slip = self.action_slip = slip
        self.random_steps = slip > 0
        self.action_spaces = {agent: Discrete(len(MOVES)) for agent in agents}
        self.observation_spaces = {agent: self.make_observation_space() for agent in agents}

    @property
    def estimated_state_count(self) -> int:
        cells_within_horizon = 2 * self.horizon * (self.horizon + 1) + 1
        return int(min(self.grid.free_cell_count, cells_within_horizon) ** len(self.agents))

    def make_observation_space(self, extra_features: int = 0) -> Box:
        return Box(0, 1, (self.grid.rows + self.grid.columns + extra_features,), np.float32)

    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        cells = self.starts[None].repeat(len(slots), axis=0)
        return {"cell": cells, "prev": cells.copy()}

    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        next_cells = self.grid.get_next_cells(state["cell"], self.stack_actions(actions))
        return {**state, "cell": next_cells, "prev": state["cell"]}

    def stack_actions(self, actions: Actions) -> Array:
        """Return the joint actions, with shape (envs, agents)."""
        return np.array([actions[agent] for agent in self.agents]).T

    def signals(self, state: State) -> dict[str, dict[str, Array]]:
        positions = self.grid.positions.take(state["cell"].T, axis=0)
        previous_positions = self.grid.positions.take(state["prev"].T, axis=0)
        return {
            agent: {"pos": positions[index], "prev": previous_positions[index]}
            for index, agent in enumerate(self.agents)
        }

    def observe(self, state: State) -> dict[str, Array]:
        """Return each agent's one-hot row and one-hot column."""
        return dict(zip(self.agents, self.grid.encode_cells(state["cell"].T), strict=True))

    def essence(self, state: State) -> list[Array]:
        return [state["cell"]]

    def scene(self, history: Sequence[State]) -> Scene:
        trajectories = {
            agent: [self.grid.get_position(state["cell"][0, index]) for state in history]
            for index, agent in enumerate(self.agents)
        }
        return Scene(self.grid.walls, self.get_marks(history[-1]), trajectories)

    def get_marks(self, state: State) -> list[Mark]:
        """Return the markers to render for the first env of `state`."""
        return []


def make_empty_grid(size: int) -> Grid:
    return Grid(np.zeros((size, size), bool))


def decode_cells(observations: Array, grid_shape: Sequence[int], agent_count: int) -> Array:
    """Return the first `agent_count` cells encoded in each observation: (batch, agent_count)."""
    rows, columns = grid_shape
    encoded = observations[:, : agent_count * (rows + columns)]
    encoded = encoded.reshape(len(observations), agent_count, -1)
    cells: Array = encoded[..., :rows].argmax(axis=2) * columns + encoded[..., rows:].argmax(axis=2)
    return cells


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _is_integer_pair(value: Any) -> bool:
    return (
        _is_sequence(value)
        and len(value) == 2
        and all(isinstance(coordinate, Integral) for coordinate in value)
    )
