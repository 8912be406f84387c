"""Reuses sub-envs across vector envs, and distributes those of a slow env over processes."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count, islice
from typing import Any

import numpy as np

from ...simulator import Actions, Array, TimeStep, VectorEnv
from ..interfaces.env_adapter import ResetOptions
from .launcher import WorkerLauncher
from .shard import Shard
from .trees import concatenate_rows, take_rows
from .worker import Worker

SEED_LIMIT = 2**31  # exclusive; some envs reject larger seeds


class SubEnvPool:
    """Allocates sub-envs by id, the lowest first. A sub-env stays in the process that made it."""

    def __init__(self, local_shard: Shard, launcher: WorkerLauncher) -> None:
        self._local_shard, self._launcher = local_shard, launcher
        self._acquired_ids: set[int] = set()
        self._workers: list[Worker] = []
        #: The worker that holds each sub-env, or None for this process.
        self._owners: dict[int, Worker | None] = dict.fromkeys(local_shard.sub_envs)

    def acquire_envs(self, num_envs: int) -> list[int]:
        """Return the ids of `num_envs` free sub-envs. New ones go to the least loaded process."""
        free_ids = (env_id for env_id in count() if env_id not in self._acquired_ids)
        env_ids = list(islice(free_ids, num_envs))
        if new_ids := [env_id for env_id in env_ids if env_id not in self._owners]:
            self._workers += self._launcher.launch_workers(num_envs, len(self._workers))
            load = Counter(self._owners[env_id] for env_id in env_ids if env_id in self._owners)
            for env_id in new_ids:
                owner = self._owners[env_id] = min([*self._workers, None], key=load.__getitem__)
                load[owner] += 1
        self._acquired_ids.update(env_ids)
        return env_ids

    def release_envs(self, env_ids: Sequence[int]) -> None:
        self._acquired_ids.difference_update(env_ids)

    def reset(self, env_ids: list[int], seeds: Sequence[int | None], options: ResetOptions) -> None:
        self._call_shards("reset", env_ids, lambda rows: ([seeds[row] for row in rows], options))

    def step(
        self, env_ids: list[int], actions: Actions, returns_rewards: bool
    ) -> tuple[TimeStep, Array | None]:
        if not self._workers:
            return self._local_shard.step(env_ids, actions, returns_rewards)
        time_step, rewards = self._call_shards(
            "step", env_ids, lambda rows: (take_rows(dict(actions), rows), returns_rewards)
        )
        return time_step, rewards

    def read(self, env_ids: list[int]) -> TimeStep:
        return self._call_shards("read", env_ids, lambda rows: ())  # type: ignore[no-any-return]

    def render(self, env_id: int) -> Array | None:
        return self._call_shards("render", [env_id], lambda rows: ())  # type: ignore[no-any-return]

    def close(self) -> None:
        self._local_shard.close()
        for worker in self._workers:
            worker.close()
        self.__dict__.update(self.__getstate__())

    def __getstate__(self) -> dict[str, Any]:
        """Omit the workers and their sub-envs."""
        owners = dict.fromkeys(self._local_shard.sub_envs)
        return {**self.__dict__, "_workers": [], "_owners": owners}

    def _call_shards(
        self,
        method_name: str,
        env_ids: list[int],
        get_arguments: Callable[[list[int]], tuple[Any, ...]],
    ) -> Any:
        """Call a `Shard` method concurrently in every process, and merge the results by row."""
        rows_by_owner: dict[Worker | None, list[int]] = {None: []}
        for row, env_id in enumerate(env_ids):
            rows_by_owner.setdefault(self._owners[env_id], []).append(row)
        for worker, rows in rows_by_owner.items():
            if worker:
                worker.send_call(method_name, [env_ids[row] for row in rows], *get_arguments(rows))
        results = []
        for worker, rows in rows_by_owner.items():
            if worker:
                results.append(worker.receive_result())
            elif rows:
                method = getattr(self._local_shard, method_name)
                results.append(method([env_ids[row] for row in rows], *get_arguments(rows)))
        if len(results) > 1:
            order = np.argsort([row for rows in rows_by_owner.values() for row in rows])
            return concatenate_rows(results, order)
        return results[0] if results else None


class PooledVectorEnv(VectorEnv):
    """Sub-envs from a pool. Each episode draws its own seed, whichever process steps it."""

    def __init__(
        self, pool: SubEnvPool, env_ids: list[int], rng: np.random.Generator, returns_rewards: bool
    ) -> None:
        self._pool, self._rng, self._returns_rewards = pool, rng, returns_rewards
        self._env_ids = env_ids
        self._cached_time_step: TimeStep | None = None

    def reset_single_env(self, seed: int | None, options: ResetOptions) -> None:
        """Pass `seed` and `options` to the `reset` of the only sub-env."""
        self._pool.reset(self._env_ids, [seed], options)

    def reset(self, env_indices: Array) -> None:
        self._cached_time_step = None
        seeds = [int(self._rng.integers(SEED_LIMIT)) for _ in env_indices]
        self._pool.reset(self._get_env_ids(env_indices), seeds, None)

    def step(self, actions: Actions) -> Array | None:
        time_step, rewards = self._pool.step(self._env_ids, actions, self._returns_rewards)
        self._cached_time_step = time_step
        return rewards

    def read(self, env_indices: Array | None = None) -> TimeStep:
        if env_indices is None:
            return self._cached_time_step or self._pool.read(self._env_ids)
        env_ids = self._get_env_ids(env_indices)
        return self._pool.read(env_ids) if env_ids else take_rows(self.read(), [])

    def select_envs(self, env_indices: Array) -> None:
        kept_ids = self._get_env_ids(env_indices)
        self._pool.release_envs(list(set(self._env_ids).difference(kept_ids)))
        self._env_ids, self._cached_time_step = kept_ids, None

    def render(self) -> Array | None:
        return self._pool.render(self._env_ids[0])

    def close(self) -> None:
        self._pool.release_envs(self._env_ids)
        self._env_ids = []

    def __del__(self) -> None:
        self.close()

    def _get_env_ids(self, env_indices: Array) -> list[int]:
        return [self._env_ids[index] for index in env_indices.tolist()]
