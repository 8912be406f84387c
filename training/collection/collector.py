"""Collects training rollouts, starting a new episode wherever one ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hyprl_envs import Array, Task

from ..data.rollout import RolloutBatch, Transition, stack_steps
from ..data.seeding import RandomStream, create_rng
from ..data.statistics import EpisodeStatistics
from ..policies.joint_policy import JointPolicy
from .loop import RolloutHook, RolloutLoop

HookOptions = Mapping[type[RolloutHook], Any]


@dataclass(frozen=True)
class RolloutConfig:
    """How to collect one rollout. It is sent to remote runners."""

    step_count: int  # of each sub-env
    env_steps: int = 0  # of the run so far, so that a restarted runner does not repeat episodes
    machine_options: frozenset[str] = frozenset()  # keywords of `RewardMachine` to enable
    greedy_agents: Sequence[str] = ()
    hooks: HookOptions = field(default_factory=dict)  # each class with its options, in order


class Collector:
    def __init__(self, task: Task, num_envs: int, seed: int | None, index: int = 0) -> None:
        """`index` gives each of several collectors its own random stream."""
        self.task, self._num_envs, self._seed, self._index = task, num_envs, seed, index
        self._loop: RolloutLoop | None = None
        self._machine_options: frozenset[str] = frozenset()

    def collect_rollout(self, policy: JointPolicy, config: RolloutConfig) -> RolloutBatch:
        loop = self._loop
        if loop is None or config.machine_options != self._machine_options:
            loop = self._start_loop(policy, config)
        loop.runner.policy = policy
        hooks = []
        for hook_class, options in config.hooks.items():
            if hook_class not in self._hooks:
                self._hooks[hook_class] = hook_class(loop)
            hooks.append(self._hooks[hook_class])
            hooks[-1].start_rollout(options)

        initial_states = {name: state for name, state in loop.runner.states.items() if state.size}
        statistics, episode_count = EpisodeStatistics(), 0
        observations, transitions = [loop.envs.observation], []
        for _ in range(config.step_count):
            transition = loop.step(hooks, config.greedy_agents)
            self._record_verdicts(loop, transition, statistics)
            done_indices = np.flatnonzero(transition.done)
            if done_indices.size:
                episode_count += done_indices.size
                self._is_counted[done_indices] = True
                loop.reset_envs(done_indices)
            transitions.append(transition)
            observations.append(loop.envs.observation)

        rollout = RolloutBatch(
            stack_steps(observations),
            stack_steps(transitions),
            initial_states,
            statistics,
            episode_count,
        )
        for hook in hooks:
            hook.finish_rollout(rollout)
        return rollout

    def close(self) -> None:
        """Drop the episodes in progress. The next rollout starts new ones."""
        if self._loop:
            self._loop.close()
        self._loop = None

    def _start_loop(self, policy: JointPolicy, config: RolloutConfig) -> RolloutLoop:
        self.close()
        self._machine_options = config.machine_options
        task = self.task.with_machine_options(
            goal_robustness=True, **dict.fromkeys(config.machine_options, True)
        )
        rng = create_rng(self._seed, RandomStream.SAMPLING, self._index, config.env_steps)
        self._loop = RolloutLoop(task, policy, self._num_envs, rng, rng)
        self._hooks: dict[type[RolloutHook], RolloutHook] = {}
        # Whether each episode is on-policy and has not yet been added to the statistics.
        self._is_counted: Array = np.ones(self._num_envs, bool)
        return self._loop

    def _record_verdicts(
        self, loop: RolloutLoop, transition: Transition, statistics: EpisodeStatistics
    ) -> None:
        """Count the episodes that end here, or that would if violations were not skipped."""
        self._is_counted &= transition.is_on_policy.any(axis=1)
        has_verdict = transition.done | transition.is_violation_skipped
        env_indices = np.flatnonzero(has_verdict & self._is_counted)
        if env_indices.size:
            status = loop.envs.status
            statistics.add_verdicts(status, env_indices)
            statistics.env_steps += int(status.step[env_indices].sum())
            statistics.return_sum += float(loop.episode_returns[env_indices].sum())
            self._is_counted[env_indices] = False
