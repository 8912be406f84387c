"""Navigation's starts and goals: the map's defaults, user-supplied or sampled per episode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...maps import GridMap
from ...options import validate_integer
from ...scene import Cell
from ...world import Array
from ..components import ConnectedComponents, compute_reachable_mask
from ..grid import Grid
from .shield import NO_CELL

DEFAULT_AGENT_COUNT, MAX_AGENTS = 2, 8
PlacementOption = Sequence[Cell] | Literal["random"] | None


@dataclass(frozen=True, eq=False)
class Placements:
    agent_count: int
    starts: Array | None  # None if sampled for each episode
    goals: Array | None
    components: ConnectedComponents | None = None  # set if starts or goals are sampled

    @classmethod
    def from_options(
        cls,
        grid: Grid,
        grid_map: GridMap,
        agent_count: int | None,
        starts: PlacementOption,
        goals: PlacementOption,
    ) -> "Placements":
        """Validate navigation's options. For one that is None, use the map's default."""
        cells_by_kind = {
            kind: _parse_option(grid, kind, option)
            for kind, option in (("start", starts), ("goal", goals))
            if option is not None
        }
        if agent_count is None:
            lengths = [len(cells) for cells in cells_by_kind.values() if cells is not None]
            agent_count = lengths[0] if lengths else DEFAULT_AGENT_COUNT
        agent_count = validate_integer("agents", agent_count, 2, MAX_AGENTS)
        for kind, defaults in (("start", grid_map.starts), ("goal", grid_map.goals)):
            cells = cells_by_kind.setdefault(kind, grid.parse_cells(kind, defaults[:agent_count]))
            if cells is not None and len(cells) != agent_count:
                raise ValueError(
                    f"{agent_count} agents need {agent_count} {kind}s, not {len(cells)}. Set "
                    f'{kind}s=[[row, column], ...], with one cell per agent, or {kind}s="random".'
                )
        start_cells, goal_cells = cells_by_kind["start"], cells_by_kind["goal"]
        if start_cells is not None and goal_cells is not None:
            _validate_goals_reachable(grid, start_cells, goal_cells)
            return cls(agent_count, start_cells, goal_cells)
        components = ConnectedComponents.from_grid(grid, agent_count)
        for kind, cells in cells_by_kind.items():
            if cells is not None:
                _validate_not_isolated(grid, components, kind, cells)
        return cls(agent_count, start_cells, goal_cells, components)

    @property
    def is_random(self) -> bool:
        return self.components is not None

    @property
    def absorbing_cells(self) -> Array:
        """The cell that each agent cannot leave, or NO_CELL.

        Random goals are not absorbing, because an agent on one could block another's only path.
        """
        return np.full(self.agent_count, NO_CELL) if self.goals is None else self.goals

    def select_agent(self, index: int) -> "Placements":
        """Return the single-agent placements of the agent at `index`."""
        return replace(
            self,
            agent_count=1,
            starts=None if self.starts is None else self.starts[[index]],
            goals=None if self.goals is None else self.goals[[index]],
        )

    def sample_cells(self, num_envs: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the starts and the goals, each with shape (num_envs, agents)."""
        starts = None if self.starts is None else self.starts[None].repeat(num_envs, axis=0)
        goals = None if self.goals is None else self.goals[None].repeat(num_envs, axis=0)
        if starts is not None and goals is not None:
            return starts, goals
        assert self.components is not None
        if goals is not None:
            return self.components.sample_reachable_cells(goals, rng), goals
        if starts is None:
            starts = self.components.sample_cells(num_envs, self.agent_count, rng)
        return starts, self.components.sample_reachable_cells(starts, rng)


def _parse_option(grid: Grid, kind: str, option: PlacementOption) -> Array | None:
    """Return the cells that `option` lists, or None if it is "random"."""
    if not isinstance(option, str):
        return grid.parse_cells(kind, option)
    if option.lower() != "random":
        raise ValueError(
            f'{kind}s must be "random" or a list of (row, column) pairs, not {option!r}.'
        )
    return None


def _validate_goals_reachable(grid: Grid, starts: Array, goals: Array) -> None:
    is_reachable: Array = np.zeros(grid.walls.size, bool)
    for agent_number, (start, goal) in enumerate(zip(starts, goals, strict=True), 1):
        if not is_reachable[start]:  # otherwise it is in the previous agent's component
            is_reachable = compute_reachable_mask(grid, start)
        if not is_reachable[goal]:
            raise ValueError(
                f"the goal {grid.get_position(goal)} of a{agent_number} is unreachable from its "
                f"start {grid.get_position(start)}. Move one of them, or remove a wall."
            )


def _validate_not_isolated(
    grid: Grid, components: ConnectedComponents, kind: str, cells: Array
) -> None:
    isolated_cells = cells[components.sizes[0, cells] == 0]
    if isolated_cells.size:
        raise ValueError(
            f"the {kind} {grid.get_position(isolated_cells[0])} is walled in on all sides, so no "
            "reachable cell can be sampled for it. Move it, or remove a wall."
        )
