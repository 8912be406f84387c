"""The interface between a search and the finite model that it explores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from ..simulator import Array, State, TimeStep
from .action_index import JointActionIndex

Result = TypeVar("Result")


class Outcomes(NamedTuple):
    """A batch of states, each with a positive probability given its origin."""

    states: State
    origins: Array  # the position of each one's predecessor in the input batch
    probabilities: Array


class ModelRefinedError(Exception):
    """The model has changed how it represents states, so the search must restart."""


class TransitionModel(ABC):
    """A finite multi-agent MDP over batches of states.

    Any method may raise ModelRefinedError, so a search runs inside `run_with_restarts`.
    """

    action_index: JointActionIndex

    @abstractmethod
    def enumerate_initial_states(self) -> Iterator[Outcomes]:
        """Yield the initial distribution in chunks. A state may occur more than once."""

    @abstractmethod
    def sample_initial_state(self, seed: int) -> State:
        """Return the initial state of the episode with this seed, as a batch of one."""

    @abstractmethod
    def enumerate_successors(self, states: State, joint_actions: Array) -> Iterator[Outcomes]:
        """Yield the successors of each state under its executed joint action, ordered by origin."""

    @abstractmethod
    def get_state_key(self, states: State) -> list[Array]:
        """Return arrays on which states must agree to be merged.

        States with equal keys have the same legal actions. Under each joint action they have the
        same distribution of next keys, signals, observations and termination.
        """

    @abstractmethod
    def get_legal_actions(self, states: State) -> dict[str, Array]:
        """Return a Boolean array of batch x actions for each agent of `action_index`."""

    @abstractmethod
    def get_signals(self, states: State) -> tuple[dict[str, dict[str, Array]], Array | bool]:
        """Return the signals by agent and name, and which states are terminal."""

    @abstractmethod
    def get_snapshot(self, states: State) -> TimeStep:
        """Return the signals and termination together with the observations and masks."""


def run_with_restarts(search: Callable[[], Result]) -> Result:
    """Call `search` until it completes. A model is refined only a finite number of times."""
    while True:
        try:
            return search()
        except ModelRefinedError:
            continue
