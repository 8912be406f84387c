"""The verifier on the built-in worlds, compared with sampling."""

import numpy as np
import pytest
from scipy.stats import binomtest

from hyprl_envs import VECTOR, Task, make_world
from hyprl_envs.exact import best_chance, shortest_plan, try_exact_probabilities, verify

from .tables import make_random_policy, make_random_task, sample_successes
from .worlds import Walk, flip_coin, make_constant_policy

STAY, UP, DOWN, LEFT, RIGHT = range(5)


def make_open_loop_policy(task, plan, adherence=1.0):
    """Follow `plan` with probability `adherence` at each step, and otherwise act uniformly."""
    clock_column = task.layout.views[task.agents[0]].get_columns("clock")[0]

    def policy(observation):
        step = np.rint(observation[VECTOR][:, clock_column] * task.horizon).astype(int)
        probabilities = {}
        for agent in task.agents:
            actions = np.array([joint_action[agent] for joint_action in plan] + [STAY])
            one_hot = np.eye(5)[actions.take(step, mode="clip")]
            probabilities[agent] = adherence * one_hot + (1 - adherence) / 5
        return probabilities

    return policy


def test_sampled_intervals_cover_exact_probability():
    task = Task(make_world("wildfire", slip=0.05))
    policy = make_open_loop_policy(task, shortest_plan("wildfire"), adherence=0.97)
    exact = verify(task, policy).probability
    success_counts = sample_successes(task, policy, 200 * 200, seed=0).reshape(200, 200).sum(axis=1)
    intervals = {count: binomtest(count, 200).proportion_ci() for count in set(success_counts)}
    coverage = np.mean(
        [intervals[count].low <= exact <= intervals[count].high for count in success_counts]
    )
    assert 0.3 < exact < best_chance(task)
    assert 0.92 <= coverage < 1


def test_relative_features_separate_nodes():
    """The offset from the other agent's previous position separates states with one key."""
    spec = "forall ff. exists med. F[3,5](dist(pos[ff], prev[med]) > 1)"
    task = Task(make_world("wildfire", slip=0.2, horizon=5), spec)
    offsets = task.layout.views["med"].get_columns("offsets")

    def policy(observation):
        action = np.abs(observation[VECTOR][:, offsets] @ np.arange(7, 7 + len(offsets))) % 5
        return dict.fromkeys(task.agents, np.eye(5)[action.astype(int)])

    sampled = sample_successes(task, policy, 100_000, seed=0).mean()
    assert len(offsets)
    assert 0.05 < sampled < 0.95
    assert verify(task, policy).probability == pytest.approx(sampled, abs=0.005)


def test_only_reachable_nodes_are_explored():
    task = Task(make_world("navigation", agents=8))
    result = verify(task, make_open_loop_policy(task, []), trace=True, limit=100_000)
    assert (result.probability, len(result.failure.actions)) == (0, 100)


def test_plan_is_guaranteed_only_without_adversary():
    task = Task(make_world("navigation"))
    policy = make_open_loop_policy(task, shortest_plan(task))
    cooperative = verify(task, policy, trace=True)
    assert (cooperative.probability, cooperative.steps, cooperative.guaranteed) == (1, 10, True)
    adversarial = verify(task, policy, against=["a1"])
    assert (adversarial.probability, adversarial.guaranteed, adversarial.failure.chance) == (
        0,
        False,
        1,
    )
    assert len(adversarial.failure.actions) < 10  # the earliest of the certain failures


def test_adversary_does_not_observe_current_action():
    task = Task(make_world("wildfire"), "forall ff. exists med. X(pos[ff] != pos[med])")

    policy = make_constant_policy(task, [0.2, 0, 0.5, 0, 0.3])
    result = verify(task, policy, against=["ff"])
    assert result.probability == result.failure.chance == 0.5
    assert result.failure.actions == [{"ff": DOWN, "med": DOWN}]


def test_unquantified_agent_can_be_adversary():
    spec = "forall a1. F(energy[a1] >= 3)"
    task = Task(make_world("fairness", horizon=9), spec)
    policy = make_open_loop_policy(task, [{"a1": action} for action in (DOWN, DOWN, RIGHT, RIGHT)])
    assert verify(task, policy).probability == 1
    assert verify(task, policy, against=["a2"]).probability == 0
    with pytest.raises(ValueError, match="no agent 'a3'"):
        verify(task, policy, against=["a3"])


def test_shield_prevents_collisions():
    shielded, unshielded = (
        Task(make_world("navigation", shield=shield, horizon=12)) for shield in (True, False)
    )
    policy = make_open_loop_policy(unshielded, shortest_plan(unshielded), adherence=0.8)
    assert (
        verify(shielded, policy).clauses["apart"] == 1 > verify(unshielded, policy).clauses["apart"]
    )


def test_pruned_probability_is_reported():
    task = Task(make_world("wildfire", slip=0.1))
    policy = make_open_loop_policy(task, shortest_plan("wildfire"))
    exact, pruned = (verify(task, policy, negligible=threshold) for threshold in (0, 1e-4))
    assert exact.uncounted == 0
    assert pruned.probability < exact.probability < pruned.probability + pruned.uncounted


def test_failure_probability_below_float_range_prevents_guarantee():
    world = Walk(lambda rng, n: rng.random(n) < 1e-9, horizon=40, formula="forall a. G(x[a] < 40)")
    task = Task(world)
    result = verify(task, make_constant_policy(task, [1, 0]), trace=True)
    assert (result.probability, result.guaranteed) == (1, False)


def test_adversary_pursues_failure_probability_below_float_range():
    class RareAdvance(Walk):
        def step(self, state, actions, rng):
            return {"x": state["x"] + actions["a"] * (rng.random(len(state["x"])) < 1e-9)}

    task = Task(RareAdvance(horizon=40), "forall a. G(x[a] < 40)")
    result = verify(task, make_constant_policy(task, [1, 0]), against=["a"])
    assert (result.guaranteed, len(result.failure.actions)) == (False, 40)


@pytest.mark.parametrize(
    ("stop", "expected"), [(None, (True, "achieved", True)), ("horizon", (False, "horizon", False))]
)
def test_result_states_how_long_invariants_were_evaluated(stop, expected):
    spec = "forall collector. F(step[collector] == 1) & G(step[collector] < 3)"
    task = Task(make_world("treasure"), spec, stop=stop)
    result = verify(task, make_constant_policy(task, np.eye(5)[STAY]), trace=True)
    assert (result.guaranteed, result.stop_rule, result.ends_at_success) == expected
    assert result.horizon == 25


def test_quick_chances_omits_expensive_results():
    task = make_random_task(3)
    policy = make_random_policy(task, 3, is_greedy=False)
    probability, upper_bound = verify(task, policy).probability, best_chance(task)
    assert try_exact_probabilities(task, policy) == (pytest.approx(probability), upper_bound)
    assert try_exact_probabilities(task, None) == (None, upper_bound)
    large = Task(make_world("navigation", agents=8))
    assert try_exact_probabilities(large, make_open_loop_policy(large, [])) == (0, None)
    continuous = Task(Walk(lambda rng, n: rng.normal(size=n), flip_coin))
    assert try_exact_probabilities(continuous, make_constant_policy(continuous, [0.5, 0.5])) == (
        None,
        None,
    )
