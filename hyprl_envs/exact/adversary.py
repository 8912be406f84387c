"""The best response of some agents that minimizes a known policy's probability of satisfaction."""

from typing import NamedTuple

import numpy as np

from ..world import Array
from .chain import ObservedProductMDP, Strategy

TIE_TOLERANCE = 1e-14  # a smaller relative difference between probabilities is rounding error
# A positive failure probability is kept above this, so that it cannot underflow into a guarantee.
MIN_FAILURE_PROBABILITY = 1e-200
BYTES_PER_ACTION_VALUE = 80  # two float64 values, in up to five copies


class Layer(NamedTuple):
    """The nonterminal nodes of one step, sorted, and each agent's action probabilities in them."""

    nodes: Array
    probabilities: dict[str, Array]


def compute_worst_case_strategy(
    product: ObservedProductMDP,
    team_strategy: Strategy,
    adversaries: tuple[str, ...],
    initial_nodes: Array,
) -> Strategy:
    """Return `team_strategy`, with `adversaries` jointly maximizing the probability of failure.

    `team_strategy` gives the adversaries' legal actions. They know the node and the step, which
    summarize the history, and the other agents' action probabilities. They do not know the sampled
    actions or future slips. Ties go to the earliest failure, which keeps counterexamples short.
    """
    layers = _explore_layers(product, team_strategy, adversaries, initial_nodes)
    # For each node: the failure probability, and its product with the mean steps to failure.
    values = np.array([~product.nodes["satisfied"], np.zeros(len(product.nodes))])
    for step, layer in reversed(list(enumerate(layers))):
        product.budget.report_progress("Solving", len(layers) - step, len(layers))
        values[:, layer.nodes] = _select_worst_actions(product, layer, adversaries, values)

    def get_probabilities(step: int, nodes: Array) -> dict[str, Array]:
        layer = layers[step]
        positions = layer.nodes.searchsorted(nodes)
        return {agent: values[positions] for agent, values in layer.probabilities.items()}

    return get_probabilities


def _explore_layers(
    product: ObservedProductMDP, team_strategy: Strategy, adversaries: tuple[str, ...], nodes: Array
) -> list[Layer]:
    """Return the reachable layers, with the adversaries' legal actions as their probabilities."""
    budget, horizon = product.budget, product.task.horizon
    layers: list[Layer] = []
    layer_lookups = 0
    for step in range(horizon):
        budget.report_progress("Exploring", step + 1, horizon)
        nodes = nodes[~product.is_terminal(nodes, step)]
        if not nodes.size:
            break
        if product.action_index.slip and layers and np.isin(layers[-1].nodes, nodes).all():
            # Every joint action can be executed, so no later layer is smaller.
            budget.check_lookup_limit((horizon - step) * layer_lookups)
        previous_lookups = budget.lookup_count
        layer = Layer(nodes, team_strategy(step, nodes))
        layers.append(layer)
        factors = _get_action_factors(product, layer, adversaries)
        successors = []
        for edges in product.iterate_edges(nodes, factors, np.ones(len(nodes))):
            successors.append(np.unique(edges.successors))
        product.check_memory_limit(3 * sum(chunk.nbytes for chunk in successors))
        nodes = np.unique(np.concatenate(successors))
        layer_lookups = budget.lookup_count - previous_lookups
    return layers


def _get_action_factors(
    product: ObservedProductMDP, layer: Layer, adversaries: tuple[str, ...]
) -> dict[str, Array]:
    """Return the team's execution probabilities, and 1 for each executable adversary action."""
    executed = {
        agent: product.action_index.apply_slip(probabilities, [1])
        for agent, probabilities in layer.probabilities.items()
    }
    return executed | {agent: executed[agent] > 0 for agent in adversaries}


def _compute_action_values(
    product: ObservedProductMDP, layer: Layer, adversaries: tuple[str, ...], values: Array
) -> Array:
    """Return 2 x nodes x each adversary's actions: the expected `values` after executing them."""
    action_index, node_count = product.action_index, len(layer.nodes)
    axes = [action_index.agents.index(agent) for agent in adversaries]
    shape = (node_count, *(action_index.shape[axis] for axis in axes))
    product.check_memory_limit(BYTES_PER_ACTION_VALUE * int(np.prod(shape, dtype=float)))
    action_values = np.zeros((2, *shape))
    factors = _get_action_factors(product, layer, adversaries)
    for edges in product.iterate_edges(layer.nodes, factors, np.ones(node_count)):
        actions = np.unravel_index(edges.joint_actions, action_index.shape)
        entries = np.ravel_multi_index((edges.origins, *(actions[axis] for axis in axes)), shape)
        next_failure, next_delay = values[0][edges.successors], values[1][edges.successors]
        lower_bound = MIN_FAILURE_PROBABILITY * (next_failure > 0)
        failure = np.maximum(edges.weights * next_failure, lower_bound)
        np.add.at(action_values[0].ravel(), entries, failure)
        np.add.at(action_values[1].ravel(), entries, edges.weights * next_delay)
    return action_values


def _select_worst_actions(
    product: ObservedProductMDP, layer: Layer, adversaries: tuple[str, ...], values: Array
) -> Array:
    """Store the adversaries' best response in `layer`, and return the values of its nodes."""
    action_values = _compute_action_values(product, layer, adversaries, values)
    _, node_count, *shape = action_values.shape
    action_values = product.action_index.apply_slip(action_values, range(2, action_values.ndim))
    for agent_axis, agent in enumerate(adversaries, 1):
        other_axes = [axis for axis in range(1, len(shape) + 1) if axis != agent_axis]
        is_legal = np.expand_dims(layer.probabilities[agent], other_axes)
        action_values = np.where(is_legal, action_values, -1)
    failure, delay = action_values.reshape(2, node_count, -1)
    is_worst = failure >= failure.max(axis=1, keepdims=True) * (1 - TIE_TOLERANCE)
    selected = np.where(is_worst, delay, np.inf).argmin(axis=1)
    actions_by_agent = np.unravel_index(selected, shape)
    for agent, actions, action_count in zip(adversaries, actions_by_agent, shape, strict=True):
        layer.probabilities[agent] = actions[:, None] == np.arange(action_count)
    positions = np.arange(node_count)
    failure, delay = failure[positions, selected], delay[positions, selected]
    return np.array([failure, delay + failure])
