"""Trains on a head and a worker node, kills the worker, and adds another.

test_clusters.py runs this with no network but loopback.
"""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import psutil
import ray

import hyprl_training

hyprl_training.start_ray(num_cpus=0)
ADDRESS = ray.get_runtime_context().gcs_address
HOST_NUMBERS = itertools.count(2)
nodes = []


def add_node():
    command = [Path(sys.executable).with_name("ray"), "start", f"--address={ADDRESS}"]
    options = ["--num-cpus=1", "--object-store-memory=100000000", "--block"]
    options.append(f"--node-ip-address=127.0.0.{next(HOST_NUMBERS)}")
    environment = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    nodes.append(
        psutil.Popen(command + options, env=environment, stdout=subprocess.DEVNULL, cwd="/")
    )


def kill_node():
    node = nodes.pop()
    for process in [*node.children(recursive=True), node]:
        process.kill()


def train_until(condition):
    for _ in range(2000):
        result = algorithm.train()
        if condition(result, algorithm.env_runner_group.num_healthy_remote_workers()):
            return result
    raise AssertionError(result)


try:
    add_node()
    config = hyprl_training.make_config("wildfire", env_options={"size": 8})
    algorithm = config.env_runners(num_env_runners=1).training(patience=None).build_algo()
    before = train_until(lambda result, runner_count: runner_count == 1)
    assert not before["satisfaction"]
    kill_node()
    train_until(
        lambda result, runner_count: runner_count == 0 and result["env_steps"] > before["env_steps"]
    )
    print("continued without the node")
    add_node()
    train_until(lambda result, runner_count: runner_count == 1 and result["satisfaction"] == 1)
    print("satisfied with a new node")
    algorithm.stop()

    # The worker has another working directory, so it cannot import relay.py or read the formula.
    Path("team.hltl").write_text("forall left. exists right. F(x[left] == x[right])")
    arguments = [
        "train",
        "relay:Relay",
        "--spec",
        "team.hltl",
        "--steps",
        "30000",
        "--runners",
        "1",
    ]
    subprocess.run(
        [sys.executable, "-m", "hyprl_training", *arguments, "--address", ADDRESS], check=True
    )
finally:
    while nodes:
        kill_node()
