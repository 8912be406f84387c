"""The maximum probability of satisfaction, by backward induction over the whole product MDP."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hyprl_spec import SpecLike

from ..finite import (
    MAX_TRANSITIONS,
    SearchBudget,
    SearchLimitError,
    TransitionModel,
    format_count,
    iterate_chunks,
    run_with_restarts,
)
from ..task import Task
from ..world import Array, World
from .games import compute_game_values
from .product import TARGET_BYTES, ProductMDP
from .task_options import TaskSource, make_model, make_task

BLOCK_SIZE = 2**15  # transitions backed up at a time, so that their values stay in cache
BACKUP_BYTES_PER_TRANSITION = 48  # the arrays of one block's backup
# A world whose estimated size exceeds the limit by this factor is rejected after a trial of this
# many transitions. The trial may suffice, since the formula can prune most states.
OVERSIZE_FACTOR, TRIAL_TRANSITIONS = 4, 1_000_000
SIGNIFICANT_DIGITS = 12  # rounding error would otherwise show 1 as 0.9999999999999998


class Block(NamedTuple):
    """Nodes that are first reached at `step`. They run along the last axis of every array."""

    step: int
    nodes: Array
    targets: Array  # with an axis for each agent's action
    is_illegal: dict[str, Array]  # only for the agents that have an illegal action


def best_chance(
    world: TaskSource,
    *,
    spec: SpecLike | None = None,
    stop: str | None = None,
    limit: int = MAX_TRANSITIONS,
    progress: bool = True,
    **options: Any,
) -> float:
    """Return an upper bound on every team's probability of satisfying the formula.

    It is the maximum, over all initial states, for one controller that observes the full state and
    acts for the whole team. Agents that observe less may not attain it, even a single agent. With
    `opponents` it is the value of the fully observed game, and so an upper bound on the probability
    that a team can guarantee.

    Invariants are evaluated until the stop rule or the world ends the episode, and at most up to
    the horizon. Beyond `limit` transitions, SearchLimitError is raised.
    """
    task = make_task(world, {"spec": spec, "stop": stop, **options})
    with SearchBudget(limit, progress) as budget:
        model = make_model(task, task.agents, budget)
        return run_with_restarts(partial(_compute_max_probability, task, model, budget))


def round_probability(value: float | Array) -> float:
    return min(1.0, float(f"{value:.{SIGNIFICANT_DIGITS}g}"))


def _compute_max_probability(task: Task, model: TransitionModel, budget: SearchBudget) -> float:
    product = ProductMDP(task, model, budget)
    initial_nodes, probabilities = product.add_initial_distribution()
    values = _run_backward_induction(product, _explore_product(product, initial_nodes))
    return round_probability(values[initial_nodes] @ probabilities)


def _explore_product(product: ProductMDP, frontier: Array) -> list[Block]:
    budget, action_index, horizon = product.budget, product.action_index, product.task.horizon
    blocks: list[Block] = []
    for step in range(horizon):
        budget.report_progress("Exploring", step + 1, horizon)
        nodes, first_new_node = frontier[~product.is_terminal(frontier, step)], len(product.nodes)
        if not nodes.size:
            break
        legal_actions = product.get_legal_actions(nodes)
        budget.check_transition_limit(action_index.count_executable(legal_actions))
        backup_bytes = BACKUP_BYTES_PER_TRANSITION * action_index.count
        product.check_memory_limit(TARGET_BYTES * action_index.count * len(nodes) + backup_bytes)
        for chunk in iterate_chunks(len(nodes), BLOCK_SIZE, action_index.count):
            _check_estimated_size(product)
            chunk_actions = {agent: is_legal[chunk] for agent, is_legal in legal_actions.items()}
            blocks.append(_build_block(product, step, nodes[chunk], chunk_actions))
        frontier = np.arange(first_new_node, len(product.nodes))
    return blocks


def _check_estimated_size(product: ProductMDP) -> None:
    world, budget = product.task.simulator, product.budget
    if budget.transition_count <= TRIAL_TRANSITIONS or not isinstance(world, World):
        return
    state_count, action_count = world.estimated_state_count, product.action_index.count
    if state_count * action_count > OVERSIZE_FACTOR * budget.limit:
        raise SearchLimitError(
            f"the agents have {format_count(state_count)} arrangements with "
            f"{format_count(action_count)} joint actions each, which far exceeds the limit of "
            f"{budget.limit:,} transitions"
        )


def _build_block(
    product: ProductMDP, step: int, nodes: Array, legal_actions: dict[str, Array]
) -> Block:
    action_index = product.action_index
    targets = np.zeros((action_index.count, len(nodes)), np.int32)
    executable = action_index.get_executable(legal_actions)
    for origins, joint_actions, _ in action_index.expand(executable, np.ones(len(nodes))):
        targets[joint_actions, origins] = product.compute_targets(nodes[origins], joint_actions)
    is_illegal = {}
    for agent_axis, (agent, is_legal) in enumerate(legal_actions.items()):
        if not is_legal.all():
            other_axes = [axis for axis in range(len(legal_actions)) if axis != agent_axis]
            is_illegal[agent] = np.expand_dims(~is_legal.T, other_axes)
    return Block(step, nodes, targets.reshape(*action_index.shape, -1), is_illegal)


def _run_backward_induction(product: ProductMDP, blocks: list[Block]) -> Array:
    """Return each node's value at the step at which it is first reached."""
    budget, horizon = product.budget, product.task.horizon
    values = product.nodes["satisfied"].astype(float)
    for step in reversed(range(horizon)):
        budget.report_progress("Solving", horizon - step, horizon)
        next_values = product.distributions.append_expectations(values)
        budget.add_lookups(product.distributions.branch_count)
        values = values.copy()
        for block in blocks:
            if block.step <= step:
                budget.add_lookups(block.targets.size)
                values[block.nodes] = _back_up(product, block, next_values.take(block.targets))
        if np.array_equal(values, next_values[: len(values)]):
            break  # a fixed point
    return values


def _back_up(product: ProductMDP, block: Block, executed_values: Array) -> Array:
    """Return each node's value, from the values of the joint actions that are executed in it."""
    agents, opponents = product.action_index.agents, product.task.roles.opponents
    values = product.action_index.apply_slip(executed_values, range(len(agents)))
    # An illegal action gets the worst value for its own side, so that it is dominated.
    for agent in sorted(block.is_illegal, key=lambda agent: agent in opponents):
        worst_value = 1.0 if agent in opponents else 0.0
        values = np.where(block.is_illegal[agent], worst_value, values)
    if not opponents:
        return values.reshape(-1, len(block.nodes)).max(axis=0)  # type: ignore[no-any-return]
    opponent_axes = [agents.index(agent) for agent in opponents]
    payoffs = np.moveaxis(values, [-1, *opponent_axes], range(len(opponents) + 1))
    opponent_action_count = np.prod(payoffs.shape[1 : len(opponents) + 1])
    payoffs = payoffs.reshape(len(payoffs), opponent_action_count, -1)
    return compute_game_values(payoffs.transpose(0, 2, 1).copy())
