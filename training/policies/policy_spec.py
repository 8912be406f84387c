"""One policy with its agents and spaces. All inference goes through `PolicySpec.forward`."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hyprl_envs import VECTOR, Array, Observation, Task
from hyprl_envs.adapters import describe_space

from .distributions import ActionDistribution
from .policy import MLPPolicy, Policy, TabularPolicy

SAME_ENV_REMEDY = "Use the env, options, formula and sharing that the team was trained with."


class PolicyOutput(NamedTuple):
    outputs: Array  # the parameters of the action distribution
    mask: Array | None
    next_state: Array


class InputLookup(NamedTuple):
    """Replaces each integer code in a range of inputs by its entry in `table`."""

    start: int
    stop: int
    table: Sequence[int]


@dataclass(frozen=True, eq=False)
class PolicySpec:
    policy: Policy
    agents: tuple[str, ...]
    distribution: ActionDistribution
    # The size of each part of the vector that the policy reads, in order. A key with several
    # names, separated by spaces, gives the total size of those parts.
    input_parts: dict[str, int]
    ignored_feature_count: int | None = 0  # features that follow its inputs; None if unknown
    input_lookups: Sequence[InputLookup] = ()
    mismatch_hint: str = ""  # added to the error for an observation of another size

    @cached_property
    def input_size(self) -> int:
        return sum(self.input_parts.values())

    def forward(self, observation: Observation, state: Array) -> PolicyOutput:
        """Run the policy on a batch. A row at step 0 starts from a zero recurrent state."""
        vectors = observation[VECTOR]
        if state.size:
            elapsed_fraction = vectors[:, self.input_parts["own"] + self.input_parts["seen"], None]
            state = np.where(elapsed_fraction == 0, np.float32(0), state)
        if self.input_lookups:
            vectors = vectors.copy()
            for start, stop, table in self.input_lookups:
                vectors[:, start:stop] = np.take(table, vectors[:, start:stop].astype(int))
            observation = {**observation, VECTOR: vectors}
        outputs, next_state = self.policy(observation, state)
        mask_size = self.input_parts.get("mask")
        return PolicyOutput(outputs, vectors[:, -mask_size:] if mask_size else None, next_state)

    def prepare_observation(self, agent: str, observation: Any) -> tuple[Observation, bool]:
        """Validate a user's observation. Return it as a batch, and whether it was a single one."""
        images = dict(observation) if isinstance(observation, Mapping) else {VECTOR: observation}
        if VECTOR not in images:
            raise ValueError(
                f"{agent} was given an env's own observation. Give the attached env's, or use "
                "team.controller()."
            )
        vector = np.asarray(images.pop(VECTOR), np.float32)
        extra_count = vector.shape[-1] - self.input_size if vector.ndim in (1, 2) else -1
        ignored_count = self.ignored_feature_count
        if extra_count < 0 or (ignored_count is not None and extra_count not in (0, ignored_count)):
            raise ValueError(
                f"{agent} observes {self.input_size + (ignored_count or 0)} numbers, and was given "
                f"shape {vector.shape}. {self._mismatch_remedy}"
            )
        validate_finite(agent, vector)
        is_single = vector.ndim == 1
        if is_single:
            images = {name: np.asarray(image)[None] for name, image in images.items()}
        self._validate_images(agent, {name: np.shape(image)[1:] for name, image in images.items()})
        return {VECTOR: np.atleast_2d(vector)[:, : self.input_size], **images}, is_single

    def validate_task(self, name: str, task: Task, agent: str) -> None:
        """Raise `ValueError` unless the policy can act for `agent` in `task`."""
        view, action_space = task.layout.views[agent], task.simulator.action_spaces[agent]
        sizes = {key: sum(view.sizes[part] for part in key.split()) for key in self.input_parts}
        if sizes != self.input_parts:
            raise ValueError(
                f"{name} observes {_format_sizes(self.input_parts)}, and this env gives "
                f"{_format_sizes(sizes)}. {self._mismatch_remedy}"
            )
        image_spaces = task.layout.image_spaces
        shapes = {image: image_spaces[source].shape for image, source in view.images.items()}
        self._validate_images(name, shapes)
        trained_space = self.distribution.space
        is_same_object = action_space is trained_space
        if not is_same_object and describe_space(action_space) != describe_space(trained_space):
            raise ValueError(
                f"{name} was not trained for the actions {action_space}. {SAME_ENV_REMEDY}"
            )

    @cached_property
    def _image_shapes(self) -> dict[str, tuple[int, ...]] | None:
        """None if the policy does not describe them."""
        if isinstance(self.policy, MLPPolicy | TabularPolicy):
            return {}
        with suppress(KeyError, NotImplementedError):
            shapes = dict(self.policy.to_description()["images"])
            return {name: tuple(shape) for name, shape in shapes.items()}
        return None

    @property
    def _mismatch_remedy(self) -> str:
        return f"{SAME_ENV_REMEDY} {self.mismatch_hint}".rstrip()

    def _validate_images(self, name: str, shapes: Mapping[str, Any]) -> None:
        if self._image_shapes not in (None, shapes):
            raise ValueError(
                f"{name} observes the images {self._image_shapes}, and is given {shapes}. "
                f"{self._mismatch_remedy}"
            )


def validate_joint_observation(task: Task, joint_observation: Observation) -> None:
    """Raise `ValueError`, naming the agent, if an observation is not finite."""
    vectors = joint_observation[VECTOR]
    if math.isfinite(np.vdot(vectors, vectors)):  # far faster than `np.isfinite`
        return
    for part in ("own", "seen"):
        for agent, view in task.layout.views.items():
            validate_finite(agent, vectors.take(view.get_columns(part), axis=-1))


def validate_finite(agent: str, vector: Array) -> None:
    if not np.isfinite(vector).all():
        raise ValueError(
            f"the observation of {agent} holds NaN or infinity. Make the env's observations finite."
        )


def _format_sizes(parts: Mapping[str, int]) -> str:
    total = f"{sum(parts.values())} numbers"
    if len(parts) == 1:
        return total
    return f"{total} ({', '.join(f'{size} {name}' for name, size in parts.items() if size)})"
