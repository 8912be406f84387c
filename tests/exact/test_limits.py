"""A search that is too large shows progress, and is rejected within its limits."""

import sys
import textwrap

import pytest

from hyprl_envs.exact import SearchLimitError, best_chance, shortest_plan
from hyprl_envs.finite import progress

from ..processes import ROOT, Python


@pytest.mark.parametrize(
    ("world", "options", "reason"),
    [
        ("wildfire", {"size": 200, "slip": 0.1}, "1,600,000,000 arrangements"),
        ("navigation", {"agents": 8, "slip": 0.1}, "390,625 joint actions"),
        ("wildfire", {"slip": 0.1, "limit": 1000}, "limit of 1,000 transitions"),
        ("wildfire", {"slip": 0.9, "horizon": 9999, "size": 4, "limit": 80_000}, "lookups"),
    ],
)
def test_large_world_is_rejected(world, options, reason):
    with pytest.raises(SearchLimitError, match=f"{reason}.*hyprl evaluate"):
        best_chance(world, **options)


def test_planner_rejects_layer_before_expanding_it():
    with pytest.raises(SearchLimitError, match="no plan of 2 steps or fewer"):
        shortest_plan("navigation", agents=6, limit=2_000_000)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "search",
    [
        "shortest_plan(task)",
        "best_chance(task)",
        "verify(task, policy, negligible=0)",
        "verify(task, policy, against=['a'])",
    ],
)
def test_peak_memory_stays_within_limit(search):
    """States of 8 kB double at each step. The limit is lowered, and its reserve in proportion."""
    script = f"""
        import re
        from pathlib import Path

        import numpy as np

        from hyprl_envs import Task
        from hyprl_envs.exact import SearchLimitError, best_chance, shortest_plan, verify
        from hyprl_envs.finite import limits
        from tests.exact.worlds import Walk, make_constant_policy

        class BinaryTree(Walk):
            def reset(self, slots, rng):
                return super().reset(slots, rng) | {{"padding": np.ones((len(slots), 1000))}}

            def step(self, state, actions, rng):
                return state | {{"x": 2 * state["x"] + actions["a"]}}

            def signals(self, state):
                return {{"a": {{"x": state["x"]}}}}

        limits.MAX_BYTES, limits.RESERVED_BYTES = 700 * 2**20, 160 * 2**20
        task = Task(BinaryTree(horizon=40, observes_signals=True), "forall a. F(x[a] < 0)")
        policy = make_constant_policy(task, [0.5, 0.5])
        try:
            {search}
        except SearchLimitError as error:
            print(error.reason)
        print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
    """
    *_, reason, peak_kilobytes = (
        Python("-c", textwrap.dedent(script), cwd=ROOT).finish().splitlines()
    )
    assert "memory limit" in reason
    assert 300 < int(peak_kilobytes) / 1024 < 700


def test_progress_is_written_as_whole_lines_to_a_log(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    shortest_plan("wildfire", progress=False)
    assert not capsys.readouterr().err
    shortest_plan("wildfire")
    last_line = capsys.readouterr().err.splitlines(keepends=True)[-1]
    assert last_line.startswith("Planning, step 6 of 30: ")
    assert "of at most 100,000,000 transitions" in last_line
    assert last_line.endswith("\n")


def test_progress_line_is_erased_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shortest_plan("wildfire")
    output = capsys.readouterr().err
    assert "transitions" in output
    assert "\n" not in output
    assert output.split("\r")[-2].isspace()
