"""The monitor, compared with the conformance cases, a reference evaluator, flloat and RTAMT."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hyprl_spec import SpecError, parse

from . import naive
from .naive import PREFIX, format_tree, iterate_steps, make_random_formula, make_random_trace

CONFORMANCE = Path(__file__).parents[1] / "conformance"


@pytest.mark.parametrize("name", ["core", "precedence", "bounded"])
def test_conformance_cases_on_every_prefix(name):
    cases = [json.loads(line) for line in (CONFORMANCE / f"{name}.jsonl").read_text().splitlines()]
    assert cases
    for case in cases:
        spec = parse(case["spec"])
        steps = [*map(spec.monitor().step, iterate_steps([case["trace"]]))]
        assert [step.satisfied[0] for step in steps] == case["satisfied"], case["spec"]
        expected = [float(value) for value in case["robustness"]]
        assert [step.robustness[0] for step in steps] == pytest.approx(expected), case["spec"]
        result = spec.evaluate(case["trace"])
        assert (result.satisfied, result.robustness) == (steps[-1].satisfied, steps[-1].robustness)


@pytest.mark.parametrize("bounded", [False, True])
def test_monitor_matches_reference_and_settled_verdicts_are_final(bounded):
    rng = random.Random(1)
    for _ in range(300):
        formula = make_random_formula(rng, 3, bounded=bounded)
        traces = [make_random_trace(rng, 7) for _ in range(6)]
        monitor, settled_verdicts = parse(PREFIX + format_tree(formula)).monitor(len(traces)), {}
        for last, signals in enumerate(iterate_steps(traces)):
            step = monitor.step(signals)
            for index, trace in enumerate(traces):
                verdict = naive.is_satisfied(formula, trace, last)
                assert step.satisfied[index] == verdict, format_tree(formula)
                assert step.robustness[index] == naive.compute_robustness(formula, trace, last)
                assert settled_verdicts.get(index, verdict) == verdict, format_tree(formula)
                if step.settled[index]:
                    settled_verdicts[index] = verdict


@pytest.mark.parametrize(
    ("body", "settled_at"),
    [
        ("F q[a]", 2),
        ("G p[a]", 1),
        ("p[a] U q[a]", 1),
        ("F q[a] | G F p[a]", 2),
        ("G(p[a] -> X p[a])", 1),
        ("F[0,1] q[a]", 1),
        ("G[0,1] !q[a]", 1),
        ("X true", 1),
        ("G true", 0),
        ("F false", 0),
        ("G F p[a]", None),
        ("F q[a] & G(p[a] | !q[a])", None),
    ],
)
def test_verdict_settles_at_same_step_as_progression(body, settled_at):
    trace = {"a": {"p": [True, False, True, True], "q": [False, False, True, False]}}
    assert parse(f"forall a. {body}").evaluate(trace).settled_at == settled_at


def format_for_tool(formula, spellings, atom):
    if formula[0] not in spellings:
        return atom(formula)
    op, window, *parts = formula
    parts = [f"({format_for_tool(part, spellings, atom)})" for part in parts]
    spelling = spellings[op] + ("[{}:{}]".format(*window) if window else "")
    return f"{spelling}{parts[0]}" if len(parts) == 1 else f" {spelling} ".join(parts)


def test_verdicts_match_flloat():
    from flloat.parser.ltlf import LTLfParser

    rng, parser = random.Random(2), LTLfParser()
    spellings = {op: op for op in ["!", "X", "WX", "F", "G", "&", "|", "->", "U", "R"]}
    for _ in range(300):
        formula = make_random_formula(rng, 3, naive.FLAGS, [*spellings])
        trace = make_random_trace(rng, 6)
        reference = parser(format_for_tool(formula, spellings, lambda flag: flag[1] + flag[2]))
        valuations = [
            {name + agent: trace[agent][name][step] for _, name, agent in naive.FLAGS}
            for step in range(6)
        ]
        result = parse(PREFIX + format_tree(formula)).evaluate(trace)
        assert result.satisfied == reference.truth(valuations, 0), format_tree(formula)


def test_robustness_matches_rtamt():
    import rtamt

    rng = random.Random(3)
    spellings = {"!": "not", "WX": "next", "F": "eventually", "G": "always", "U": "until"}
    spellings |= {"&": "and", "|": "or", "->": "implies"}
    spellings |= {"Y": "s_prev", "O": "once", "H": "historically", "S": "since"}
    atoms = [atom for atom in naive.COMPARISONS if atom[0] not in ("==", "!=")]
    for _ in range(150):
        formula = make_random_formula(rng, 3, atoms, [*spellings], True)
        trace = make_random_trace(rng, 6)
        reference = rtamt.StlDiscreteTimeOfflineSpecification()
        for agent in "ab":
            reference.declare_var(f"x{agent}", "float")
        reference.spec = format_for_tool(
            formula, spellings, lambda atom: f"x{atom[2]} {atom[0]} {atom[3]}"
        )
        reference.parse()
        data = {"time": list(range(6)), **{f"x{agent}": trace[agent]["x"] for agent in "ab"}}
        result = parse(PREFIX + format_tree(formula)).evaluate(trace)
        assert result.robustness == reference.evaluate(data)[0][1], format_tree(formula)


def test_verdict_is_independent_of_zero_robustness():
    trace = {"a": {"pos": [[0, 3]]}}
    outside = parse("forall a. dist(pos[a], (0, 0)) < 3").evaluate(trace)
    on_boundary = parse("forall a. pos[a] == (0, 3)").evaluate(trace)
    assert (outside.satisfied, outside.robustness) == (False, 0)
    assert (on_boundary.satisfied, on_boundary.robustness) == (True, 0)


def test_reset_restarts_only_masked_traces():
    monitor = parse("forall a. F(x[a] > 0)").monitor(batch=300)
    monitor.step({"a": {"x": np.ones(300)}})
    mask = np.arange(300) % 3 == 0
    monitor.reset(mask)
    assert (monitor.step({"a": {"x": np.zeros(300)}}).satisfied == ~mask).all()


def test_deadline_state_count_is_linear_in_bound():
    spec = parse("forall a. exists b. G(request[a] -> F[0,200] grant[b])")
    assert sum(len(automaton.transitions) for automaton in spec.automata.values()) <= 205
    for granted_at, verdict in ((200, True), (201, False)):
        steps = np.arange(300)
        traces = {"a": {"request": steps < 50}, "b": {"grant": steps == granted_at}}
        assert spec.evaluate(traces).satisfied == verdict


@pytest.mark.parametrize("mask", [[0, 0, 1], [False, False, True], np.array([0.0, 0.0, 1.0])])
def test_reset_accepts_numeric_mask(mask):
    monitor = parse("forall a. F(x[a] > 0)").monitor(batch=3)
    monitor.step({"a": {"x": np.ones(3)}})
    monitor.reset(mask)
    assert monitor.step({"a": {"x": np.zeros(3)}}).satisfied.tolist() == [True, True, False]


@pytest.mark.parametrize("mask", [[2], [0, 1], [0, 1, 2], True])
def test_reset_rejects_indices(mask):
    with pytest.raises(ValueError, match="one Boolean for each of the 3 traces"):
        parse("forall a. true").monitor(batch=3).reset(mask)


def test_shorter_trace_is_padded_with_last_step():
    spec = parse("forall a. forall b. G p[a] & G p[b]")
    traces = {"a": {"p": [True, True, False]}, "b": {"p": [True, True]}}
    assert (spec.evaluate(traces).satisfied, spec.evaluate(traces, cut=True).satisfied) == (0, 1)


@pytest.mark.parametrize(
    "values", [[2**53 + 1], np.array([2**63 - 1]), np.array([2**64 - 1], np.uint64), [10**30]]
)
def test_inexact_integer_is_rejected(values):
    spec = parse("forall a. x[a] > 0")
    monitor = spec.monitor()
    assert monitor.step({"a": {"x": [2**60]}}).satisfied
    for evaluate in (spec.evaluate, monitor.step):
        with pytest.raises(SpecError, match="a float cannot hold"):
            evaluate({"a": {"x": values}})


def test_kernel_runs_without_cache_directory(tmp_path):
    script = """
import numba.core.caching, hyprl_spec
numba.core.caching.CacheImpl._locator_classes = []
assert hyprl_spec.parse("forall a. x[a] > 0").evaluate({"a": {"x": [1]}}).satisfied
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_parsing_does_not_load_numba():
    script = (
        "import sys, hyprl_spec as h; h.parse('forall a. F p[a]').explain(); print(*sys.modules)"
    )
    module_names = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True
    ).stdout
    assert b"hyprl_spec" in module_names
    assert b"numba" not in module_names
