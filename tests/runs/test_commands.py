"""The command line, and the run directory that it writes."""

import json

import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

from hyprl_training import load_team
from hyprl_training.algorithms.ppo_learner import METRICS
from hyprl_training.runs.storage import read_description
from hyprl_training.task_config import TaskConfig

from .teams import STORED_RUNS, evaluate_run, read_json


def read_report(run):
    """Return the report as `hyprl evaluate --json` prints it for the trained task."""
    return read_json(run / "report.json") | {"formula_differs": False}


def read_events(run):
    """A record is its length, a checksum, an event and another checksum."""
    (path,) = run.glob("events.out.tfevents.*")
    remaining_bytes = path.read_bytes()
    while remaining_bytes:
        end = 12 + int.from_bytes(remaining_bytes[:8], "little")
        yield Event.FromString(remaining_bytes[12:end])
        remaining_bytes = remaining_bytes[end + 4 :]


def test_train_writes_complete_run_directory(hyprl, tmp_path):
    status, output, _ = hyprl("train", "wildfire", "--steps", "150000", "--out", tmp_path)
    assert status == 0
    assert "Satisfied in 6 steps" in output
    assert "satisfied  range" in output
    assert "ff   (0,0)" in output
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["satisfaction"], report["steps"], report["interval"]) == (1, 6, None)
    assert 0 < report["first_satisfied_at"] <= report["env_steps"] <= 150_000
    assert Image.open(tmp_path / "team.gif").n_frames == 7
    assert Image.open(tmp_path / "curve.png").width
    assert (tmp_path / "curve.csv").read_text().startswith("env_steps,")
    *_, last_event = read_events(tmp_path)
    assert last_event.step == report["env_steps"]
    scalars = {value.tag: value.simple_value for value in last_event.summary.value}
    assert scalars["clauses/range"] == 1
    assert scalars.keys() >= set(METRICS)
    sizes = [path.stat().st_size for path in max(tmp_path.glob("checkpoints/*")).iterdir()]
    assert sum(sizes) < 1_000_000


@pytest.mark.parametrize(
    "arguments",
    [
        ["navigation", "--algo", "cq", "--shield"],
        ["navigation", "--reward", "shielding", "--set", "agents=3"],
        ["treasure", "--algo", "dqn", "--reward", "hand"],
        ["pcp", "--reward", "robustness"],
        ["fairness", "--reward", "sparse", "--set", "horizon=12"],
        ["rendezvous"],
        ["memory", "--network", "recurrent"],
    ],
)
def test_every_world_and_algorithm_evaluates_to_its_report(arguments, hyprl, tmp_path):
    assert hyprl("train", *arguments, "--steps", "9000", "--out", tmp_path)[0] == 0
    assert evaluate_run(hyprl, tmp_path) == read_report(tmp_path)
    assert load_team(tmp_path).is_recurrent == ("recurrent" in arguments)


def test_report_has_exact_probability_and_upper_bound(hyprl, tmp_path):
    arguments = [
        "wildfire",
        "--set",
        "slip=0.1",
        "--steps",
        1e5,
        "--episodes",
        300,
        "--out",
        tmp_path,
    ]
    assert "an upper bound on any team's probability" in hyprl("train", *arguments)[1]
    report = read_report(tmp_path)
    assert report["episodes"] == 300
    assert report["exact"]["best"] == pytest.approx(0.988162, abs=1e-6)
    verified = json.loads(hyprl("verify", tmp_path, "--json")[1])["probability"]
    assert report["exact"]["probability"] == pytest.approx(verified, abs=1e-6)
    assert "exact" not in json.loads(hyprl("evaluate", tmp_path, "--set", "slip=0.3", "--json")[1])


def test_report_and_stored_team_use_stronger_opponent(hyprl, tmp_path):
    arguments = ["pursuit", "--set", 'opponents=["chaser"]', "--steps", 2e4, "--episodes", 200]
    status, output, errors = hyprl("train", *arguments, "--out", tmp_path)
    assert status == 0, errors
    assert "Against a fresh one" in output
    report = read_report(tmp_path)
    assert report["against"].keys() == {"training", "fresh"}
    assert report["satisfaction"] == min(
        result["satisfaction"] for result in report["against"].values()
    )
    assert json.loads(hyprl("evaluate", tmp_path, "--episodes", 200, "--json")[1]) == report


