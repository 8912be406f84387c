"""The private Ray, clusters, and Tune."""

import csv
import json
import shutil
import signal
from pathlib import Path
from subprocess import PIPE

import numpy as np
import psutil

from hyprl_training import load_team
from hyprl_training.collection.collector import RolloutConfig
from hyprl_training.collection.loop import RandomActionHook
from hyprl_training.rllib.watchdog import MARKER_VARIABLE

from ..processes import EXAMPLES, HYPRL, ROOT, Python, get_loopback_prefix, wait_until
from .configs import create_small_config

SCRIPT_DIRECTORY = Path(__file__).parent


def test_private_ray_stays_on_loopback_and_cleans_up_after_kill(tmp_path):
    home, temp_directory = tmp_path / "home", tmp_path / ("long" * 18)
    home.mkdir(0o555)
    temp_directory.mkdir()
    variables = {"HOME": str(home), "TMPDIR": str(temp_directory)}
    process = Python(
        "-m",
        "tests.rllib.private_ray",
        cwd=ROOT,
        env=variables,
        command_prefix=get_loopback_prefix(),
        stdin=PIPE,
    )
    try:
        process.read_until("waiting to be killed")
        processes = process.find_processes()
        assert set(psutil.Process(process.pid).children(recursive=True)) <= set(processes)
        assert any("Agent" in child.name() for child in processes)
        (directory,) = {child.environ().get(MARKER_VARIABLE) for child in processes} - {None}
    finally:
        process.kill()
    assert not process.find_leaked_processes()
    assert not Path(directory).exists()
    # RLlib's seeding makes torch create its empty cache directory, in the driver's process.
    torch_caches = set(temp_directory.glob("torchinductor_*"))
    assert not {*home.iterdir(), *temp_directory.rglob("*")} - torch_caches


def test_cluster_survives_node_loss_and_runs_user_code(tmp_path):
    shutil.copy(EXAMPLES / "relay.py", tmp_path)
    output = Python(
        SCRIPT_DIRECTORY / "two_nodes.py", cwd=tmp_path, command_prefix=get_loopback_prefix()
    ).finish()
    assert "continued without the node" in output
    assert "satisfied with a new node" in output
    assert "Satisfied in 5 steps" in output


def test_each_runner_has_its_own_random_stream(build_algorithm):
    algorithm = build_algorithm(create_small_config())
    config, policy = algorithm.config, algorithm.trainer.policy
    runners = [config.env_runner_cls(config=config, worker_index=index) for index in (1, 1, 2)]
    rollout_config = RolloutConfig(8, hooks={RandomActionHook: 1})
    first, same_index, other_index = (
        runner.sample(policy=policy, config=rollout_config).transitions.executed_action
        for runner in runners
    )
    assert np.array_equal(first, same_index)
    assert not np.array_equal(first, other_index)


def test_tune_with_evaluation_loggers_and_pbt(tmp_path):
    Python(SCRIPT_DIRECTORY / "tuning.py", cwd=tmp_path).finish()
    (trial,) = (path.parent for path in tmp_path.glob("dqn/*/run.json"))
    assert [*trial.glob("events.out.tfevents*")]
    assert len([*csv.DictReader((trial / "progress.csv").open())]) == 2
    assert "evaluation" in json.loads((trial / "result.json").read_text().splitlines()[-1])
    suffixes = {path.suffix for path in tmp_path.glob("*/*/checkpoint_*/*")}
    assert suffixes == {".json", ".safetensors"}


def test_sweep_example(tmp_path):
    output = Python(EXAMPLES / "sweep.py", cwd=tmp_path).finish()
    assert "satisfaction 1.0" in output
    trials = [path.parent for path in tmp_path.glob("runs/sweep/*/events.out.tfevents*")]
    descriptions = [json.loads((trial / "run.json").read_text()) for trial in trials]
    assert len({(description["reward"], description["seed"]) for description in descriptions}) == 4


def test_stock_ppo_example(tmp_path):
    output = Python(EXAMPLES / "stock_ppo.py", cwd=tmp_path).finish()
    assert 0 < float(output.split("team return")[1].split()[0]) <= 2


def test_study_is_stopped_resumed_and_reported(hyprl, tmp_path):
    arguments = ["reproduce", "wildfire", "--quick", "--seeds", 3, "--out", tmp_path]
    arguments += ["--method", "r1", "--method", "progress", "--method", "Default"]
    directory = tmp_path / "wildfire"
    first = Python(*HYPRL, *arguments, cwd=tmp_path)
    assert wait_until(lambda: [*directory.glob("trials/*/checkpoint_*/run.json")])
    first.send_signal(signal.SIGINT)
    assert "add --resume" in first.finish(130)
    assert "Use --resume" in hyprl(*arguments)[2]
    assert "no method has 'a3c'" in hyprl(*arguments, "--method", "a3c")[2]
    assert "holds another study" in hyprl(*arguments, "--resume", "--seeds", 2)[2]

    finished = [*directory.glob("trials/*/checkpoint_*/record.json")]
    finished[0].write_text("{")  # as a kill may leave it

    output = Python(*HYPRL, *arguments, "--resume", cwd=tmp_path).finish()
    assert "| size 3 | optimum |  |  |  | 6 |" in output
    rows = [*csv.DictReader((directory / "seeds.csv").open())]
    best = {row["method"]: row for row in rows if row["team"] == "best"}
    assert len(best) == 3
    assert len([*directory.glob("trials/*/checkpoint_*/record.json")]) == 3 * 3 + 1
    assert float(best["hyprl default"]["steps"]) == 6
    assert all(int(row["episodes"]) <= 5000 for row in rows if row["team"] == "5000 episodes")
    assert all(
        (directory / name).stat().st_size for name in ("tables.tex", "curves.png", "opening.png")
    )
    assert load_team(next(directory.glob("trials/*/checkpoint_*"))).agents == ("ff", "med")
