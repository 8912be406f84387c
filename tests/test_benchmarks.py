"""The benchmarks import, and those that use training's internals run on tiny cases."""

import math
import pkgutil
from importlib import import_module

import pytest
import torch
from gymnasium import spaces

import benchmarks
import hyprl_envs
from benchmarks import (
    adapters,
    bare_torch,
    benchmarl_speed,
    crowd,
    crowd_world,
    examples,
    hyperproperties,
    interfaces,
    kills,
    learning,
    masked_games,
    scaling,
    study_tables,
    torch_components,
    trainers,
    training,
)
from hyprl_training.cli import train as train_command
from hyprl_training.policies.distributions import ActionDistribution
from hyprl_training.policies.log_probability import compute_log_probs_and_entropy

MODULE_NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
PEER_PACKAGES = {"benchmarl", "jax", "jaxmarl", "optax", "pogema"}  # installed in separate venvs
ONE_SEED = ["--seeds", "0", "1"]


@pytest.mark.parametrize("name", MODULE_NAMES)
def test_module_imports(name):
    try:
        import_module(f"benchmarks.{name}")
    except ModuleNotFoundError as error:
        if error.name not in PEER_PACKAGES:
            raise
        pytest.skip(f"{error.name} is not installed")


@pytest.mark.parametrize(
    ("module", "arguments", "expected_output"),
    [
        (crowd_world, ["--agents=32", "--seconds=0"], "Agent step in training"),
        (examples, ["opacity", "--steps=500", *ONE_SEED], "| opacity | 500 |"),
        (hyperproperties, ["pursuit", "--steps=500", *ONE_SEED], "| guarded, hostile |"),
        (masked_games, ["--steps=500", "--games=2", *ONE_SEED], "| 0 | 2 | 0 |"),
    ],
    ids=["crowd_world", "examples", "hyperproperties", "masked_games"],
)
def test_command_prints_table(module, arguments, expected_output, capsys, monkeypatch):
    monkeypatch.setattr(crowd_world, "AGENTS_PER_BATCH", 32)
    monkeypatch.setattr(examples, "EVALUATION_BATCH_SIZE", 2)
    monkeypatch.setitem(examples.CASES, "opacity", examples.Case("opacity", 500, {"workers": 0}, 1))
    module.main(arguments)
    assert expected_output in capsys.readouterr().out


def test_maze_benchmark_reports_optimum(capsys):
    hyperproperties.report_maze("opacity", seeds=[0], max_env_steps=500)
    assert "| opacity | 1.000 |" in capsys.readouterr().out


@pytest.mark.parametrize("task_name", ["wildfire-3", "ring-2-slip"])
def test_learning_benchmark_reports_task(task_name, capsys):
    optimal_length = learning.compute_optimal_length(task_name)
    result = learning.run_trial(task_name, 0, "plain", 500, optimal_length)
    learning.report_task(task_name, optimal_length, [result])
    assert 0 < result["env_steps"] <= 500
    assert f"| {task_name} |" in capsys.readouterr().out


def test_crowd_benchmarks_load_stored_run(tmp_path, capsys):
    arguments = ["crowd", "--set=agents=4", "--steps=300", "--episodes=1", f"--out={tmp_path}"]
    assert torch_components.run_hyprl(torch_components.TORCH_ADAM, "train", *arguments) == 0
    crowd.main([str(tmp_path), "--agents=4", "--maps=mazes", "--map-count=1"])
    assert "| 4 |" in capsys.readouterr().out
    assert interfaces.time_controller_action(tmp_path, agent_count=4) > 0


def test_training_loops_yield_env_steps():
    task = hyprl_envs.parallel_env("wildfire").task
    rates = training.measure_rates(
        training.create_hyprl_loop("wildfire", {}, replay=False, rounds_per_iteration=1),
        bare_torch.run_training_steps(task, epoch_count=1),
        seconds=0.01,
    )
    assert min(rates) > 0


def test_attached_env_benchmarks_measure_rates():
    case = benchmarl_speed.Case(4, 16, 8, 1, [8], 1e-3, batch_count=1)
    assert benchmarl_speed.measure_hyprl_rate(case) > 0
    assert adapters.measure_training_rate("opacity", max_env_steps=500) >= 0


def test_scaling_benchmark_times_local_runner():
    with trainers.open_algorithm(scaling.create_config("wildfire", {})) as algorithm:
        arguments = scaling.create_sample_arguments(algorithm.trainer, step_count=1)
        assert algorithm.env_runner.sample(**arguments).env_steps > 0
        step_time, update_time = scaling.time_training_step(algorithm, iteration_count=1)
    assert step_time > update_time > 0


def test_kills_benchmark_overrides_existing_constant():
    assert hasattr(train_command, "PRINT_INTERVAL_SECONDS")
    assert "train.PRINT_INTERVAL_SECONDS = 0" in kills.VERBOSE_CLI


def test_results_page_matches_stored_data():
    page = (benchmarks.ROOT_DIRECTORY / "docs" / "results.md").read_text()
    _, table = study_tables.format_study_tables("pcp")[0].split("\n\n")
    rows = [line.split(" | ") for line in table.splitlines()[2:] if "optimum" not in line]
    assert rows
    for _, method, _, *cells in rows:  # the page gives each case and its budget once
        assert " | ".join([method, *cells]) in page


def test_every_torch_variant_trains():
    step_times = torch_components.time_training_steps(max_env_steps=500)
    assert all(step_times[variant] for variant in torch_components.PATCHES)


def test_torch_adam_matches_our_optimizer():
    weights = []
    for variant in (torch_components.BASELINE, torch_components.TORCH_ADAM):
        with torch_components.apply_variant(variant):
            trainer = trainers.create_ppo_trainer("wildfire")
            trainer.run_training_step(4)
        weights.append(trainer.workers.call_learners(lambda learner: learner.parameters))
    torch.testing.assert_close(*weights)


def test_torch_distributions_match_our_log_probs():
    distribution = ActionDistribution(spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (1,))]))
    outputs = torch.linspace(-1, 1, 10).reshape(2, 5)
    arguments = distribution, outputs, torch.tensor([[0, 0.5], [2, -0.5]]), None
    expected_log_probs, expected_entropy = compute_log_probs_and_entropy(*arguments)
    log_probs, entropy = torch_components.compute_log_probs_with_torch(*arguments)
    torch.testing.assert_close(log_probs + 0.5 * math.log(2 * math.pi), expected_log_probs)
    torch.testing.assert_close(entropy, expected_entropy)
