"""An env composed with a formula: the core of the PettingZoo env, the planner and the trainer."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np

from hyprl_spec import Spec, SpecError, SpecLike, as_spec, normalize_text, suggest_name
from hyprl_spec.rewards import REWARDS, RewardMachine, RewardMachineOutput

from .observability import ObservedSignals, find_hidden_signals, validate_observed_signals
from .observation import JointObservationLayout, Observation
from .roles import Roles
from .simulator import Actions, Array, Simulator, TimeStep
from .world import World, is_built_in

# The arguments of `Task` that users give together with an env's own options.
TASK_OPTIONS = (
    *("spec", "reward", "sharing", "stop"),
    *("same_policy", "opponents", "memory", "observed_signals"),
)
# The value of `stop` for a run directory of format 1 that names no stop rule.
FORMAT_1_DEFAULT_STOP = "default-v1"


class Task:
    """A simulator with a compiled formula. It is stateless, so vector envs can share it."""

    def __init__(
        self,
        simulator: Simulator,
        spec: SpecLike | None = None,
        reward: str = "progress",
        sharing: str = "skolem",
        stop: str | None = None,
        same_policy: Sequence[Sequence[str]] | None = None,
        opponents: Sequence[str] = (),
        memory: bool = True,
        observed_signals: ObservedSignals = None,
    ) -> None:
        spec = simulator.formula if spec is None else spec
        if spec is None:
            raise ValueError("this world has no formula of its own. Give one as spec (--spec).")
        reward_names = REWARDS + simulator.rewards
        if reward not in reward_names:
            raise ValueError(f"unknown reward '{reward}'. {suggest_name(reward, reward_names)}")
        if not isinstance(memory, bool):
            raise ValueError(f"memory must be true or false, not {memory!r}.")
        self.simulator = simulator
        self.spec = _bind_spec(spec, simulator)
        self.reward, self.sharing, self.stop = reward, sharing, stop
        self.same_policy, self.opponents, self.memory = same_policy, opponents, memory
        self.observed_signals = observed_signals
        self.agents = self.spec.variables
        self.horizon = simulator.horizon
        for agent in self.agents:
            if agent not in simulator.agents:
                choices = (*simulator.groups, *simulator.agents)
                message = f"there is no agent '{agent}'. {suggest_name(agent, choices)}"
                raise SpecError(message, self.spec.get_binding_span(agent))
        self.roles = Roles(simulator, self.spec, sharing, same_policy, opponents)

        #: The sign of the team's reward: one entry for all agents, or with opponents one for each.
        self.reward_signs = np.ones(1)
        if self.roles.opponents:
            self.reward_signs = np.where(np.isin(self.agents, self.roles.opponents), -1.0, 1.0)
        #: True if the reward is the env's, and is not derived from the formula.
        self.uses_env_reward = reward not in REWARDS
        #: True if every satisfying episode has a higher return than any other, and at most 2.
        self.has_success_reward = reward in ("progress", "progress-v1", "sparse")
        # With a per-step reward, early termination could give a violation the higher return. Such
        # episodes run to the horizon, and their verdict is still taken where the stop rule fires.
        self.runs_to_horizon = stop in (None, FORMAT_1_DEFAULT_STOP) and not self.has_success_reward
        #: The reward machine's output that is positive once an episode is done.
        self.done_output = "horizon_or_env_done" if self.runs_to_horizon else "done"
        if stop == FORMAT_1_DEFAULT_STOP:
            self.stop_rule = _get_format_1_stop_rule(simulator)
        else:
            self.stop_rule = stop or simulator.default_stop
        example = simulator.get_example_time_step()
        self._example_signals = example.signals
        self.machine = self._compile_machine()
        validate_observed_signals(observed_signals, example)
        observers = {agent: (agent, *others) for agent, others in self.roles.visible_agents.items()}
        find_hidden = partial(find_hidden_signals, simulator, observed_signals, observers)
        self.layout = JointObservationLayout(
            simulator, example, self.machine, self.roles, memory, find_hidden
        )

    def with_machine_options(self, **options: bool) -> "Task":
        """Return this task with a `RewardMachine` that is compiled with these keyword options."""
        if not any(options.values()):
            return self
        task = copy.copy(self)
        task.machine = self._compile_machine(**options)
        return task

    def make_vector_env(self, num_envs: int, rng: np.random.Generator) -> "ProductVectorEnv":
        return ProductVectorEnv(self, num_envs, rng)

    def is_done(self, status: RewardMachineOutput) -> Array:
        """Return, for each sub-env, whether its episode is done."""
        return status.get_values(self.done_output) > 0

    def compute_team_reward(self, rewards: Array) -> Array:
        """Return the mean of the columns of `rewards` that are not an opponent's."""
        if rewards.shape[1] == 1:
            return rewards[:, 0]
        team_rewards = rewards[:, self.reward_signs > 0] if self.roles.opponents else rewards
        return np.mean(team_rewards, axis=1)  # type: ignore[no-any-return]

    def _compile_machine(self, **options: bool) -> RewardMachine:
        return RewardMachine(
            self.spec,
            self._example_signals,
            self.horizon,
            "sparse" if self.uses_env_reward else self.reward,
            self.stop_rule,
            relative_features=self.memory and self.simulator.has_relative_features,
            **options,
        )


