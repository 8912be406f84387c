"""A delayed-recall task: a cue is observed once, `delay` steps before it is needed."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box, Discrete

from ..options import validate_horizon, validate_integer
from ..scene import Mark, Scene
from ..world import Actions, Array, State, World
from .formulas import format_formula

MAX_DOORS = 26  # doors are rendered with the labels A to Z
MAX_DELAY = 1000
NO_DOOR = -1


class Memory(World):
    """A guide observes a cue, and after a delay it and a follower must each pick the cued door."""

    default_stop = "achieved"
    random_start, random_steps = True, False
    observes_signals = False  # the signals reveal the cue at every step

    def __init__(self, doors: int = 4, delay: int = 5, horizon: int | None = None) -> None:
        self.doors = validate_integer("doors", doors, 2, MAX_DOORS)
        self.delay = validate_integer("delay", delay, 1, MAX_DELAY)
        self.horizon = validate_horizon(self.delay + 1 if horizon is None else horizon)
        self.agents = ("guide", "follower")
        self.action_spaces = {agent: Discrete(self.doors) for agent in self.agents}
        self.observation_spaces = {
            "guide": Box(0, 1, (2 + self.doors,), np.float32),
            "follower": Box(0, 1, (2,), np.float32),
        }
        clauses = {f"{agent}_recalls": [f"F correct[{agent}]"] for agent in self.agents}
        self.formula = format_formula("forall guide. exists follower.", clauses)

    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        return {
            "cue": rng.integers(self.doors, size=(len(slots), 1)),
            "ridden": np.zeros((len(slots), 1), int),  # elapsed steps, capped at delay + 1
            "door": np.full((len(slots), 2), NO_DOOR),
        }

    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        """Apply only the action at step `delay`, so agents cannot store the cue in the state."""
        joint_actions = np.column_stack([actions[agent] for agent in self.agents])
        return state | {
            "ridden": np.minimum(state["ridden"] + 1, self.delay + 1),
            "door": np.where(state["ridden"] == self.delay, joint_actions, state["door"]),
        }

    def signals(self, state: State) -> dict[str, dict[str, Array]]:
        cue = state["cue"][:, 0]
        return {
            agent: {"cue": cue, "door": door, "correct": door == cue}
            for agent, door in zip(self.agents, state["door"].T, strict=True)
        }

    def observe(self, state: State) -> dict[str, Array]:
        """Return the elapsed time and a decision-step flag. The guide gets the cue at step 0."""
        elapsed = state["ridden"]
        timing = np.hstack([elapsed / (self.delay + 1), elapsed == self.delay], dtype=np.float32)
        cue = (state["cue"] == np.arange(self.doors)) & (elapsed == 0)
        return {"guide": np.hstack([timing, cue]), "follower": timing}

    def scene(self, history: Sequence[State]) -> Scene:
        corridor_row = self.doors // 2
        junction_column, door_column = self.delay, self.delay + 1
        walls = np.ones((self.doors, door_column + 1), bool)
        walls[corridor_row] = walls[:, junction_column:] = False
        cue = int(history[0]["cue"][0, 0])
        marks = [
            Mark((door, door_column), "goal", _get_door_label(door), door)
            for door in range(self.doors)
        ]
        marks.append(Mark((corridor_row - 1, 0), "letter", _get_door_label(cue), cue))
        trajectories = {}
        for agent, door in zip(self.agents, history[-1]["door"][0].tolist(), strict=True):
            columns = range(min(len(history), door_column))
            trajectories[agent] = [(corridor_row, column) for column in columns]
            if door != NO_DOOR:
                trajectories[agent] += [(door, junction_column), (door, door_column)]
        return Scene(walls, marks, trajectories)


def _get_door_label(door: int) -> str:
    return chr(ord("A") + door)
