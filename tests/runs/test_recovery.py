"""Runs that are interrupted, killed, moved, corrupted or resumed, or whose disk is full."""

import errno
import os
import random
import re
import shutil
import signal
import time
from functools import partial

import pytest

from hyprl_training import load_team
from hyprl_training.cli.train import TerminalDisplay
from hyprl_training.runs import checkpoints

from ..processes import HYPRL, Python, wait_until
from . import envs
from .teams import STORED_RUNS, read_json

TRAIN = ["train", "wildfire", "--set", "size=5", "--patience", "0", "--checkpoint-every", "0"]
# The command, with a line for every iteration, so that all the work done before a kill is seen.
VERBOSE_CLI = "from hyprl_training.cli import main, train; train.PRINT_INTERVAL_SECONDS = 0"
VERBOSE_CLI += "; exit(main())"


def list_checkpoint_steps(directory):
    return sorted(int(path.name) for path in directory.glob("checkpoints/[0-9]*"))


def find_integers(pattern, output):
    return [int(match.replace(",", "")) for match in re.findall(pattern, output, re.MULTILINE)]


def read_team_return(run):
    return read_json(run / "report.json")["team_return"]


def wait_for_new_checkpoint(directory):
    initial_steps = list_checkpoint_steps(directory)
    wait_until(lambda: list_checkpoint_steps(directory) != initial_steps)


def kill_and_resume(directory, delays, steps):
    """Return, for each kill, the env steps that were reported before it and then lost."""
    arguments = ["-c", VERBOSE_CLI, *TRAIN, "--steps", steps, "--out", directory, "--resume"]
    reported_steps, lost_steps = 0, []
    for delay in [*delays, None]:
        process = Python(*arguments, cwd=directory.parent)
        if delay is not None:
            if delay < 0:  # during start-up
                time.sleep(-delay)
            else:
                wait_for_new_checkpoint(directory)
                time.sleep(delay)
            process.kill()
        output = process.finish(0 if delay is None else -signal.SIGKILL)
        assert not process.find_leaked_processes()
        lost_steps += [
            reported_steps - start for start in find_integers(r"Resuming from ([\d,]+)", output)
        ]
        reported_steps = max(find_integers(r"^ +([\d,]+) ", output), default=reported_steps)
    return lost_steps


def test_killed_run_resumes_and_finishes(tmp_path):
    rng, directory = random.Random(0), tmp_path / "run"
    lost_steps = kill_and_resume(directory, [-rng.uniform(2, 6), rng.uniform(0, 0.2), 0], 400_000)
    assert len(lost_steps) >= 2
    assert (
        0 <= min(lost_steps) <= max(lost_steps) < 17_000
    )  # one iteration, the checkpoint interval here
    report = read_json(directory / "report.json")
    assert report["steps"] == 12
    assert 390_000 < report["env_steps"] <= 400_000
    assert len(list_checkpoint_steps(directory)) == checkpoints.KEPT_CHECKPOINT_COUNT


def test_ctrl_c_saves_and_directory_is_locked_during_training(hyprl, tmp_path):
    process = Python(*HYPRL, *TRAIN, "--out", "run", cwd=tmp_path, start_new_session=True)
    process.read_until("satisfied")
    assert "another process is training" in hyprl(*TRAIN, "--out", tmp_path / "run", "--resume")[2]
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert "hyprl train wildfire --out run --resume" in process.finish(130)
    assert load_team(tmp_path / "run").agents == ("ff", "med")
    assert not process.find_leaked_processes()


@pytest.fixture
def run(hyprl, tmp_path):
    assert hyprl(*TRAIN, "--steps", 40_000, "--out", tmp_path)[0] == 0
    return tmp_path


def test_run_is_neither_overwritten_nor_resumed_as_another(run, hyprl):
    before = {path: path.read_bytes() for path in run.glob("*.*")}
    assert "Continue it with --resume" in hyprl(*TRAIN, "--out", run)[2]
    for other in (
        ["--seed", 1],
        ["--set", "size=6"],
        ["--reward", "r1"],
        ["--algo", "dqn"],
        ["--set", "memory=false"],
        ["--network", "recurrent"],
        ["--recipe", "lr=0.1"],
    ):
        assert "Resume it as it was" in hyprl(*TRAIN, *other, "--out", run, "--resume")[2]
    assert {path: path.read_bytes() for path in run.glob("*.*")} == before


def test_damaged_checkpoint_is_named_and_skipped(run, hyprl):
    older, newest = list_checkpoint_steps(run)
    next(run.glob(f"checkpoints/*{newest}/state.safetensors")).write_bytes(b"")
    before = read_team_return(run)
    status, output, _ = hyprl("train", "wildfire", "--out", run, "--resume", "--steps", older)
    assert status == 0
    assert "state.safetensors is cut short" in output
    assert find_integers(r"Resuming from ([\d,]+)", output) == [older]
    assert read_team_return(run) == before


def test_run_without_checkpoints_resumes_from_its_team(run, hyprl):
    shutil.rmtree(run / "checkpoints")
    before = {name: (run / name).read_bytes() for name in ("policies.safetensors", "curve.csv")}
    earlier, report = read_team_return(run), (run / "report.json").read_text()
    assert hyprl("train", "wildfire", "--out", run, "--resume")[0] == 0  # its budget is spent
    assert {name: (run / name).read_bytes() for name in before} == before
    assert (run / "report.json").read_text() == report
    assert hyprl("train", "wildfire", "--out", run, "--resume", "--steps", 50_000)[0] == 0
    assert read_team_return(run) >= earlier
    assert (run / "curve.csv").read_bytes().startswith(before["curve.csv"])


