"""Reference results from the tree of all histories of a `TableWorld`, with no merged states."""

import itertools
from functools import cached_property

import numpy as np

from .tables import CELL_COUNT

JOINT_ACTIONS = list(itertools.product(range(2), repeat=2))


class History:
    def __init__(self, task, cells, parent=None):
        self.task, self.world, self.cells = task, task.simulator, cells
        self.state = self.world.make_state(cells)
        self.snapshot = self.world.make_time_step(self.state)
        table = parent.status.monitor_state if parent else task.machine.start(1)
        table = task.machine.step(table, self.snapshot.signals, self.snapshot.terminated)
        self.status = task.machine.status(table)
        self.decided, self.success = self.status.done.item(), self.status.success.item()
        self.mask = self.snapshot.masks["b"][0]

    @cached_property
    def children(self):
        return [History(self.task, (*self.cells, cell), self) for cell in range(CELL_COUNT)]

    def get_legal_actions(self):
        """Return the indices of the actions that a and b may select."""
        legal = np.flatnonzero(self.mask).tolist()
        if "b" not in self.task.agents:
            legal = [min(legal, key=lambda index: abs(index + self.world.action_spaces["b"].start))]
        return [0, 1], legal

    def get_successors(self, selected):
        """Return each history that can follow the joint action `selected`, with its probability."""
        world, slip = self.world, self.world.action_slip
        row, probabilities = world.get_row(self.state).item(), np.zeros(CELL_COUNT)
        for executed in JOINT_ACTIONS:
            weight = np.prod(slip / 2 + (1 - slip) * np.equal(selected, executed))
            first = world.first_probabilities[row, *executed]
            successors = world.successors[row, *executed]
            np.add.at(probabilities, successors, [weight * first, weight * (1 - first)])
        return [(self.children[cell], probabilities[cell]) for cell in probabilities.nonzero()[0]]

    def query_policy(self, policy):
        output = policy(self.task.layout.observe(self.snapshot, self.status))
        if "b" in output:
            return output["a"][0], output["b"][0]
        return output["a"][0], np.eye(2)[self.get_legal_actions()[1][0]]


def get_initial_histories(task):
    distribution = enumerate(task.simulator.initial_probabilities)
    return [(History(task, (cell,)), weight) for cell, weight in distribution if weight]


def run_induction(task, back_up):
    """`back_up(history, action_values)` returns a history's value from its joint actions'."""
    values = {}

    def get_value(history):
        if history not in values and not history.decided:
            action_values = np.zeros((2, 2))
            for joint_action in JOINT_ACTIONS:
                for successor, probability in history.get_successors(joint_action):
                    action_values[joint_action] += probability * get_value(successor)
            values[history] = back_up(history, action_values)
        return values.get(history, history.success)

    return sum(weight * get_value(history) for history, weight in get_initial_histories(task))


def enumerate_histories(task, policy):
    """Yield every history that `policy` can reach, with its probability."""
    stack = get_initial_histories(task)
    while stack:
        history, probability = stack.pop()
        yield history, probability
        if history.decided:
            continue
        a_probabilities, b_probabilities = history.query_policy(policy)
        weights = {}
        for a_action, b_action in JOINT_ACTIONS:
            action_weight = probability * a_probabilities[a_action] * b_probabilities[b_action]
            for successor, weight in history.get_successors((a_action, b_action)):
                weights[successor] = weights.get(successor, 0) + action_weight * weight
        stack += [(successor, weight) for successor, weight in weights.items() if weight]


def get_min_satisfaction_step(history):
    """Return the least `since` of any success that can follow `history`, or infinity."""
    if history.decided:
        return history.status.satisfaction_step.item() if history.success else np.inf
    successors = {
        successor
        for joint_action in itertools.product(*history.get_legal_actions())
        for successor, _ in history.get_successors(joint_action)
    }
    return min(map(get_min_satisfaction_step, successors))
