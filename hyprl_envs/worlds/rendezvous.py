"""A coordination task in which only the leader observes the goal."""

import numpy as np

from ..scene import Mark
from ..world import Actions, Array, State, find_first_step, to_team_reward
from .formulas import format_formula
from .grid import GridWorld, make_empty_grid

GRID_SIZE = 7
CORNER_CELLS = np.array([0, GRID_SIZE - 1, GRID_SIZE * (GRID_SIZE - 1), GRID_SIZE * GRID_SIZE - 1])


class Rendezvous(GridWorld):
    """A leader and a follower meet at a random corner, which only the leader observes."""

    rewards = ("hand",)
    random_start = True

    def __init__(self, slip: float = 0.0, horizon: int = 10) -> None:
        starts = np.full(2, GRID_SIZE * GRID_SIZE // 2)
        super().__init__(make_empty_grid(GRID_SIZE), ("leader", "follower"), starts, horizon, slip)
        self.observation_spaces["leader"] = self.make_observation_space(len(CORNER_CELLS))
        meet = "F(dist(pos[leader], goal[leader]) + dist(pos[follower], goal[leader]) < 1)"
        self.formula = format_formula("forall leader. exists follower.", {"meet": [meet]})

    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        goals = CORNER_CELLS[rng.integers(len(CORNER_CELLS), size=(len(slots), 1))]
        return super().reset(slots, rng) | {"goal": goals}

    def signals(self, state: State) -> dict[str, dict[str, Array]]:
        signals = super().signals(state)
        signals["leader"]["goal"] = self.grid.positions.take(state["goal"][:, 0], axis=0)
        return signals

    def observe(self, state: State) -> dict[str, Array]:
        """Return each agent's encoded cell. The leader also gets the goal corner, one-hot."""
        observations = super().observe(state)
        one_hot_goal = state["goal"] == CORNER_CELLS
        observations["leader"] = np.concatenate([observations["leader"], one_hot_goal], axis=1)
        return observations

    def essence(self, state: State) -> list[Array]:
        return [state["cell"], state["goal"]]

    def reward(self, name: str, before: State, actions: Actions, after: State) -> Array:
        return to_team_reward((after["cell"] == after["goal"]).all(axis=1).astype(float))

    def measures(self, history: State) -> dict[str, Array]:
        return {"steps_to_meet": find_first_step((history["cell"] == history["goal"]).all(axis=2))}

    def get_marks(self, state: State) -> list[Mark]:
        return [Mark(self.grid.get_position(state["goal"][0, 0]), "goal")]
