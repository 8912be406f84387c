"""Two agents share a resource that only one of them can use at a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..options import MAX_HORIZON, validate_integer
from ..scene import Mark, Scene
from ..world import Actions, Array, State, find_first_step, to_team_reward
from .formulas import format_formula
from .grid import GridWorld, make_empty_grid

GRID_SIZE = 5
RESOURCE_CELL = GRID_SIZE * GRID_SIZE // 2
ENERGY_GAP_LIMIT = 10  # exclusive


class Fairness(GridWorld):
    """Both agents collect their energy quota, and their totals always differ by less than 10."""

    rewards = ("hand",)

    def __init__(self, quota: int = 45, slip: float = 0.0, horizon: int = 100) -> None:
        starts = np.array([0, GRID_SIZE * GRID_SIZE - 1])
        super().__init__(make_empty_grid(GRID_SIZE), ("a1", "a2"), starts, horizon, slip)
        self.quota = validate_integer("quota", quota, 1, MAX_HORIZON)
        self.observation_spaces = {
            agent: self.make_observation_space(extra_features=1) for agent in self.agents
        }
        clauses = {"fair": [f"G(abs(energy[a1] - energy[a2]) < {ENERGY_GAP_LIMIT})"]}
        for agent in self.agents:
            clauses[f"{agent}_fed"] = [f"F(energy[{agent}] >= {self.quota})"]
        self.formula = format_formula("forall a1. forall a2.", clauses)

    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        return super().reset(slots, rng) | {"energy": np.zeros((len(slots), 2), int)}

    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        next_state = super().step(state, actions, rng)
        on_resource = next_state["cell"] == RESOURCE_CELL
        other_on_resource = on_resource[:, ::-1]
        next_state["energy"] = state["energy"] + (on_resource & ~other_on_resource)
        return next_state

    def signals(self, state: State) -> dict[str, dict[str, Array]]:
        signals = super().signals(state)
        for index, agent in enumerate(self.agents):
            signals[agent]["energy"] = state["energy"][:, index]
        return signals

    def observe(self, state: State) -> dict[str, Array]:
        """Return each agent's encoded cell, and its energy divided by the horizon."""
        energy = (state["energy"] / self.horizon).astype(np.float32)
        return {
            agent: np.concatenate([encoded_cell, energy[:, index, None]], axis=1)
            for index, (agent, encoded_cell) in enumerate(super().observe(state).items())
        }

    def essence(self, state: State) -> list[Array]:
        return [state["cell"], state["energy"]]

    def reward(self, name: str, before: State, actions: Actions, after: State) -> Array:
        energy_gain = (after["energy"] - before["energy"]).sum(axis=1)
        is_unfair = np.ptp(after["energy"], axis=1) >= ENERGY_GAP_LIMIT
        return to_team_reward(2 * energy_gain - is_unfair)

    def measures(self, history: State) -> dict[str, Array]:
        energy = history["energy"]
        return {
            "energy_a1": energy[-1, :, 0],
            "energy_a2": energy[-1, :, 1],
            "largest_gap": np.ptp(energy, axis=2).max(axis=0),
            "steps_to_quota": find_first_step((energy >= self.quota).all(axis=2)),
        }

    def get_marks(self, state: State) -> list[Mark]:
        return [Mark(self.grid.get_position(RESOURCE_CELL), "treasure", "+1")]

    def scene(self, history: Sequence[State]) -> Scene:
        notes = {
            agent: f"energy {energy}"
            for agent, energy in zip(self.agents, history[-1]["energy"][0], strict=True)
        }
        return replace(super().scene(history), notes=notes)
