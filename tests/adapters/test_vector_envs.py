"""Vector envs from a user's factory, in one process and in several."""

import os
import signal

import numpy as np
import pytest
import supersuit
from gymnasium.utils.env_checker import data_equivalence

from hyprl_envs import attach, make_world
from hyprl_envs.adapters.vector import launcher
from hyprl_training.task_config import TaskConfig

from ..envs.walkers import Walkers
from ..processes import ROOT, Python
from . import envs
from .envs import attach_drifter

FORMULA = "forall a. forall b. F(x[a] > 3)"
SLOW_STEP_SECONDS = 0.002  # 4 such sub-envs justify a second process


def collect_outputs(simulator, sizes=(7, 3, 9)):
    """Return the outputs of vector envs of these sizes, and the ids of their processes."""
    rng, results, processes = np.random.default_rng(0), [], set()
    for size in sizes:
        vector_env = simulator.batch(size, rng, "env")
        for step in range(6):
            rewards = vector_env.step({"a": rng.integers(3, size=size)})
            time_step = vector_env.read()
            processes.update(time_step.signals["a"]["pid"])
            results += [rewards, time_step.observations, time_step.terminated]
            if step == 2:
                env_indices = rng.permutation(size)[:2]
                vector_env.reset(env_indices)
                results.append(vector_env.read(env_indices).observations)
            if step == 3:
                vector_env.select_envs(rng.permutation(size)[: size - 1])
                size -= 1
        vector_env.close()
    simulator.close()
    return results, processes


def make_simulator(factory=attach_drifter, **options):
    return TaskConfig(factory, options).create_task().simulator


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(launcher, "count_usable_cores", lambda: 2)


def test_sub_envs_are_reused_and_each_reads_its_env():
    created_envs = []

    def make_env():
        created_envs.append(inner := Walkers(start_range=9))
        return attach(inner, FORMULA, signals=lambda env, agent, *_: {"x": inner.x[agent]})

    simulator = make_simulator(make_env, workers=0)
    for _ in range(2):
        vector_env = simulator.batch(5, np.random.default_rng(0))
        starts = vector_env.read().signals["a"]["x"].tolist()
        vector_env.close()
    seeds = np.random.default_rng(0).integers(2**31, size=5)
    assert starts == [Walkers(start_range=9).reset(seed)[1]["a"]["x"] for seed in seeds]
    assert len(created_envs) == 5


def test_factory_may_step_and_wrap_attached_env():
    def make_env():
        env = attach(Walkers(start_range=9), FORMULA)
        assert env.reset(seed=1)[1]["a"]["signals"] == {"x": env.env.x["a"]}
        return supersuit.frame_stack_v1(env, 2)

    vector_env = make_simulator(make_env, spec=FORMULA, horizon=8).batch(
        3, np.random.default_rng(0)
    )
    assert len(set(vector_env.read().signals["a"]["x"])) == 3


def test_terminated_sub_env_is_frozen():
    vector_env = make_simulator(Walkers, exit_position=1, spec=FORMULA).batch(
        2, np.random.default_rng(0), "env"
    )
    for _ in range(3):
        rewards = vector_env.step(dict.fromkeys("ab", np.array([1, -1])))
    assert vector_env.read().signals["a"]["x"].tolist() == [1, -3]
    assert (vector_env.read().terminated.tolist(), rewards[:, 0].tolist()) == (
        [True, False],
        [0, 3],
    )


def test_factory_options_are_kept_unless_overridden():
    def make_env():
        return attach(Walkers(), FORMULA, opponents=["b"], memory=False, stop="horizon")

    task = TaskConfig(make_env, {"horizon": 3, "sharing": "none"}).create_task()
    assert (task.roles.opponents, task.memory, task.stop) == (("b",), False, "horizon")
    assert (task.horizon, task.sharing) == (3, "none")
    assert TaskConfig(make_env, {"opponents": []}).create_task().roles.opponents == ()


@pytest.mark.parametrize(
    ("world", "options", "message"),
    [
        (make_world("wildfire"), {"size": 9}, "'size' cannot be set"),
        (make_world("wildfire"), {"sharnig": "full"}, "'sharnig' cannot be set.*sharing"),
        (Walkers, {"spec": FORMULA, "sprad": 1}, "unknown option 'sprad'"),
        (Walkers, {}, "has no formula"),
        (Walkers(), {"spec": FORMULA}, "Give a function"),
        (lambda size: None, {}, "needs a value for 'size'"),
        (lambda: None, {}, "returned nothing"),
        (lambda env=Walkers(): env, {"spec": FORMULA}, "same env twice"),  # noqa: B008
    ],
)
def test_invalid_factory_or_option_is_rejected(world, options, message):
    with pytest.raises(ValueError, match=message):
        TaskConfig(world, options).create_task().make_vector_env(2, np.random.default_rng(0))


