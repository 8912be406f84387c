"""Proves, by exhaustive search of a world, which signals an actor's observations determine."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from ..simulator import TimeStep
from ..world import Array, State, World, count_envs, take_states
from .limits import SearchBudget, get_chunk_size, iterate_chunks
from .model import Outcomes, TransitionModel, run_with_restarts
from .state_index import StateIndex, find_unique_rows, get_row_bytes
from .world_model import WorldModel

Signal = tuple[str, str]  # an agent, and the name of one of its signals

# Work is counted in transitions of a small state. The limit is about a quarter of a second.
WORK_LIMIT = 1_200_000
BATCH_COST = 3000  # the overhead of one batch, whatever its size
BYTES_PER_WORK_UNIT = 128  # of states and observations


def find_determined_signals(
    world: World,
    observers: Mapping[str, Sequence[str]],
    signals: Mapping[str, Collection[Signal]],
) -> dict[str, frozenset[Signal]]:
    """Return, for each actor, those of `signals[actor]` that its inputs are proved to determine.

    An actor's inputs are the observations of the agents `observers[actor]`, and its own action
    mask. A signal is determined if it is a function of them over all states that are reachable
    within the horizon, by any legal actions and any slips. If the world cannot be searched within
    WORK_LIMIT, nothing is proved, and every set is empty.
    """
    actors = dict.fromkeys([*observers, *signals])
    determined = dict.fromkeys(actors, frozenset[Signal]())
    candidates = {actor: signals[actor] for actor in observers if signals.get(actor)}
    if not candidates:
        return determined
    # The search visits states that an episode may never reach, so even an error in the world's
    # own code means only that nothing is proved.
    with (
        suppress(Exception),
        warnings.catch_warnings(action="ignore"),
        SearchBudget(WORK_LIMIT, progress=False) as budget,
    ):
        model = WorldModel(world, world.agents, budget)
        budget.check_transition_limit(world.estimated_state_count)
        determined |= run_with_restarts(
            partial(_check_candidates, world, model, budget, observers, candidates)
        )
    return determined


class _DependencyChecker:
    """Keeps the signals that have had one value for each distinct input of `actor`."""

    def __init__(
        self,
        actor: str,
        observed_agents: Sequence[str],
        signals: Collection[Signal],
        budget: SearchBudget,
    ) -> None:
        self._actor, self._observed_agents, self._budget = actor, observed_agents, budget
        self._input_index = StateIndex(budget)
        #: For each signal that is not refuted, its value at each distinct input.
        self.values: dict[Signal, Array | None] = dict.fromkeys(signals)

    def update(self, snapshot: TimeStep) -> None:
        # A policy receives float32 values. Adding 0 maps -0.0 to 0.0.
        inputs: list[Array] = [
            np.asarray(snapshot.observations[agent], np.float32) + np.float32(0)
            for agent in self._observed_agents
        ]
        if self._actor in snapshot.masks:
            inputs.append(np.asarray(snapshot.masks[self._actor], bool))
        input_bytes = len(inputs[0]) * get_row_bytes(inputs)
        self._budget.add_transitions(input_bytes // BYTES_PER_WORK_UNIT)
        input_indices, new_positions = self._input_index.add(inputs)
        for (agent, name), known in list(self.values.items()):
            if name not in snapshot.signals.get(agent, {}):
                del self.values[agent, name]
                continue
            actual = np.asarray(snapshot.signals[agent][name])
            new_values = actual[new_positions]
            known = new_values if known is None else np.concatenate([known, new_values])
            if np.array_equal(known[input_indices], actual, equal_nan=actual.dtype.kind == "f"):
                self.values[agent, name] = known
            else:
                del self.values[agent, name]


def _check_candidates(
    world: World,
    model: TransitionModel,
    budget: SearchBudget,
    observers: Mapping[str, Sequence[str]],
    candidates: Mapping[str, Collection[Signal]],
) -> dict[str, frozenset[Signal]]:
    checkers = {
        actor: _DependencyChecker(actor, observers[actor], signals, budget)
        for actor, signals in candidates.items()
    }
    for snapshot in _iterate_reachable_snapshots(world, model, budget):
        for checker in checkers.values():
            if checker.values:
                checker.update(snapshot)
        if not any(checker.values for checker in checkers.values()):
            break
    return {actor: frozenset(checker.values) for actor, checker in checkers.items()}


def _iterate_reachable_snapshots(
    world: World, model: TransitionModel, budget: SearchBudget
) -> Iterator[TimeStep]:
    """Search breadth first. Every successor is yielded, but each state key is expanded once."""
    observation_bytes = 4 * sum(space.low.size for space in world.observation_spaces.values())
    expanded_keys = StateIndex(budget)
    batches: Iterable[Outcomes] = model.enumerate_initial_states()
    for step in range(world.horizon + 1):
        frontier = []
        for states in _iterate_distinct_states(batches, observation_bytes, budget):
            snapshot = model.get_snapshot(states)
            yield snapshot
            if step > 0:  # an episode cannot terminate at step 0
                is_terminal = np.broadcast_to(snapshot.terminated, count_envs(states))
                states = take_states(states, np.flatnonzero(np.logical_not(is_terminal)))
            _, new_positions = expanded_keys.add(model.get_state_key(states))
            if new_positions.size:
                frontier.append(take_states(states, new_positions))
        if not frontier:
            return
        batches = _expand_frontier(model, frontier, budget)


def _iterate_distinct_states(
    batches: Iterable[Outcomes], observation_bytes: int, budget: SearchBudget
) -> Iterator[State]:
    for batch in batches:
        arrays = list(batch.states.values())
        state_cost = len(batch.origins) * get_row_bytes(arrays) // BYTES_PER_WORK_UNIT
        _, positions = find_unique_rows(arrays, budget)
        observation_cost = len(positions) * observation_bytes // BYTES_PER_WORK_UNIT
        budget.add_transitions(BATCH_COST + state_cost + observation_cost)
        for chunk in iterate_chunks(len(positions), get_chunk_size(observation_bytes)):
            yield take_states(batch.states, positions[chunk])


def _expand_frontier(
    model: TransitionModel, frontier: list[State], budget: SearchBudget
) -> Iterator[Outcomes]:
    states = {name: np.concatenate([batch[name] for batch in frontier]) for name in frontier[0]}
    action_index = model.action_index
    budget.check_transition_limit(
        count_envs(states) * max(action_index.shape) // BYTES_PER_WORK_UNIT
    )
    legal_actions = model.get_legal_actions(states)
    budget.check_transition_limit(action_index.count_executable(legal_actions))
    executable = action_index.get_executable(legal_actions)
    chunk_size = get_chunk_size(get_row_bytes(states.values()))
    for origins, joint_actions, _ in action_index.expand(executable, np.ones(count_envs(states))):
        for chunk in iterate_chunks(len(origins), chunk_size):
            yield from model.enumerate_successors(
                take_states(states, origins[chunk]), joint_actions[chunk]
            )
