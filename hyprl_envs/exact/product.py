"""The product of a transition model and a formula's automaton, built on demand."""

import numpy as np

from hyprl_spec.rewards import RewardMachineOutput

from ..finite import (
    ColumnTable,
    SearchBudget,
    StateIndex,
    TransitionModel,
    find_unique_rows,
    get_chunk_size,
    iterate_chunks,
)
from ..task import Task
from ..world import Array, State, count_envs, take_states
from .distributions import SuccessorDistributions

UNCOMPUTED = np.iinfo(np.int32).min
TARGET_BYTES = 4
# What a solver allocates at one step, for each node and for each stored branch.
SOLVER_BYTES_PER_NODE, SOLVER_BYTES_PER_BRANCH = 48, 24


class ProductMDP:
    """A node is a state of the model with an automaton state. It does not include the step.

    One graph therefore serves the whole horizon. A solver counts the steps and ends episodes at
    the horizon, where `satisfied` is the verdict. The target of a transition is a node or, if it is
    negative, one of `distributions`.

    The columns of `nodes` are:
        decided: the stop rule has ended the episode.
        satisfied: the verdict if the episode ends in this node.
        holds: the formula is true here, so the satisfaction step does not advance.
        clauses, settled: each clause's verdict, and whether it is conclusive.
        key: the index of the state key and automaton state, which determine the transitions.
        monitor_state: the reward machine's table.
    """

    def __init__(self, task: Task, model: TransitionModel, budget: SearchBudget) -> None:
        self.task, self.model, self.budget = task, model, budget
        self.action_index = model.action_index
        self.distributions = SuccessorDistributions(budget)
        self.nodes = ColumnTable(budget)
        self.states = ColumnTable(budget)  # for each node, the first state that reached it
        self._key_index = StateIndex(budget)
        self._cached_targets = ColumnTable(budget)  # expanded keys x joint actions
        self._cache_rows = np.empty(0, int)  # for each key, its row of the cache or -1
        self._output_bytes = task.machine.start(1).nbytes  # computed for each state that is added

    def add_initial_distribution(self) -> tuple[Array, Array]:
        """Return the initial nodes and their probabilities."""
        node_chunks, probability_chunks = [], []
        for outcomes in self.model.enumerate_initial_states():
            node_chunks.append(self.add_initial_states(outcomes.states))
            probability_chunks.append(outcomes.probabilities)
        probabilities = np.bincount(np.concatenate(node_chunks), np.concatenate(probability_chunks))
        nodes = np.flatnonzero(probabilities)
        return nodes, probabilities[nodes]

    def add_initial_states(self, states: State) -> Array:
        """Return the nodes of `states` at step 0."""
        return self._add_states(states, np.arange(count_envs(states)), None)

    def add_successors(self, states: State, parents: Array) -> Array:
        """Return the node of each of `states`, when it is reached from its node in `parents`."""
        # Many joint actions have the same successor, which the monitor need read only once.
        indices, positions = find_unique_rows([parents, *states.values()], self.budget)
        return self._add_states(states, positions, parents)[indices]

    def compute_targets(self, nodes: Array, joint_actions: Array) -> Array:
        """Return the target of each joint action from its node."""
        self.budget.check_transition_limit(len(nodes))
        targets = np.empty(len(nodes), np.int32)
        for chunk in iterate_chunks(len(nodes), get_chunk_size(self.states.row_bytes)):
            targets[chunk] = self._compute_chunk_targets(nodes[chunk], joint_actions[chunk])
        return targets

    def get_cached_targets(self, nodes: Array, joint_actions: Array) -> Array:
        """Return the same as `compute_targets`, but compute each transition only once."""
        keys, width = self.nodes["key"][nodes], self.action_index.count
        if len(self._cache_rows) < len(self._key_index):
            padding = (0, len(self._key_index))
            self._cache_rows = np.pad(self._cache_rows, padding, constant_values=-1)
        new_keys = np.unique(keys[self._cache_rows[keys] < 0])
        if new_keys.size:
            self.check_memory_limit(2 * TARGET_BYTES * width * len(new_keys))
            self._cache_rows[new_keys] = len(self._cached_targets) + np.arange(len(new_keys))
            rows = np.full((len(new_keys), width), UNCOMPUTED, np.int32)
            self._cached_targets.append({"targets": rows})
        cache = self._cached_targets["targets"]
        entries = self._cache_rows[keys] * width + joint_actions
        targets: Array = cache.take(entries)
        missing = np.flatnonzero(targets == UNCOMPUTED)
        if missing.size:
            distinct = missing[find_unique_rows([entries[missing]], self.budget)[1]]
            computed = self.compute_targets(nodes[distinct], joint_actions[distinct])
            cache.put(entries[distinct], computed)
            targets[missing] = cache.take(entries[missing])
        return targets

    def get_legal_actions(self, nodes: Array) -> dict[str, Array]:
        """Return a Boolean array of nodes x actions for each agent of `action_index`."""
        action_count = sum(self.action_index.shape)
        self.check_memory_limit(3 * len(nodes) * action_count)
        chunk_size = get_chunk_size(self.states.row_bytes + action_count)
        chunks = [
            self.model.get_legal_actions(self.states.take(nodes[chunk]))
            for chunk in iterate_chunks(len(nodes), chunk_size)
        ]
        return {agent: np.concatenate([chunk[agent] for chunk in chunks]) for agent in chunks[0]}

    def is_terminal(self, nodes: Array, step: int) -> Array:
        return self.nodes["decided"][nodes] | (step == self.task.horizon)

    def check_memory_limit(self, additional_bytes: int = 0) -> None:
        """Raise SearchLimitError unless `additional_bytes` and a solver's arrays fit in memory."""
        solver_bytes = SOLVER_BYTES_PER_NODE * len(self.nodes)
        solver_bytes += SOLVER_BYTES_PER_BRANCH * self.distributions.branch_count
        self.budget.check_memory_limit(additional_bytes + solver_bytes)

    def _compute_chunk_targets(self, nodes: Array, joint_actions: Array) -> Array:
        targets = []
        pending: list[tuple[Array, Array, Array]] = []  # outcomes that are not yet stored

        def store_pending() -> None:
            columns = map(np.concatenate, zip(*pending, strict=True))
            targets.append(self.distributions.add(*columns))
            pending.clear()

        for outcomes in self.model.enumerate_successors(self.states.take(nodes), joint_actions):
            # One transition's outcomes may span chunks, and must be stored together.
            if pending and pending[-1][0][-1] != outcomes.origins[0]:
                store_pending()
            successors = self.add_successors(outcomes.states, nodes[outcomes.origins])
            pending.append((outcomes.origins, successors, outcomes.probabilities))
        store_pending()
        return np.concatenate(targets)

    def _add_states(self, states: State, positions: Array, parents: Array | None) -> Array:
        """Return the nodes of the rows `positions` of `states`. At step 0, `parents` is None."""
        nodes = np.empty(len(positions), np.intp)
        for chunk in iterate_chunks(len(positions), get_chunk_size(self._output_bytes)):
            rows = positions[chunk]
            if parents is None:
                monitor_states = self.task.machine.start(len(rows))
            else:
                monitor_states = self.nodes["monitor_state"].take(parents[rows], axis=0).T
            nodes[chunk] = self._add_nodes(take_states(states, rows), monitor_states)
            self.check_memory_limit()
        return nodes

    def _add_nodes(self, states: State, monitor_states: Array) -> Array:
        machine = self.task.machine
        status = machine.status(machine.step(monitor_states, *self.model.get_signals(states)))
        labels = {
            "decided": status.done,
            "satisfied": np.where(status.done, status.success, status.satisfied),
            "holds": status.satisfaction_step <= status.step,
            "clauses": status.clauses,
            "settled": status.settled,
        }
        bits = np.vstack([*(label.T for label in labels.values()), status.state_key.T > 0])
        key_arrays = [*self.model.get_state_key(states), np.packbits(bits, axis=0).T]
        keys, new_positions = self._key_index.add(key_arrays)
        for counter in (
            "step",
            "satisfaction_step",
        ):  # so that the machine never reaches the horizon
            status.get_values(counter)[:] = 0
        nodes, new_positions = self._assign_nodes(keys, new_positions, states, status)
        new_labels = take_states(labels | {"key": keys}, new_positions)
        self.nodes.append(new_labels | {"monitor_state": status.monitor_state.T[new_positions]})
        self.states.append(take_states(states, new_positions))
        return nodes

    def _assign_nodes(
        self, keys: Array, new_positions: Array, states: State, status: RewardMachineOutput
    ) -> tuple[Array, Array]:
        """Return each state's node, and the positions of the new nodes. Here a key is one node."""
        return keys, new_positions
