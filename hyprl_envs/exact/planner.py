"""The shortest satisfying episode, by breadth-first search of the product MDP."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hyprl_spec import SpecLike

from ..finite import (
    MAX_TRANSITIONS,
    SearchBudget,
    SearchLimitError,
    StateIndex,
    TransitionModel,
    UnsearchableError,
    run_with_restarts,
)
from ..task import Task
from ..world import Array
from .product import ProductMDP
from .task_options import TaskSource, make_model, make_task

Plan = list[dict[str, Any]]  # each agent's action at each step

LOOKUPS_PER_ACTION = 8  # the cost of expanding, looking up and filtering one joint action
SORT_BYTES_PER_NODE = 72  # to concatenate and sort a layer


class NoSinglePlanError(ValueError):
    """Steps are stochastic or have an opponent, so no sequence of actions is certain to succeed."""


def shortest_plan(
    world: TaskSource,
    *,
    spec: SpecLike | None = None,
    stop: str | None = None,
    seed: int = 0,
    limit: int = MAX_TRANSITIONS,
    progress: bool = True,
    **options: Any,
) -> Plan | None:
    """Return an episode from `reset(seed=seed)` whose verdict stays true from the earliest step.

    Return None if no episode from that state satisfies the formula within the horizon. The plan is
    centralized: it ignores what each agent observes. Invariants are evaluated up to the plan's last
    step, which precedes the horizon if the stop rule ends episodes at success. Beyond `limit`
    transitions, SearchLimitError is raised.
    """
    task = make_task(world, {"spec": spec, "stop": stop, **options})
    with SearchBudget(limit, progress) as budget:
        model = make_model(task, task.agents, budget)
        if task.roles.opponents:
            raise NoSinglePlanError("a plan cannot respond to opponents. Use best_chance.")
        if task.simulator.random_steps or model.action_index.slip:
            raise _make_stochastic_error()
        return run_with_restarts(partial(_find_plan, task, model, budget, seed))


def has_single_initial_state(task: Task) -> bool:
    """Return True if enumerating the world's reset gives exactly one state."""
    if task.simulator.random_start:
        return False
    with suppress(SearchLimitError, UnsearchableError), SearchBudget(progress=False) as budget:
        model = make_model(task, task.agents, budget)
        return run_with_restarts(partial(_has_one_initial_state, model, budget))
    return False


def _has_one_initial_state(model: TransitionModel, budget: SearchBudget) -> bool:
    # Whole states are compared, since only steps can show that an array has no effect.
    initial_states = StateIndex(budget)
    for outcomes in model.enumerate_initial_states():
        initial_states.add(list(outcomes.states.values()))
        if len(initial_states) > 1:
            return False
    return True


def _find_plan(task: Task, model: TransitionModel, budget: SearchBudget, seed: int) -> Plan | None:
    product = ProductMDP(task, model, budget)
    initial_node = product.add_initial_states(model.sample_initial_state(seed))
    try:
        return _BreadthFirstSearch(product, initial_node, allow_revisits=False).find_plan()
    except _RevisitsRequiredError:
        return _BreadthFirstSearch(product, initial_node, allow_revisits=True).find_plan()


class _RevisitsRequiredError(Exception):
    """A true verdict must persist, so the first visit to a node may not be the best one."""


class _Frontier(NamedTuple):
    nodes: Array
    satisfaction_steps: Array  # from which the verdict has stayed true
    parents: Array  # positions in the previous frontier
    joint_actions: Array


