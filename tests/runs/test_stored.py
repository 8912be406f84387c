"""Runs of every format load, reproduce their stored results, and resume."""

import json
import math
import pickle
import shutil

import numpy as np
import pytest

import hyprl_envs
from hyprl_training import RunError, load_team, make_config
from hyprl_training.runs.description import create_task_config
from hyprl_training.runs.files import FORMAT, encode_json, read_tensors, write_files
from hyprl_training.runs.storage import (
    encode_run_files,
    encode_state_files,
    read_description,
    read_state,
)

from ..processes import Python
from ..stored_runs.actions import record_actions
from .teams import STORED_RUNS, create_constant_team, evaluate_run, read_json


def find_runs_with(pattern):
    paths = STORED_RUNS.glob(f"*/{pattern}")
    return sorted({path.relative_to(STORED_RUNS).parts[0] for path in paths})


EVALUATED_RUNS = find_runs_with("evaluation.json")
FINISHED_RUNS = find_runs_with("curve.csv")


@pytest.fixture
def copy_run(tmp_path, monkeypatch):
    """Return a function that copies a stored run to another path."""
    monkeypatch.syspath_prepend(STORED_RUNS)
    return lambda name: shutil.copytree(STORED_RUNS / name, tmp_path / "moved")


def assert_same_results(actual, expected):
    if isinstance(expected, dict):
        for key in expected.keys() - {"checksum"}:
            assert_same_results(actual[key], expected[key])
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_same_results(actual_item, expected_item)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-5, abs=1e-5)
    else:
        assert actual == expected


def evaluate_stored_run(hyprl, run, *arguments):
    return evaluate_run(hyprl, run, "--env", read_json(run / "run.json")["world"], *arguments)


@pytest.mark.parametrize("name", EVALUATED_RUNS)
def test_stored_run_reproduces_its_evaluation(name, copy_run, hyprl):
    run = copy_run(name)
    report = evaluate_stored_run(hyprl, run, "--episodes", 200, "--seed", 3)
    assert_same_results(report, read_json(run / "evaluation.json"))


@pytest.mark.parametrize("name", ["format-1-wildfire", "format-1-rendezvous"])
def test_stored_run_reproduces_its_report(name, hyprl):
    assert_same_results(
        evaluate_stored_run(hyprl, STORED_RUNS / name),
        read_json(STORED_RUNS / name / "report.json"),
    )


def test_run_of_format_1_keeps_its_stop_rule(hyprl):
    run = STORED_RUNS / "format-1-window"
    assert evaluate_stored_run(hyprl, run)["episode_length"] == 2
    assert "Episodes end at success" in hyprl("evaluate", run)[1]
    assert evaluate_stored_run(hyprl, run, "--set", "stop=null")["episode_length"] > 10
    assert (
        create_task_config(read_description(STORED_RUNS / "format-1-hand-written"))
        .create_task()
        .runs_to_horizon
    )


@pytest.mark.parametrize(
    ("name", "world", "options"),
    [("wildfire", "wildfire", {}), ("cq-shield", "navigation", {"sharing": "full"})],
)
def test_team_of_format_1_acts_in_current_env(name, world, options):
    run, env = STORED_RUNS / f"format-1-{name}", hyprl_envs.parallel_env(world, **options)
    team, (observations, _), steps = load_team(run), env.reset(), 0
    while env.agents:
        observations, *_, infos = env.step(team.act(observations))
        steps += 1
    assert all(info["is_success"] for info in infos.values())
    assert steps == read_json(run / "report.json")["steps"]


@pytest.mark.parametrize("name", ["format-1-wildfire", "format-2-wildfire"])
def test_team_rejects_observations_from_another_env(name):
    team, (larger, _) = (
        load_team(STORED_RUNS / name),
        hyprl_envs.parallel_env("wildfire", size=5).reset(),
    )
    for observations in ({"ff": [0, 1]}, larger):
        with pytest.raises(ValueError, match="ff observes"):
            team.act(observations)


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_stored_run_resumes_from_its_team_curve_and_counters(name, copy_run, hyprl):
    run = copy_run(name)
    before, curve = read_json(run / "report.json"), (run / "curve.csv").read_text()
    shutil.rmtree(run / "checkpoints", ignore_errors=True)
    pickle_checkpoint = run / "checkpoints" / f"{before['env_steps']:012}"
    pickle_checkpoint.mkdir(parents=True)
    (pickle_checkpoint / "manifest.json").write_text("{}")
    (pickle_checkpoint / "algorithm_state.pkl").write_bytes(pickle.dumps(PickleTripwire()))
    arguments = ["train", read_json(run / "run.json")["world"], "--out", run, "--resume"]
    arguments += ["--episodes", 200]
    for step_count in (20_000, 30_000):  # the second time, from a checkpoint of the current format
        status, output, errors = hyprl(*arguments, "--steps", before["env_steps"] + step_count)
        assert status == 0, errors
        assert ("stored team" in output) == (step_count == 20_000)
    after = read_json(run / "report.json")
    if read_json(run / "run.json")["recipe"]["selection_criterion"] == "return":
        assert after["team_return"] > before["team_return"] - 0.25 * abs(before["team_return"])
    else:
        assert (after["interval"] or [after["satisfaction"]])[-1] >= before["satisfaction"]
    assert after["env_steps"] > before["env_steps"] + 5_000
    if before["first_satisfied_at"]:
        assert after["first_satisfied_at"] == before["first_satisfied_at"]
    assert (run / "curve.csv").read_text().startswith(curve)
    assert_same_results(evaluate_stored_run(hyprl, run, "--episodes", 200), after)
    assert load_team(run).controller()


