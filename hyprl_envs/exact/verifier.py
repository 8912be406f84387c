"""A policy's exact probability of satisfaction, by propagating the distribution over nodes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from hyprl_spec import suggest_name

from ..finite import MAX_TRANSITIONS, SearchBudget, run_with_restarts
from ..simulator import Array
from ..task import Task
from .adversary import compute_worst_case_strategy
from .chain import MarkovChain, ObservedProductMDP
from .failure import Failure, find_most_probable_failure
from .max_probability import SIGNIFICANT_DIGITS, best_chance, round_probability
from .policy import Policy, make_strategy
from .task_options import make_model

NEGLIGIBLE_PROBABILITY = 1e-16  # below the rounding error of a sum near 1
# The settings for a training report: a few seconds of work, and exact in the digits that it shows.
REPORT_LIMIT, REPORT_NEGLIGIBLE_PROBABILITY, REPORT_MAX_ERROR = 6_000_000, 1e-14, 1e-6


@dataclass(frozen=True)
class Verification:
    """The result of `verify`.

    Every figure, and `guaranteed`, covers an episode up to its last step, which is at most
    `horizon`. If `ends_at_success` is true, `stop_rule` ends an episode once its goals are met, and
    invariants are not evaluated after that step.
    """

    probability: float
    steps: float | None  # from which the verdict stays true: the mean over satisfying episodes
    clauses: dict[str, float]  # each clause's probability of being satisfied at the last step
    uncounted: float  # the total probability of the pruned episodes, which count as failures
    guaranteed: bool | None = None  # no episode fails; None unless failures were traced
    failure: Failure | None = None  # the most probable one
    stop_rule: str = field(kw_only=True)
    ends_at_success: bool = field(kw_only=True)
    horizon: int = field(kw_only=True)


def verify(
    task: Task,
    policy: Policy,
    *,
    against: Sequence[str] = (),
    trace: bool = False,
    negligible: float = NEGLIGIBLE_PROBABILITY,
    limit: int = MAX_TRANSITIONS,
    progress: bool = True,
) -> Verification:
    """Return the probability that agents who follow `policy` satisfy the task's formula.

    `policy` must be stateless, compute each agent's probabilities from that agent's view, and give
    masked actions probability 0. The agents or groups in `against` minimize the result instead.
    With `against` or `trace`, the result has a guarantee or the most probable failure. Without
    `against`, a transition whose probability is below `negligible` is pruned.
    """
    if not callable(policy):
        raise ValueError(
            f"policy must be a function from observations to action probabilities, not an object "
            f"of type {type(policy).__name__}. For a loaded team, pass team.chances(task)."
        )
    adversaries = _resolve_agents(task, against)
    with SearchBudget(limit, progress) as budget:
        model = make_model(task, {*task.agents, *adversaries}, budget)

        def search() -> Verification:
            product = ObservedProductMDP(task, model, budget)
            nodes, probabilities = product.add_initial_distribution()
            strategy = make_strategy(product, policy, adversaries)
            if adversaries:
                strategy = compute_worst_case_strategy(product, strategy, adversaries, nodes)
            chain = MarkovChain(product, strategy)
            result = _evaluate_chain(chain, nodes, probabilities, 0 if adversaries else negligible)
            if not (adversaries or trace):
                return result
            failure = find_most_probable_failure(chain, nodes, probabilities)
            return replace(result, guaranteed=failure is None, failure=failure)

        return run_with_restarts(search)


def try_exact_probabilities(task: Task, policy: Policy | None) -> tuple[float | None, float | None]:
    """Return the policy's exact probability, and the upper bound of `best_chance`.

    Each is None if it cannot be computed within REPORT_LIMIT.
    """
    probability = upper_bound = None
    # A search visits states that training never did. An error there must not prevent the report.
    with suppress(Exception):
        if policy:
            result = verify(
                task,
                policy,
                negligible=REPORT_NEGLIGIBLE_PROBABILITY,
                limit=REPORT_LIMIT,
                progress=False,
            )
            if result.uncounted < REPORT_MAX_ERROR:
                probability = result.probability
    with suppress(Exception):
        upper_bound = best_chance(task, limit=REPORT_LIMIT, progress=False)
    return probability, upper_bound


def _resolve_agents(task: Task, names: Sequence[str]) -> tuple[str, ...]:
    """Return the agents that `names` lists directly or by group, in the world's order."""
    agents, selected = task.simulator.agents, set[str]()
    groups = {**task.simulator.groups, **task.spec.groups}
    for name in [names] if isinstance(names, str) else names:
        if name not in agents and name not in groups:
            raise ValueError(
                f"there is no agent '{name}'. {suggest_name(name, [*groups, *agents])}"
            )
        selected.update(groups.get(name, [name]))
    return tuple(agent for agent in agents if agent in selected)


def _evaluate_chain(
    chain: MarkovChain, nodes: Array, probabilities: Array, threshold: float
) -> Verification:
    product, task = chain.product, chain.product.task
    terminal_probability = success_probability = weighted_steps = 0.0
    clause_probabilities = np.zeros(len(task.spec.clauses))
    satisfaction_steps = np.zeros(len(nodes))  # the mean over the episodes in each node
    for step in range(task.horizon + 1):
        product.budget.report_progress("Evaluating the policy", step, task.horizon)
        satisfaction_steps = np.where(product.nodes["holds"][nodes], satisfaction_steps, step + 1)
        is_terminal = product.is_terminal(nodes, step)
        successes = probabilities * (is_terminal & product.nodes["satisfied"][nodes])
        terminal_probability += probabilities @ is_terminal
        success_probability += successes.sum()
        weighted_steps += successes @ satisfaction_steps
        clause_verdicts = product.nodes["clauses"][nodes[is_terminal]]
        clause_probabilities += probabilities[is_terminal] @ clause_verdicts
        if is_terminal.all():
            break
        active = np.flatnonzero(~is_terminal)
        nodes, probabilities, satisfaction_steps = _propagate_distribution(
            chain, step, nodes[active], probabilities[active], satisfaction_steps[active], threshold
        )
    mean_steps = None
    if success_probability:
        mean_steps = float(f"{weighted_steps / success_probability:.{SIGNIFICANT_DIGITS}g}")
    clauses = zip(task.spec.clauses, map(round_probability, clause_probabilities), strict=True)
    return Verification(
        probability=round_probability(success_probability),
        steps=mean_steps,
        clauses=dict(clauses),
        uncounted=round(1 - round_probability(terminal_probability), SIGNIFICANT_DIGITS),
        stop_rule=task.stop_rule,
        ends_at_success=task.machine.ends_at_success,
        horizon=task.horizon,
    )


def _propagate_distribution(
    chain: MarkovChain,
    step: int,
    nodes: Array,
    probabilities: Array,
    satisfaction_steps: Array,
    threshold: float,
) -> tuple[Array, Array, Array]:
    """Return the next step's nodes, their probabilities and their mean satisfaction steps."""
    sums = np.zeros((2, 0))
    for edges in chain.iterate_edges(step, nodes, probabilities, threshold):
        node_count = len(chain.product.nodes)
        if sums.shape[1] < node_count:
            sums = np.pad(sums, ((0, 0), (0, node_count)))
        np.add.at(sums[0], edges.successors, edges.weights)
        np.add.at(sums[1], edges.successors, edges.weights * satisfaction_steps[edges.origins])
    reached = np.flatnonzero(sums[0])
    return reached, sums[0, reached], sums[1, reached] / sums[0, reached]
