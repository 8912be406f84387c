"""The four properties of the progress reward, and the robustness and sparse rewards."""

import random
from collections import defaultdict

import numpy as np
import pytest

from hyprl_spec import parse
from hyprl_spec.rewards import STOPS, RewardMachine

from . import naive
from .machines import run_machine
from .naive import PREFIX, format_tree, iterate_steps, make_random_formula, make_random_trace


def run_formula(body, signals_by_step, reward="progress", stop="horizon"):
    """Return the reward machine's outputs from step 1 on."""
    start, *rest = signals_by_step
    machine = RewardMachine(parse(PREFIX + body), start, len(rest), reward, stop)
    state = machine.step(machine.start(len(start["a"]["x"])), start, False)
    return run_machine(machine, rest, state)


def compute_rewards(body, values, **options):
    return [
        output.reward[0]
        for output in run_formula(body, [{"a": {"x": [x]}} for x in values], **options)
    ]


@pytest.mark.parametrize("stop", STOPS)
def test_return_is_bounded_and_decreases_with_satisfaction_step(stop):
    rng, horizon = random.Random(4), 6
    returns_by_step = defaultdict(set)
    for _ in range(100):
        formula = make_random_formula(rng, 3, bounded=True)
        traces = [make_random_trace(rng, horizon + 1) for _ in range(12)]
        steps = run_formula(format_tree(formula), [*iterate_steps(traces)], stop=stop)
        for index, trace in enumerate(traces):
            end = next(step for step, output in enumerate(steps, 1) if output.done[index])
            episode_return = sum(output.reward[index] for output in steps[:end])
            verdicts = [naive.is_satisfied(formula, trace, last) for last in range(end + 1)]
            if verdicts[-1]:
                satisfaction_step = max(
                    (step + 1 for step, holds in enumerate(verdicts) if not holds), default=0
                )
                returns_by_step[satisfaction_step].add(round(episode_return, 9))
            else:
                assert 0 <= episode_return <= 1, format_tree(formula)
    assert all(len(episode_returns) == 1 for episode_returns in returns_by_step.values())
    returns = [
        returns_by_step[satisfaction_step].pop() for satisfaction_step in sorted(returns_by_step)
    ]
    assert len(returns) > 4
    assert returns[0] <= 2
    assert (np.diff([*returns, 1]) < 0).all()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_reward_is_scale_invariant_and_cycles_are_rewarded_once(unit):
    rewards = compute_rewards("F(x[a] <= 0)", [8 * unit, *[4 * unit, 8 * unit] * 200])
    assert rewards[0] == pytest.approx(0.4)
    assert not any(rewards[1:])


@pytest.mark.parametrize("in_sequence", [False, True])
def test_reward_is_positive_only_for_new_minimum_distance_or_stage(in_sequence):
    rng = random.Random(5)
    for _ in range(60):
        goals = [*rng.sample(range(-4, 5), 3), 99]  # the last is never reached
        parts = [f"F(x[a] == {goal}" for goal in goals]
        body = " & ".join(parts) + ")" * 4 if in_sequence else ") & ".join(parts) + ")"
        values = np.cumsum(rng.choices([-1, 1], k=40)).tolist()
        best, expected = {}, []
        for x in values:
            improved = False
            for index, goal in enumerate(goals):
                if not in_sequence or index == 0 or best.get(goals[index - 1]) == 0:
                    improved |= goal in best and abs(x - goal) < best[goal]
                    best[goal] = min(best.get(goal, np.inf), abs(x - goal))
            expected.append(improved)
        rewards = compute_rewards(body, values)
        assert [reward > 0 for reward in rewards] == expected[1:], (body, values)
        assert min(rewards) >= 0


def test_past_window_rewards_closeness_and_not_window_start():
    assert compute_rewards("F(O[2,3](x[a] <= 0))", [8, 4, 8, 8, 8]) == pytest.approx([0, 0, 0.4, 0])


def test_return_properties_hold_for_groups():
    rng, members = random.Random(10), ["a", "c", "d"]
    atoms = [("flag", "p", "r"), ("flag", "q", "s"), ("<", "x", "r", 1), ("==", "x", "s", 1)]
    for _ in range(60):
        instance = format_tree(make_random_formula(rng, 2, atoms, bounded=True))
        body = f"{rng.choice('FG')} {rng.choice(['all', 'any'])}({instance} for r, s in rs)"
        steps = [*iterate_steps([make_random_trace(rng, 7, members) for _ in range(12)])]
        spec = parse(f"forall rs. {body}", {"rs": members})
        machine = RewardMachine(spec, steps[0], 6, "progress", "achieved")
        outputs = run_machine(machine, steps, machine.start(12))
        episode_returns, last = sum(output.reward for output in outputs[1:]), outputs[-1]
        assert episode_returns[last.success] == pytest.approx(
            2 - last.satisfaction_step[last.success] / 12
        ), body
        assert ((episode_returns >= 0) & (episode_returns <= 1))[~last.success].all(), body


def test_safety_formula_return_increases_with_survival():
    episode_returns = [
        sum(compute_rewards("G(x[a] > 0)", [1] * safe_step_count + [0] * (9 - safe_step_count)))
        for safe_step_count in range(1, 10)
    ]
    assert (np.diff(episode_returns) > 0).all()


def test_violating_step_has_zero_reward():
    assert compute_rewards("F(x[a] == 9) & G(x[a] != 8)", [0, 8, 9]) == [0, 0]


def test_robustness_reward_is_clipped_prefix_robustness():
    assert compute_rewards("F(x[a] > 3)", [0, 1, 0, 5, 1e9], reward="robustness") == [
        -2,
        -2,
        2,
        1000,
    ]


def test_sparse_reward_is_given_once():
    assert compute_rewards("F(x[a] > 3)", [0, 1, 5, 5], reward="sparse", stop="satisfied") == [
        0,
        1,
        0,
    ]
    assert compute_rewards("G(x[a] < 3)", [0, 1, 5, 1], reward="sparse") == [0, 0, 0]


@pytest.mark.parametrize(
    ("body", "expected_deltas"),
    [
        ("G(x[a] > 0)", [0.2, 0, 0.4, 0.4]),
        ("G(x[a] > 0) & F(x[a] > 9)", [0.2, 0, 0.4, 0.4]),
        ("F(x[a] < 0)", [0, 0, 0, 0]),
    ],
)
def test_violation_progress_increases_toward_violation(body, expected_deltas):
    start, *rest = ({"a": {"x": [x]}} for x in (4, 3, 5, 1, 0))
    machine = RewardMachine(
        parse(PREFIX + body), start, 4, "progress", "horizon", violation_progress=True
    )
    state = machine.step(machine.start(1), start, False)
    deltas = [output.violation_progress[0] for output in run_machine(machine, rest, state)]
    assert deltas == pytest.approx(expected_deltas)