@pytest.mark.parametrize("name", find_runs_with("actions.json"))
def test_stored_team_reproduces_its_actions(name):
    directory = STORED_RUNS / name
    assert_same_results(record_actions(directory), read_json(directory / "actions.json"))


@pytest.mark.parametrize("name", find_runs_with("checkpoints"))
def test_stored_run_resumes_from_its_checkpoint(name, copy_run, hyprl):
    run = copy_run(name)
    env_steps, curve = read_json(run / "report.json")["env_steps"], (run / "curve.csv").read_text()
    arguments = ["--out", run, "--resume", "--episodes", 9, "--steps", int(1.5 * env_steps)]
    status, output, errors = hyprl("train", read_json(run / "run.json")["world"], *arguments)
    assert status == 0, errors
    assert f"Resuming from {env_steps:,} env steps.\n" in output
    assert (run / "curve.csv").read_text().startswith(curve)
    assert read_json(run / "report.json")["env_steps"] > env_steps
    assert read_json(run / "run.json")["format"] == FORMAT


@pytest.mark.parametrize("name", find_runs_with("state.json"))
def test_stored_rllib_checkpoint_restores_and_trains(name, copy_run, build_algorithm):
    checkpoint = copy_run(name)
    description, state = read_description(checkpoint), read_state(checkpoint)
    options = description["options"] | {key: description[key] for key in ("reward", "opponents")}
    config = make_config(description["world"], description["algo"], options)
    config.rl_module(model_config={"fcnet_hiddens": [8]})
    algorithm = build_algorithm(config.training(rounds_per_iteration=1, num_envs_per_env_runner=8))
    algorithm.restore(str(checkpoint))
    restored_state = algorithm.trainer.get_state()
    for key in ("counters", "curve", "learner"):
        np.testing.assert_equal(restored_state[key], state[key])
    result = algorithm.train()
    assert result["training_iteration"] == 3
    assert math.isfinite(result["loss"])
    if ":" not in description["world"]:
        rebuilt = config.algo_class.from_checkpoint(checkpoint)
        np.testing.assert_equal(rebuilt.trainer.get_state()["learner"], state["learner"])
        rebuilt.stop()


@pytest.mark.parametrize("size", [22, 25])  # only the critic is wide; and then the medic too
@pytest.mark.parametrize("model_config", [{}, {"fcnet_hiddens": [64, 64]}])
def test_run_without_recipe_resumes_with_networks_of_different_widths(
    size, model_config, tmp_path, hyprl
):
    arguments = ["train", "wildfire", "--out", tmp_path, "--resume", "--episodes", 1]
    assert hyprl(*arguments, "--set", f"size={size}", "--set", "horizon=5", "--steps", 1000)[0] == 0
    without_recipe = {"recipe": None, "overridden_settings": [], "model_config": model_config}
    write_files(tmp_path, encode_run_files(read_description(tmp_path) | without_recipe, None))
    status, output, errors = hyprl(*arguments, "--steps", 2000)
    assert status == 0, errors
    assert "new optimizer" not in output


def test_worse_team_does_not_replace_stored_team_on_resume(copy_run, hyprl, monkeypatch):
    run = copy_run("format-2-wildfire")
    expected_tensors, _ = read_tensors(run / "policies.safetensors")
    monkeypatch.setattr(
        "hyprl_training.control.trainer.Trainer.best_policy",
        property(lambda trainer: create_constant_team(trainer.task)),
    )
    step_count = read_json(run / "report.json")["env_steps"] + 20_000
    assert hyprl("train", "wildfire", "--out", run, "--resume", "--steps", step_count)[0] == 0
    np.testing.assert_equal(read_tensors(run / "policies.safetensors")[0], expected_tensors)


