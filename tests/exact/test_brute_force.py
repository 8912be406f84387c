"""Every result matches brute force, on random worlds, formulas, stop rules and policies."""

import numpy as np
import pytest
from scipy.optimize import linprog

from hyprl_envs.exact import best_chance, shortest_plan, verify
from hyprl_envs.exact.games import compute_game_values

from .brute_force import (
    enumerate_histories,
    get_initial_histories,
    get_min_satisfaction_step,
    run_induction,
)
from .tables import MisdeclaredWorld, TableWorld, make_random_policy, make_random_task


def parametrize_worlds(table_count, misdeclared_count):
    cases = [(TableWorld, seed) for seed in range(table_count)]
    cases += [(MisdeclaredWorld, seed) for seed in range(misdeclared_count)]
    return pytest.mark.parametrize(("world_class", "seed"), cases)


def solve_game_by_linear_program(payoffs):
    row_count, column_count = payoffs.shape
    solution = linprog(
        [0] * row_count + [-1],
        np.c_[-payoffs.T, np.ones(column_count)],
        np.zeros(column_count),
        [[1] * row_count + [0]],
        [1],
    )
    return -solution.fun


@parametrize_worlds(60, 40)
def test_max_probability(world_class, seed):
    task = make_random_task(seed, world_class)

    def back_up(history, action_values):
        return action_values[np.ix_(*history.get_legal_actions())].max()

    assert best_chance(task) == pytest.approx(run_induction(task, back_up), abs=1e-11)


@parametrize_worlds(30, 10)
def test_game_value(world_class, seed):
    opponent = "ab"[seed % 2]
    task = make_random_task(seed, world_class, opponents=[opponent])

    def back_up(history, action_values):
        payoffs = action_values[np.ix_(*history.get_legal_actions())]
        return solve_game_by_linear_program(payoffs if opponent == "b" else payoffs.T)

    assert best_chance(task) == pytest.approx(run_induction(task, back_up), abs=1e-7)


@pytest.mark.parametrize("shape", [(1, 4), (3, 3), (5, 5), (25, 5), (4, 9)])
def test_matrix_game_values(shape):
    rng = np.random.default_rng(0)
    games = np.concatenate([rng.random((10, *shape)), rng.integers(3, size=(20, *shape)) / 2])
    expected = [solve_game_by_linear_program(game) for game in games]
    assert compute_game_values(games) == pytest.approx(expected, abs=1e-7)


@parametrize_worlds(60, 40)
def test_shortest_plan(world_class, seed):
    task = make_random_task(seed, world_class, is_stochastic=False)
    ((initial_history, _),) = get_initial_histories(task)
    plan = shortest_plan(task)
    episode = task.make_vector_env(1, np.random.default_rng(0))
    for actions in plan or []:
        assert not episode.status.done.item()
        episode.step({agent: np.array([action]) for agent, action in actions.items()})
    assert episode.status.success.item() == bool(plan)
    satisfaction_step = episode.status.satisfaction_step.item() if plan else np.inf
    assert satisfaction_step == get_min_satisfaction_step(initial_history)


@parametrize_worlds(60, 40)
def test_policy_probability_steps_and_most_probable_failure(world_class, seed):
    task = make_random_task(seed, world_class)
    policy = make_random_policy(task, seed, is_greedy=seed % 2)
    episodes = [pair for pair in enumerate_histories(task, policy) if pair[0].decided]
    successes = [(history, weight) for history, weight in episodes if history.success]
    failures = {history.cells: weight for history, weight in episodes if not history.success}
    result = verify(task, policy, trace=True)

    probability = sum(weight for _, weight in successes)
    assert result.probability == pytest.approx(probability, abs=1e-11)
    steps = sum(
        history.status.satisfaction_step.item() * weight / probability
        for history, weight in successes
    )
    assert result.steps == (pytest.approx(steps) if successes else None)
    clauses = sum(history.status.clauses[0] * weight for history, weight in episodes)
    assert list(result.clauses.values()) == pytest.approx(clauses, abs=1e-11)
    assert result.guaranteed == (not failures)
    if failures:
        path = tuple(snapshot.state["cell"].item() for snapshot in result.failure.snapshots)
        assert result.failure.chance == pytest.approx(max(failures.values())) == failures[path]
        assert len(result.failure.actions) == len(path) - 1


@parametrize_worlds(60, 40)
def test_worst_case_probability(world_class, seed):
    task = make_random_task(seed, world_class)
    policy = make_random_policy(task, seed, is_greedy=seed % 2)
    against = [["a"], ["b"], ["a", "b"]][seed % 3]

    def back_up(history, action_values):
        a_probabilities, b_probabilities = history.query_policy(policy)
        adversary_values = {
            "a": action_values @ b_probabilities,
            "b": (a_probabilities @ action_values)[history.mask],
            "ab": action_values[:, history.mask],
        }
        return adversary_values["".join(against)].min()

    expected = run_induction(task, back_up)
    result = verify(task, policy, against=against)
    assert result.probability == pytest.approx(expected, abs=1e-11)
    assert result.guaranteed == (expected > 1 - 1e-11) == (result.failure is None)


@parametrize_worlds(15, 15)
def test_policy_is_rejected_only_if_it_reaches_a_masked_action(world_class, seed):
    task = make_random_task(seed, world_class, opponents=[])
    policy = make_random_policy(task, seed, is_greedy=True, obeys_masks=False)
    probability, violates_mask = 0, False
    for history, weight in enumerate_histories(task, policy):
        if history.decided:
            probability += weight * history.success
        elif history.query_policy(policy)[1][~history.mask].any():
            violates_mask = True
    if violates_mask:
        with pytest.raises(ValueError, match="masked action"):
            verify(task, policy)
    else:
        assert verify(task, policy).probability == pytest.approx(probability, abs=1e-11)