def test_workers_do_not_change_results():
    expected, local_pids = collect_outputs(make_simulator(workers=0))
    actual, worker_pids = collect_outputs(make_simulator(workers=2))
    assert data_equivalence(expected, actual, exact=True)
    assert (len(local_pids), len(worker_pids)) == (1, 3)


def test_slow_env_uses_workers(two_cores):
    assert (
        len(
            collect_outputs(
                make_simulator(lambda: attach_drifter(step_seconds=SLOW_STEP_SECONDS)), [4]
            )[1]
        )
        == 2
    )


def test_env_with_global_rng_uses_no_workers(two_cores):
    assert (
        len(
            collect_outputs(
                make_simulator(step_seconds=SLOW_STEP_SECONDS, uses_global_rng=True), [4]
            )[1]
        )
        == 1
    )


def test_env_that_differs_in_worker_uses_no_workers(two_cores, monkeypatch):
    monkeypatch.setattr(envs, "STEP_SIZE", 2)
    with pytest.warns(UserWarning, match="behaves differently"):
        assert len(collect_outputs(make_simulator(step_seconds=SLOW_STEP_SECONDS), [4])[1]) == 1


def test_usable_cores_respect_affinity_and_ray(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {3}, raising=False)
    assert launcher.count_usable_cores() == 1
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    monkeypatch.setenv("RAY_RAYLET_PID", "1")
    assert launcher.count_usable_cores() == 1


def test_worker_exception_and_exit_are_reported():
    simulator = make_simulator(workers=1, failure_step=11, safe_pid=os.getpid())
    vector_env, actions = simulator.batch(2, np.random.default_rng(0)), {"a": np.ones(2, int)}
    for _ in range(10):
        vector_env.step(actions)
    with pytest.raises(KeyError, match="simulated failure") as caught:
        vector_env.step(actions)
    assert "envs.py" in caught.value.__notes__[0]
    os.kill(int(vector_env.read().signals["a"]["pid"][1]), signal.SIGKILL)
    with pytest.raises(RuntimeError, match="ended with status -9"):
        vector_env.step(actions)


def test_no_worker_outlives_killed_parent():
    script = """
import numpy as np, time
from hyprl_training.task_config import TaskConfig
from tests.adapters.envs import Drifter

class Stuck(Drifter):
    def step(self, action):
        if action == 3:
            print("stuck", flush=True)
            time.sleep(600)
        return super().step(action)

task = TaskConfig(Stuck, {"spec": "forall a. G(x[a] < 9)", "workers": 1}).create_task()
task.make_vector_env(2, np.random.default_rng(0)).step({"a": np.array([0, 3])})
"""
    parent = Python("-c", script, cwd=ROOT)
    parent.read_until("stuck")
    assert len(parent.find_processes()) == 2
    parent.kill()
    parent.wait()
    assert not parent.find_leaked_processes()


def test_horizon_option_applies_to_every_sub_env():
    class LongWalkers(Walkers):
        def __init__(self):
            super().__init__()
            del self.max_cycles
            self.horizon = 2  # not enforced, so an episode that outlasts it would be rejected

    simulator = make_simulator(LongWalkers, spec=FORMULA, horizon=5, workers=0)
    vector_env = simulator.batch(3, np.random.default_rng(0))
    for _ in range(5):
        vector_env.step(dict.fromkeys("ab", np.ones(3, int)))
    assert vector_env.read().signals["a"]["x"].tolist() == [5, 5, 5]


def test_null_option_of_factory_takes_default_or_is_named():
    def make_env(horizon=4, offset=1, limit=3):
        assert limit is None
        return attach(Walkers(exit_position=offset + 1), FORMULA, horizon=horizon + 1)

    assert make_simulator(make_env, horizon=None, limit=None).horizon == 5
    assert make_simulator(Walkers, spec=FORMULA, horizon=None, workers=None).horizon == 8
    with pytest.raises(ValueError, match=r"offset=null.*TypeError.*omit the option"):
        make_simulator(make_env, offset=None, limit=None)
