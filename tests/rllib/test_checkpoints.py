"""RLlib checkpoints are small and complete, contain no code, and work on any filesystem."""

import copy
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from pyarrow import fs
from ray.tune import Checkpoint

from hyprl_training import RunError, load_team, make_config
from hyprl_training.rllib.algorithms import ALGORITHM_CLASSES, TeamPPO

from .configs import create_small_config
from .envs import cue

STORED = Path(__file__).parents[1] / "stored_runs"


@pytest.mark.parametrize("algo", ALGORITHM_CLASSES)
def test_checkpoint_is_small_and_continues_identically(algo, build_algorithm, tmp_path):
    algorithm = build_algorithm(create_small_config("navigation", algo).training(gamma=0.8))
    for _ in range(2):
        algorithm.train()
    directory = Path(algorithm.save_to_path(tmp_path / "checkpoint"))
    assert {path.suffix for path in directory.iterdir()} == {".json", ".safetensors"}
    assert sum(path.stat().st_size for path in directory.iterdir()) < 600_000
    assert not any(b"hyprl_training" in path.read_bytes() for path in directory.iterdir())

    restored = type(algorithm).from_checkpoint(directory)
    assert restored.trainer.settings == algorithm.trainer.settings
    algorithm.train()
    algorithm.restore(str(directory))
    result, restored_result = algorithm.train(), restored.train()
    restored.stop()
    assert result["training_iteration"] == restored_result["training_iteration"] == 3
    np.testing.assert_equal(algorithm.trainer.get_state(), restored.trainer.get_state())


def test_get_state_and_set_state(build_algorithm):
    source, target = build_algorithm(create_small_config()), build_algorithm(create_small_config())
    source.train()
    target.set_state(source.get_state())
    np.testing.assert_equal(source.trainer.get_state(), target.trainer.get_state())


@pytest.mark.parametrize("algo", ALGORITHM_CLASSES)
def test_state_is_unchanged_by_later_training(algo, build_algorithm):
    algorithm = build_algorithm(create_small_config("navigation", algo))
    algorithm.train()
    state = algorithm.get_state()["trainer"]
    expected = copy.deepcopy(state)
    algorithm.train()
    np.testing.assert_equal(state, expected)


def test_new_settings_apply_after_restore(build_algorithm, tmp_path):
    """Population-based training depends on this."""
    first = build_algorithm(create_small_config())
    first.train()
    frozen = build_algorithm(create_small_config().training(lr=0.0))
    frozen.restore(first.save(tmp_path))
    frozen.train()
    np.testing.assert_equal(frozen.get_weights(), first.get_weights())


@pytest.mark.parametrize("lstm", [False, True])
def test_restored_weights_keep_their_activation(lstm, build_algorithm, tmp_path):
    def create_config(**keys):
        return create_small_config().rl_module(model_config={"use_lstm": lstm, **keys})

    first = build_algorithm(create_config(fcnet_activation="tanh"))
    second = build_algorithm(create_config())
    first.train()
    second.restore(first.save(tmp_path))
    assert {policy.activation for policy in second.trainer.policy.policies.values()} == {"tanh"}
    assert second.train()["training_iteration"] == 2
    with pytest.raises(RunError, match="use tanh"):
        build_algorithm(create_config(fcnet_activation="relu")).restore_from_path(tmp_path)


def test_team_restored_under_other_options_is_reevaluated(build_algorithm, tmp_path):
    deterministic = build_algorithm(make_config("wildfire"))
    assert any(deterministic.train()["satisfaction"] == 1 for _ in range(20))
    stochastic = build_algorithm(create_small_config(slip=0.9))
    stochastic.restore_from_path(deterministic.save_to_path(tmp_path))
    assert stochastic.trainer.get_metrics()["satisfaction"] < 0.1
    assert stochastic.trainer.counters.env_steps > deterministic.trainer.counters.env_steps


