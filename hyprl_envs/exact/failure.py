"""The most probable failing episode of a Markov chain, by the Viterbi algorithm."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..finite import SearchBudget, UnsearchableError, find_unique_rows
from ..simulator import Array, State, TimeStep
from ..world import take_states
from .chain import Edges, MarkovChain
from .planner import Plan
from .product import ProductMDP

SORT_BYTES_PER_PATH = 64  # to concatenate and sort the paths of one step


@dataclass(frozen=True)
class Failure:
    """One failing episode."""

    chance: float  # the probability of this episode
    snapshots: list[TimeStep]  # from step 0, each a batch of one
    actions: Plan  # as executed, after any slip
    clauses: list[str]  # the violated clauses or, if there are none, the unsatisfied ones


class Paths(NamedTuple):
    """The most probable path into each of some nodes at one step."""

    nodes: Array
    log_probabilities: Array  # the probability of a long episode would underflow
    parents: Array  # positions in the previous step's paths
    joint_actions: Array


def find_most_probable_failure(
    chain: MarkovChain, initial_nodes: Array, probabilities: Array
) -> Failure | None:
    """Return None if no episode fails."""
    product, budget = chain.product, chain.product.budget
    unused = np.zeros_like(initial_nodes)
    layers = [Paths(initial_nodes, np.log(probabilities), unused, unused)]
    best_log_probability, best_end = -math.inf, None
    for step in range(product.task.horizon + 1):
        budget.report_progress("Tracing failures", step, product.task.horizon)
        paths = layers[step]
        is_terminal = product.is_terminal(paths.nodes, step)
        is_failure = is_terminal & ~product.nodes["satisfied"][paths.nodes]
        scores = np.where(is_failure, paths.log_probabilities, -math.inf)
        if scores.max() > best_log_probability:
            best_log_probability, best_end = scores.max(), (step, int(scores.argmax()))
        active = np.flatnonzero(~is_terminal & (paths.log_probabilities > best_log_probability))
        if not active.size:
            break
        chunks = chain.iterate_edges(step, paths.nodes[active], np.ones(len(active)))
        extensions = [_extend_paths(paths, active, edges, budget) for edges in chunks]
        layers.append(_keep_most_probable(extensions, budget))
    if best_end is None:
        return None
    step, position = best_end
    nodes, joint_actions = [], []
    for paths in layers[step::-1]:
        nodes.append(paths.nodes[position])
        joint_actions.append(paths.joint_actions[position])
        position = paths.parents[position]
    joint_actions.pop()  # no action leads to step 0
    probability = math.exp(best_log_probability)
    return _replay_path(
        product, np.array(nodes[::-1]), np.array(joint_actions[::-1], int), probability
    )


def _extend_paths(paths: Paths, active: Array, edges: Edges, budget: SearchBudget) -> Paths:
    """Edges between the same nodes form one path, labelled with the most probable joint action."""
    order = (-edges.weights).argsort(kind="stable")
    origins, joint_actions, successors, weights = (column[order] for column in edges)
    path_indices, positions = find_unique_rows([origins, successors], budget)
    parents = active[origins[positions]]
    step_probabilities = np.bincount(path_indices, weights)
    log_probabilities = paths.log_probabilities[parents] + np.log(step_probabilities)
    extended = Paths(successors[positions], log_probabilities, parents, joint_actions[positions])
    return _keep_most_probable([extended], budget)


def _keep_most_probable(chunks: list[Paths], budget: SearchBudget) -> Paths:
    budget.check_memory_limit(SORT_BYTES_PER_PATH * sum(len(chunk.nodes) for chunk in chunks))
    paths = Paths(*map(np.concatenate, zip(*chunks, strict=True)))
    order = (-paths.log_probabilities).argsort(kind="stable")
    kept = order[find_unique_rows([paths.nodes[order]], budget)[1]]
    return Paths(*(column[kept] for column in paths))


def _replay_path(
    product: ProductMDP, nodes: Array, joint_actions: Array, probability: float
) -> Failure:
    """Step the model along the path, since a node's stored state may come from another path."""
    state = product.states.take(nodes[:1])
    snapshots = [product.model.get_snapshot(state)]
    for step, joint_action in enumerate(joint_actions):
        product.budget.report_progress("Replaying the failure", step + 1, len(joint_actions))
        state = _find_successor(product, state, joint_action, nodes[step], nodes[step + 1])
        snapshots.append(product.model.get_snapshot(state))
    is_unsatisfied = ~product.nodes["clauses"][nodes[-1]]
    is_violated = is_unsatisfied & product.nodes["settled"][nodes[-1]]
    is_reported = is_violated if is_violated.any() else is_unsatisfied
    clauses = list(compress(product.task.spec.clauses, is_reported))
    actions = product.action_index.decode_sequence(joint_actions)
    return Failure(probability, snapshots, actions, clauses)


def _find_successor(
    product: ProductMDP, state: State, joint_action: int, parent: int, node: int
) -> State:
    """Return a successor of `state` that reaches `node` from the node `parent`."""
    for outcomes in product.model.enumerate_successors(state, np.array([joint_action])):
        nodes = product.add_successors(outcomes.states, np.full(len(outcomes.origins), parent))
        probabilities = outcomes.probabilities * (nodes == node)
        if probabilities.any():
            return take_states(outcomes.states, probabilities.argmax(keepdims=True))
    raise UnsearchableError(
        "a step of the world gave a different result when it was repeated",
        "Keep everything that changes in the state, and not in the world's attributes.",
    )
