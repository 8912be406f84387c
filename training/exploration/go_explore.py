"""Go-Explore by replaying actions, which needs only `reset` and `step` of a deterministic env.

`GoExplore` runs in the trainer and chooses action sequences. `GoExploreHook` runs in each
collector, replays them, and records what `GoExplore` reads.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from hyprl_envs import VECTOR, Array, Task

from ..collection.loop import RolloutHook, RolloutLoop, SelectedActions
from ..data.rollout import ExplorationRecord, RolloutBatch, Trajectory, Transition
from ..policies.indices import compute_policy_indices
from ..recipe import PPORecipe
from .action_sequences import ActionSequences, mutate_trajectories
from .archive import CELL_DTYPE, Archive
from .hashing import DeterminismTest, StateHasher, extend_history_hashes

REPLAY_FRACTION = 0.75  # of the sub-envs; in the others the policy acts from the start
EDGES_PER_TRAINING_STEP = 15_000  # a larger archive is searched less often, which bounds the cost
MAX_TIED_TRAJECTORIES = 200  # best trajectories kept for mutation, so that diverse ties survive
RETURN_DIGITS = 9  # so that sums in another order are still equal


class GoExplore:
    """It stops if the env proves stochastic."""

    best_trajectory: Trajectory | None
    _return_trajectories: list[Array]
    _steps_since_search: int

    def __init__(self, task: Task, recipe: PPORecipe) -> None:
        self._recipe = recipe
        self._action_counts = [
            component.size
            for indices in compute_policy_indices(task).values()
            for _ in indices.agents
            for component in indices.distribution.components
        ]
        self._reset(is_deterministic=True)

    @property
    def is_active(self) -> bool:
        return self.is_deterministic and self._recipe.replay

    def sample_sequences(self, rng: np.random.Generator) -> list[Array]:
        """Return the action sequences for the next rollout."""
        best = self.best_trajectory
        best_length = len(best.actions) if best and best.is_success else math.inf
        self._steps_since_search += 1
        if 0 < len(self._archive) <= self._steps_since_search * EDGES_PER_TRAINING_STEP:
            self._return_trajectories = self._archive.sample_return_trajectories(best_length, rng)
            self._steps_since_search = 0
        if not self._tied_trajectories:
            return self._return_trajectories
        mutations = mutate_trajectories(list(self._tied_trajectories), self._action_counts, rng)
        return self._return_trajectories + mutations

    def add_rollout(self, rollout: RolloutBatch) -> None:
        transitions, record = rollout.transitions, rollout.transitions.exploration
        assert record
        if self._determinism_test:
            # Randomness that no agent observes may still show in the formula's progress.
            outcomes = record.next_state_hash ^ record.progress.view(np.uint64)
            start_hashes = record.state_hash[transitions.is_episode_start]
            self._determinism_test.add_observations(
                start_hashes, record.action_history_hash, outcomes
            )
            if not self._determinism_test.is_deterministic:
                self._reset(is_deterministic=False)  # its best trajectory may not be repeatable
                return
        self._update_best_trajectories(rollout.trajectories)
        if self._recipe.openings:
            self._update_archive(transitions, record)

    def get_state(self) -> dict[str, Any]:
        """The archive may be large, and is omitted. Replaying the trajectories rebuilds it."""
        trajectories = self._return_trajectories or [np.zeros((0, len(self._action_counts)))]
        dtype = np.min_scalar_type(-max(self._action_counts))
        return {
            "is_deterministic": self.is_deterministic,
            "best_trajectory": self.best_trajectory._asdict() if self.best_trajectory else None,
            "return_trajectories": np.concatenate(trajectories).astype(dtype),
            "lengths": np.array(list(map(len, self._return_trajectories)), np.int32),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._reset(state["is_deterministic"])
        if self.is_active and state["best_trajectory"]:
            self._update_best_trajectories([Trajectory(**state["best_trajectory"])])
        if self.is_active and self._recipe.openings:
            ends = state["lengths"].cumsum()
            self._return_trajectories = np.split(state["return_trajectories"], ends)[:-1]

    def _reset(self, is_deterministic: bool) -> None:
        dynamics = self._recipe.dynamics
        self.is_deterministic = is_deterministic and dynamics != "stochastic"
        needs_test = self.is_deterministic and dynamics == "unknown"
        self._determinism_test = DeterminismTest() if needs_test else None
        self.best_trajectory = None
        self._archive = Archive(self._action_counts)
        self._tied_trajectories: deque[Array] = deque(maxlen=MAX_TIED_TRAJECTORIES)
        self._return_trajectories = []
        self._steps_since_search = 0

    def _update_best_trajectories(self, trajectories: Sequence[Trajectory]) -> None:
        for trajectory in trajectories:
            best = self.best_trajectory or trajectory
            if trajectory.episode_return > best.episode_return:
                self._tied_trajectories.clear()
            self.best_trajectory = best = trajectory if trajectory.score > best.score else best
            is_tied = trajectory.is_success and trajectory.episode_return == best.episode_return
            if self._recipe.variations and is_tied:
                self._tied_trajectories.append(trajectory.actions)

    def _update_archive(self, transitions: Transition, record: ExplorationRecord) -> None:
        updates = np.zeros(transitions.done.shape, CELL_DTYPE)
        updates["progress"] = record.progress
        updates["visits"] = transitions.is_on_policy[..., 0]
        updates["is_conclusive"] = record.is_conclusive
        updates["is_success"] = transitions.done & (transitions.weighted_success > 0)
        self._archive.add_transitions(
            record.state_hash.ravel(),
            transitions.executed_action.reshape(updates.size, -1),
            record.next_state_hash.ravel(),
            updates.ravel(),
        )


class GoExploreHook(RolloutHook):
    """Its options are the action sequences to replay."""

    def __init__(self, loop: RolloutLoop) -> None:
        super().__init__(loop)
        num_envs = len(loop.envs)
        self._hasher = StateHasher(loop.task.layout.state_columns)
        self._sequences = ActionSequences(num_envs, loop.task.horizon, loop.runner.action_size)
        self._steps = np.zeros(num_envs, np.intp)
        self._history_hashes = np.zeros(num_envs, np.uint64)
        self._time_weighted_returns = np.zeros(num_envs)

    def start_rollout(self, options: Sequence[Array]) -> None:
        self._available_sequences = options
        self._trajectories: list[Trajectory] = []

    def override_actions(self, actions: SelectedActions) -> SelectedActions:
        flat_actions, is_replaying = self._sequences.override_actions(
            actions.policy_action, self._steps
        )
        return SelectedActions(flat_actions, flat_actions, ~is_replaying[:, None])

    def record_step(self, transition: Transition) -> Transition:
        envs = self.loop.envs
        self._sequences.record_actions(transition.executed_action, self._steps)
        self._steps += 1
        self._time_weighted_returns += self.loop.team_rewards * self._steps
        self._history_hashes = extend_history_hashes(
            self._history_hashes * ~transition.is_episode_start, transition.executed_action
        )
        if (done_indices := np.flatnonzero(transition.done)).size:
            self._finish_episodes(done_indices, transition)
        next_state_hash = self._hasher(envs.observation[VECTOR])
        record = ExplorationRecord(
            state_hash=next_state_hash,  # `finish_rollout` computes it for all steps at once
            next_state_hash=next_state_hash,
            action_history_hash=self._history_hashes,
            progress=envs.status.progress,
            is_conclusive=transition.done & ~envs.status.horizon_or_env_done,
        )
        return transition._replace(exploration=record)

    def finish_rollout(self, rollout: RolloutBatch) -> None:
        assert rollout.transitions.exploration
        state_hashes = self._hasher(rollout.observations[VECTOR][:-1])
        rollout.transitions.exploration.state_hash[:] = state_hashes
        rollout.trajectories = self._trajectories

    def _finish_episodes(self, env_indices: Array, transition: Transition) -> None:
        """Keep the best of these episodes, and assign sequences to the next ones."""
        returns = self.loop.episode_returns[env_indices].round(RETURN_DIGITS)
        earliness = -self._time_weighted_returns[env_indices].round(RETURN_DIGITS)
        best = np.lexsort((earliness, returns))[-1]
        env_index = env_indices[best]
        self._trajectories.append(
            Trajectory(
                float(returns[best]),
                float(earliness[best]),
                bool(transition.weighted_success[env_index]),
                self._sequences.actions[env_index, : self._steps[env_index]].copy(),
            )
        )
        self._sequences.assign_sequences(
            env_indices, self._available_sequences, REPLAY_FRACTION, self.loop.policy_rng
        )
        self._steps[env_indices] = self._time_weighted_returns[env_indices] = 0
