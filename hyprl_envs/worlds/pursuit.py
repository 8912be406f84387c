"""A pursuit-evasion game. The chaser is cooperative unless it is listed in `opponents`."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ..maps import PURSUIT_MAPS, MapLike, load_map
from ..scene import Cell, Mark
from ..world import Actions, Array, State, find_first_step
from .components import compute_reachable_mask
from .formulas import AT_DEFINITION, SWAPPED_DEFINITION, format_formula
from .grid import Grid, GridWorld

AGENTS = ("chaser", "runner")
CHASER, RUNNER = range(2)
NO_CAPTURE = ["G !at(runner, pos[chaser])", "G !swapped(runner, chaser)"]


class Pursuit(GridWorld):
    """A runner reaches an exit without colliding with the chaser."""

    choices: ClassVar = {"map": [*PURSUIT_MAPS, "or a file"]}

    def __init__(
        self,
        map: MapLike = "fork",
        starts: Sequence[Cell] | None = None,
        exits: Sequence[Cell] | None = None,
        slip: float = 0.0,
        horizon: int = 16,
    ) -> None:
        grid_map = load_map(map, PURSUIT_MAPS)
        grid = Grid(grid_map.walls)
        start_cells = grid.parse_cells("start", grid_map.starts if starts is None else starts)
        self.exits = grid.parse_cells("exit", grid_map.goals if exits is None else exits)
        if len(start_cells) != len(AGENTS) or not len(self.exits):
            raise ValueError(
                "pursuit needs starts=[[row, column], [row, column]], for the chaser and then the "
                "runner, and exits=[[row, column], ...]."
            )
        self._is_exit = np.isin(np.arange(grid.walls.size), self.exits)
        for agent, cell in zip(AGENTS, start_cells, strict=True):
            if self._is_exit[cell]:
                raise ValueError(
                    f"the {agent} starts on the exit {grid.get_position(cell)}. "
                    "Change starts or exits."
                )
        if not compute_reachable_mask(grid, start_cells[RUNNER])[self.exits].any():
            raise ValueError(
                "every exit is unreachable from the runner's start "
                f"{grid.get_position(start_cells[RUNNER])}. Move an exit, or remove a wall."
            )
        super().__init__(grid, AGENTS, start_cells, horizon, slip)
        at_exit = " | ".join(f"at(runner, {grid.get_position(cell)})" for cell in self.exits)
        clauses = {"escape": [f"F({at_exit})"], "uncaught": NO_CAPTURE}
        definitions = AT_DEFINITION | SWAPPED_DEFINITION
        self.formula = format_formula("forall chaser. exists runner.", clauses, definitions)

    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        """Move both agents. The chaser cannot enter an exit, and the runner cannot leave one."""
        next_state = super().step(state, actions, rng)
        chaser_target, runner_cell = next_state["cell"][:, CHASER], state["cell"][:, RUNNER]
        is_blocked = self._is_exit[np.column_stack([chaser_target, runner_cell])]
        next_state["cell"] = np.where(is_blocked, state["cell"], next_state["cell"])
        return next_state

    def measures(self, history: State) -> dict[str, Array]:
        return {"steps_to_exit": find_first_step(self._is_exit[history["cell"][..., RUNNER]])}

    def get_marks(self, state: State) -> list[Mark]:
        return [Mark(self.grid.get_position(cell), "goal", owner=RUNNER) for cell in self.exits]
