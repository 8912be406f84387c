"""Training speed on VMAS navigation, against BenchMARL's MAPPO at equal settings, on one thread.

    python -m venv peer && peer/bin/pip install torch==2.13.0 benchmarl==1.5.2 vmas
    python -m benchmarks.benchmarl_speed peer/bin/python

Both sample and learn, with 3 agents that share a tanh policy. Neither evaluates.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from .examples import import_example
from .timing import print_row, read_process_result
from .trainers import create_ppo_trainer


class Case(NamedTuple):
    num_envs: int
    batch_size: int
    minibatch_size: int
    epoch_count: int
    hidden_sizes: list[int]
    lr: float
    batch_count: int  # timed, after one warm-up batch


CASES = {
    "512 envs, 64 x 64, 4 epochs": Case(512, 16_384, 512, 4, [64, 64], 3e-3, 10),
    "BenchMARL's defaults: 10 envs, 256 x 256, 45 epochs": Case(
        10, 6000, 400, 45, [256, 256], 5e-5, 1
    ),
}


def measure_hyprl_rate(case):
    """Return the env steps per second."""
    trainer = create_ppo_trainer(
        import_example("vmas_navigation").make_env,
        {"num_envs": case.num_envs},
        num_envs_per_env_runner=case.num_envs,
        train_batch_size_per_learner=case.batch_size,
        minibatch_size=case.minibatch_size,
        num_epochs=case.epoch_count,
        extra_epochs=0,
        lr=case.lr,
        fcnet_hiddens=case.hidden_sizes,
        fcnet_activation="tanh",
    )
    fragment_length = trainer.settings.fragment_length
    trainer.run_training_step(fragment_length)
    start_time = time.perf_counter()
    for _ in range(case.batch_count):
        trainer.run_training_step(fragment_length)
    return case.batch_size * case.batch_count / (time.perf_counter() - start_time)


def measure_benchmarl_rate(python, case):
    script = Path(__file__).with_name("benchmarl_peer.py")
    command = [python, "-P", script, json.dumps(case._asdict())]
    return read_process_result(command, stderr=subprocess.DEVNULL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has benchmarl and vmas")
    arguments = parser.parse_args()
    print_row("Env steps/s", "BenchMARL", "hyprl", "Ratio")
    for label, case in CASES.items():
        peer_rate, rate = measure_benchmarl_rate(arguments.python, case), measure_hyprl_rate(case)
        print_row(label, f"{peer_rate:,.0f}", f"{rate:,.0f}", f"{rate / peer_rate:.1f}x")


if __name__ == "__main__":
    main()
