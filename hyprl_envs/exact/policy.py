"""Queries a user's policy at nodes of the product MDP, and validates its output."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from ..finite import ActionIndex, get_chunk_size, iterate_chunks
from ..observation import Observation
from ..simulator import Array
from .chain import ObservedProductMDP, Strategy

# Maps a batch of the team's observations to each agent's probabilities: batch x actions.
Policy = Callable[[Observation], Mapping[str, Array]]

LOOKUPS_PER_QUERY = 512  # the cost of evaluating the policy at one node
BYTES_PER_PROBABILITY = 40  # a step holds up to five float64 copies of the probabilities
SUM_TOLERANCE = 1e-3


def make_strategy(
    product: ObservedProductMDP, policy: Policy, adversaries: Collection[str]
) -> Strategy:
    """Return the strategy in which the formula's agents follow `policy` and the others idle.

    The policy's output for `adversaries` is not used. They get their legal actions instead.
    """
    agents = [agent for agent in product.task.agents if agent not in adversaries]
    action_indices = product.action_index.action_indices

    def get_probabilities(step: int, nodes: Array) -> dict[str, Array]:
        product.budget.check_lookup_limit(LOOKUPS_PER_QUERY * len(nodes))
        entry_count = len(nodes) * sum(product.action_index.shape)
        product.check_memory_limit(BYTES_PER_PROBABILITY * entry_count)
        legal_actions = product.get_legal_actions(nodes)
        probabilities = {agent: np.empty(legal_actions[agent].shape) for agent in agents}
        chunk_size = get_chunk_size(product.observation_bytes + product.states.row_bytes)
        for chunk in iterate_chunks(len(nodes), chunk_size):
            product.budget.add_lookups(LOOKUPS_PER_QUERY * len(nodes[chunk]))
            output = policy(product.get_observation(step, nodes[chunk]))
            for agent in agents:
                is_legal, index = legal_actions[agent][chunk], action_indices[agent]
                flat = _get_agent_output(output, agent, index, len(is_legal))
                probabilities[agent][chunk] = _normalize_probabilities(flat, agent, index)
                _validate_mask(probabilities[agent][chunk], is_legal, agent, index, step)
        return legal_actions | probabilities

    return get_probabilities


def _get_agent_output(output: Any, agent: str, index: ActionIndex, batch_size: int) -> Array:
    expected_shape = (batch_size, index.flat_size)
    expected = f"an array of probabilities with shape (batch size, {index.flat_size})"
    if not isinstance(output, Mapping):
        raise ValueError(
            f"the policy returned an object of type {type(output).__name__}. Return a dict that "
            f"maps each agent to its action probabilities: for '{agent}', {expected}."
        )
    if agent not in output:
        raise ValueError(
            f"the policy returned no probabilities for '{agent}', only for {list(output)}. "
            f"Add the key '{agent}', with {expected}."
        )
    try:
        values = np.asarray(output[agent], float)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"the policy's output for '{agent}' is not a numeric array ({error}). "
            f"Return {expected}."
        ) from None
    if values.shape == expected_shape:
        return values
    action_shape = index.decode(np.zeros(1, int)).shape[1:]
    shapes_of_actions = (action_shape, (batch_size, *action_shape), (batch_size, 1))
    if values.shape in shapes_of_actions and np.array_equal(values, values.round()):
        encoding = "one-hot encode each component of the action, and concatenate them"
        if not action_shape:
            offset = -int(index.decode(np.zeros(1, int))[0])
            rows = f"actions {offset:+}" if offset else "actions"
            encoding = f"return np.eye({index.count})[{rows}]"
        raise ValueError(
            f"the policy returned actions for '{agent}', with shape {values.shape}, and verify "
            f"needs {expected}. For a deterministic policy, {encoding}."
        )
    raise ValueError(
        f"the policy's output for '{agent}' has shape {values.shape}, and {expected_shape} was "
        "expected. Return one row for each observation in the batch, and one column of "
        "probabilities for each action, or for each value of each component."
    )


def _normalize_probabilities(flat: Array, agent: str, index: ActionIndex) -> Array:
    """Validate the components' probabilities, and return those of whole actions."""
    if not np.isfinite(flat).all():
        raise ValueError(
            f"the policy's probabilities for '{agent}' contain NaN or infinity. Return finite "
            "values: check the policy's weights, and any division by a sum of 0."
        )
    if flat.min() < 0:
        raise ValueError(
            f"the policy's probabilities for '{agent}' contain the negative value "
            f"{flat.min():.6g}. If they are logits, apply a softmax."
        )
    for component in index.split_components(flat):
        sums = component.sum(axis=1)
        worst_sum = sums[np.abs(sums - 1).argmax()]
        if abs(worst_sum - 1) > SUM_TOLERANCE:
            raise ValueError(
                f"the policy's probabilities for '{agent}' sum to {worst_sum:.6g}. Normalize them "
                "to sum to 1, for each observation and each component of the action."
            )
    probabilities = index.multiply_components(flat)
    # The rounding error of float32 would otherwise accumulate over the steps.
    return probabilities / probabilities.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]


def _validate_mask(
    probabilities: Array, is_legal: Array, agent: str, index: ActionIndex, step: int
) -> None:
    masked_probabilities = np.where(is_legal, 0, probabilities)
    if masked_probabilities.any():
        action = index.decode(masked_probabilities.max(axis=0).argmax(keepdims=True))[0].tolist()
        raise ValueError(
            f"the policy gives probability {masked_probabilities.max():.6g} to the masked action "
            f"{action} of '{agent}' at step {step}. Give masked actions probability 0. The mask is "
            f"observation['vector'][:, task.layout.views['{agent}'].get_columns('mask')]."
        )
