"""The mazes' optimal shared policies, and the violations of shortest-path policies."""

import itertools

import numpy as np
import pytest

from hyprl_envs import make_world, parallel_env
from hyprl_envs.worlds.maze import FORMULAS

from .best_policy import GOAL_ONLY, SelfComposition, find_best_single_policy
from .rollouts import DOWN, LEFT, RIGHT, STAY, run_plan, sample_plan

parametrize_properties = pytest.mark.parametrize("name", FORMULAS)
RING_OPTIONS = {"map": ["...", ".#.", "..."], "starts": [[0, 0], [0, 1], [0, 2]]}


def estimate_satisfaction_rate(policy, episode_count=2000, **options):
    """Roll out `policy` in the env, decoding each run's cell and secret from its observation."""
    task, rng = parallel_env("maze", **options).task, np.random.default_rng(0)
    batch, grid = task.make_vector_env(episode_count, rng), task.simulator.grid
    for decision_rule in policy:
        actions = {}
        for run, observation in batch.snapshot.observations.items():
            row, column, secret = np.split(
                observation, [grid.rows, grid.rows + grid.columns], axis=1
            )
            state = row.argmax(axis=1) * grid.columns + column.argmax(axis=1)
            state += (secret @ np.arange(secret.shape[1])).astype(int) * grid.walls.size
            actions[run] = (
                decision_rule[state].cumsum(axis=1) < rng.random((episode_count, 1))
            ).sum(axis=1)
        batch.step(actions)
    return batch.status.success.mean()


@parametrize_properties
def test_single_policy_satisfies_property_with_probability_one(name):
    best = find_best_single_policy(make_world("maze", property=name))
    assert best.probability == best.upper_bound == pytest.approx(1)
    assert estimate_satisfaction_rate(best.policy, 50, property=name) == 1


@parametrize_properties
def test_shortest_path_policy_reaches_goal_but_violates_property(name):
    product = SelfComposition(make_world("maze", property=name))
    policy = product.make_shortest_path_policy()
    assert product.evaluate_policy(policy) == pytest.approx(1 / 3 if name == "robustness" else 0)
    assert estimate_satisfaction_rate(policy, property=name) == pytest.approx(
        product.evaluate_policy(policy), abs=0.03
    )
    assert estimate_satisfaction_rate(policy, 50, property=name, spec=GOAL_ONLY) == 1


@parametrize_properties
def test_solver_matches_env_on_custom_map_with_slip(name):
    options = {
        "property": name,
        "slip": 0.2,
        "horizon": 8,
        "goals": [[2, 0], [2, 2]],
        **RING_OPTIONS,
    }
    best = find_best_single_policy(make_world("maze", **options), restarts=1)
    assert 0.1 < best.probability <= best.upper_bound
    assert estimate_satisfaction_rate(best.policy, 4000, **options) == pytest.approx(
        best.probability, abs=0.025
    )


def test_solver_matches_exhaustive_policy_search():
    cell_options = {"starts": [[0, 0], [0, 1]], "goals": [[1, 1]], "regions": ["AA", "#B"]}
    maze = make_world("maze", map=["..", "#."], slip=0.3, horizon=3, **cell_options)
    product, max_probability = SelfComposition(maze), 0
    # Up leads into a wall from both cells, so it is equivalent to staying.
    for table in itertools.product((0, 2, 3, 4), repeat=6):
        actions = np.pad(np.reshape(table, (3, 2)), ((0, 0), (0, 2)))  # (steps, states)
        max_probability = max(max_probability, product.evaluate_policy(np.eye(5)[actions]))
    assert find_best_single_policy(maze).probability == pytest.approx(max_probability)


@parametrize_properties
def test_observation_is_independent_of_other_run(name):
    joint_env = parallel_env("maze", property=name, stop="horizon")
    plan = sample_plan(joint_env, 20)
    assert [*joint_env.task.roles.policies.values()] == [("a", "b")]
    for run in "ab":
        spec = f"forall {run}. F(dist(pos[{run}], goal[{run}]) < 1)"
        single_env = parallel_env("maze", property=name, spec=spec, stop="horizon")
        single_steps = run_plan(single_env, [{run: actions[run]} for actions in plan])
        for single_step, joint_step in zip(single_steps, run_plan(joint_env, plan), strict=True):
            assert np.array_equal(single_step[0][run], joint_step[0][run])


def test_runs_in_same_state_have_equal_observations():
    env = parallel_env("maze", property="robustness", starts=[[0, 3]], stop="horizon")
    moves = [LEFT] * 2 + [DOWN] * 3 + [RIGHT] * 2 + [DOWN, STAY]
    for observations, *_ in run_plan(env, [{"a": move, "b": move} for move in moves]):
        assert np.array_equal(observations["a"], observations["b"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"property": "opaque"}, "unknown property"),
        (RING_OPTIONS, "needs starts=.* and goals"),
        ({"regions": ["AB"]}, "5 rows of 7 characters"),
        ({"regions": 3}, "rows of letters"),
        ({"goals": []}, "at least one start and one goal"),
        ({"map": [".#."], "starts": [[0, 0]], "goals": [[0, 2]]}, r"\(0, 2\) is unreachable"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        parallel_env("maze", **options)