class PickleTripwire:
    def __reduce__(self):
        return pytest.fail, ("a checkpoint was unpickled",)


def test_kill_during_upgrade_leaves_valid_run(copy_run, hyprl):
    run = copy_run("format-1-attached")
    before = evaluate_stored_run(hyprl, run, "--episodes", 5)
    write_files(run, encode_run_files(read_description(run), None))
    assert read_json(run / "run.json")["format"] == FORMAT
    assert evaluate_stored_run(hyprl, run, "--episodes", 5) == before


def test_resuming_after_the_observations_changed_gives_error_of_evaluate(
    copy_run, hyprl, monkeypatch
):
    run = copy_run("format-1-attached")
    import boats

    monkeypatch.setattr(boats, "make_env", lambda: boats.Boats(sensors=2))
    before = {path: path.read_bytes() for path in run.iterdir()}
    resumed = hyprl("train", "boats:make_env", "--out", run, "--resume")
    assert resumed == hyprl("evaluate", run, "--env", "boats:make_env")
    assert "flat_observations=True" in resumed[2]
    assert {path: path.read_bytes() for path in run.iterdir()} == before


@pytest.mark.parametrize("name", ["format-1-wildfire", "format-2-wildfire"])
def test_opening_a_run_reads_no_pickle_and_imports_neither_ray_nor_torch(name, copy_run):
    script = """
import sys
import hyprl_training.cli

def audit_open(event, arguments):
    if event == "open" and "moved" in str(arguments[0]):
        assert str(arguments[0]).endswith((".json", ".safetensors")), arguments

sys.addaudithook(audit_open)
assert hyprl_training.cli.main(["evaluate", "moved", "--episodes", "9"]) == 0
assert not {"ray", "torch"} & set(sys.modules)
"""
    assert "Satisfied in" in Python("-c", script, cwd=copy_run(name).parent).finish()


def test_module_named_by_run_directory_is_not_imported(copy_run, hyprl, monkeypatch):
    run = copy_run("format-2-wildfire")
    monkeypatch.chdir(run)
    (run / "untrusted.py").write_text("open('ran', 'w').close()")
    write_files(
        run, encode_run_files(read_description(run) | {"world": "untrusted:make"}, load_team(run))
    )
    assert "--env 'untrusted:make'" in hyprl("evaluate", run)[2]
    assert "has world untrusted:make" in hyprl("train", "wildfire", "--out", run, "--resume")[2]
    assert load_team(run).controller()
    assert not (run / "ran").exists()


@pytest.mark.parametrize("stored", ["format-1-wildfire", "format-2-wildfire"])
@pytest.mark.parametrize("name", ["run.json", "policies.safetensors", "report.json"])
@pytest.mark.parametrize(
    "corrupt", [lambda data: data[: len(data) // 2], lambda data: data.replace(b"0", b"1", 9)]
)
def test_damaged_file_is_named(stored, name, corrupt, copy_run, hyprl):
    run = copy_run(stored)
    (run / name).write_bytes(corrupt((run / name).read_bytes()))
    status, _, errors = hyprl("evaluate", run)
    assert status == 2
    assert f"{name} is cut short, edited" in errors


def test_team_from_a_run_with_other_roles_is_rejected(copy_run):
    run = copy_run("format-2-wildfire")
    write_files(run, encode_run_files(read_description(run) | {"opponents": ["ff"]}, None))
    with pytest.raises(RunError, match="from another run"):
        load_team(run)


def test_later_format_asks_for_an_upgrade(copy_run):
    run = copy_run("format-2-wildfire")
    (run / "run.json").write_bytes(encode_json(read_description(run) | {"format": 99}))
    with pytest.raises(RunError, match="Upgrade hyprl"):
        load_team(run)


def test_trainer_state_round_trips_through_strict_json(tmp_path):
    state = {"curve": [{"steps": math.nan}], "far": -math.inf, "count": np.int64(3), "none": None}
    state["arrays"] = [np.eye(3, dtype=np.float32).T[:2], np.array(7), np.zeros((0, 2), np.int8)]
    write_files(tmp_path, encode_state_files(state))
    np.testing.assert_equal(read_state(tmp_path), state)
    json.loads((tmp_path / "state.json").read_text(), parse_constant=pytest.fail)
    other = encode_state_files({"arrays": [np.ones(2)]})
    (tmp_path / "state.safetensors").write_bytes(other["state.safetensors"])
    with pytest.raises(RunError, match=r"state\.safetensors"):
        read_state(tmp_path)
