"""A functional env: pure dynamics over arrays whose first axis indexes the sub-envs."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from hyprl_spec.compiler import jit_compile

from .actions import make_idle_actions
from .simulator import Actions, Array, SignalsByActor, Simulator, State, TimeStep, VectorEnv

__all__ = ["Actions", "Array", "State", "World", "count_envs", "find_first_step", "to_team_reward"]

COMPARED_START_COUNT = 16  # start states on which a subclass's signals are compared with its base's


class World(Simulator):
    """A stateless, batched env. Its methods take a state and never modify it.

    All randomness comes from `action_slip` and from the `rng` argument of `reset` and `step`. A
    search passes an `rng` that enumerates the outcomes of each draw, so the same code defines both
    the sampled and the exact dynamics.
    """

    #: The probability that an agent's Discrete action is replaced by a uniformly drawn one, for
    #: each agent independently. `step` receives the resulting actions.
    action_slip: float = 0.0
    action_names: Sequence[str] = ()  # by action index

    @property
    def has_random_steps(self) -> bool | None:
        return bool(self.action_slip) or super().has_random_steps

    @property
    def estimated_state_count(self) -> int:
        """The number of joint positions, if known. A search rejects a world with too many."""
        return 1

    @abstractmethod
    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        """Return an initial state for each of the sub-env indices `slots`."""

    @abstractmethod
    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        """Return the next state, given each agent's actions."""

    @abstractmethod
    def signals(self, state: State) -> dict[str, dict[str, Array]]:
        """Return the signals that a formula may read, by agent and name."""

    @abstractmethod
    def observe(self, state: State) -> dict[str, Array]:
        """Return each agent's own observation."""

    def masks(self, state: State) -> dict[str, Array]:
        """Return a num_envs x actions mask of legal actions for each agent that needs one."""
        return {}

    def over(self, state: State) -> Array | bool:
        """Return which sub-envs have terminated, regardless of the horizon."""
        return False

    def idle(self, agent: str, state: State) -> Any:
        """Return the actions of an agent that the formula omits: the legal one nearest to 0."""
        mask = self.masks(state).get(agent)
        return make_idle_actions(self.action_spaces[agent], count_envs(state), mask)

    def reward(self, name: str, before: State, actions: Actions, after: State) -> Array:
        """Return the env reward `name`: one column for the team, or one for each agent."""
        raise NotImplementedError

    def essence(self, state: State) -> list[Array]:
        """Return the state key: arrays that determine masks and later signals and observations.

        A search merges states with equal keys.
        """
        return list(state.values())

    def probe_randomness(self) -> None:
        """Take one idle step, which shows any unconditional use of an undeclared `rng`."""
        if self.has_random_steps is False and not is_built_in(type(self)):
            self.batch(1, np.random.default_rng(0)).step({})

    def find_observed_signals(
        self, observers: Mapping[str, Sequence[str]], signals: SignalsByActor
    ) -> SignalsByActor:
        """An inherited `observes_signals` covers only what the declaring class defined."""
        if not self.observes_signals or "observes_signals" in vars(self):
            return super().find_observed_signals(observers, signals)
        world_class = type(self)
        declaring_class: Any = next(
            base
            for base in world_class.__mro__
            if "observes_signals" in vars(base) or is_built_in(base)
        )
        inherited_observe, inherited_signals = (
            getattr(declaring_class, method, None) for method in ("observe", "signals")
        )
        if _is_implemented(inherited_observe) and inherited_observe is not world_class.observe:
            return dict.fromkeys(signals, frozenset())
        if not _is_implemented(inherited_signals) or inherited_signals is world_class.signals:
            return signals
        state = self.reset(np.arange(COMPARED_START_COUNT), np.random.default_rng(0))
        current_signals = self.signals(state)
        unchanged = {
            (agent, name)
            for agent, agent_signals in declaring_class.signals(self, state).items()
            for name, values in agent_signals.items()
            if np.array_equal(values, current_signals[agent].get(name, []))
        }
        return {actor: pairs & unchanged for actor, pairs in signals.items()}

    def batch(self, size: int, rng: np.random.Generator, reward: str | None = None) -> VectorEnv:
        return WorldVectorEnv(self, size, rng, reward)

    def make_time_step(self, state: State) -> TimeStep:
        return TimeStep(
            self.signals(state), self.observe(state), self.over(state), self.masks(state), {}, state
        )

    def add_idle_actions(self, actions: Actions, state: State) -> Actions:
        """Return `actions` with idle actions for the agents that it omits."""
        if len(actions) == len(self.agents):
            return actions
        return {
            agent: actions[agent] if agent in actions else self.idle(agent, state)
            for agent in self.agents
        }


