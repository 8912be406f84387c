"""Tabular CQ-learning (De Hauwere, Vrancx and Nowé 2010).

Each agent first learns a local Q-table alone. It then marks the joint states in which others lower
its reward, and learns joint Q-values there. The tables change after every step, so they are
trained in the trainer's process and not in workers.
"""

import math
import random
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from hyprl_envs import VECTOR, Array, Observation, Task
from hyprl_envs.worlds import MOVES, Tabular

from ..collection.collector import Collector, RolloutConfig
from ..collection.loop import RolloutHook
from ..control.learner import State
from ..control.trainer import Trainer
from ..control.workers import Workers
from ..data.rollout import RolloutBatch, Transition
from ..data.seeding import RandomStream
from ..policies.joint_policy import JointPolicy
from ..policies.policy import Policy, TabularPolicy, Tensors
from ..recipe import CQRecipe, TrainingRecipe

ACTION_COUNT = len(MOVES)

JointState = tuple[int, ...]  # cell indices, the agent's own first
RewardHistory = defaultdict[tuple[int, int], deque[float]]  # the latest, by cell and action


class Experience(NamedTuple):
    state: JointState
    action: int
    reward: float
    next_cell: int | None  # None if the episode has terminated


@dataclass(slots=True)
class MarkedState:
    """A joint state in which other agents interfere."""

    q_values: list[float]
    confidence: int


class CQAgent:
    def __init__(self, grid_shape: tuple[int, int], recipe: CQRecipe) -> None:
        self._grid_shape, self._recipe = grid_shape, recipe
        self._local_q_values = [[0.0] * ACTION_COUNT for _ in range(math.prod(grid_shape))]
        self._marks: defaultdict[int, dict[JointState, MarkedState]] = defaultdict(dict)  # by cell
        self._solo_rewards: RewardHistory = defaultdict(partial(deque, maxlen=recipe.remembered))
        self._joint_rewards: RewardHistory = defaultdict(partial(deque, maxlen=recipe.remembered))

    def select_action(self, state: JointState, rng: random.Random) -> int:
        if rng.random() < self._recipe.epsilon:
            return rng.randrange(ACTION_COUNT)
        mark = self._marks[state[0]].get(state)
        q_values = mark.q_values if mark else self._local_q_values[state[0]]
        return q_values.index(max(q_values))

    def update_solo(self, experience: Experience) -> None:
        cell = experience.state[0]
        self._solo_rewards[cell, experience.action].append(experience.reward)
        self._update_q_value(self._local_q_values[cell], experience)

    def update_joint(self, experience: Experience) -> None:
        state, action, reward, _ = experience
        cell, initial_confidence = state[0], self._recipe.confidence
        marks, joint_rewards = self._marks[cell], self._joint_rewards[cell, action]
        joint_rewards.append(reward)
        if state not in marks and self._has_interference(
            self._solo_rewards[cell, action], joint_rewards
        ):
            marks[state] = MarkedState(self._local_q_values[cell].copy(), initial_confidence)
        if state in marks:
            self._update_q_value(marks[state].q_values, experience)
        for marked_state, mark in list(marks.items()):
            mark.confidence = initial_confidence if marked_state == state else mark.confidence - 1
            if not mark.confidence:
                del marks[marked_state]

    def export_policy(self, agent_count: int) -> TabularPolicy:
        marks = self._list_marks()
        return TabularPolicy(
            np.array(self._local_q_values).reshape(*self._grid_shape, -1),
            np.array([state for state, _ in marks], np.int64).reshape(-1, agent_count),
            np.array([mark.q_values for _, mark in marks]).reshape(-1, ACTION_COUNT),
        )

    def load_policy(self, policy: TabularPolicy) -> None:
        self._local_q_values = policy.local_q_values.reshape(-1, ACTION_COUNT).tolist()
        self._marks.clear()
        marks = zip(policy.marked_states.tolist(), policy.joint_q_values.tolist(), strict=True)
        for state, q_values in marks:
            self._marks[state[0]][tuple(state)] = MarkedState(q_values, self._recipe.confidence)

    def get_state(self) -> State:
        state: State = {
            "local_q_values": np.array(self._local_q_values),
            "marks": [
                [list(joint_state), list(mark.q_values), mark.confidence]
                for joint_state, mark in self._list_marks()
            ],
        }
        for name, history in self._get_reward_histories().items():
            state[name] = [[*key, list(rewards)] for key, rewards in history.items()]
        return state

    def set_state(self, state: State) -> None:
        self._local_q_values = state["local_q_values"].tolist()
        self._marks.clear()
        for cells, q_values, confidence in state["marks"]:
            self._marks[cells[0]][tuple(cells)] = MarkedState(list(q_values), confidence)
        for name, history in self._get_reward_histories().items():
            history.clear()
            for cell, action, rewards in state[name]:
                history[cell, action].extend(rewards)

    def _list_marks(self) -> list[tuple[JointState, MarkedState]]:
        return [item for marks in self._marks.values() for item in marks.items()]

    def _get_reward_histories(self) -> dict[str, RewardHistory]:
        return {"solo_rewards": self._solo_rewards, "joint_rewards": self._joint_rewards}

    def _update_q_value(self, q_values: list[float], experience: Experience) -> None:
        _, action, target, next_cell = experience
        if next_cell is not None:
            target += self._recipe.gamma * max(self._local_q_values[next_cell])
        q_values[action] += self._recipe.lr * (target - q_values[action])

    def _has_interference(self, solo: deque[float], joint: deque[float]) -> bool:
        """Return whether the latest reward is below all solo ones, and a t-test agrees."""
        if not solo or joint[-1] >= min(solo):
            return False
        solo_mean, joint_mean = sum(solo) / len(solo), sum(joint) / len(joint)
        deviations = [reward - solo_mean for reward in solo]
        deviations += [reward - joint_mean for reward in joint]
        sum_of_squares = sum(deviation**2 for deviation in deviations)
        if not sum_of_squares:
            return True
        degrees_of_freedom = len(solo) + len(joint) - 2
        variance = sum_of_squares / degrees_of_freedom
        t_statistic = (joint_mean - solo_mean) / math.sqrt(
            variance * (1 / len(solo) + 1 / len(joint))
        )
        return bool(stdtr(degrees_of_freedom, t_statistic) < self._recipe.significance)


