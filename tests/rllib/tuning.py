"""Runs Tune experiments. test_clusters.py runs this, and reads its output files."""

import os

from ray import tune
from ray.tune.schedulers import PopulationBasedTraining

import hyprl_training

hyprl_training.start_ray(num_cpus=2)
RUN_OPTIONS = {"storage_path": os.getcwd(), "verbose": 0}

config = hyprl_training.make_config("navigation", "dqn")
config.evaluation(evaluation_interval=2, evaluation_duration=5, evaluation_num_env_runners=1)
stop = {"training_iteration": 2}
(trial,) = tune.run(
    config.algo_class, config=config, name="dqn", stop=stop, checkpoint_at_end=True, **RUN_OPTIONS
).trials
assert trial.last_result["evaluation"]["episodes"] == 5
assert "apart" in trial.last_result["clauses"]
for source in (trial, trial.checkpoint):
    assert hyprl_training.load_team(source).agents == ("a1", "a2")


def record_lr(*, algorithm, result, **_):
    result["lr"] = algorithm.trainer.settings.lr


config = hyprl_training.make_config("wildfire", env_options={"size": 5})
config.training(lr=tune.grid_search([0.0, 0.003]), replay=False, rounds_per_iteration=2)
config.callbacks(on_train_result=record_lr)
pbt = PopulationBasedTraining(
    metric="sampled/team_return",
    mode="max",
    time_attr="training_iteration",
    perturbation_interval=2,
    hyperparam_mutations={"lr": [0.002]},
    synch=True,
)
stop = {"training_iteration": 3}
frozen_trial, learning_trial = tune.run(
    config.algo_class,
    config=config,
    name="pbt",
    stop=stop,
    scheduler=pbt,
    reuse_actors=True,
    **RUN_OPTIONS,
).trials
assert (frozen_trial.last_result["lr"], learning_trial.last_result["lr"]) == (0.002, 0.003)
returns = [trial.last_result["sampled"]["team_return"] for trial in (frozen_trial, learning_trial)]
assert abs(returns[0] - returns[1]) < 0.5 * returns[1], returns
