"""A firefighter and a medic stay within range, and the medic avoids burning cells."""

from collections.abc import Sequence

import numpy as np

from ..options import MAX_SIDE, validate_integer
from ..scene import Cell, Mark
from ..world import Actions, Array, State, find_first_step, to_team_reward
from .formulas import AT_DEFINITION, format_formula
from .grid import GridWorld, make_empty_grid

DISTANCE_LIMIT = 3  # exclusive
REWARD_WEIGHTS = {"r1": (50, 10), "r2": (10, 50)}  # per fire, per victim
VIOLATION_PENALTY = 100


class Wildfire(GridWorld):
    """A firefighter extinguishes every fire while a medic, within range, reaches every victim."""

    rewards = tuple(REWARD_WEIGHTS)

    def __init__(
        self,
        size: int = 3,
        fires: Sequence[Cell] | None = None,
        victims: Sequence[Cell] | None = None,
        slip: float = 0.0,
        horizon: int | None = None,
    ) -> None:
        size = validate_integer("size", size, 3, MAX_SIDE)
        horizon = 10 * size if horizon is None else horizon
        super().__init__(make_empty_grid(size), ("ff", "med"), np.zeros(2, int), horizon, slip)
        last, middle = size - 1, size // 2
        if fires is None:
            fires = [(0, last), (middle, last), (last, last)]
        if victims is None:
            victims = [(last, 0), (middle, last)]
        self.fires = self.grid.parse_cells("fire", fires)
        self.victims = self.grid.parse_cells("victim", victims)
        self.formula = self._build_formula()

    def _build_formula(self) -> str:
        fires = [self.grid.get_position(cell) for cell in self.fires]
        victims = [self.grid.get_position(cell) for cell in self.victims]
        clauses = {
            "fire": [f"F at(ff, {fire})" for fire in fires],
            "save": [f"F at(med, {victim})" for victim in victims],
            "range": [f"G(dist(pos[ff], pos[med]) < {DISTANCE_LIMIT})"],
            "safe": [f"ff_first({fire})" for fire in fires],
        }
        definitions = AT_DEFINITION | {"ff_first(cell)": "!at(med, cell) U at(ff, cell)"}
        return format_formula("forall ff. exists med.", clauses, definitions)

    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        unvisited = np.zeros(1, bool)  # broadcast by `_record_visits`
        state = super().reset(slots, rng) | {"out": unvisited, "saved": unvisited}
        return self._record_visits(state)

    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        return self._record_visits(super().step(state, actions, rng))

    def _record_visits(self, state: State) -> State:
        """Extinguish the fire on the firefighter's cell, and rescue the victim on the medic's."""
        state["out"] = state["out"] | (state["cell"][:, :1] == self.fires)
        state["saved"] = state["saved"] | (state["cell"][:, 1:] == self.victims)
        return state

    def reward(self, name: str, before: State, actions: Actions, after: State) -> Array:
        fire_weight, victim_weight = REWARD_WEIGHTS[name]
        firefighter_cells, medic_cells = after["cell"].T
        extinguished_count = (after["out"] & ~before["out"]).sum(axis=1)
        rescued_count = (after["saved"] & ~before["saved"]).sum(axis=1)
        medic_in_fire = ((medic_cells[:, None] == self.fires) & ~after["out"]).sum(axis=1)
        distance = self.grid.compute_manhattan_distance(firefighter_cells, medic_cells)
        violation_count = medic_in_fire + (distance >= DISTANCE_LIMIT)
        return to_team_reward(
            fire_weight * extinguished_count
            + victim_weight * rescued_count
            - VIOLATION_PENALTY * violation_count
        )

    def measures(self, history: State) -> dict[str, Array]:
        all_extinguished, all_rescued = history["out"].all(axis=2), history["saved"].all(axis=2)
        cells = history["cell"][1:]
        distance = self.grid.compute_manhattan_distance(cells[..., 0], cells[..., 1])
        is_unfinished = ~np.logical_and(all_extinguished, all_rescued)[:-1]
        return {
            "distance": (distance * is_unfinished).sum(axis=0) / is_unfinished.sum(axis=0).clip(1),
            "steps_to_put_out": find_first_step(all_extinguished),
            "steps_to_rescue": find_first_step(all_rescued),
        }

    def get_marks(self, state: State) -> list[Mark]:
        fire_marks = [
            Mark(self.grid.get_position(cell), "fire", spent=is_extinguished)
            for cell, is_extinguished in zip(self.fires, state["out"][0], strict=True)
        ]
        victim_marks = [
            Mark(self.grid.get_position(cell), "victim", spent=is_rescued)
            for cell, is_rescued in zip(self.victims, state["saved"][0], strict=True)
        ]
        return fire_marks + victim_marks
