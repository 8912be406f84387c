"""Multi-agent pathfinding with homogeneous robots and local observations.

Besides "cell" and "prev", the state holds these arrays for each env and agent:

- "goal": the goal cell.
- "chart": the packed distance field of the goal (see `distances`).
- "way": the shortest-path distance to the goal, ignoring other agents.
- "nearest": the minimum of "way" so far in the episode.
- "stalled": the consecutive steps spent off the goal without reducing "nearest".
- "blocked": whether the last move was cancelled by a conflict.

With generated maps, it also holds each env's "shape" and "walls".
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box

from hyprl_spec.compiler import jit_compile

from ...maps import MapLike, load_map
from ...options import validate_choice, validate_integer
from ...scene import Mark, Scene
from ...simulator import TimeStep
from ...world import Actions, Array, State, find_first_step
from ..components import ConnectedComponents
from ..formulas import format_formula
from ..grid import STAY, Grid, GridWorld, make_empty_grid
from .distances import compute_distance_fields, compute_next_distances
from .generation import MAX_MAP_SIDE, generate_maps
from .observation import NO_AGENT, ObservationEncoder

MAX_AGENTS = 256
MAX_VIEW_RADIUS = 16
RENDERED_TRAJECTORY_LENGTH = 3  # full trajectories would cover the image
MULTIPLE_AGENTS = -2
ARRIVAL_CLAUSE = {"arrive": ["F(all(way[r] < 1 for r in robots))"]}
CLAUSES_BY_COLLISION_MODE = {
    "block": ARRIVAL_CLAUSE,
    "forbid": {
        **ARRIVAL_CLAUSE,
        "apart": ["G(all(dist(pos[r], pos[s]) >= 1 for r, s in robots))"],
        "no_swap": [
            "G(all(dist(pos[r], prev[s]) + dist(pos[s], prev[r]) >= 1 for r, s in robots))"
        ],
    },
}


class Crowd(GridWorld):
    """Up to 256 robots with local observations must all be on their goals at the same step."""

    random_start = True
    observes_signals = False  # observations are egocentric, and omit the absolute position
    choices: ClassVar = {"collisions": [*CLAUSES_BY_COLLISION_MODE]}

    def __init__(
        self,
        agents: int = 32,
        map: MapLike | None = None,
        view: int = 3,
        collisions: str = "block",
        slip: float = 0.0,
        horizon: int = 128,
    ) -> None:
        agent_count = validate_integer("agents", agents, 2, MAX_AGENTS)
        agent_names = [f"r{index}" for index in range(agent_count)]
        grid = make_empty_grid(MAX_MAP_SIDE) if map is None else Grid(load_map(map).walls)
        super().__init__(grid, agent_names, np.empty(0, int), horizon, slip)
        self.groups = {"robots": self.agents}
        self.collisions = validate_choice("collisions", collisions, CLAUSES_BY_COLLISION_MODE)
        self.formula = format_formula("forall robots.", CLAUSES_BY_COLLISION_MODE[self.collisions])
        # None if a map is generated for each episode.
        self._components = None if map is None else ConnectedComponents.from_grid(grid, agent_count)
        self._encoder = ObservationEncoder(grid, validate_integer("view", view, 1, MAX_VIEW_RADIUS))
        observation_space = Box(0, 1, (self._encoder.feature_count,), np.float32)
        self.observation_spaces = dict.fromkeys(agent_names, observation_space)

    @property
    def estimated_state_count(self) -> int:
        """An upper bound on the number of assignments of cells and goals to the agents."""
        return int(self.grid.free_cell_count ** (2 * len(self.agents)))

    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        num_envs, agent_count = len(slots), len(self.agents)
        state: State = {}
        components = self._components
        if components is None:
            shapes, walls, components = generate_maps(self.grid, num_envs, agent_count, rng)
            state = {"shape": shapes, "walls": walls}
        cells = components.sample_cells(num_envs, agent_count, rng)
        goals = components.sample_reachable_cells(cells, rng)
        distance_fields, distances = compute_distance_fields(
            self.grid.neighbours, self._get_walls(state), cells, goals
        )
        return state | {
            "cell": cells,
            "prev": cells.copy(),
            "goal": goals,
            "chart": distance_fields,
            "way": distances,
            "nearest": distances.copy(),
            "stalled": np.zeros(cells.shape, np.int32),
            "blocked": np.zeros(cells.shape, bool),
        }

    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        cells = state["cell"]
        targets = self.grid.get_next_cells(cells, self.stack_actions(actions))
        targets = np.where(self._is_wall(state, targets), cells, targets).copy(order="C")
        if self.collisions == "block":
            next_cells = resolve_conflicts(cells, targets, self.grid.walls.size)
        else:
            next_cells = targets
        distances = compute_next_distances(state["chart"], state["way"], cells, next_cells)
        is_stalled = (distances >= state["nearest"]) & (distances > 0)
        return state | {
            "cell": next_cells,
            "prev": cells,
            "way": distances,
            "nearest": np.minimum(distances, state["nearest"]),
            "stalled": np.where(is_stalled, state["stalled"] + 1, 0),
            "blocked": next_cells != targets,
        }

    def _get_walls(self, state: State) -> Array:
        """Return the walls, with shape (envs, cells), or (1, cells) if the map is fixed."""
        return state["walls"] if self._components is None else self.grid.walls.reshape(1, -1)

    def _is_wall(self, state: State, cells: Array) -> Array:
        """Return a mask with the shape of `cells`, whose first axis is the env."""
        walls = self._get_walls(state)
        return np.take_along_axis(walls, cells.reshape(len(walls), -1), 1).reshape(cells.shape)

    def signals(self, state: State) -> dict[str, dict[str, Array]]:
        positions = [
            self.grid.positions.take(state[key].T, axis=0) for key in ("cell", "prev", "goal")
        ]
        return {
            agent: {"pos": position, "prev": previous_position, "goal": goal, "way": distance}
            for agent, position, previous_position, goal, distance in zip(
                self.agents, *positions, state["way"].T, strict=True
            )
        }

    def observe(self, state: State) -> dict[str, Array]:
        observations = self._encoder.encode_state(self._get_walls(state), state)
        return dict(zip(self.agents, observations, strict=True))

    def masks(self, state: State) -> dict[str, Array]:
        next_cells = self.grid.neighbours.take(state["cell"], axis=0)
        is_legal = (next_cells != state["cell"][..., None]) & ~self._is_wall(state, next_cells)
        is_legal[..., STAY] = True
        return dict(zip(self.agents, is_legal.swapaxes(0, 1), strict=True))

    def essence(self, state: State) -> list[Array]:
        return [values for key, values in state.items() if key not in ("chart", "way")]

    def make_time_step(self, state: State) -> TimeStep:
        """Omit the distance fields to save memory: every step's state is stored for `measures`."""
        snapshot = super().make_time_step(state)
        snapshot.state = {key: values for key, values in state.items() if key != "chart"}
        return snapshot

    def measures(self, history: State) -> dict[str, Array]:
        at_goal = history["way"] == 0
        return {
            "steps_to_goals": find_first_step(at_goal.all(axis=2)),
            "share_on_goals": at_goal.mean(axis=2).max(axis=0),
        }

    def scene(self, history: Sequence[State]) -> Scene:
        state = history[-1]
        summary = f"{(state['way'][0] == 0).sum()} of {len(self.agents)} on their goals"
        scene = super().scene(history[-RENDERED_TRAJECTORY_LENGTH:])
        scene = replace(scene, first_number=0, summary=summary)
        if self._components is not None:
            return scene
        rows, columns = state["shape"][0]
        return replace(scene, walls=state["walls"][0].reshape(scene.walls.shape)[:rows, :columns])

    def get_marks(self, state: State) -> list[Mark]:
        return [
            Mark(self.grid.get_position(goal), "goal", str(index), index)
            for index, goal in enumerate(state["goal"][0])
        ]


@jit_compile
def resolve_conflicts(cells: Array, targets: Array, cell_count: int) -> Array:
    """Return the next cells, after cancelling every move in a vertex or swap conflict.

    An agent may enter a cell that another agent leaves, unless that agent's move is cancelled.
    """
    next_cells = targets.copy()
    claimants = np.full(cell_count, NO_AGENT, np.int16)  # the agent that targets each cell
    for env in range(len(cells)):
        env_cells, env_targets = cells[env], targets[env]
        for agent, target in enumerate(env_targets):
            claimants[target] = agent if claimants[target] == NO_AGENT else MULTIPLE_AGENTS
        for agent, target in enumerate(env_targets):
            follower = claimants[env_cells[agent]]
            if claimants[target] == MULTIPLE_AGENTS or (
                follower >= 0 and env_cells[follower] == target
            ):
                # Cancel this move, and the moves of the chain of agents that follow it.
                blocked = agent
                while blocked >= 0 and next_cells[env, blocked] != env_cells[blocked]:
                    next_cells[env, blocked] = env_cells[blocked]
                    blocked = claimants[env_cells[blocked]]
        for target in env_targets:
            claimants[target] = NO_AGENT
    return next_cells
