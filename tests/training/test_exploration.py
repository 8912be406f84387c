"""The components of Go-Explore."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from hyprl_training.exploration.action_sequences import (
    POLICY_ACTION,
    ActionSequences,
    mutate_trajectories,
)
from hyprl_training.exploration.archive import CELL_DTYPE, Archive
from hyprl_training.exploration.hashing import DeterminismTest

from ..envs.walkers import Walkers
from ..rllib.envs import cue
from .trainers import create_trainer, train_until


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def create_archive(*paths, goal):
    """A path is a list of cells. An action is the number of the cell that it enters."""
    archive = Archive([20])
    for path in map(np.array, paths):
        updates = np.zeros(len(path) - 1, CELL_DTYPE)
        updates["is_success"] = updates["is_conclusive"] = path[1:] == goal
        archive.add_transitions(path[:-1], path[1:, None], path[1:], updates)
    return archive


def test_a_return_trajectory_joins_parts_of_episodes_into_a_shorter_path(rng):
    archive = create_archive([0, 1, 2, 3, 4, 9], [0, 3, 7], goal=9)
    paths = {tuple(actions[:-1, 0]) for actions in archive.sample_return_trajectories(5, rng)}
    assert (3, 4, 9) in paths
    assert not any(path[:3] == (1, 2, 3) for path in paths)


def test_return_trajectories_use_only_observed_transitions(rng):
    paths = [[0, *rng.integers(1, 19, size=6)] for _ in range(10)]
    observed_edges = {edge for path in paths for edge in pairwise(path)}
    trajectories = create_archive(*paths, goal=19).sample_return_trajectories(np.inf, rng)
    assert len({len(actions) for actions in trajectories}) > 1
    for actions in trajectories:
        assert set(pairwise([0, *actions[:-1, 0]])) <= observed_edges


def test_a_sequence_overrides_the_policy_until_it_ends(rng):
    sequences = ActionSequences(num_envs=4, horizon=3, action_size=2)
    sequences.assign_sequences(np.arange(4), [np.array([[1, POLICY_ACTION]])], 0.5, rng)
    policy_actions = np.full((4, 2), 7, np.float32)
    actions, is_replaying = sequences.override_actions(policy_actions, np.array([0, 1, 0, 0]))
    assert actions.tolist() == [[1, 7], [7, 7], [7, 7], [7, 7]]
    assert is_replaying.tolist() == [True, False, False, False]


def test_mutations_are_legal_and_do_not_modify_the_original(rng):
    trajectory = rng.integers(3, size=(8, 3))
    original = trajectory.copy()
    mutations = mutate_trajectories([trajectory], [3, 3, 3], rng)
    changed_counts = [(mutation != original).any(axis=0).sum() for mutation in mutations]
    assert (trajectory == original).all()
    assert 1 <= np.median(changed_counts) <= max(changed_counts) <= 2
    assert set(np.ravel(mutations)) == {POLICY_ACTION, 0, 1, 2}


@pytest.mark.parametrize(
    ("start_hash", "outcome", "expected"), [(5, 8, True), (6, 8, False), (5, 9, False)]
)
def test_another_start_or_outcome_disproves_determinism(start_hash, outcome, expected):
    determinism_test = DeterminismTest()
    determinism_test.add_observations(np.uint64([5]), np.uint64([1, 2]), np.uint64([7, 8]))
    determinism_test.add_observations(np.uint64([start_hash]), np.uint64([2]), np.uint64([outcome]))
    assert determinism_test.is_deterministic == expected


def test_go_explore_works_in_an_env_that_cannot_be_cloned():
    spec = "forall a. exists b. F(x[a] == 2 & F(x[a] == -1 & x[b] == 3))"
    trainer = create_trainer(Walkers, {"spec": spec, "observed_signals": True, "workers": 0})
    assert train_until(trainer, lambda metrics: metrics["steps"] == 5)["steps"] == 5
    assert trainer.go_explore.best_trajectory.is_success


def test_go_explore_stops_in_an_env_that_proves_stochastic():
    options = {"spec": "forall a. exists b. F(x[a] == 2)", "start_range": 1, "workers": 0}
    trainer = create_trainer(Walkers, options, rounds_per_iteration=1)
    assert trainer.go_explore.is_active
    trainer.run_iteration()
    assert not trainer.go_explore.is_deterministic
    assert trainer.go_explore.best_trajectory is None


class NoisySignalWalkers(Walkers):
    """Its signals have noise that is in no observation."""

    noise_rng = np.random.default_rng(0)

    def _get_observations_and_infos(self):
        observations, infos = super()._get_observations_and_infos()
        for info in infos.values():
            info["x"] += self.noise_rng.random() / 10
        return observations, infos


@pytest.mark.parametrize(
    ("env", "spec"),
    [
        (partial(cue, image=True), None),
        (NoisySignalWalkers, "forall a. exists b. F(x[a] > 100)"),
        (partial(NoisySignalWalkers, continuous=True), "forall a. exists b. F(x[a] > 100)"),
    ],
)
def test_randomness_outside_the_observation_vector_counts_as_stochastic(env, spec):
    trainer = create_trainer(env, {"spec": spec, "workers": 0}, max_env_steps=20_000)
    train_until(trainer)
    assert not trainer.go_explore.is_deterministic
    assert trainer.annealing.start_step