class EpsilonGreedyPolicy(Policy):
    """Acts on an agent's live tables, and records its choices. It is never stored."""

    def __init__(
        self, agent: CQAgent, world: Tabular, agent_count: int, rng: random.Random
    ) -> None:
        self.agent, self._world, self._agent_count, self._rng = agent, world, agent_count, rng
        self.last_choices: list[tuple[JointState, int]] = []  # by sub-env

    def __call__(self, observation: Observation, state: Array) -> tuple[Array, Array]:
        cells = self._world.decode_cells(observation[VECTOR], self._agent_count)
        self.last_choices = [
            (joint_state, self.agent.select_action(joint_state, self._rng))
            for joint_state in map(tuple, cells.tolist())
        ]
        return np.eye(ACTION_COUNT)[[action for _, action in self.last_choices]], state

    def to_description(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_tensors(self) -> Tensors:
        raise NotImplementedError


class QUpdateHook(RolloutHook):
    """Updates the tables after every step. Its options are the world and whether it is solo."""

    def start_rollout(self, options: tuple[Tabular, bool]) -> None:
        self._world, self._is_solo = options
        self._goals = self._world.get_fixed_goals()

    def record_step(self, transition: Transition) -> Transition:
        envs, policies = self.loop.envs, self.loop.runner.policy.policies
        terminated = (transition.done & ~envs.status.horizon_or_env_done).tolist()
        rewards = np.broadcast_to(transition.reward, (len(envs), len(policies))).T.tolist()
        for (name, policy), agent_rewards in zip(policies.items(), rewards, strict=True):
            assert isinstance(policy, EpsilonGreedyPolicy)
            update = policy.agent.update_solo if self._is_solo else policy.agent.update_joint
            vectors = self.loop.task.layout.views[name].select(envs.observation)[VECTOR]
            next_cells = self._world.decode_cells(vectors, 1)[:, 0].tolist()
            for index, (state, action) in enumerate(policy.last_choices):
                if state[0] != self._goals[name]:  # the world holds an agent on its goal
                    next_cell = None if terminated[index] else next_cells[index]
                    update(Experience(state, action, agent_rewards[index], next_cell))
        return transition


class CQTrainer(Trainer):
    LEARNER_CLASS = None
    settings: CQRecipe

    def __init__(self, task: Task, settings: CQRecipe, workers: Workers) -> None:
        assert isinstance(task.simulator, Tabular)
        self._world: Tabular = task.simulator
        self._agents = {name: CQAgent(self._world.grid_shape, settings) for name in task.agents}
        self._solo_steps = dict.fromkeys(task.agents, 0)
        self._collectors: dict[str | None, Collector] = {}  # by solo agent; None for the team
        super().__init__(task, settings, workers)

    @classmethod
    def validate_task(cls, task: Task, recipe: TrainingRecipe) -> None:
        if not isinstance(task.simulator, Tabular):
            raise ValueError("cq is defined for navigation only. Use ppo or dqn.")
        task.simulator.get_fixed_goals()
        if task.sharing != "full" or len(task.roles.policies) < len(task.simulator.agents):
            raise ValueError(
                "cq observes the joint state, with a table for each agent. Use sharing='full' and "
                "no same_policy, and name every agent."
            )
        if task.roles.opponents:
            raise ValueError("cq takes no opponents. Use ppo.")
        super().validate_task(task, recipe)

    def run_training_step(self, step_count: int) -> None:
        solo_agent = min(self._solo_steps, key=self._solo_steps.__getitem__)
        if self._solo_steps[solo_agent] < self.settings.solo_steps:
            env_steps = self._collect_and_update(solo_agent, step_count).env_steps
            self._solo_steps[solo_agent] += env_steps
            self.counters.env_steps += env_steps
        else:
            self.record_rollout(self._collect_and_update(None, step_count))
        self.sync_policy()

    def create_initial_policy(self) -> JointPolicy:
        return JointPolicy.from_task(self.task, self._export_policies())

    def sync_policy(self) -> None:
        self.policy = self.policy.with_policies(self._export_policies())

    def get_algorithm_state(self) -> State:
        agents = {name: agent.get_state() for name, agent in self._agents.items()}
        return {"agents": agents, "solo_steps": dict(self._solo_steps)}

    def set_algorithm_state(self, state: State) -> None:
        for name, agent in self._agents.items():
            agent.set_state(state["agents"][name])
        self._solo_steps, self._collectors = dict(state["solo_steps"]), {}
        self.sync_policy()

    def load_weights(self, policies: Mapping[str, Policy]) -> None:
        for name, table in policies.items():
            assert isinstance(table, TabularPolicy)
            self._agents[name].load_policy(table)
        self.sync_policy()

    def _export_policies(self) -> dict[str, Policy]:
        return {
            name: agent.export_policy(len(self._agents)) for name, agent in self._agents.items()
        }

    def _collect_and_update(self, solo_agent: str | None, step_count: int) -> RolloutBatch:
        if solo_agent not in self._collectors:
            self._collectors[solo_agent] = self._create_collector(solo_agent)
        task = self._collectors[solo_agent].task
        rng = random.Random(int(self.create_rng(RandomStream.EXPLORATION).integers(2**62)))
        policies = {
            name: EpsilonGreedyPolicy(self._agents[name], self._world, len(task.agents), rng)
            for name in task.agents
        }
        hooks: dict[type[RolloutHook], Any] = {QUpdateHook: (self._world, solo_agent is not None)}
        config = RolloutConfig(step_count, self.counters.env_steps, hooks=hooks)
        return self._collectors[solo_agent].collect_rollout(
            JointPolicy.from_task(task, policies), config
        )

    def _create_collector(self, solo_agent: str | None) -> Collector:
        task = self.task
        if solo_agent:
            world = self._world.make_single_agent_world(solo_agent)
            spec = task.spec.project_onto(solo_agent)
            task = Task(world, spec, task.reward, stop="satisfied")
        return Collector(task, self.settings.num_envs_per_env_runner, self.settings.seed)
