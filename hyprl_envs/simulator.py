"""The interfaces that a task needs of an env: its description, and vector envs to step."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
from gymnasium.spaces import Box, Space
from numpy.typing import NDArray

from .scene import Scene

Array = NDArray[Any]
State = dict[str, Array]
# By agent, a batch of its actions: an array, or for Dict and Tuple spaces a dict or tuple of them.
Actions = Mapping[str, Any]
SignalsByActor = Mapping[str, frozenset[tuple[str, str]]]  # (agent, signal name) pairs


@dataclass(slots=True)
class TimeStep:
    """The outputs of a vector env at one step. Every array's first axis indexes the sub-envs."""

    signals: dict[str, dict[str, Array]]  # by agent and name
    observations: dict[str, Array]  # each agent's own, flat, without its images and its mask
    terminated: Array | bool = False  # True where the env itself has ended the episode
    masks: dict[str, Array] = field(default_factory=dict)  # for the agents that have one
    images: dict[str, dict[str, Array]] = field(default_factory=dict)  # uint8, channels last
    state: State = field(default_factory=dict)  # for `measures` and `scene`


class VectorEnv(ABC):
    """Sub-envs that are stepped together and in place. A new instance has been reset."""

    @abstractmethod
    def reset(self, env_indices: Array) -> None:
        """Start a new episode in these sub-envs."""

    @abstractmethod
    def step(self, actions: Actions) -> Array | None:
        """Step every sub-env. Return the selected env reward: num_envs x 1 or x agents, or None."""

    @abstractmethod
    def read(self, env_indices: Array | None = None) -> TimeStep:
        """Return the outputs of these sub-envs, or of all. Later steps do not modify the result."""

    @abstractmethod
    def select_envs(self, env_indices: Array) -> None:
        """Drop all other sub-envs, and renumber these from 0."""

    def render(self) -> Array | None:
        """Return the first sub-env as an RGB image, if the env has its own renderer."""
        return None

    def close(self) -> None:
        """Release the sub-envs."""
        return


class Simulator(ABC):
    """An env's description, and a factory of vector envs. Only a `World` can be searched."""

    agents: tuple[str, ...]
    horizon: int
    observation_spaces: dict[str, Box]  # flat, and of the agent's own state only
    action_spaces: dict[str, Space[Any]]
    formula: str | None = None  # the default for `spec`
    groups: Mapping[str, tuple[str, ...]] = {}  # lists of agents that a quantifier may bind
    homogeneous_agents: tuple[str, ...] = ()  # interchangeable in `formula`; they share a policy
    rewards: ClassVar[tuple[str, ...]] = ()  # the names of its env rewards
    default_env_reward: ClassVar[str | None] = None  # recorded beside a formula's reward
    default_stop: ClassVar[str] = "settled"
    random_start: bool | None = None  # None if unknown
    random_steps: bool | None = None
    independent_runs: bool = False  # its agents are separate runs of one single-agent env
    native_num_envs: int | None = None  # of an env that is vectorized already
    observes_signals: bool = False  # every agent can compute its signals from its observations
    _refuted_declarations: frozenset[str] = frozenset()

    @property
    def deterministic(self) -> bool:
        """True only if declared, since matching sampled episodes do not prove determinism."""
        return self.has_random_start is False and self.has_random_steps is False

    @property
    def has_random_start(self) -> bool | None:
        """`random_start`, unless sampling has refuted it."""
        return "random_start" in self._refuted_declarations or self.random_start

    @property
    def has_random_steps(self) -> bool | None:
        """`random_steps`, unless sampling has refuted it."""
        return "random_steps" in self._refuted_declarations or self.random_steps

    @property
    def has_relative_features(self) -> bool:
        """Whether observations include the differences between signals that the formula takes."""
        return self.observes_signals

    def record_randomness(self, declaration: Literal["random_start", "random_steps"]) -> None:
        """Record that sampling has shown randomness where `declaration` denies it."""
        vars(self)["_refuted_declarations"] = self._refuted_declarations | {declaration}

    def find_observed_signals(
        self, observers: Mapping[str, Sequence[str]], signals: SignalsByActor
    ) -> SignalsByActor:
        """Return the subset of each actor's `signals` that it can compute from its observations.

        `observers` lists, for each actor, the agents whose own observations it receives.
        """
        return signals if self.observes_signals else dict.fromkeys(signals, frozenset())

    @abstractmethod
    def batch(self, size: int, rng: np.random.Generator, reward: str | None = None) -> VectorEnv:
        """Return a vector env with `size` sub-envs. `reward` is one of `rewards`, or None."""

    def get_example_time_step(self) -> TimeStep:
        """Return one sub-env's first time step, which fixes the shapes of all later ones."""
        vector_env = self.batch(1, np.random.default_rng(0))
        try:
            return vector_env.read()
        finally:
            vector_env.close()

    def get_observation_descriptions(self) -> dict[str, Mapping[str, Any]] | None:
        """Return each agent's JSON description for an `adapters.Encoder`, if it is attached."""
        return None

    def get_env_agent_names(self) -> dict[str, Any]:
        """Return an attached multi-agent env's name or index for each trace variable."""
        return {}

    def measures(self, history: State) -> dict[str, Array]:
        """Return metrics for each episode, given states stacked by step. NaN means never."""
        return {}

    def scene(self, history: Sequence[State]) -> Scene | None:
        """Return what to render, given the first sub-env's states so far."""
        return None

    def make_shield(self, agents: Sequence[str]) -> "BaseShield | None":
        """Return the shield to store with a joint policy of `agents`, if the env applies one."""
        return None

    def close(self) -> None:
        """Release the env's resources."""
        return


class BaseShield(ABC):
    """Replaces a joint policy's unsafe actions. It is stored with that policy."""

    kind: ClassVar[str]  # its key in `catalog.SHIELD_CLASSES` and in a run directory

    @abstractmethod
    def correct_actions(self, observations: Mapping[str, Array], actions: Actions) -> Actions:
        """Return safe actions, given batches of every agent's observations and proposed actions."""

    @abstractmethod
    def to_tensors(self) -> dict[str, Array]:
        """Return the arrays from which `from_tensors` rebuilds the shield."""

    @classmethod
    @abstractmethod
    def from_tensors(cls, tensors: Mapping[str, Array], agents: Sequence[str]) -> "BaseShield": ...
