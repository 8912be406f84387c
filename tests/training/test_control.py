"""The budget, stopping, annealing and metrics of a run."""

import math

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from hyprl_training import RunError
from hyprl_training.control.schedules import MIN_FACTOR, AnnealingSchedule
from hyprl_training.recipe import PPORecipe
from hyprl_training.studies.tables import Table, format_latex, format_mean_interval

from .trainers import create_trainer, train_until

LONG_EPISODES = {"horizon": 100_000, "spec": "forall ff. G true"}


@pytest.mark.parametrize(
    ("budget", "options"),
    [
        (budget, options)
        for budget in (1, 40, 500, 3000, 50_000)
        for options in ({}, {"slip": 0.1}, LONG_EPISODES)
        if budget < 50_000 or options != LONG_EPISODES
    ],
)
def test_a_budget_is_never_exceeded(budget, options):
    env_steps = train_until(create_trainer("wildfire", options, max_env_steps=budget))["env_steps"]
    assert (budget * 0.4 if budget > 100 else 0) <= env_steps <= budget


def test_a_search_stops_after_patience_steps_without_improvement():
    trainer = create_trainer("wildfire", patience=50_000, trembling=0)
    env_steps = train_until(trainer)["env_steps"]
    assert 50_000 <= env_steps - trainer.selector.last_improvement_step < 70_000


def test_annealing_starts_at_a_plateau():
    schedule = AnnealingSchedule(PPORecipe(max_env_steps=10_000))
    assert schedule.advance_to(999, plateau_step=1000) == 1
    assert schedule.advance_to(1000, plateau_step=1000) == 1
    midpoint = (1000 + schedule.end_step) / 2
    assert schedule.advance_to(midpoint, plateau_step=math.inf) == pytest.approx(0.5)
    assert schedule.advance_to(schedule.end_step, plateau_step=math.inf) == MIN_FACTOR


def test_annealing_without_a_plateau_ends_at_the_current_budget():
    schedule = AnnealingSchedule(PPORecipe(max_env_steps=10_000))
    schedule.advance_to(6000, plateau_step=math.inf)
    assert schedule.end_step == 10_000
    schedule.recipe = PPORecipe(max_env_steps=100_000)  # as when resuming with more steps
    assert schedule.end_step == 100_000


def test_the_team_return_is_not_summed_over_agents():
    metrics = train_until(create_trainer("wildfire"), lambda metrics: metrics["steps"] == 6)
    assert metrics["team_return"] == pytest.approx(2 - 0.5 * 6 / 30)
    assert metrics["clauses"] == {"fire": 1, "save": 1, "range": 1, "safe": 1}
    assert metrics["episode_length"] == 6


def test_ppo_diagnostics_of_an_unchanged_uniform_policy():
    metrics = create_trainer("wildfire", {"slip": 0.1}, lr=0).run_iteration()
    assert metrics["approx_kl"] == pytest.approx(0, abs=1e-5)
    assert metrics["clip_fraction"] == 0
    assert metrics["entropy"] == pytest.approx(math.log(5), abs=0.01)


def test_ppo_diagnostics_follow_training():
    trainer = create_trainer("wildfire", {"slip": 0.1}, clip_param=0.01, max_env_steps=200_000)
    first = trainer.run_iteration()
    later = train_until(trainer, lambda metrics: metrics["env_steps"] > 100_000)
    assert first["approx_kl"] > 0
    assert 0 < first["clip_fraction"] < 1
    assert first["value_loss"] > 0
    assert 0 < later["explained_variance"] <= 1


def test_a_table_counts_the_runs_that_never_succeed():
    assert format_mean_interval([6, 6]) == "6"
    assert format_mean_interval([6, 8, np.nan]) == "7 ± 12.71 (2 of 3)"
    assert format_mean_interval([np.nan]) == "never"
    assert r"5\% & 7 $\pm$ 1 \\" in format_latex(Table("", ["a", "b"], [["5%", "7 ± 1"]]))


def test_training_uses_one_blas_thread_and_restores_the_limit():
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    trainer, counts_in_training = create_trainer("wildfire", rounds_per_iteration=1), []
    trainer.run_training_step = lambda step_count: counts_in_training.append(get_thread_counts())
    with threadpool_limits(2, "blas"):
        trainer.run_iteration()
        assert (counts_in_training, get_thread_counts()) == ([{1}], {2})


def test_a_nan_loss_stops_training():
    with pytest.raises(RunError, match="loss became NaN"):
        train_until(create_trainer("wildfire", lr=1e30))