def test_run_with_custom_module_loads_only_with_module_option(hyprl, tmp_path):
    module = ["--module", "tests.rllib.test_custom_modules:Linear"]
    arguments = ["train", "wildfire", "--out", tmp_path, "--resume", "--steps"]
    assert hyprl(*arguments, 2000, *module)[0] == hyprl(*arguments, 6000, *module)[0] == 0
    assert "--module MODULE:CLASS" in hyprl("evaluate", tmp_path)[2]
    assert json.loads(hyprl("evaluate", tmp_path, "--json", *module)[1]) == read_report(tmp_path)


def test_train_prints_lint_warning(hyprl, tmp_path):
    patrol = "forall ff. G F(pos[ff] == (0, 0)) & G F(pos[ff] == (2, 2))"
    output = hyprl("train", "wildfire", "--spec", patrol, "--steps", 500, "--out", tmp_path)[1]
    assert "last step" in output.partition("env steps")[0]


def test_run_evaluates_after_input_files_are_deleted(hyprl, tmp_path):
    (tmp_path / "floor.txt").write_text("...\n...\n")
    (tmp_path / "team.hltl").write_text("forall a1. exists a2. F(pos[a1] == goal[a1])")
    arguments = ["--set", f"map={tmp_path / 'floor.txt'}", "--spec", tmp_path / "team.hltl"]
    arguments += ["--set", "starts=[[0,0],[1,0]]", "--set", "goals=[[0,2],[1,2]]"]
    assert (
        hyprl("train", "navigation", *arguments, "--steps", "2e4", "--out", tmp_path / "run")[0]
        == 0
    )
    (tmp_path / "floor.txt").unlink()
    (tmp_path / "team.hltl").unlink()
    assert "Satisfied in 2 steps" in hyprl("evaluate", tmp_path / "run")[1]


@pytest.mark.parametrize("name", ["traces.csv", "traces.jsonl"])
def test_exported_traces_check_as_evaluate_reports(name, hyprl, tmp_path):
    directory, traces = STORED_RUNS / "format-1-rendezvous", tmp_path / name
    report = json.loads(
        hyprl("evaluate", directory, "--episodes", 6, "--traces", traces, "--json")[1]
    )
    formula = read_description(directory)["formula"]
    checked = json.loads(hyprl("check", formula, traces, "--json")[1])
    assert checked["probability"] == report["traces"]["set_based"] == 1
    assert checked["tuples"] == 36
    assert hyprl("check", formula.replace("exists", "forall"), traces)[0] == 1
    assert "already exists" in hyprl("evaluate", directory, "--traces", traces)[2]


def test_crash_status_differs_from_verdict_statuses(hyprl, monkeypatch):
    status, _, errors = hyprl("plan", "tests.runs.envs:make_broken_env")
    assert status == 70
    assert "in make_broken_env" in errors

    def run_command(arguments):
        raise MemoryError

    monkeypatch.setattr("hyprl_training.cli.check.run_command", run_command)
    assert hyprl("check", "forall a. G p[a]", "traces.csv")[0] == 70


def test_explain(hyprl):
    status, output, _ = hyprl("explain", "forall a. exists b. p[a] | q[b] & F p[b]")
    assert status == 0
    assert "(p[a] | (q[b] & (F p[b])))" in output
    assert "where b = f_b(a)" in output
    assert "b sees itself and a" in output


def test_plan_status_distinguishes_three_outcomes(hyprl):
    assert json.loads(hyprl("plan", "wildfire", "--set", "size=5", "--json")[1])["steps"] == 12
    assert hyprl("plan", "wildfire", "--set", "horizon=5")[0] == 1
    assert hyprl("plan", "wildfire", "--limit", 10)[0] == 3