def test_full_disk_keeps_the_last_good_state(run, hyprl, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    arguments = [*TRAIN, "--steps", 80_000, "--out", run, "--resume"]
    before = list_checkpoint_steps(run)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_files", lambda *_: raise_disk_full(0))
        assert "the disk is full" in hyprl(*arguments)[2]
        patch.setattr(os, "fsync", raise_disk_full)
        assert "the disk is full" in hyprl(*arguments)[2]
    assert list_checkpoint_steps(run) == before
    assert load_team(run)
    assert hyprl(*arguments)[0] == 0


def test_one_seed_gives_one_team_in_any_process(tmp_path):
    arguments = ["train", "navigation", "--set", "agents=3", "--steps", 20_000, "--seed", 5]
    for hash_seed in "12":
        Python(
            *HYPRL, *arguments, "--out", hash_seed, cwd=tmp_path, env={"PYTHONHASHSEED": hash_seed}
        ).finish()
    assert (
        len({(tmp_path / hash_seed / "policies.safetensors").read_bytes() for hash_seed in "12"})
        == 1
    )


def train_walk(hyprl, directory, step_count, *arguments):
    arguments = ["--out", directory, "--steps", step_count, "--episodes", 2, *arguments]
    return hyprl("train", "tests.runs.envs:make_walk", *arguments)


@pytest.mark.parametrize(
    ("edit", "message"),
    [({"target": 3}, "another formula: 'let arrive = F(x[a] == 2)"), ({"horizon": 9}, "horizon 6")],
)
def test_resume_after_editing_factory_is_rejected(edit, message, hyprl, tmp_path, monkeypatch):
    assert train_walk(hyprl, tmp_path, 500)[0] == 0
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    monkeypatch.setattr(envs, "make_walk", partial(envs.make_walk, **edit))
    status, _, errors = train_walk(hyprl, tmp_path, 1000, "--resume")
    assert status == 2
    assert message in errors
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


@pytest.mark.parametrize("initial_options", [[], ["--set", "workers=1"]])
def test_resume_with_other_workers(initial_options, hyprl, tmp_path):
    assert train_walk(hyprl, tmp_path, 500, *initial_options)[0] == 0
    status, output, errors = train_walk(hyprl, tmp_path, 1000, "--resume", "--set", "workers=0")
    assert status == 0, errors
    assert "Resuming from" in output
    assert load_team(tmp_path)


@pytest.mark.parametrize("size", [0, 1000])
def test_resume_repairs_truncated_policies(size, run, hyprl):
    expected = (run / "policies.safetensors").read_bytes()
    os.truncate(run / "policies.safetensors", size)
    status, output, errors = hyprl("train", "wildfire", "--out", run, "--resume")
    assert status == 0, errors
    assert "policies.safetensors is damaged" in output
    assert (run / "policies.safetensors").read_bytes() == expected

    os.truncate(run / "policies.safetensors", size)
    shutil.rmtree(run / "checkpoints")
    assert "is cut short" in hyprl("train", "wildfire", "--out", run, "--resume")[2]


@pytest.mark.parametrize("is_replaced", [False, True])
def test_renaming_directory_stops_training(is_replaced, hyprl, tmp_path, monkeypatch):
    original, renamed = tmp_path / "original", tmp_path / "renamed"

    def rename_after_first_checkpoint(*_):
        if list_checkpoint_steps(original):
            original.rename(renamed)
            if is_replaced:
                original.mkdir()

    monkeypatch.setattr(TerminalDisplay, "show_metrics", rename_after_first_checkpoint)
    status, _, errors = hyprl(*TRAIN, "--steps", 50_000, "--out", original)
    assert status == 2
    assert "was moved or deleted" in errors
    assert original.exists() == is_replaced
    assert not list(original.glob("*"))
    assert hyprl("train", "wildfire", "--out", renamed, "--resume")[0] == 0


# Past the file size limit, every write fails as it does on a full disk.
LIMIT_FILE_SIZE = """
import resource
from hyprl_training.cli import main, train

def limit_file_size(*_):
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""


def test_full_disk_while_logging_gives_only_the_message(hyprl, tmp_path):
    script = f"""{LIMIT_FILE_SIZE}
def show_metrics(self, metrics):
    if metrics["env_steps"] > 20_000:
        limit_file_size()

train.TerminalDisplay.show_metrics = show_metrics
exit(main())
"""
    arguments = ["train", "wildfire", "--out", tmp_path, "--checkpoint-every", 1000]
    arguments += ["--steps", 500_000, "--patience", 0]
    output = Python("-c", script, *arguments, cwd=tmp_path).finish(2)
    assert "the disk is full" in output.splitlines()[-1]
    assert "Traceback" not in output
    assert hyprl("train", "wildfire", "--out", tmp_path, "--resume", "--steps", 30_000)[0] == 0


@pytest.mark.parametrize("name", ["traces.csv", "traces.jsonl"])
def test_full_disk_while_exporting_traces_leaves_no_file(name, tmp_path):
    script = f"{LIMIT_FILE_SIZE}\nlimit_file_size()\nexit(main())"
    arguments = ["evaluate", STORED_RUNS / "format-1-rendezvous", "--episodes", 9, "--traces", name]
    output = Python("-c", script, *arguments, cwd=tmp_path).finish(2)
    assert "the disk is full" in output
    assert f"{name} was not written" in output
    assert not list(tmp_path.iterdir())
