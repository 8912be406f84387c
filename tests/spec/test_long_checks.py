"""A long check skips the steps beyond the formula's lookahead, and reports its progress."""

import itertools
import math
import random
import time

import pytest

from hyprl_spec import Spec, parse
from hyprl_spec.compiler import program
from hyprl_spec.traces import game
from hyprl_training.cli import check as check_command

from . import naive


def make_rows(step_count):
    return [{"episode": 0, "step": step, "x": step} for step in range(step_count)]


@pytest.mark.parametrize("cut", [False, True])
def test_lookahead_changes_no_result(cut, monkeypatch):
    rng, shortened_count = random.Random(0), 0
    for _ in range(150):
        body = naive.format_tree(naive.make_random_formula(rng, 3, bounded=True))
        spec = parse(f"forall a. exists b. {body}")
        logs = [naive.make_random_trace(rng, rng.randint(1, 12))["a"] for _ in range(3)]
        rows = [
            {"episode": episode, "step": step, **{name: log[name][step] for name in log}}
            for episode, log in enumerate(logs)
            for step in range(len(log["x"]))
        ]
        shortened_count += game.compute_lookahead(spec.body_formula) < 5
        result = spec.check(rows, cut=cut)
        with monkeypatch.context() as patch:
            patch.setattr(game, "compute_lookahead", lambda formula: math.inf)
            assert result == spec.check(rows, cut=cut), body
    assert shortened_count > 30


def test_bounded_formula_evaluates_only_its_window(monkeypatch):
    step_counts, run = [], program.Program.run

    def count_steps(self, state, inputs):
        step_counts.append(len(inputs))
        return run(self, state, inputs)

    monkeypatch.setattr(program.Program, "run", count_steps)
    result = parse("forall a. F[0,100](x[a] > 500)").check(make_rows(5000))
    assert (result.robustness, result.faults[0].step) == (-400, 100)
    assert sum(step_counts) == 2 * 101  # once for the verdict, and once for the faults


def test_progress_advances_within_one_trace(monkeypatch):
    monkeypatch.setattr(program, "INSTRUCTIONS_PER_CHUNK", 1000)
    reports = []
    result = parse("forall a. G(x[a] < 900)").check(
        make_rows(1000), lambda *report: reports.append(report)
    )
    assert (result.robustness, result.faults[0].step) == (-99, 900)
    done_counts = [0, *(done_count for done_count, _ in reports)]
    assert all(0 <= b - a < 0.1 for a, b in itertools.pairwise(done_counts))
    assert reports[-1] == (1, 1)


def test_command_reports_progress_without_terminal(hyprl, monkeypatch, tmp_path):
    check = Spec.check

    def check_slowly(self, traces, on_progress, cut):
        time.sleep(0.2)
        on_progress(0.25, 1)
        time.sleep(0.2)
        return check(self, traces, on_progress, cut=cut)

    monkeypatch.setattr(Spec, "check", check_slowly)
    monkeypatch.setattr(check_command, "SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(check_command, "LOG_REFRESH_SECONDS", 0.02)
    (tmp_path / "traces.csv").write_text("episode,step,x\n0,0,1\n")
    status, output, errors = hyprl("check", "forall a. x[a] > 0", tmp_path / "traces.csv")
    assert (status, output.splitlines()[0]) == (0, "satisfied: yes")
    assert errors.startswith("reading the traces [00:00]\n")
    assert "\nchecking: 25.0% [" in errors
