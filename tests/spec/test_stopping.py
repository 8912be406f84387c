"""Stop rules, the return of an early termination, and failure diagnostics."""

import itertools
import random

import numpy as np
import pytest

from hyprl_spec import parse
from hyprl_spec.rewards import RewardMachine

from . import naive
from .machines import run_machine
from .naive import PREFIX, format_tree, iterate_steps, make_random_formula, make_random_trace


def run_episode(
    body, values, stop="achieved", reward="progress", horizon=None, termination_step=None, **options
):
    """Return the reward machine, and its output after each step of one episode."""
    steps = [{"a": {"x": [x]}} for x in values]
    spec = parse(f"forall a. {body}")
    machine = RewardMachine(spec, steps[0], horizon or len(values) - 1, reward, stop, **options)
    return machine, run_machine(machine, steps, machine.start(1), termination_step)


def test_success_is_stable_while_invariants_hold():
    rng, horizon, early_success_count = random.Random(8), 7, 0
    for _ in range(120):
        goal = ("F", None, make_random_formula(rng, 1, bounded=True))
        invariant = ("G", None, ("<", "x", "a", 3))
        # Use the other trace, so that this conjunct contains no invariant.
        rest = (
            "|",
            None,
            make_random_formula(rng, 2, bounded=True),
            ("F", None, ("==", "x", "b", 9)),
        )
        formula = ("&", None, ("&", None, goal, invariant), rest)
        traces = [make_random_trace(rng, horizon + 1) for _ in range(12)]
        start, *_ = steps = [*iterate_steps(traces)]
        for stop in ("achieved", "settled"):
            machine = RewardMachine(
                parse(PREFIX + format_tree(formula)), start, horizon, "sparse", stop
            )
            outputs = run_machine(machine, steps, machine.start(len(traces)))
            for last_step, output in enumerate(outputs):
                for trace in itertools.compress(traces, output.success):
                    early_success_count += last_step < horizon
                    if stop == "settled" or naive.is_satisfied(invariant, trace, last_step):
                        assert naive.is_satisfied(formula, trace, last_step), format_tree(formula)
    assert early_success_count > 1000


@pytest.mark.parametrize(
    ("body", "end_steps"),  # under achieved, settled, satisfied and auto
    [
        ("F(x[a] == 1)", (2, 2, 2, 2)),
        ("F(x[a] == 1) & G(x[a] < 5)", (2, 9, 2, 2)),
        ("F(x[a] == 1) & X G(x[a] < 5)", (2, 9, 2, 2)),
        ("F(x[a] == 1) & G(x[a] == 1 -> O(x[a] == 0))", (2, 9, 2, 2)),
        ("F(x[a] == 1) & G[4,6](x[a] < 5)", (6, 6, 2, 2)),
        ("F G[0,3](x[a] == 1)", (5, 5, 2, 2)),
        ("F(x[a] == 1 & WX(x[a] == 1))", (3, 3, 2, 2)),
        ("F G(x[a] == 1)", (9, 9, 2, 2)),
        ("G F(x[a] == 1)", (9, 9, 2, 2)),
        ("F(x[a] == 1) & G(x[a] == 0 -> F(x[a] == 1))", (9, 9, 2, 2)),
        ("G(x[a] < 5)", (9, 9, 1, 9)),
        ("X G(x[a] < 5)", (9, 9, 1, 1)),
        ("F(x[a] == 0) & G(x[a] < 5)", (9, 9, 1, 9)),
        ("F(x[a] == 7) & G(x[a] < 1)", (2, 2, 2, 2)),
    ],
)
def test_end_step_of_each_stop_rule(body, end_steps):
    for stop, end_step in zip(("achieved", "settled", "satisfied", "auto"), end_steps, strict=True):
        machine, outputs = run_episode(body, [0, 0] + [1] * 8, stop)
        assert [output.done[0] for output in outputs].index(True) == end_step, stop
        if outputs[-1].success[0] and not outputs[end_step].settled.all() and end_step < 9:
            assert machine.ends_at_success


@pytest.mark.parametrize(
    ("body", "stop"),
    [("F(x[a] > 0)", "satisfied"), ("G(x[a] > 0)", "achieved"), ("F G(x[a] > 0)", "achieved")],
)
def test_ends_at_success_is_false_if_no_continuation_can_fail(body, stop):
    assert not run_episode(body, [0, 1], stop)[0].ends_at_success


def compute_return(body, values, **options):
    return sum(
        output.reward[0] for output in run_episode(body, values, horizon=20, **options)[1][1:]
    )