class WorldVectorEnv(VectorEnv):
    """A world and its current state."""

    def __init__(
        self, world: World, num_envs: int, rng: np.random.Generator, reward_name: str | None
    ) -> None:
        self._world, self._rng, self._reward_name = world, rng, reward_name
        self._reset_rng = self._step_rng = rng
        if world.has_random_start is False:
            self._reset_rng = MonitoredRng(rng, partial(world.record_randomness, "random_start"))
        if world.has_random_steps is False:
            self._step_rng = MonitoredRng(rng, partial(world.record_randomness, "random_steps"))
        self._state = world.reset(np.arange(num_envs), self._reset_rng)
        self._initial_state = take_states(self._state, np.zeros(1, int))
        self._check_fixed_start(self._state)
        if not 0 <= world.action_slip <= 1:
            raise ValueError(f"action_slip must be from 0 to 1, not {world.action_slip!r}.")
        if world.action_slip:
            self._action_ranges = _get_action_ranges(world)

    def reset(self, env_indices: Array) -> None:
        start_state = self._world.reset(env_indices, self._reset_rng)
        self._check_fixed_start(start_state)
        # Copy the arrays, which time steps share, into a dtype that holds both states' values.
        self._state = {
            name: values.astype(np.result_type(values, start_state[name]))
            for name, values in self._state.items()
            if name in start_state
        }
        for name, values in self._state.items():
            values[env_indices] = start_state[name]

    def step(self, actions: Actions) -> Array | None:
        world, previous_state = self._world, self._state
        actions = world.add_idle_actions(actions, previous_state)
        executed_actions = self._apply_slip(actions) if world.action_slip else actions
        self._state = world.step(previous_state, executed_actions, self._step_rng)
        if not self._reward_name:
            return None
        return world.reward(self._reward_name, previous_state, actions, self._state)

    def read(self, env_indices: Array | None = None) -> TimeStep:
        state = self._state if env_indices is None else take_states(self._state, env_indices)
        return self._world.make_time_step(state)

    def select_envs(self, env_indices: Array) -> None:
        self._state = take_states(self._state, env_indices)

    def _check_fixed_start(self, state: State) -> None:
        """Test `random_start = False` against a start state that may not come from `rng`."""
        world = self._world
        if world.has_random_start is not False or is_built_in(type(world)):
            return
        if not all(rows_equal(state[name], row) for name, row in self._initial_state.items()):
            world.record_randomness("random_start")

    def _apply_slip(self, actions: Actions) -> Actions:
        agents, probability = self._world.agents, float(self._world.action_slip)
        action_matrix = np.array([actions[agent] for agent in agents], int)
        draws = self._rng.random(action_matrix.shape[::-1])
        _replace_slipped_actions(action_matrix, draws, probability, self._action_ranges)
        return {agent: action_matrix[index] for index, agent in enumerate(agents)}


class MonitoredRng(np.random.Generator):
    """A generator on the same stream as `rng`, which calls `on_use` whenever it is used."""

    def __init__(self, rng: np.random.Generator, on_use: Callable[[], None]) -> None:
        super().__init__(rng.bit_generator)
        self._on_use = on_use

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_"):
            self._on_use()
        return super().__getattribute__(name)


def is_built_in(world_class: type) -> bool:
    """Return True for the package's own classes, whose declarations its tests check."""
    return world_class.__module__.startswith(f"{__package__}.")


def _is_implemented(method: Any) -> bool:
    return method is not None and not getattr(method, "__isabstractmethod__", False)


def rows_equal(values: Array, row: Array) -> bool:
    """Return True if every row of `values` equals `row`. NaN equals NaN."""
    return bool(((values == row) | ((values != values) & (row != row))).all())


def _get_action_ranges(world: World) -> Array:
    """Return each agent's first action and its number of actions."""
    ranges = []
    for agent in world.agents:
        space = world.action_spaces[agent]
        if not isinstance(space, spaces.Discrete):
            raise ValueError(f"action_slip needs Discrete actions, and '{agent}' has {space}.")
        ranges.append((space.start, space.n))
    return np.array(ranges, int)


@jit_compile
def _replace_slipped_actions(
    actions: Array, draws: Array, probability: float, ranges: Array
) -> None:
    """Update `actions` (agents x num_envs) in place, from uniform `draws` (num_envs x agents)."""
    for env_index in range(len(draws)):
        for agent in range(len(actions)):
            # One draw decides both whether an action slips and what replaces it.
            draw = draws[env_index, agent] / probability
            if draw < 1:
                actions[agent, env_index] = ranges[agent, 0] + int(draw * ranges[agent, 1])


def take_states(state: State, env_indices: Array) -> State:
    return {name: values.take(env_indices, axis=0) for name, values in state.items()}


def count_envs(state: State) -> int:
    return len(next(iter(state.values())))


def to_team_reward(rewards: ArrayLike) -> Array:
    """Return one reward for each sub-env as the single column that the team shares."""
    return np.asarray(rewards)[:, None]


def find_first_step(condition: ArrayLike) -> Array:
    """Return the first true step of each episode, or NaN. `condition` is steps x episodes."""
    return np.where(np.any(condition, axis=0), np.argmax(condition, axis=0), np.nan)
