"""Deep Sea Treasure (Vamplew et al. 2011) for two agents, a collector and a driver."""

import numpy as np

from ..scene import Mark
from ..world import Actions, Array, State, find_first_step, to_team_reward
from .formulas import AT_DEFINITION, format_formula
from .grid import Grid, GridWorld

TREASURE_ROWS = (1, 2, 3, 4, 4, 4, 7, 7, 9, 10)  # one per column; the cells below are walls
TREASURE_VALUES = (0.7, 8.2, 11.5, 14.0, 15.1, 16.1, 19.6, 20.3, 22.4, 23.7)
DEADLINE = 25
SEPARATION_PENALTY = 10


class Treasure(GridWorld):
    """Two agents on one cell collect ten treasures in order, within 25 steps."""

    rewards = ("hand",)

    def __init__(self, slip: float = 0.0, horizon: int = DEADLINE) -> None:
        walls = np.arange(max(TREASURE_ROWS) + 1)[:, None] > TREASURE_ROWS
        super().__init__(Grid(walls), ("collector", "driver"), np.zeros(2, int), horizon, slip)
        positions = [(row, column) for column, row in enumerate(TREASURE_ROWS)]
        self.treasures = self.grid.parse_cells("treasure", positions)
        goals = {
            f"t{number}": f"at(collector, {position})"
            for number, position in enumerate(positions, 1)
        }
        clauses = {
            "collect": ["F(" + " & F(".join(goals) + ")" * len(goals)],  # F(t1 & F(t2 & ...))
            "deadline": [f"G(step[driver] < {DEADLINE + 1})"],
            "together": ["G at(collector, pos[driver])"],
        }
        definitions = AT_DEFINITION | goals
        self.formula = format_formula("forall collector. exists driver.", clauses, definitions)

    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        collected = np.zeros((len(slots), len(TREASURE_VALUES)), bool)
        return super().reset(slots, rng) | {"step": np.zeros(len(slots), int), "taken": collected}

    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        next_state = super().step(state, actions, rng)
        next_state["step"] = state["step"] + 1
        next_state["taken"] = state["taken"] | (next_state["cell"][:, :1] == self.treasures)
        return next_state

    def signals(self, state: State) -> dict[str, dict[str, Array]]:
        signals = super().signals(state)
        for agent in self.agents:
            signals[agent]["step"] = state["step"]
        return signals

    def essence(self, state: State) -> list[Array]:
        return [state["cell"], state["step"]]

    def reward(self, name: str, before: State, actions: Actions, after: State) -> Array:
        collected_value = (after["taken"] & ~before["taken"]) @ np.array(TREASURE_VALUES)
        is_separated = after["cell"][:, 0] != after["cell"][:, 1]
        return to_team_reward(collected_value - SEPARATION_PENALTY * is_separated)

    def measures(self, history: State) -> dict[str, Array]:
        total_value = history["taken"][-1] @ np.array(TREASURE_VALUES)
        completion_step = find_first_step(history["taken"].all(axis=2))
        return {
            "treasure": total_value,
            "treasure_per_step": total_value / np.nan_to_num(completion_step, nan=self.horizon),
            "steps_to_collect": completion_step,
        }

    def get_marks(self, state: State) -> list[Mark]:
        treasures = zip(self.treasures, TREASURE_VALUES, state["taken"][0], strict=True)
        return [
            Mark(self.grid.get_position(cell), "treasure", f"{value:g}", spent=is_collected)
            for cell, value, is_collected in treasures
        ]
