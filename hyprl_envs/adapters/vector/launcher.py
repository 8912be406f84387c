"""Decides how many worker processes should step an env, and starts them."""

import hashlib
import os
import random
import time
import warnings
from contextlib import closing
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...actions import ActionValidator, Space, unflatten_mask
from ...simulator import Array
from .shard import Shard
from .worker import Worker

# The work per vector step that a process needs to outweigh its start-up and messaging costs.
MIN_SECONDS_PER_PROCESS = 1.5e-3
PROBE_STEP_COUNT = 10
CPU_QUOTA_PATH = Path("/sys/fs/cgroup/cpu.max")  # holds "200000 100000" for a limit of two cores
RAY_WORKER_VARIABLE = "RAY_RAYLET_PID"  # in the environment of every process that a raylet starts


class ProbeResult(NamedTuple):
    seconds_per_step: float
    digest: bytes  # of the observations, and of the signals that the formula reads
    uses_global_generators: bool


class ProbingShard(Shard):
    def run_probe(self, horizon: int) -> ProbeResult:
        """Time and hash a few seeded steps. NumPy's and Python's global generators are restored."""
        numpy_state, python_state = np.random.get_state(), random.getstate()
        try:
            # The probe has its own sub-env, since some envs carry state across episodes.
            with closing(Shard(self.agents, self.factory)) as shard:
                seconds_per_step, digest = _run_probe_steps(shard, min(PROBE_STEP_COUNT, horizon))
            is_state_unchanged = random.getstate() == python_state and all(
                map(np.array_equal, np.random.get_state(), numpy_state)
            )
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)
        return ProbeResult(seconds_per_step, digest, not is_state_unchanged)


class WorkerLauncher:
    """`requested_count` is the `workers` option. If it is None, the cost of a step decides."""

    def __init__(self, local_shard: Shard, horizon: int, requested_count: int | None) -> None:
        self._empty_shard = ProbingShard(local_shard.agents, local_shard.factory)
        self._horizon, self._requested_count = horizon, requested_count

    def launch_workers(self, num_envs: int, running_count: int) -> list[Worker]:
        """Start and return the workers that `num_envs` sub-envs need beyond `running_count`."""
        count = self._select_worker_count(num_envs) - running_count
        if count <= 0:
            return []
        workers: list[Worker] = []
        try:
            for _ in range(count):
                workers.append(Worker(self._empty_shard))
            self._validate_workers(workers)
        except Exception as error:
            for worker in workers:
                worker.close()
            cause = f"the env cannot be made in another process: {error}"
            if self._requested_count is not None:
                raise ValueError(f"{cause}. Omit workers=, or give workers=0.") from error
            warnings.warn(f"{cause}. It is stepped in the main process.", stacklevel=2)
            self._requested_count = 0
            return []
        return workers

    def _select_worker_count(self, num_envs: int) -> int:
        if num_envs == 1 or self._empty_shard.factory is None:
            return 0
        if self._requested_count is not None:
            return min(self._requested_count, num_envs - 1)
        core_count = count_usable_cores()
        # Sub-envs that share a global generator would get other draws in separate processes.
        if core_count == 1 or self._probe_result.uses_global_generators:
            return 0
        seconds_per_vector_step = num_envs * self._probe_result.seconds_per_step
        process_count = int(seconds_per_vector_step / MIN_SECONDS_PER_PROCESS)
        return min(core_count, num_envs, process_count) - 1

    @cached_property
    def _probe_result(self) -> ProbeResult:
        return self._empty_shard.run_probe(self._horizon)

    def _validate_workers(self, workers: list[Worker]) -> None:
        """Compare probes. A worker reimports modules, and so misses a script's changes to them."""
        for worker in workers:
            worker.send_call("run_probe", self._horizon)
        expected_digest = self._probe_result.digest
        is_deterministic = self._empty_shard.run_probe(self._horizon).digest == expected_digest
        for worker in workers:
            if worker.receive_result().digest != expected_digest and is_deterministic:
                raise ValueError("it behaves differently there, perhaps through a global variable")


def count_usable_cores() -> int:
    if RAY_WORKER_VARIABLE in os.environ:  # Ray assigns the other cores to other trials and runners
        return 1
    if hasattr(os, "sched_getaffinity"):
        core_count = len(os.sched_getaffinity(0)) or 1
    else:
        core_count = os.cpu_count() or 1
    return min(core_count, _read_cpu_quota() or core_count)


def _read_cpu_quota() -> int | None:
    try:
        quota, period = map(int, CPU_QUOTA_PATH.read_text().split())
    except (OSError, ValueError):
        return None
    return max(1, round(quota / period))


def _run_probe_steps(shard: Shard, step_count: int) -> tuple[float, bytes]:
    """Return the median seconds per step, and a digest of the outputs."""
    spaces = {variable: deepcopy(agent.action_space) for variable, agent in shard.agents.items()}
    for space in spaces.values():
        space.seed(0)
    shard.reset([0], [0], None)
    time_step, digest, durations = shard.read([0]), hashlib.sha256(), []
    for _ in range(step_count):
        actions = {
            variable: _sample_action_batch(space, time_step.masks.get(variable))
            for variable, space in spaces.items()
        }
        start_time = time.perf_counter()
        time_step, _ = shard.step([0], actions, returns_rewards=False)
        durations.append(time.perf_counter() - start_time)
        for variable, agent in shard.agents.items():
            signals = [time_step.signals[variable][name] for name in agent.formula_signals]
            images = time_step.images.get(variable, {}).values()
            for values in (time_step.observations[variable], *images, *signals):
                digest.update(values.tobytes())
        if np.all(time_step.terminated):
            break
    return float(np.median(durations)), digest.digest()


def _sample_action_batch(space: Space, masks: Array | None) -> Any:
    action = space.sample(None if masks is None else unflatten_mask(space, masks[0]))
    return ActionValidator(space).to_batch(action)