@pytest.mark.parametrize(
    "body", ["G(x[a] < 5)", "G(x[a] == 9 -> F(x[a] == 1))", "F(x[a] == 9) | G(x[a] < 5)"]
)
def test_return_without_achieved_goal_increases_with_length(body):
    returns = [
        compute_return(body, [0] * (end_step + 1), termination_step=end_step)
        for end_step in range(1, 21)
    ]
    assert returns == pytest.approx(np.arange(1, 21) / 10)
    assert run_episode(body, [0] * 6, horizon=20, termination_step=5)[1][-1].weighted_success == [
        0.25
    ]
    assert compute_return(body, [0, 0], termination_step=1, reward="progress-v1") == 2


def test_early_termination_lowers_expected_return_despite_risk():
    def compute_expected_return(termination_step, violation_probability=0.05):
        violation_returns = [
            compute_return("G(x[a] < 5)", [0] * step + [5])
            for step in range(1, termination_step + 1)
        ]
        survival_return = compute_return(
            "G(x[a] < 5)", [0] * (termination_step + 1), termination_step=termination_step
        )
        probabilities = violation_probability * (1 - violation_probability) ** np.arange(
            termination_step
        )
        return (
            probabilities @ violation_returns
            + (1 - violation_probability) ** termination_step * survival_return
        )

    assert (
        compute_expected_return(1)
        < compute_expected_return(10)
        < compute_expected_return(19)
        < compute_expected_return(20)
    )


@pytest.mark.parametrize("body", ["F(x[a] == 1) & G(x[a] < 5)", "G[0,1](x[a] < 5)"])
def test_achieved_goal_has_full_return_on_early_termination(body):
    assert compute_return(body, [0, 1], termination_step=1, stop="horizon") > 1.9


def test_skipped_violation_preserves_automaton_state():
    body = "F(x[a] == 2 & F(x[a] == 3)) & G(x[a] != 2) & (x[a] != 5 U x[a] == 4)"
    values = [0, 5, 2, 3, 4]
    _, strict = run_episode(body, values)
    machine, outputs = run_episode(body, values, horizon=9, skip_violations=True)
    assert [output.is_violation_skipped[0] for output in outputs] == [
        False,
        True,
        True,
        False,
        False,
    ]
    assert outputs[2].clauses.tolist() == [[False] * 3]
    assert [output.success[0] for output in outputs] == [False] * 4 + [True]
    assert len(machine.automaton_features) == strict[0].automaton_state.shape[1]
    assert strict[1].done[0]
    assert not any(output.is_violation_skipped[0] for output in strict)
    assert run_episode("G(x[a] > 0)", [0, 1, 1], skip_violations=True)[1][1].done[0]


def test_diagnostics_report_violation_step_and_clause_progress():
    body = "F(x[a] >= 8) & G(x[a] < 4) & x[a] > 0 & F(x[a] == 2)"
    _, outputs = run_episode(body, [0, 2, 4, 1], "horizon", diagnose=True)
    assert outputs[0].violated.tolist() == [[False, False, True, False]]
    np.testing.assert_equal(outputs[-1].violated_at, [[np.nan, 2, 0, np.nan]])
    assert outputs[-1].clause_progress[0] == pytest.approx([0.4, 2 / 3, 0, 1])
    assert outputs[-1].clause_robustness.tolist() == [[-4, 0, 0, 0]]


@pytest.mark.parametrize("stop", ["achieved", "auto"])
def test_state_key_determines_later_verdicts(stop):
    rng, multi_state_count = random.Random(9), 0
    for _ in range(80):
        goal, rest = (format_tree(make_random_formula(rng, 2, bounded=True)) for _ in range(2))
        body = f"F(x[a] == 3 & X {goal}) & (F {rest} | G p[b])"
        before = [make_random_trace(rng, 4) for _ in range(40)]
        after = [make_random_trace(rng, 4)] * 40
        steps = [*iterate_steps(before), *iterate_steps(after)]
        machine = RewardMachine(parse(PREFIX + body), steps[0], 7, "sparse", stop)
        outputs = run_machine(machine, steps, machine.start(40))
        futures = {}
        for index in np.flatnonzero(~outputs[3].done):
            future = [(output.satisfied[index], output.done[index]) for output in outputs[4:]]
            assert futures.setdefault(outputs[3].state_key[index].tobytes(), future) == future, body
        multi_state_count += len(futures) > 1
    assert multi_state_count > 5