def test_other_networks_and_other_envs_are_rejected(build_algorithm, tmp_path):
    build_algorithm(create_small_config()).save(tmp_path)
    with pytest.raises(RunError, match="Use its model_config"):
        build_algorithm(
            create_small_config().rl_module(model_config={"fcnet_hiddens": [8]})
        ).restore(str(tmp_path))
    with pytest.raises(ValueError, match="observes"):
        build_algorithm(create_small_config(sharing="full")).restore(str(tmp_path))


def test_restoring_never_executes_stored_code(build_algorithm, tmp_path):
    class PickleTripwire:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    directory = shutil.copytree(STORED / "format-1-wildfire", tmp_path / "checkpoint")
    for name in ("algorithm_state.pkl", "class_and_ctor_args.pkl"):
        (directory / name).write_bytes(pickle.dumps(PickleTripwire()))
    algorithm = TeamPPO.from_checkpoint(directory)
    assert algorithm.trainer.get_metrics()["satisfaction"] == 1
    assert algorithm.train()["satisfaction"] == 1
    assert load_team(algorithm.save(tmp_path / "new").checkpoint).agents == ("ff", "med")

    (directory / "_dict_checkpoint.pkl").write_bytes(pickle.dumps(PickleTripwire()))
    with pytest.raises(RunError, match="is a pickle"):
        algorithm.restore(str(directory))
    algorithm.stop()
    assert not (tmp_path / "ran").exists()

    build_algorithm(create_small_config(cue)).save(tmp_path / "own")
    with pytest.raises(RunError, match=r"needs your code for .*envs:cue"):
        TeamPPO.from_checkpoint(tmp_path / "own")


@pytest.fixture
def trained_algorithm(build_algorithm, tmp_path, monkeypatch):
    """The working directory is empty, so that a location mistaken for a relative path shows."""
    working_directory = tmp_path / "cwd"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    algorithm = build_algorithm(create_small_config())
    algorithm.train()
    yield algorithm
    assert not list(working_directory.iterdir())


@pytest.fixture
def remote_filesystem(tmp_path):
    """A filesystem whose paths do not exist locally, as an object store's do not."""
    (tmp_path / "store").mkdir()
    return fs.SubTreeFileSystem(str(tmp_path / "store"), fs.LocalFileSystem())


def assert_same_state(first, second):
    np.testing.assert_equal(first.trainer.get_state(), second.trainer.get_state())
    assert first.iteration == second.iteration


@pytest.mark.parametrize("kind", ["uri", "filesystem", "checkpoint"])
def test_checkpoint_at_non_local_location(
    kind, trained_algorithm, build_algorithm, remote_filesystem, tmp_path
):
    if kind == "uri":
        location, save_options = (tmp_path / "store" / "bucket" / "a b").as_uri(), {}
    else:
        location, save_options = "bucket/a b", {"filesystem": remote_filesystem}
    assert trained_algorithm.save_to_path(location, **save_options) == location
    assert (tmp_path / "store" / "bucket" / "a b" / "state.json").is_file()
    source = location if kind == "uri" else Checkpoint(location, remote_filesystem)
    path, options = (source, {}) if kind == "checkpoint" else (location, save_options)

    restored = build_algorithm(create_small_config())
    restored.restore_from_path(path, **options)
    assert_same_state(restored, trained_algorithm)
    restored.train()
    restored.restore(source)
    assert_same_state(restored, trained_algorithm)
    rebuilt = TeamPPO.from_checkpoint(path, **options)
    assert_same_state(rebuilt, trained_algorithm)
    rebuilt.stop()
    expected = trained_algorithm.trainer.best_policy.policies["ff"].to_tensors()
    np.testing.assert_equal(load_team(source).policies["ff"].to_tensors(), expected)


def test_save_accepts_uri(trained_algorithm, tmp_path):
    result = trained_algorithm.save((tmp_path / "saved").as_uri())
    assert load_team(tmp_path / "saved").agents == load_team(result.checkpoint).agents
    trained_algorithm.restore(result)


