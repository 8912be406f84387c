"""Collision detection on a grid, and a minimal-interference shield that prevents collisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...simulator import Actions, Array, BaseShield
from ..grid import MOVES, STAY, Grid, decode_cells

NO_CELL = -1


@dataclass(frozen=True, eq=False)
class CollisionModel:
    """Predicts and avoids collisions. Cells and actions have shape (envs, agents)."""

    grid: Grid
    goals: Array  # each agent's absorbing cell, or NO_CELL

    def get_next_cells(self, cells: Array, actions: Array) -> Array:
        return apply_absorbing_goals(cells, self.grid.get_next_cells(cells, actions), self.goals)

    def find_safe_actions(self, cells: Array, requested_actions: Array) -> Array:
        """Return collision-free joint actions that change the fewest of `requested_actions`.

        One agent of each colliding pair must change its action, so a breadth-first search over
        such changes is optimal. Ties are broken in favour of staying.
        """
        safe_actions = requested_actions.copy()
        is_unsolved = np.ones(len(cells), bool)
        # The search frontier: candidate joint actions, and the env of each.
        env_indices, candidates = np.arange(len(cells)), requested_actions
        while env_indices.size:
            current_cells = cells[env_indices]
            next_cells = self.get_next_cells(current_cells, candidates)
            collisions = detect_collisions(current_cells, next_cells).reshape(len(candidates), -1)
            safe_indices = np.flatnonzero(~collisions.any(axis=1))
            solved_envs, first_indices = np.unique(env_indices[safe_indices], return_index=True)
            safe_actions[solved_envs] = candidates[safe_indices[first_indices]]
            is_unsolved[solved_envs] = False
            remaining = np.flatnonzero(is_unsolved[env_indices])
            colliding_pairs = np.divmod(collisions[remaining].argmax(axis=1), cells.shape[1])
            env_indices, candidates = self._expand_candidates(
                cells,
                requested_actions,
                env_indices[remaining],
                candidates[remaining],
                colliding_pairs,
            )
        if is_unsolved.any():
            raise ValueError(
                "agents already share a cell. Apply the shield from the start of the episode."
            )
        return safe_actions

    def _expand_candidates(
        self,
        cells: Array,
        requested_actions: Array,
        env_indices: Array,
        candidates: Array,
        colliding_pairs: tuple[Array, Array],
    ) -> tuple[Array, Array]:
        """Return the next frontier: each redirection of one agent of each colliding pair."""
        parents, moves, sides = np.indices((len(candidates), len(MOVES), 2)).reshape(3, -1)
        envs = env_indices[parents]
        agents = np.where(sides, colliding_pairs[0][parents], colliding_pairs[1][parents])
        agent_cells, requested = cells[envs, agents], requested_actions[envs, agents]
        next_cells = self.grid.get_next_cells(agent_cells, moves)
        is_unchanged = candidates[parents, agents] == requested
        can_move = agent_cells != self.goals[agents]
        changes_target = next_cells != self.grid.get_next_cells(agent_cells, requested)
        avoids_walls = (next_cells != agent_cells) | (moves == STAY)
        valid = np.flatnonzero(is_unchanged & can_move & changes_target & avoids_walls)
        children = candidates[parents[valid]]
        children[np.arange(len(valid)), agents[valid]] = moves[valid]
        return envs[valid], children


@dataclass(frozen=True, eq=False)
class JointPolicyShield(BaseShield):
    """The shield that is stored with a policy. It decodes the agents' cells from observations."""

    kind = "shield"
    collision_model: CollisionModel
    agents: Sequence[str]

    def correct_actions(self, observations: Mapping[str, Array], actions: Actions) -> Actions:
        shape = self.collision_model.grid.walls.shape
        cells = np.hstack([decode_cells(observations[agent], shape, 1) for agent in self.agents])
        requested_actions = np.column_stack([actions[agent] for agent in self.agents])
        safe_actions = self.collision_model.find_safe_actions(cells, requested_actions)
        return dict(zip(self.agents, safe_actions.T, strict=True))

    def to_tensors(self) -> dict[str, Array]:
        return {"walls": self.collision_model.grid.walls, "goals": self.collision_model.goals}

    @classmethod
    def from_tensors(
        cls, tensors: Mapping[str, Array], agents: Sequence[str]
    ) -> "JointPolicyShield":
        return cls(CollisionModel(Grid(tensors["walls"]), tensors["goals"]), agents)


def apply_absorbing_goals(cells: Array, next_cells: Array, goals: Array) -> Array:
    """Return `next_cells`, except that an agent on its goal stays there."""
    return np.where(cells == goals, goals, next_cells)


def detect_collisions(cells: Array, next_cells: Array) -> Array:
    """Return a (..., agents, agents) mask of the pairs that share a cell or swap cells."""
    shares_cell = next_cells[..., :, None] == next_cells[..., None, :]
    enters_cell_of = next_cells[..., :, None] == cells[..., None, :]
    collides: Array = shares_cell | (enters_cell_of & enters_cell_of.swapaxes(-1, -2))
    return collides & ~np.eye(next_cells.shape[-1], dtype=bool)