def _bind_spec(spec: SpecLike, simulator: Simulator) -> Spec:
    """Return `spec` with the simulator's groups, and its agents' names in their Unicode form.

    A quantifier's name is in NFC. An agent whose name is not is bound as a group of one, since a
    group's members keep their form.
    """
    singleton_groups = {
        normalize_text(agent): (agent,)
        for agent in simulator.agents
        if not agent.isascii() and normalize_text(agent) not in simulator.agents
    }
    return as_spec(spec, {**singleton_groups, **simulator.groups})


def _get_format_1_stop_rule(simulator: Simulator) -> str:
    """Return "auto" for a `World`, unless a user's class declares `default_stop`."""
    declaring_class = next(base for base in type(simulator).__mro__ if "default_stop" in vars(base))
    if is_built_in(declaring_class) and isinstance(simulator, World):
        return "auto"
    return simulator.default_stop


class ProductVectorEnv:
    """The product of a vector env and a task's reward machine. Its methods update it in place."""

    snapshot: TimeStep  # of the last step; resetting or dropping sub-envs does not update it
    status: RewardMachineOutput
    observation: Observation
    #: The env's reward for the last step: one column for the team, or one for each agent.
    env_reward: Array | None = None

    def __init__(self, task: Task, num_envs: int, rng: np.random.Generator) -> None:
        self.task = task
        reward_name = task.reward if task.uses_env_reward else task.simulator.default_env_reward
        self.vector_env = task.simulator.batch(num_envs, rng, reward_name)
        self._advance_machine(task.machine.start(num_envs))
        # The monitor state and the observation at step 0, if the start is deterministic.
        self._cached_start: tuple[Array, Observation] | None = None
        if task.simulator.has_random_start is False:
            observation = {key: values[:1].copy() for key, values in self.observation.items()}
            self._cached_start = self.status.monitor_state[:, :1].copy(), observation
        self._reward_columns: list[int] | None = None  # None if they are in order already
        if task.agents != task.simulator.agents:
            self._reward_columns = [task.simulator.agents.index(agent) for agent in task.agents]

    def __len__(self) -> int:
        return int(self.status.monitor_state.shape[1])

    def step(self, actions: Actions) -> Array:
        """Step every sub-env. Return the rewards: num_envs x 1 for the team, or x agents."""
        task, env_reward = self.task, self.vector_env.step(actions)
        self._advance_machine(self.status.monitor_state)
        if env_reward is not None and env_reward.shape[1] > 1:
            if self._reward_columns is not None:
                env_reward = env_reward[:, self._reward_columns]
            env_reward = env_reward.astype(float, copy=False)
        self.env_reward = env_reward
        if env_reward is None or not task.uses_env_reward:
            reward = self.status.reward[:, None]
            return np.multiply(reward, task.reward_signs) if task.roles.opponents else reward.copy()
        if env_reward.shape[1] == 1:
            return np.multiply(env_reward, task.reward_signs)
        if not task.roles.opponents:
            return env_reward
        opponent_reward = -task.compute_team_reward(env_reward)[:, None]
        return np.where(task.reward_signs < 0, opponent_reward, env_reward)

    def reset_envs(self, env_indices: Array) -> None:
        """Start a new episode in these sub-envs."""
        machine = self.task.machine
        self.vector_env.reset(env_indices)
        if self._cached_start and self.task.simulator.has_random_start is False:
            start_state, start_observation = self._cached_start
        else:
            time_step = self.vector_env.read(env_indices)
            initial_state = machine.start(len(env_indices))
            start_state = machine.step(initial_state, time_step.signals, time_step.terminated)
            start_observation = self.task.layout.observe(time_step, machine.status(start_state))
        self.status = machine.status(
            machine.reset_episodes(self.status.monitor_state, env_indices, start_state)
        )
        self.observation = {key: values.copy() for key, values in self.observation.items()}
        for key, values in self.observation.items():
            values[env_indices] = start_observation[key]

    def select_envs(self, env_indices: Array) -> None:
        """Drop all other sub-envs, and renumber these from 0."""
        self.vector_env.select_envs(env_indices)
        self.status = self.task.machine.status(self.status.monitor_state.take(env_indices, axis=1))
        self.observation = {key: values[env_indices] for key, values in self.observation.items()}

    def close(self) -> None:
        self.vector_env.close()

    def _advance_machine(self, monitor_state: Array) -> None:
        machine = self.task.machine
        self.snapshot = time_step = self.vector_env.read()
        self.status = machine.status(
            machine.step(monitor_state, time_step.signals, time_step.terminated)
        )
        self.observation = self.task.layout.observe(time_step, self.status)
