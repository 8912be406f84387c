"""Collision-free multi-agent navigation on a grid map."""

import copy
from collections.abc import Sequence
from itertools import combinations
from typing import ClassVar

import numpy as np

from ...maps import NAVIGATION_MAPS, PUBLISHED_MAPS, MapLike, load_map
from ...scene import Mark
from ...world import Actions, Array, State, find_first_step, to_team_reward
from ..formulas import AT_DEFINITION, SWAPPED_DEFINITION, format_formula
from ..grid import STAY, Grid, GridWorld, decode_cells
from .placements import PlacementOption, Placements
from .shield import CollisionModel, JointPolicyShield, apply_absorbing_goals, detect_collisions

COLLISION_PENALTIES = {"hand": 5, "shielding": 30}  # keyed by reward name


class Navigation(GridWorld):
    """Each agent reaches its goal, and no two share a cell or swap cells."""

    rewards = tuple(COLLISION_PENALTIES)
    choices: ClassVar = {
        "map": [*NAVIGATION_MAPS, *PUBLISHED_MAPS, "or a file"],
        "starts, goals": ["random", "or a list of cells"],
    }

    def __init__(
        self,
        map: MapLike = "crossroads",
        agents: int | None = None,
        starts: PlacementOption = None,
        goals: PlacementOption = None,
        slip: float = 0.0,
        horizon: int = 100,
        shield: bool = False,
    ) -> None:
        if not isinstance(shield, bool):
            raise ValueError(f"shield must be true or false, not {shield!r}.")
        grid_map = load_map(map)
        grid = Grid(grid_map.walls)
        self.placements = Placements.from_options(grid, grid_map, agents, starts, goals)
        agent_names = [f"a{index + 1}" for index in range(self.placements.agent_count)]
        super().__init__(grid, agent_names, np.empty(0, int), horizon, slip)
        self.random_start = self.placements.is_random
        if self.placements.starts is None and self.placements.goals is None:
            self.homogeneous_agents = self.agents
        self._has_fixed_goals = self.placements.goals is not None
        if not self._has_fixed_goals:
            space = self.make_observation_space(extra_features=grid.rows + grid.columns)
            self.observation_spaces = dict.fromkeys(agent_names, space)
        self.formula = self._build_formula()
        self.collision_model = CollisionModel(grid, self.placements.absorbing_cells)
        self.shield = shield
        if shield:
            self.validate_no_slip()

    @property
    def estimated_state_count(self) -> int:
        placement_count: int = self.grid.free_cell_count ** len(self.agents)
        state_count = (
            placement_count if self.placements.starts is None else super().estimated_state_count
        )
        return state_count if self._has_fixed_goals else state_count * placement_count

    def validate_no_slip(self) -> None:
        if self.slip:
            raise ValueError(
                f"the shield cannot prevent collisions with slip={self.slip}. "
                "Set slip=0, or remove the shield."
            )

    def make_shield(self, agents: Sequence[str]) -> JointPolicyShield | None:
        if not self.shield:
            return None
        if len(agents) < len(self.agents):
            raise ValueError(
                "the shield needs a formula that names every agent "
                f"({', '.join(self.agents)}), not only {', '.join(agents)}."
            )
        goals = self.collision_model.goals[[self.agents.index(agent) for agent in agents]]
        return JointPolicyShield(CollisionModel(self.grid, goals), agents)

    @property
    def grid_shape(self) -> tuple[int, int]:
        return self.grid.rows, self.grid.columns

    def get_fixed_goals(self) -> dict[str, int]:
        if self.placements.goals is None:
            raise ValueError(
                'a tabular policy does not support goals="random". '
                "Fix the goals, or use a neural network policy."
            )
        return dict(zip(self.agents, self.placements.goals.tolist(), strict=True))

    def decode_cells(self, observations: Array, agents: int) -> Array:
        return decode_cells(observations, self.grid_shape, agents)

    def make_single_agent_world(self, agent: str) -> "Navigation":
        world = copy.copy(self)
        world.agents = (agent,)
        world.placements = self.placements.select_agent(self.agents.index(agent))
        world.collision_model = CollisionModel(self.grid, world.placements.absorbing_cells)
        world.formula, world.shield = None, False
        return world

    def _build_formula(self) -> str:
        quantifiers = [f"forall {agent}." for agent in self.agents[:-1]]
        quantifiers.append(f"exists {self.agents[-1]}.")
        pairs = list(combinations(self.agents, 2))
        clauses = {f"{agent}_arrives": [f"F at({agent}, goal[{agent}])"] for agent in self.agents}
        clauses["apart"] = [f"G !at({agent}, pos[{other}])" for agent, other in pairs]
        clauses["no_swap"] = [f"G !swapped({agent}, {other})" for agent, other in pairs]
        return format_formula(" ".join(quantifiers), clauses, AT_DEFINITION | SWAPPED_DEFINITION)

    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        starts, goals = self.placements.sample_cells(len(slots), rng)
        state = {"cell": starts, "prev": starts.copy()}
        if not self._has_fixed_goals:
            state |= {"goal": goals, "arrived": starts == goals}
        if self.shield:
            state["overruled"] = np.zeros(starts.shape, bool)
        return state

    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        if self.shield:
            requested_actions = self.stack_actions(actions)
            safe_actions = self.collision_model.find_safe_actions(state["cell"], requested_actions)
            state = state | {"overruled": safe_actions != requested_actions}
            actions = dict(zip(self.agents, safe_actions.T, strict=True))
        next_state = super().step(state, actions, rng)
        if self._has_fixed_goals:
            goals = self.collision_model.goals
            next_state["cell"] = apply_absorbing_goals(state["cell"], next_state["cell"], goals)
        else:
            next_state["arrived"] = self._has_arrived(next_state)
        return next_state

    def _get_goals(self, state: State) -> Array:
        """Return the goal cells, in a shape that broadcasts against `state["cell"]`."""
        return self.collision_model.goals[None] if self._has_fixed_goals else state["goal"]

    def _has_arrived(self, state: State) -> Array:
        arrived: Array = (state["cell"] == self._get_goals(state)) | state.get("arrived", False)
        return arrived

    def signals(self, state: State) -> dict[str, dict[str, Array]]:
        signals = super().signals(state)
        goals = self.grid.positions.take(self._get_goals(state).T, axis=0)
        if self._has_fixed_goals:
            goals = goals.repeat(len(state["cell"]), axis=1)
        for agent, goal in zip(self.agents, goals, strict=True):
            signals[agent]["goal"] = goal
        return signals

    def observe(self, state: State) -> dict[str, Array]:
        """Return each agent's encoded cell, followed by its encoded goal if goals are random."""
        if self._has_fixed_goals:
            return super().observe(state)
        cells = np.stack([state["cell"].T, state["goal"].T], axis=2)
        observations = self.grid.encode_cells(cells).reshape(*cells.shape[:2], -1)
        return dict(zip(self.agents, observations, strict=True))

    def essence(self, state: State) -> list[Array]:
        return [state["cell"]] if self._has_fixed_goals else [state["cell"], state["goal"]]

    def reward(self, name: str, before: State, actions: Actions, after: State) -> Array:
        penalty = COLLISION_PENALTIES[name]
        at_goal = after["cell"] == self._get_goals(after)
        collided = detect_collisions(after["prev"], after["cell"]).max(axis=2)
        if name == "hand":
            goal_reward = 5 * at_goal.any(axis=1) + 5 * at_goal.all(axis=1)
            return to_team_reward(goal_reward - penalty * collided.any(axis=1))
        joint_actions = self.stack_actions(actions)
        targets = self.grid.get_next_cells(before["cell"], joint_actions)
        hit_wall = (joint_actions != STAY) & (targets == before["cell"])
        is_penalised = collided | after.get("overruled", False)
        # After its first arrival an agent gets 0, except for collisions if it can still move.
        is_done = self._has_arrived(before) & (self._has_fixed_goals | ~is_penalised)
        return np.select([is_done, is_penalised, at_goal, hit_wall], [0, -penalty, 100, -10], -1)

    def measures(self, history: State) -> dict[str, Array]:
        collisions = detect_collisions(history["prev"], history["cell"])
        measures = {
            "steps_to_goals": find_first_step(self._has_arrived(history).all(axis=2)),
            "collisions": collisions.sum(axis=(0, 2, 3)) / 2,
        }
        if self.shield:
            measures["interventions"] = history["overruled"].sum(axis=(0, 2))
        return measures

    def get_marks(self, state: State) -> list[Mark]:
        return [
            Mark(self.grid.get_position(goal), "goal", str(index + 1), index)
            for index, goal in enumerate(self._get_goals(state)[0])
        ]
