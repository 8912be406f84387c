"""`hyprl plan` and `hyprl verify`, as users type them."""

import json
import shutil

import pytest
from PIL import Image

from hyprl_training.cli.plan import format_probability

from ..processes import ROOT
from .worlds import Walk, flip_coin


def make_coin_walk():
    return Walk(flip_coin, horizon=3)


def make_continuous_walk():
    return Walk(lambda rng, count: rng.normal(size=count))


def make_continuous_start():
    def draw_start(rng, count):
        return rng.normal(size=count)

    return Walk(lambda rng, count: 1, draw_start, horizon=5, formula="forall a. F(x[a] > 2)")


def make_terminating_walk():
    return Walk(lambda rng, count: 1, horizon=5, over=lambda state: state["x"] == 2)


@pytest.fixture
def copy_run(tmp_path):
    return lambda world: shutil.copytree(
        ROOT / "tests" / "stored_runs" / f"format-1-{world}", tmp_path / world
    )


def test_plan_gives_probability_in_stochastic_world(hyprl):
    status, output, _ = hyprl("plan", "wildfire", "--set", "slip=0.1", "--json")
    assert (status, round(json.loads(output)["probability"], 5)) == (0, 0.98816)
    assert "0.875" in hyprl("plan", f"{__name__}:make_coin_walk")[1]


def test_plan_names_the_seed_of_its_initial_state(hyprl):
    spec = "forall leader. F(goal[leader] != (6, 6))"
    status, output, _ = hyprl("plan", "rendezvous", "--spec", spec)
    assert status == 1
    assert "from the start of seed 0" in output
    assert "Over all starts, the best chance within 10 steps is 0.75." in output
    status, output, _ = hyprl("plan", f"{__name__}:make_continuous_start", "--seed", 1)
    assert status == 0
    assert "from the start of seed 1" in output
    assert "Other starts may differ" in output


def test_plan_extends_to_end_of_bounded_window(hyprl):
    spec = "forall ff. exists med. F(pos[ff] == (2, 2)) & G[6,10](pos[med] == {})"
    assert hyprl("plan", "wildfire", "--spec", spec.format("(9, 9)"))[0] == 1
    result = json.loads(hyprl("plan", "wildfire", "--spec", spec.format("(1, 1)"), "--json")[1])
    assert (result["steps"], result["since"]) == (10, 4)


@pytest.mark.parametrize(
    ("arguments", "expected", "reason"),
    [
        ([f"{__name__}:make_continuous_walk"], 2, "continuous"),
        (["navigation", "--set", "agents=8", "--set", "slip=0.1"], 3, "limit"),
        (["wildfire", "--limit", 100], 3, "limit of 100 transitions"),
    ],
)
def test_plan_rejection_gives_remedy(hyprl, arguments, expected, reason):
    status, output, errors = hyprl("plan", *arguments)
    assert (status, output) == (expected, "")
    assert reason in errors
    assert "hyprl evaluate" in errors


@pytest.mark.parametrize("world", ["wildfire", "rendezvous"])
def test_verify_matches_evaluate_under_slip(hyprl, copy_run, world):
    arguments = copy_run(world), "--set", "slip=0.2", "--json"
    exact = json.loads(hyprl("verify", *arguments)[1])
    sampled = json.loads(hyprl("evaluate", *arguments, "--episodes", 4000)[1])
    assert exact["probability"] == pytest.approx(sampled["satisfaction"], abs=0.025)
    assert exact["steps"] == pytest.approx(sampled["steps"], rel=0.03)
    assert exact["clauses"] == pytest.approx(sampled["clauses"], abs=0.025)


def test_verify_shows_counterexample(hyprl, copy_run):
    run_directory = copy_run("wildfire")
    status, output, _ = hyprl("verify", run_directory, "--against", "ff")
    assert status == 0
    assert "It fails range at step 2:\n  ff   (0,0) (0,0) (0,1)\n  med  (0,0) (1,0) (2,0)" in output
    with Image.open(run_directory / "failure.gif") as gif:
        assert gif.n_frames == 3
    failure = json.loads(hyprl("verify", run_directory, "--against", "ff", "--json")[1])["failure"]
    assert failure["path"]["med"]["pos"] == [[0, 0], [1, 0], [2, 0]]


def test_verify_prints_guarantee_and_overwrites_no_file(hyprl, copy_run):
    run_directory = copy_run("rendezvous")
    assert "Guaranteed" in hyprl("verify", run_directory, "--gif", run_directory / "none.gif")[1]
    assert not (run_directory / "none.gif").exists()
    status, _, errors = hyprl("verify", run_directory, "--gif", run_directory / "run.json")
    assert status == 2
    assert "already exists" in errors


def test_probability_below_1_is_not_formatted_as_1():
    assert list(map(format_probability, [1, 0.9999984, 0.5, 1e-9])) == [
        "1",
        "0.999998",
        "0.5",
        "1e-09",
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["pursuit", "--set", "slip=0.1", "--set", 'opponents=["chaser"]'],
        ["memory", "--spec", "forall follower. F correct[follower]"],
        ["wildfire", "--set", "slip=0.1"],
    ],
    ids=["one agent with an opponent", "one agent with hidden state", "two agents"],
)
def test_plan_calls_its_probability_an_upper_bound(hyprl, arguments):
    assert "That is an upper bound" in hyprl("plan", *arguments)[1]
    assert json.loads(hyprl("plan", *arguments, "--json")[1])["is_upper_bound"] is True


def get_stop_fields(output):
    result = json.loads(output)
    return result["stop_rule"], result["ends_at_success"], result["horizon"]


@pytest.mark.parametrize(
    ("options", "expected_text", "expected_fields"),
    [
        ([], "invariants are judged only up to step 1.", ("achieved", True, 25)),
        (
            ["--set", "slip=0.1"],
            "invariants are judged only up to that step",
            ("achieved", True, 25),
        ),
        (
            ["--set", "stop=horizon"],
            "judged up to the horizon of 25 steps (",
            ("horizon", False, 25),
        ),
    ],
)
def test_plan_states_how_long_invariants_were_evaluated(
    hyprl, options, expected_text, expected_fields
):
    spec = "forall collector. F(pos[collector] == (1, 0)) & G(step[collector] < 3)"
    arguments = "plan", "treasure", "--spec", spec, *options
    assert expected_text in hyprl(*arguments)[1]
    assert get_stop_fields(hyprl(*arguments, "--json")[1]) == expected_fields


def test_plan_states_that_the_world_can_end_an_episode(hyprl):
    output = hyprl("plan", f"{__name__}:make_terminating_walk")[1]
    assert "horizon of 5 steps, or the step at which the world ends the episode" in output


@pytest.mark.parametrize(
    ("world", "stop", "expected_text", "expected_fields"),
    [
        ("wildfire", "achieved", "the step at which an episode ends at success", (True, 30)),
        ("rendezvous", "horizon", "the horizon of 10 steps: no episode fails", (False, 10)),
    ],
)
def test_verify_qualifies_its_guarantee(
    hyprl, copy_run, world, stop, expected_text, expected_fields
):
    run_directory = copy_run(world)
    arguments = "verify", run_directory, "--set", f"stop={stop}", "--gif", run_directory / "a.gif"
    assert f"Guaranteed up to {expected_text}" in hyprl(*arguments)[1]
    assert get_stop_fields(hyprl(*arguments, "--json")[1]) == (stop, *expected_fields)
