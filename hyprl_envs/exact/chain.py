"""The Markov chain that a policy induces on the product MDP."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hyprl_spec.rewards import RewardMachineOutput

from ..finite import SearchBudget, StateIndex, TransitionModel
from ..observation import VECTOR, Observation
from ..simulator import Array, State
from ..task import Task
from .product import ProductMDP

# Maps a step and some nodes to the action probabilities of every agent in the joint action.
Strategy = Callable[[int, Array], dict[str, Array]]

LOOKUPS_PER_STEP, LOOKUPS_PER_EDGE = 50_000, 6
MAX_CACHED_ACTIONS = 1024  # with more joint actions, a node's row of targets would be mostly unused


class Edges(NamedTuple):
    origins: Array  # the position of each edge's source in the batch of nodes
    joint_actions: Array
    successors: Array
    weights: Array


class ObservedProductMDP(ProductMDP):
    """A product MDP that also separates states with different observations for any agent."""

    def __init__(self, task: Task, model: TransitionModel, budget: SearchBudget) -> None:
        super().__init__(task, model, budget)
        self._node_index = StateIndex(budget)
        views = task.layout.views.values()
        self._observed_columns = np.unique(np.concatenate([view.columns for view in views]))
        self.observation_bytes = task.layout.space.low.nbytes
        self._output_bytes += self.observation_bytes

    def get_observation(self, step: int, nodes: Array) -> Observation:
        status = self.task.machine.status(self.nodes["monitor_state"].take(nodes, axis=0).T)
        status.get_values("step")[:] = step
        return self.task.layout.observe(self.model.get_snapshot(self.states.take(nodes)), status)

    def iterate_edges(
        self, nodes: Array, factors: Mapping[str, Array], weights: Array, threshold: float = 0
    ) -> Iterator[Edges]:
        """Yield the edges of the joint actions that `JointActionIndex.expand` selects."""
        self.budget.add_lookups(LOOKUPS_PER_STEP)
        if self.action_index.count <= MAX_CACHED_ACTIONS:
            get_targets = self.get_cached_targets
        else:
            get_targets = self.compute_targets
        chunks = self.action_index.expand(factors, weights, threshold)
        for origins, joint_actions, action_weights in chunks:
            self.budget.add_lookups(LOOKUPS_PER_EDGE * len(origins))
            self.check_memory_limit()
            targets = get_targets(nodes[origins], joint_actions)
            if targets.min() >= 0:
                yield Edges(origins, joint_actions, targets, action_weights)
                continue
            positions, successors, probabilities = self.distributions.expand(targets)
            self.budget.add_lookups(LOOKUPS_PER_EDGE * len(positions))
            edge_weights = action_weights[positions] * probabilities
            yield Edges(origins[positions], joint_actions[positions], successors, edge_weights)

    def _assign_nodes(
        self, keys: Array, new_positions: Array, states: State, status: RewardMachineOutput
    ) -> tuple[Array, Array]:
        observation = self.task.layout.observe(self.model.get_snapshot(states), status)
        observation[VECTOR] = observation[VECTOR].take(self._observed_columns, axis=1)
        observation[VECTOR][status.done] = 0  # no policy receives a terminal observation
        return self._node_index.add([keys, *observation.values()])


class MarkovChain(NamedTuple):
    product: ObservedProductMDP
    strategy: Strategy

    def iterate_edges(
        self, step: int, nodes: Array, weights: Array, threshold: float = 0
    ) -> Iterator[Edges]:
        """Yield the edges from `nodes`, except for joint actions of weight up to `threshold`."""
        executed = {
            agent: self.product.action_index.apply_slip(probabilities, [1])
            for agent, probabilities in self.strategy(step, nodes).items()
        }
        return self.product.iterate_edges(nodes, executed, weights, threshold)
