"""Print the env steps per second of BenchMARL's MAPPO on VMAS navigation.

benchmarl_speed.py runs this script in BenchMARL's venv, with a case as JSON for its argument.
"""

import json
import sys
import tempfile
import time

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models.mlp import MlpConfig

batch_timestamps = []


class TimestampCallback(Callback):
    def on_batch_collected(self, batch):
        batch_timestamps.append(time.perf_counter())


def main():
    case = json.loads(sys.argv[1])
    torch.set_num_threads(1)
    config = ExperimentConfig.get_from_yaml()
    config.on_policy_n_envs_per_worker = case["num_envs"]
    config.on_policy_collected_frames_per_batch = case["batch_size"]
    config.on_policy_minibatch_size = case["minibatch_size"]
    config.on_policy_n_minibatch_iters = case["epoch_count"]
    config.lr = case["lr"]
    config.max_n_iters, config.max_n_frames = case["batch_count"] + 1, None
    config.evaluation = config.render = config.create_json = False
    config.loggers = []
    model = MlpConfig.get_from_yaml()
    model.num_cells = case["hidden_sizes"]
    with tempfile.TemporaryDirectory() as output_directory:
        config.save_folder = output_directory
        task, algorithm = VmasTask.NAVIGATION.get_from_yaml(), MappoConfig.get_from_yaml()
        callbacks = [TimestampCallback()]
        Experiment(task, algorithm, model, seed=0, config=config, callbacks=callbacks).run()
    elapsed = batch_timestamps[-1] - batch_timestamps[0]
    print(case["batch_size"] * case["batch_count"] / elapsed)


if __name__ == "__main__":
    main()
