"""Two runs of one policy in a maze, and three hyperproperties that relate them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ..maps import MAZES, MapLike, load_map
from ..options import validate_choice
from ..scene import Cell, Mark, Scene
from ..world import Actions, Array, State, find_first_step
from .components import compute_reachable_mask
from .formulas import format_formula
from .grid import Grid, GridWorld

RUNS = ("a", "b")
MAX_RUN_DISTANCE = 2  # between the runs of a robust policy
ARRIVALS = {f"{run}_arrives": [f"F(dist(pos[{run}], goal[{run}]) < 1)"] for run in RUNS}
SAME_REGION = "G(region[a] == region[b])"
FORMULAS = {
    "opacity": format_formula(
        "forall a. exists b.", {**ARRIVALS, "opaque": ["pos[a] != pos[b]", SAME_REGION]}
    ),
    "robustness": format_formula(
        "forall a. forall b.",
        {**ARRIVALS, "robust": [f"G(dist(pos[a], pos[b]) <= {MAX_RUN_DISTANCE})"]},
    ),
    "noninterference": format_formula(
        "forall a. forall b.", {**ARRIVALS, "discreet": [f"pos[a] == pos[b] -> {SAME_REGION}"]}
    ),
}


class Maze(GridWorld):
    """Two runs of one policy reach a goal, and satisfy opacity, robustness or noninterference."""

    independent_runs = True
    choices: ClassVar = {"property": [*FORMULAS]}

    def __init__(
        self,
        property: str = "opacity",
        map: MapLike | None = None,
        regions: str | Sequence[str] | None = None,
        starts: Sequence[Cell] | None = None,
        goals: Sequence[Cell] | None = None,
        slip: float = 0.0,
        horizon: int = 20,
    ) -> None:
        self.property = validate_choice("property", property, FORMULAS)
        self.formula = FORMULAS[self.property]
        if map is None:
            default = MAZES[self.property]
            map = default.walls
            regions = default.regions if regions is None else regions
            starts = default.starts if starts is None else starts
            goals = default.goals if goals is None else goals
        if starts is None or goals is None:
            raise ValueError(
                "a custom map needs starts=[[row, column], ...] and goals=[[row, column], ...]."
            )
        grid = Grid(load_map(map).walls)
        super().__init__(grid, RUNS, grid.parse_cells("start", starts), horizon, slip)
        self.goals = grid.parse_cells("goal", goals)
        self.regions = _parse_regions(regions, grid)
        self._validate_starts_and_goals()
        # The runs have either distinct goals and a shared start, or the reverse.
        self._has_distinct_goals = self.property == "noninterference"
        if self._has_distinct_goals:
            distinct_cells, shared_cells = self.goals, self.starts
        else:
            distinct_cells, shared_cells = self.starts, self.goals
        self.random_start = len(distinct_cells) > len(RUNS) or len(shared_cells) > 1
        # The secret is the index of a run's goal. It is observed only if there are several goals.
        self._observed_secrets = np.arange(len(self.goals) if len(self.goals) > 1 else 0)
        space = self.make_observation_space(extra_features=len(self._observed_secrets))
        self.observation_spaces = dict.fromkeys(RUNS, space)

    def _validate_starts_and_goals(self) -> None:
        if not (len(self.starts) and len(self.goals)):
            raise ValueError(
                "a maze needs at least one start and one goal, but starts has "
                f"{len(self.starts)} and goals has {len(self.goals)}."
            )
        is_reachable = compute_reachable_mask(self.grid, self.starts[0])
        for cell in (*self.starts, *self.goals):
            if not is_reachable[cell]:
                raise ValueError(
                    f"{self.grid.get_position(cell)} is unreachable from the start "
                    f"{self.grid.get_position(self.starts[0])}. Move one of them, or remove a wall."
                )

    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        num_envs, distinct_goals = len(slots), self._has_distinct_goals
        start_indices = _sample_index_pairs(len(self.starts), not distinct_goals, num_envs, rng)
        goal_indices = _sample_index_pairs(len(self.goals), distinct_goals, num_envs, rng)
        cells = self.starts[start_indices]
        return {"cell": cells, "prev": cells.copy(), "secret": goal_indices}

    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        next_state = super().step(state, actions, rng)
        next_state["cell"] = np.where(self._is_at_goal(state), state["cell"], next_state["cell"])
        return next_state

    def _is_at_goal(self, state: State) -> Array:
        at_goal: Array = state["cell"] == self.goals[state["secret"]]
        return at_goal

    def signals(self, state: State) -> dict[str, dict[str, Array]]:
        signals = super().signals(state)
        for run, cell, secret in zip(RUNS, state["cell"].T, state["secret"].T, strict=True):
            goal = self.grid.positions.take(self.goals[secret], axis=0)
            signals[run] |= {"goal": goal, "region": self.regions[cell], "secret": secret}
        return signals

    def observe(self, state: State) -> dict[str, Array]:
        """Return each run's encoded cell and, if there are several goals, its one-hot secret."""
        secrets = state["secret"].T[..., None] == self._observed_secrets
        observations = np.concatenate([self.grid.encode_cells(state["cell"].T), secrets], axis=2)
        return dict(zip(RUNS, observations, strict=True))

    def essence(self, state: State) -> list[Array]:
        return [state["cell"], state["secret"]]

    def measures(self, history: State) -> dict[str, Array]:
        return {"steps_to_goals": find_first_step(self._is_at_goal(history).all(axis=2))}

    def scene(self, history: Sequence[State]) -> Scene:
        scene = super().scene(history)
        if self.property == "robustness":
            return scene
        return replace(scene, regions=self.regions.reshape(scene.walls.shape))

    def get_marks(self, state: State) -> list[Mark]:
        goal_a, goal_b = (self.grid.get_position(goal) for goal in self.goals[state["secret"][0]])
        if goal_a == goal_b:
            return [Mark(goal_a, "goal")]
        return [Mark(goal_a, "goal", "1", 0), Mark(goal_b, "goal", "2", 1)]


def _sample_index_pairs(
    count: int, distinct: bool, num_envs: int, rng: np.random.Generator
) -> Array:
    """Sample an index below `count` for each run, uniformly, with shape (num_envs, runs).

    The runs' indices are equal unless `distinct`. A distinct pair out of two is always (0, 1).
    """
    if distinct and count <= len(RUNS):
        return np.tile([0, count - 1], (num_envs, 1))
    if count == 1:
        return np.zeros((num_envs, len(RUNS)), int)
    first = rng.integers(count, size=(num_envs, 1))
    offset = 1 + rng.integers(count - 1, size=(num_envs, 1)) if distinct else 0
    return np.hstack([first, (first + offset) % count])


def _parse_regions(regions: Any, grid: Grid) -> Array:
    """Return each cell's region id: the sorted rank of its letter, or by default its row."""
    if regions is None:
        return grid.positions[:, 0]
    lines = regions.splitlines() if isinstance(regions, str) else regions
    if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
        raise ValueError(f"regions must be rows of letters, as in ['AAB', 'A#B'], not {regions!r}.")
    rows = ["".join(line.split()) for line in lines if line.strip()]
    row_lengths = [len(row) for row in rows]
    if row_lengths != [grid.columns] * grid.rows:
        raise ValueError(
            f"regions must have {grid.rows} rows of {grid.columns} characters, one for each cell "
            f"of the map. Its row lengths are {row_lengths}."
        )
    letters = np.array(list("".join(rows)))
    region_ids: Array = np.unique(letters[~grid.walls.ravel()]).searchsorted(letters)
    return region_ids