def test_missing_remote_checkpoint_is_named(trained_algorithm, remote_filesystem):
    checkpoint = Checkpoint("bucket/absent", remote_filesystem)
    for load in (load_team, trained_algorithm.restore_from_path, TeamPPO.from_checkpoint):
        with pytest.raises(RunError, match=r"^bucket/absent/run\.json does not exist"):
            load(checkpoint)


def test_save_without_path_uses_temporary_directory(trained_algorithm, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    first, second = trained_algorithm.save_to_path(), trained_algorithm.save_to_path()
    assert first != second
    assert Path(first).parent == tmp_path
    assert load_team(first).agents == ("ff", "med")


def test_save_writes_given_state(trained_algorithm, build_algorithm, tmp_path):
    state, expected = trained_algorithm.get_state(), build_algorithm(create_small_config())
    expected.train()
    trained_algorithm.train()
    restored = build_algorithm(create_small_config())
    restored.restore_from_path(trained_algorithm.save_to_path(tmp_path / "earlier", state=state))
    assert_same_state(restored, expected)
    with pytest.raises(ValueError, match="state lacks 'trainer'"):
        trained_algorithm.save_to_path(tmp_path / "partial", state={})


@pytest.mark.parametrize("source", ["checkpoint", "subdirectory", "module"])
def test_restore_component_loads_only_that_module(
    source, trained_algorithm, build_algorithm, remote_filesystem
):
    component, options = "learner_group/learner/rl_module/ff", {"filesystem": remote_filesystem}
    saved = trained_algorithm.get_module("ff") if source == "module" else trained_algorithm
    saved.save_to_path("saved", **options)
    path = f"saved/{component}" if source == "subdirectory" else "saved"
    expected = trained_algorithm.get_weights()["ff"]
    if source != "module":  # a checkpoint holds the best team
        expected = load_team(Checkpoint("saved", remote_filesystem)).policies["ff"].to_tensors()

    algorithm = build_algorithm(create_small_config().debugging(seed=1))
    initial_weights = algorithm.get_weights()
    algorithm.restore_from_path(path, component=component, **options)
    if source == "module":
        np.testing.assert_equal(algorithm.get_weights()["ff"], expected)
    else:
        for name, values in algorithm.trainer.policy.policies["ff"].to_tensors().items():
            np.testing.assert_allclose(values, expected[name], atol=1e-6)
    np.testing.assert_equal(algorithm.get_weights()["med"], initial_weights["med"])
    assert algorithm.iteration == 0
    with pytest.raises(ValueError, match="component='env_runner'"):
        algorithm.restore_from_path(path, component="env_runner", **options)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_restore_into_other_options_trains_with_small_budget(algo, build_algorithm, tmp_path):
    source = build_algorithm(create_small_config(algo=algo).training(rounds_per_iteration=24))
    assert source.train()["env_steps"] > 3000
    config = create_small_config(algo=algo, slip=0.2).training(max_env_steps=3000)
    algorithm = build_algorithm(config)
    algorithm.restore_from_path(source.save_to_path(tmp_path))
    result = algorithm.train()
    assert np.isfinite([result["loss"], result["satisfaction"], result["team_return"]]).all()
    assert result["env_steps"] <= 3000


def test_from_checkpoint_keeps_recipe_of_cli_run(private_ray, hyprl, tmp_path):
    arguments = ["--recipe", "lr=0.125", "--recipe", "fcnet_hiddens=[8]", "--steps", 2000]
    assert hyprl("train", "wildfire", *arguments, "--out", tmp_path)[0] == 0
    algorithm = TeamPPO.from_checkpoint(tmp_path)
    recipe = algorithm.trainer.settings
    algorithm.stop()
    assert (recipe.lr, recipe.fcnet_hiddens) == (0.125, [8])