class _BreadthFirstSearch:
    def __init__(self, product: ProductMDP, initial_node: Array, allow_revisits: bool) -> None:
        self._product, self._allow_revisits = product, allow_revisits
        self._nodes = initial_node
        self._satisfaction_steps = np.where(product.nodes["holds"][initial_node], 0, 1)
        self._visited = StateIndex(product.budget)
        self._back_pointers: list[tuple[Array, Array]] = []  # each step's parents and joint actions
        self._best_satisfaction_step: float = math.inf
        self._best_plan: Plan | None = None

    def find_plan(self) -> Plan | None:
        product = self._product
        while self._nodes.size:
            depth = len(self._back_pointers)
            product.budget.report_progress("Planning", depth + 1, product.task.horizon)
            if self._allow_revisits:
                self._visited = StateIndex(product.budget)
            elif product.nodes["holds"][self._nodes].any():
                raise _RevisitsRequiredError
            chunks = []
            try:
                for chunk in self._expand_frontier():
                    if self._best_plan and not self._allow_revisits:
                        return self._best_plan
                    chunks.append(chunk)
            except SearchLimitError as error:
                if self._allow_revisits:
                    raise
                reason = f"{error.reason}, with no plan of {depth} steps or fewer"
                raise SearchLimitError(reason) from None
            if not chunks:
                break
            self._advance_frontier(chunks)
        return self._best_plan

    def _advance_frontier(self, chunks: list[_Frontier]) -> None:
        node_count = sum(len(chunk.nodes) for chunk in chunks)
        self._product.check_memory_limit(SORT_BYTES_PER_NODE * node_count)
        frontier = _Frontier(*map(np.concatenate, zip(*chunks, strict=True)))
        # The first path to reach a node is kept, so the earliest satisfaction steps go first.
        order = frontier.satisfaction_steps.argsort(kind="stable")
        self._nodes = frontier.nodes[order]
        self._satisfaction_steps = frontier.satisfaction_steps[order]
        self._back_pointers.append((frontier.parents[order], frontier.joint_actions[order]))

    def _expand_frontier(self) -> Iterator[_Frontier]:
        """Record the best plan that ends at the next step. Yield the paths that may improve it."""
        product, budget = self._product, self._product.budget
        step = len(self._back_pointers) + 1
        legal_actions = product.get_legal_actions(self._nodes)
        transition_count = product.action_index.count_executable(legal_actions)
        if self._allow_revisits:
            get_targets = product.get_cached_targets
            transition_count -= budget.transition_count  # that many may be cached
        else:
            get_targets = product.compute_targets
        budget.check_transition_limit(transition_count)
        chunks = product.action_index.expand(legal_actions, np.ones(len(self._nodes)))
        for parents, joint_actions, _ in chunks:
            budget.add_lookups(LOOKUPS_PER_ACTION * len(parents))
            nodes = get_targets(self._nodes[parents], joint_actions)
            if nodes.min() < 0:
                raise _make_stochastic_error()
            holds = product.nodes["holds"][nodes]
            satisfaction_steps = np.where(holds, self._satisfaction_steps[parents], step + 1)
            frontier = _Frontier(nodes, satisfaction_steps, parents, joint_actions)
            is_terminal = product.is_terminal(nodes, step)
            self._update_best_plan(frontier, is_terminal & product.nodes["satisfied"][nodes])
            may_improve = ~is_terminal & (satisfaction_steps < self._best_satisfaction_step)
            candidates = np.flatnonzero(may_improve)
            unvisited = candidates[self._visited.add([nodes[candidates]])[1]]
            yield _Frontier(*(column[unvisited] for column in frontier))

    def _update_best_plan(self, frontier: _Frontier, is_success: Array) -> None:
        successes = np.flatnonzero(is_success)
        if not successes.size:
            return
        best = successes[frontier.satisfaction_steps[successes].argmin()]
        if frontier.satisfaction_steps[best] >= self._best_satisfaction_step:
            return
        self._best_satisfaction_step = frontier.satisfaction_steps[best]
        path, position = [frontier.joint_actions[best]], frontier.parents[best]
        for parents, joint_actions in reversed(self._back_pointers):
            path.append(joint_actions[position])
            position = parents[position]
        self._best_plan = self._product.action_index.decode_sequence(np.array(path[::-1]))


def _make_stochastic_error() -> NoSinglePlanError:
    return NoSinglePlanError(
        "this world's steps are random, so no single plan is certain to succeed. "
        "Use best_chance, or remove the randomness, as with slip=0."
    )
