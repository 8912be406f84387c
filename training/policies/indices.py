"""The columns of the joint observation and the joint action that belong to each policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hyprl_envs import VECTOR, AgentObservationSpec, Array, Observation, Task

from .distributions import ActionDistribution


@dataclass(frozen=True, eq=False)
class ObservationSelector:
    """Gathers several agents' observations of one shape from the joint observation."""

    columns: Array  # agents x inputs
    images: dict[str, list[str]]  # by an agent's name for an image, each agent's joint name for it

    @classmethod
    def from_views(
        cls, views: Sequence[AgentObservationSpec], size: int | None = None
    ) -> "ObservationSelector":
        images = {name: [view.images[name] for view in views] for name in views[0].images}
        return cls(np.array([view.columns[:size] for view in views]), images)

    def __call__(self, joint_observation: Observation) -> Observation:
        """Return arrays of the shape batch x agents x features."""
        images = {
            name: np.stack([joint_observation[source] for source in sources], axis=1)
            for name, sources in self.images.items()
        }
        return {VECTOR: joint_observation[VECTOR].take(self.columns, axis=1), **images}


@dataclass(frozen=True, eq=False)
class PolicyIndices:
    """The agents of one policy, which are run as one batch."""

    agents: tuple[str, ...]
    distribution: ActionDistribution
    selector: ObservationSelector
    mask_columns: Array | None  # agents x choices, in the joint observation
    action_columns: Array  # agents x components, in the joint flat action

    @property
    def action_slice(self) -> slice:
        """The same columns as `action_columns`, which are contiguous."""
        return slice(self.action_columns[0, 0], self.action_columns[-1, -1] + 1)

    def select_masks(self, joint_vectors: Array) -> Array | None:
        """Return the action masks, with a row for each agent of each joint vector."""
        if self.mask_columns is None:
            return None
        masks = joint_vectors.take(self.mask_columns, axis=1)
        return masks.reshape(-1, self.mask_columns.shape[1])


def compute_policy_indices(
    task: Task, input_sizes: Mapping[str, int] = {}
) -> dict[str, PolicyIndices]:
    """Return the indices by policy. One in `input_sizes` reads only that many leading inputs."""
    indices, offset = {}, 0
    for name, agents in task.roles.policies.items():
        views = [task.layout.views[agent] for agent in agents]
        if any(view.sizes != views[0].sizes for view in views):
            raise ValueError(
                f"{', '.join(agents)} have different observations, so they cannot share a policy. "
                "Give each its own with same_policy=[]."
            )
        distribution = ActionDistribution(task.simulator.action_spaces[agents[0]])
        action_count = len(agents) * distribution.action_size
        mask_columns = np.array([view.get_columns("mask") for view in views])
        indices[name] = PolicyIndices(
            agents,
            distribution,
            ObservationSelector.from_views(views, input_sizes.get(name)),
            mask_columns if mask_columns.size else None,
            offset + np.arange(action_count).reshape(len(agents), -1),
        )
        offset += action_count
    return indices


def merge_leading_axes(observation: Observation) -> Observation:
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in observation.items()}
