"""Evaluation runs fresh episodes, and callbacks receive what training saw."""

from collections import Counter

import pytest
from ray.rllib.callbacks.callbacks import RLlibCallback

from hyprl_training import make_config

from .configs import create_small_config


def test_evaluation_runs_best_team_under_evaluation_options(build_algorithm):
    config = make_config("wildfire", env_options={"size": 3}).evaluation(
        evaluation_interval=2,
        evaluation_duration=300,
        evaluation_config={"env_config": {"slip": 0.9}},
    )
    events = []
    config.callbacks(
        on_evaluate_start=lambda **_: events.append("start"),
        on_evaluate_end=lambda evaluation_metrics, **_: events.append(evaluation_metrics),
    )
    algorithm = build_algorithm(config)
    first, second = algorithm.train(), algorithm.train()
    assert "evaluation" not in first
    assert events == ["start", second["evaluation"]]
    assert second["satisfaction"] == 1
    assert second["evaluation"]["satisfaction"] < 0.1
    assert second["evaluation"]["env_runners"]["num_episodes"] == 300
    assert algorithm.evaluate()["team_return"] != second["evaluation"]["team_return"]


def test_evaluation_by_steps_and_with_exploration(build_algorithm):
    def evaluate_twice(explore):
        config = create_small_config().evaluation(
            evaluation_duration=500,
            evaluation_duration_unit="timesteps",
            evaluation_config={"explore": explore},
        )
        algorithm = build_algorithm(config)
        return [algorithm.evaluate() for _ in range(2)]

    greedy, sampled = evaluate_twice(False), evaluate_twice(True)
    assert 500 <= sampled[0]["env_runners"]["num_env_steps_sampled"] < 530
    assert greedy[0]["episode_length"] == greedy[1]["episode_length"]
    assert sampled[0]["team_return"] != sampled[1]["team_return"]


def test_incompatible_evaluation_env_is_rejected_at_build(build_algorithm):
    overrides = {"env_config": {"sharing": "full"}}
    with pytest.raises(ValueError, match="observes"):
        build_algorithm(
            create_small_config().evaluation(evaluation_interval=5, evaluation_config=overrides)
        )


def test_callbacks_receive_training_episodes(build_algorithm, tmp_path):
    calls, finished_episodes = Counter(), []

    class RecordingCallback(RLlibCallback):
        def on_algorithm_init(self, *, algorithm, **_):
            calls["init"] += algorithm.trainer is not None

        def on_episode_start(self, *, episode, **_):
            calls["start"] += len(episode) == 0

        def on_episode_step(self, **_):
            calls["step"] += 1

        def on_episode_end(self, *, episode, metrics_logger, **_):
            finished_episodes.append(episode)
            metrics_logger.log_value("longest", len(episode), reduce="max")

        def on_train_result(self, *, result, **_):
            result["custom_metric"] = 1

    function_events = ("on_sample_end", "on_checkpoint_loaded")
    config = create_small_config(slip=0.1).training(train_batch_size_per_learner=512, forgiveness=0)
    config.callbacks(
        RecordingCallback,
        **{name: lambda name=name, **_: calls.update([name]) for name in function_events},
    )
    algorithm = build_algorithm(config.evaluation(evaluation_duration=3))
    result = algorithm.train()
    algorithm.restore(algorithm.save(tmp_path))

    assert calls.pop("start") - len(finished_episodes) in range(9)
    assert calls == {"init": 1, "step": 512, **dict.fromkeys(function_events, 1)}
    assert result["custom_metric"] == 1
    assert len(finished_episodes) == result["episodes"] > 8
    assert result["env_runners"]["longest"] == max(map(len, finished_episodes))
    returns = [episode.agent_episodes["ff"].get_return() for episode in finished_episodes]
    assert sum(returns) / len(finished_episodes) == pytest.approx(result["sampled"]["team_return"])
    agent_episode = finished_episodes[0].agent_episodes["ff"]
    assert finished_episodes[0].is_done
    assert agent_episode.get_observations(0) in algorithm.get_module("ff").observation_space
    assert agent_episode.get_actions(0) in algorithm.get_module("ff").action_space
    assert set(agent_episode.get_infos(-1)) == {"satisfied", "clauses", "signals"}

    finished_episodes.clear()
    evaluation = algorithm.evaluate()
    assert evaluation["episode_length"] == sum(map(len, finished_episodes)) / 3
    assert evaluation["env_runners"]["longest"] == max(map(len, finished_episodes))


@pytest.mark.parametrize(("trained", "evaluated"), [([], ["chaser"]), (["chaser"], [])])
def test_evaluation_config_cannot_change_sides(trained, evaluated, build_algorithm):
    config = create_small_config("pursuit", sharing="full", opponents=trained)
    overrides = {"env_config": {"opponents": evaluated}}
    with pytest.raises(ValueError, match="'chaser' was trained as"):
        build_algorithm(config.evaluation(evaluation_config=overrides)).evaluate()


def test_callback_info_stays_unsatisfied_after_skipped_violation(build_algorithm):
    episodes = []
    formula = "let safe = G(pos[ff] != (0, 1)); forall ff. safe & F(pos[ff] == (1, 1))"
    config = create_small_config(slip=0.1, spec=formula)
    config.training(train_batch_size_per_learner=2048, forgiveness=0.5)
    config.callbacks(on_episode_end=lambda episode, **_: episodes.append(episode))
    build_algorithm(config).train()
    skipped_count = 0
    for episode in episodes:
        infos = episode.agent_episodes["ff"].get_infos()[1:]
        positions = [tuple(info["signals"]["pos"]) for info in infos]
        if (0, 1) in positions:
            later_infos = infos[positions.index((0, 1)) :]
            skipped_count += len(later_infos) > 1 and positions[-1] == (1, 1)
            assert not any(info["satisfied"] or info["clauses"]["safe"] for info in later_infos)
        else:
            assert infos[-1]["satisfied"] == ((1, 1) in positions)
    assert skipped_count > 0
