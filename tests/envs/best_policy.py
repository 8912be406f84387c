"""Finds a maze's best shared policy among those that observe the cell, the secret and the time.

This reference solver shares no code with the monitor or the planner. A policy is an array of action
probabilities with shape (steps, states, actions). A state is a (secret, cell) pair.
"""

import itertools
from typing import NamedTuple

import numpy as np

from hyprl_envs.worlds.formulas import format_formula
from hyprl_envs.worlds.maze import ARRIVALS, MAX_RUN_DISTANCE

GOAL_ONLY = format_formula("forall a. forall b.", ARRIVALS)
ACTION_COUNT = 5
GRADIENT_SWEEPS, BEST_RESPONSE_SWEEPS = 60, 10
GRADIENT_EXPONENT = 8  # in each multiplicative update


class SearchResult(NamedTuple):
    probability: float  # that `policy` satisfies the formula
    upper_bound: float  # over all policies; if it equals `probability`, `policy` is optimal
    policy: np.ndarray


class SelfComposition:
    """The product of two runs of a maze. Joint arrays have shape (states, states)."""

    def __init__(self, maze):
        self.horizon, cell_count = maze.horizon, maze.grid.walls.size
        secrets, cells = np.divmod(np.arange(len(maze.goals) * cell_count), cell_count)
        self.at_goal = cells == maze.goals[secrets]
        next_cells = np.where(self.at_goal[:, None], cells[:, None], maze.grid.neighbours[cells])
        intended = np.eye(len(cells))[secrets[:, None] * cell_count + next_cells]
        slipped = intended.mean(axis=1, keepdims=True)
        self.transitions = (1 - maze.slip) * intended + maze.slip * slipped
        if maze.property == "robustness":
            distances = maze.grid.compute_manhattan_distance(cells[:, None], cells)
            self.is_safe = distances <= MAX_RUN_DISTANCE
        else:
            self.is_safe = maze.regions[cells][:, None] == maze.regions[cells]

        distinct_secrets = maze.property == "noninterference"
        self.initial = np.zeros(self.is_safe.shape)
        for start_pair in list_index_pairs(len(maze.starts), not distinct_secrets):
            for secret_pair in list_index_pairs(len(maze.goals), distinct_secrets):
                states = maze.starts[list(start_pair)] + np.multiply(secret_pair, cell_count)
                self.initial[tuple(states)] = 1
        if maze.property == "opacity":
            self.initial[cells[:, None] == cells] = 0
        self.initial /= self.initial.sum() or 1
        self.terminal_value = (self.is_safe & self.at_goal & self.at_goal[:, None]).astype(float)

    def induce_chain(self, decision_rule):
        """Return one run's transition matrix under one step of a policy."""
        return np.einsum("sa,sat->st", decision_rule, self.transitions)

    def evaluate_policy(self, policy):
        """Return the probability that `policy` satisfies the formula."""
        value = self.terminal_value
        for chain in map(self.induce_chain, policy[::-1]):
            value = self.is_safe * (chain @ value @ chain.T)
        return float((self.initial * value).sum())

    def compute_upper_bound(self):
        """Return the maximum probability under centralised control of both runs."""
        state_count = len(self.transitions)
        transitions, value = self.transitions.reshape(-1, state_count), self.terminal_value
        for _ in range(self.horizon):
            q_values = transitions @ value @ transitions.T
            q_values = q_values.reshape(state_count, ACTION_COUNT, state_count, ACTION_COUNT)
            value = self.is_safe * q_values.max(axis=(1, 3))
        return float((self.initial * value).sum())

    def sweep_backward(self, policy, update):
        """Call `update` to modify each step's decision rule in place, from last to first."""
        occupancies = [self.initial * self.is_safe]
        for chain in map(self.induce_chain, policy[:-1]):
            occupancies.append(self.is_safe * (chain.T @ occupancies[-1] @ chain))
        value = self.terminal_value
        for decision_rule, occupancy in zip(policy[::-1], occupancies[::-1], strict=True):
            update(decision_rule, occupancy, value)
            chain = self.induce_chain(decision_rule)
            value = self.is_safe * (chain @ value @ chain.T)

    def apply_gradient_update(self, decision_rule, occupancy, value):
        chain = self.induce_chain(decision_rule)
        chain_gradient = occupancy @ chain @ value.T + occupancy.T @ chain @ value
        gradient = np.einsum("sat,st->sa", self.transitions, chain_gradient) + 1e-200
        decision_rule *= (gradient / gradient.max(axis=1, keepdims=True)) ** GRADIENT_EXPONENT
        decision_rule += 1e-3 * decision_rule.max(axis=1, keepdims=True)  # keeps full support
        decision_rule /= decision_rule.sum(axis=1, keepdims=True)

    def apply_best_response(self, decision_rule, occupancy, value):
        """Set each state in turn to its best action, given that either run or both may be in it."""
        chain = self.induce_chain(decision_rule)
        for state in np.flatnonzero(occupancy.any(axis=0) | occupancy.any(axis=1)):
            transitions = self.transitions[state]
            chain[state] = 0
            one_run_value = transitions @ (
                value @ (occupancy[state] @ chain) + occupancy[:, state] @ chain @ value
            )
            both_runs_value = (transitions @ value * transitions).sum(axis=1)
            action = (one_run_value + occupancy[state, state] * both_runs_value).argmax()
            decision_rule[state], chain[state] = np.eye(ACTION_COUNT)[action], transitions[action]

    def make_shortest_path_policy(self):
        """Return the policy that is uniform over the actions with the least time to the goal."""
        state_count = len(self.at_goal)
        distances = np.where(self.at_goal, 0, state_count).astype(float)
        for _ in range(state_count):
            next_distances = self.transitions @ distances
            distances = np.minimum(distances, 1 + next_distances.min(axis=1))
        is_optimal = np.isclose(next_distances, next_distances.min(axis=1, keepdims=True))
        return np.tile(is_optimal / is_optimal.sum(axis=1, keepdims=True), (self.horizon, 1, 1))


def list_index_pairs(count, distinct):
    """Return the pairs of start or goal indices that a reset can assign to the two runs."""
    if not distinct:
        return [(index, index) for index in range(count)]
    if count > 2:
        return list(itertools.permutations(range(count), 2))
    return [(0, count - 1)]


def find_best_single_policy(maze, restarts=100):
    """Run exact coordinate ascent with random restarts on `hyprl_envs.make_world("maze", ...)`."""
    product, rng = SelfComposition(maze), np.random.default_rng(0)
    best = SearchResult(-1.0, product.compute_upper_bound(), None)
    for restart in range(restarts):
        policy = rng.dirichlet(np.ones(ACTION_COUNT), (product.horizon, len(product.transitions)))
        if restart % 2:  # keep the best policy so far, except for a random interval of steps
            first, last = np.sort(rng.integers(product.horizon, size=2))
            policy[:first], policy[last + 1 :] = best.policy[:first], best.policy[last + 1 :]
        if restart == 0:  # gradient ascent crosses plateaus, but always finds a similar optimum
            for _ in range(GRADIENT_SWEEPS):
                product.sweep_backward(policy, product.apply_gradient_update)
        for _ in range(BEST_RESPONSE_SWEEPS):
            product.sweep_backward(policy, product.apply_best_response)
        policy = np.eye(ACTION_COUNT)[policy.argmax(axis=2)]
        probability = product.evaluate_policy(policy)
        if probability > best.probability:
            best = best._replace(probability=probability, policy=policy)
        if best.probability >= best.upper_bound - 1e-12:
            break
    return best
