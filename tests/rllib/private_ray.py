"""Trains with remote runners and learners on a private Ray, checks its sockets, and waits.

test_clusters.py runs this with no network but loopback, and then kills it.
"""

import ipaddress
import os
import sys

import psutil

from tests.servers import serve_content

DRIVER_PID = os.getpid()


def make_driver_only_env():
    from tests.rllib.envs import cue

    if os.getpid() != DRIVER_PID:
        raise FileNotFoundError("the licence of the simulator")
    return cue()


def assert_all_on_loopback():
    driver = psutil.Process()
    processes = [driver, *driver.children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert sum(socket.status == "LISTEN" for socket in sockets) > 2
    for socket in sockets:
        for address in filter(None, (socket.laddr, socket.raddr)):
            assert ipaddress.ip_address(address.ip.removeprefix("::ffff:")).is_loopback, socket


with serve_content(b"") as (proxy, requested_paths):
    # Any HTTP request of Ray or its daemons goes to this mock proxy.
    os.environ.update(http_proxy=proxy, https_proxy=proxy, no_proxy="127.0.0.1,localhost")
    import numpy as np
    import pytest
    import ray  # noqa: F401 (before start_ray, as in users' programs)
    import requests

    import hyprl_training
    from hyprl_training.recipe import select_default_recipe
    from hyprl_training.rllib.launch import build_algorithm
    from hyprl_training.task_config import TaskConfig

    def build_remote_algorithm(world, seed, **actor_counts):
        task_config = TaskConfig(world)
        recipe = select_default_recipe(task_config.create_task(), "ppo", {"seed": seed})
        return build_algorithm(task_config, recipe, **actor_counts)

    hyprl_training.start_ray(num_cpus=3, num_gpus=2)  # GPUs that torch may be unable to use
    with pytest.raises(hyprl_training.RunError, match="the licence of the simulator"):
        build_remote_algorithm(make_driver_only_env, 0, runners=1)

    algorithm = build_remote_algorithm("wildfire", None, runners=1, learners=2)
    assert algorithm.train()["env_steps"] < 18_000  # four batches, as with one learner
    assert any(algorithm.train()["steps"] == 6 for _ in range(40))
    states = algorithm.learner_group.foreach_learner(
        lambda learner: learner.team_learner.get_state()
    )
    np.testing.assert_equal(*(state.get() for state in states))
    np.testing.assert_equal(
        *algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.module.get_state())
    )
    assert_all_on_loopback()

    assert not requested_paths, requested_paths
    requests.get("http://mock.invalid/")
    assert requested_paths == ["http://mock.invalid/"], "the mock proxy is not in use"
print("waiting", "to be killed", flush=True)
sys.stdin.read()