def test_list(hyprl):
    output = hyprl("list")[1]
    assert "size=3" in output
    assert "goal (a vector of 2, leader only)" in output
    assert "forall ff. exists med." in hyprl("list", "wildfire")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "forall a. F(x[b] > 0)"], "line 1, column 15"),
        (["explain", "absent.hltl"], "cannot read the formula file"),
        (["train", "wildfire", "--spec", "forall ff. F(pso[ff] == (0, 1))"], "Did you mean 'pos'"),
        (["train", "wildfire", "--set", "size"], "not KEY=VALUE"),
        (["train", "wildfire", "--set", "size=big"], "size must be an integer"),
        (["train", "wildfire", "--shield"], "unknown option 'shield'"),
        (["train", "wildfire", "--resume"], "needs --out"),
        (["train", "absent:make"], "no module 'absent'"),
        (["train", "wildfire", "--spec", "forall ff. G(pos[ff] == (2, 2))"], "at every reset"),
        (["train", "wildfire", "--algo", "dqn", "--network", "recurrent"], "Use ppo"),
        (["train", "wildfire", "--recipe", "gama=0.5"], "Did you mean 'gamma'"),
        (["train", "wildfire", "--recipe", "gamma=2"], "gamma must be one number from 0 to 1"),
        (["train", "wildfire", "--recipe", "league_size=3"], "it needs opponents"),
        (["train", "wildfire", "--recipe", "fcnet_hiddens=[0]", "--steps", 9], "fcnet_hiddens"),
        (["train", "wildfire", "--recipe", "fcnet_activation=rely"], "fcnet_activation"),
        (["train", "wildfire", "--recipe", "seed=1", "--seed", 2], "--seed and --recipe seed="),
        (["train", "wildfire", "--set", "gamma=0.5"], "--recipe gamma=VALUE"),
        (["evaluate", "absent"], "does not exist"),
    ],
)
def test_invalid_input_exits_2_and_writes_nothing(arguments, message, hyprl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, errors = hyprl(*arguments)
    assert (status, [*tmp_path.iterdir()]) == (2, [])
    assert message in errors


def test_recipe_is_applied_printed_and_stored(hyprl, tmp_path):
    arguments = ["--recipe", "gamma=0.9", "--recipe", "fcnet_hiddens=[8, 4]", "--steps", 1000]
    status, output, errors = hyprl("train", "wildfire", *arguments, "--out", tmp_path)
    assert status == 0, errors
    description = read_json(tmp_path / "run.json")
    recipe = description["recipe"]
    assert (recipe["gamma"], recipe["max_env_steps"]) == (0.9, 1000)
    assert load_team(tmp_path).policies["ff"].hidden_sizes == [8, 4]
    assignments = output.partition("KEY=VALUE):")[2].partition("env steps")[0].split()
    pairs = (assignment.split("=") for assignment in assignments)
    assert {name: json.loads(value) for name, value in pairs} == recipe

    # The printed recipe reproduces the run.
    repeated = tmp_path / "repeated"
    options = [f"--recipe={assignment}" for assignment in assignments]
    assert hyprl("train", "wildfire", *options, "--out", repeated)[0] == 0
    policies_file = "policies.safetensors"
    assert (repeated / policies_file).read_bytes() == (tmp_path / policies_file).read_bytes()


def test_description_records_explicit_options(hyprl, tmp_path):
    arguments = ["--reward", "sparse", "--steps", 500, "--episodes", 2, "--out", tmp_path]
    assert hyprl("train", "tests.runs.envs:make_walk", *arguments)[0] == 0
    description = read_json(tmp_path / "run.json")
    assert (description["format"], description["explicit_options"]) == (3, ["reward"])
    assert description["observed_signals"] is True


def test_rllib_backend_writes_same_run_as_local_backend(private_ray, hyprl, tmp_path, monkeypatch):
    from hyprl_training.rllib.launch import build_algorithm

    def create_backend(task, recipe, module_class):
        return build_algorithm(TaskConfig("wildfire"), recipe)

    arguments = ["train", "wildfire", "--steps", 3000, "--out"]
    assert hyprl(*arguments, tmp_path / "local")[0] == 0
    monkeypatch.setattr("hyprl_training.cli.train.LocalBackend", create_backend)
    status, _, errors = hyprl(*arguments, tmp_path / "rllib")
    assert status == 0, errors
    assert read_report(tmp_path / "rllib") == read_report(tmp_path / "local")
    *_, local_event = read_events(tmp_path / "local")
    *_, rllib_event = read_events(tmp_path / "rllib")
    assert rllib_event.summary == local_event.summary
