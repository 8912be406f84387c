"""The layout of the joint observation, and the columns of it that each agent observes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hyprl_spec.rewards import ObservationFeature, RewardMachine, RewardMachineOutput

from .roles import Roles
from .simulator import Array, SignalsByActor, Simulator, TimeStep

VECTOR = "vector"
# Periods of 4 to 128 steps distinguish nearby steps, which the elapsed fraction alone does poorly.
CLOCK_PERIODS = 2.0 ** np.arange(2, 8)

# A batch of observations: a float32 matrix under VECTOR, and uint8 images under their names.
Observation = dict[str, Array]


class ObservationPart(NamedTuple):
    """Columns of the joint vector. `kind` is own, seen, clock, memory, offsets or mask."""

    kind: str
    columns: Array


@dataclass(frozen=True, eq=False)
class AgentObservationSpec:
    """Selects one agent's observation from the joint observation."""

    parts: tuple[ObservationPart, ...]
    columns: Array  # of all its parts, in order
    images: dict[str, str]  # maps each image's key in this agent's observation to its joint key
    withheld_columns: Array  # computed from signals that it does not observe; for critics only
    space: spaces.Space[Any]  # a flat Box; or with images, a Dict of them and of VECTOR

    @property
    def sizes(self) -> dict[str, int]:
        return {part.kind: len(part.columns) for part in self.parts}

    def get_columns(self, kind: str) -> Array:
        """Return the columns of the part `kind`."""
        return next(part.columns for part in self.parts if part.kind == kind)

    def select(self, joint_observation: Observation) -> Observation:
        """Return the agent's batch of observations."""
        images = {key: joint_observation[joint_key] for key, joint_key in self.images.items()}
        return {VECTOR: joint_observation[VECTOR].take(self.columns, axis=-1), **images}

    def select_unbatched(self, joint_observation: Observation) -> Any:
        """Return the agent's observation in the first sub-env, as an element of `space`."""
        if not self.images:
            return joint_observation[VECTOR][0].take(self.columns)
        return {key: values[0].copy() for key, values in self.select(joint_observation).items()}


class JointObservationLayout:
    """Assigns the columns of the joint observation vector.

    In order, they hold every agent's own observation, the automaton state ("memory"), the clock,
    the progress, the relative features ("offsets") and the masks. Only critics get the progress.
    """

    def __init__(
        self,
        simulator: Simulator,
        example: TimeStep,
        machine: RewardMachine,
        roles: Roles,
        memory: bool,
        find_hidden_signals: Callable[[SignalsByActor], SignalsByActor],
    ) -> None:
        self._agents = simulator.agents
        #: Row `t` holds the clock features of step `t`.
        self.clock = _compute_clock_features(simulator.horizon)
        self._bounds: list[tuple[Array, Array]] = []
        self._width = 0
        boxes = simulator.observation_spaces
        agent_columns = {
            agent: self._add_columns(boxes[agent].low, boxes[agent].high) for agent in self._agents
        }
        automaton_columns = self._add_unit_columns(len(machine.automaton_features))
        #: The columns that identify a state, whatever the step: all before the clock.
        self.state_columns = slice(self._width)
        clock_columns = self._add_unit_columns(self.clock.shape[1])
        (self.progress_column,) = self._add_unit_columns(1).tolist()
        relative_columns = self._add_unit_columns(len(machine.relative_features))
        mask_columns = {
            agent: self._add_unit_columns(mask.shape[1]) for agent, mask in example.masks.items()
        }
        self._masked_agents = tuple(mask_columns)
        lows, highs = zip(*self._bounds, strict=True)
        low, high = np.concatenate(lows, dtype=np.float32), np.concatenate(highs, dtype=np.float32)
        self.space = spaces.Box(low, high)
        #: The largest absolute value of each column.
        self.max_abs_values: Array = np.maximum(-low, high)
        self.image_spaces = {
            f"{agent}/{name}": spaces.Box(0, 255, pixels.shape[1:], np.uint8)
            for agent, images in example.images.items()
            for name, pixels in images.items()
        }

        features: dict[int, ObservationFeature] = {}  # by column
        if memory:
            features.update(
                zip(automaton_columns.tolist(), machine.automaton_features, strict=True)
            )
        features.update(zip(relative_columns.tolist(), machine.relative_features, strict=True))
        # By actor, the columns of the features whose traces are visible to it.
        visible_columns: dict[str, list[int]] = {}
        for members in roles.policies.values():
            visible_columns |= _find_visible_features(features, members, roles.visible_agents)
        #: By actor, the signals of those features that it does not observe.
        self.hidden_signals = find_hidden_signals(
            {
                agent: frozenset().union(*(features[column].signals for column in columns))
                for agent, columns in visible_columns.items()
            }
        )
        #: The hidden signals that keep an actor from tracking its progress through the formula.
        self.history_signals: set[tuple[str, str]] = set()
        self.views: dict[str, AgentObservationSpec] = {}
        for members in roles.policies.values():
            is_withheld = self._withhold_features(features, members, visible_columns)
            for agent in members:
                visible_agents = roles.visible_agents[agent]
                feature_columns = np.array(visible_columns[agent], np.intp)
                observed_columns = feature_columns[~is_withheld]
                columns_by_kind = {
                    "own": agent_columns[agent],
                    "seen": [column for other in visible_agents for column in agent_columns[other]],
                    "clock": clock_columns,
                    "memory": observed_columns[observed_columns < self.progress_column],
                    "offsets": observed_columns[observed_columns > self.progress_column],
                    "mask": mask_columns.get(agent, []),
                }
                images = {
                    f"seen {rank} {name}" if rank else name: f"{owner}/{name}"
                    for rank, owner in enumerate([agent, *visible_agents])
                    for name in example.images.get(owner, ())
                }
                withheld_columns = feature_columns[is_withheld]
                self.views[agent] = self._make_agent_spec(columns_by_kind, images, withheld_columns)
                self._validate_shared_inputs(members[0], agent)

    def observe(self, time_step: TimeStep, status: RewardMachineOutput) -> Observation:
        """Return the joint observation of every sub-env."""
        parts = [
            *map(time_step.observations.__getitem__, self._agents),
            status.automaton_state,
            self.clock.take(status.step, axis=0),
            status.progress[:, None],
            status.relative_features,
            *map(time_step.masks.__getitem__, self._masked_agents),
        ]
        observation = {VECTOR: np.concatenate(parts, axis=1, dtype=np.float32)}
        for agent, images in time_step.images.items():
            observation |= {f"{agent}/{name}": pixels for name, pixels in images.items()}
        return observation

    def _withhold_features(
        self,
        features: Mapping[int, ObservationFeature],
        members: Sequence[str],
        visible_columns: Mapping[str, Sequence[int]],
    ) -> Array:
        """Return which visible features one policy is denied, and update `history_signals`.

        Its agents need the same inputs, so a feature that is hidden from one is withheld from all.
        """
        is_withheld = np.zeros(len(visible_columns[members[0]]), bool)
        for agent in self.hidden_signals.keys() & members:
            for index, column in enumerate(visible_columns[agent]):
                hidden_signals = features[column].signals & self.hidden_signals[agent]
                is_withheld[index] |= bool(hidden_signals)
                if features[column].requires_history:
                    self.history_signals |= hidden_signals
        return is_withheld

    def _validate_shared_inputs(self, first_agent: str, agent: str) -> None:
        first_spec, spec = self.views[first_agent], self.views[agent]
        has_same_images = self._get_image_spaces(first_spec.images) == self._get_image_spaces(
            spec.images
        )
        if first_spec.sizes["mask"] != spec.sizes["mask"] or not has_same_images:
            raise ValueError(
                f"'{first_agent}' and '{agent}' differ in their images or in having an action "
                "mask, so they cannot share a policy. Make them match, or give same_policy=[]."
            )

    def _get_image_spaces(self, images: Mapping[str, str]) -> dict[str, spaces.Box]:
        return {key: self.image_spaces[joint_key] for key, joint_key in images.items()}

    def _add_columns(self, low: Array, high: Array) -> Array:
        """Append columns with these bounds, and return their indices."""
        self._bounds.append((low, high))
        self._width += len(low)
        return np.arange(self._width - len(low), self._width)

    def _add_unit_columns(self, count: int) -> Array:
        return self._add_columns(-np.ones(count), np.ones(count))

    def _make_agent_spec(
        self, columns_by_kind: Mapping[str, Any], images: dict[str, str], withheld_columns: Array
    ) -> AgentObservationSpec:
        parts = tuple(
            ObservationPart(kind, np.array(columns, np.intp))
            for kind, columns in columns_by_kind.items()
        )
        columns = np.concatenate([part.columns for part in parts])
        space: spaces.Space[Any] = spaces.Box(self.space.low[columns], self.space.high[columns])
        if images:
            space = spaces.Dict({VECTOR: space, **self._get_image_spaces(images)})
        return AgentObservationSpec(parts, columns, images, withheld_columns, space)


def _find_visible_features(
    features: Mapping[int, ObservationFeature],
    members: Sequence[str],
    visible_agents: Mapping[str, Sequence[str]],
) -> dict[str, list[int]]:
    """Return, for each agent of one policy, the columns of the features whose traces it may see.

    A feature is kept only if every member has a counterpart, or it would identify the agent.
    """
    columns_by_agent: dict[str, dict[object, int]] = {}  # keyed so that counterparts match
    for agent in members:
        ranks = {trace: rank for rank, trace in enumerate([agent, *visible_agents[agent]])}
        columns = columns_by_agent[agent] = {}
        for column, feature in features.items():
            if feature.audience is not None and agent not in feature.audience:
                continue
            if not all(trace in ranks for trace in feature.traces):
                continue
            reads_all_members = feature.audience is None and set(members) <= set(feature.traces)
            if len(members) == 1 or reads_all_members:
                columns.setdefault(column, column)
            else:
                columns.setdefault((feature.shape, *map(ranks.get, feature.traces)), column)
    common_keys = [
        key
        for key in columns_by_agent[members[0]]
        if all(key in columns for columns in columns_by_agent.values())
    ]
    return {
        agent: [columns[key] for key in common_keys] for agent, columns in columns_by_agent.items()
    }


def _compute_clock_features(horizon: int) -> Array:
    """Return, for each step, the elapsed fraction of the horizon and a sinusoidal encoding."""
    steps = np.arange(horizon + 1)[:, None]
    phases = 2 * np.pi * steps / CLOCK_PERIODS[2 * horizon >= CLOCK_PERIODS]
    return np.hstack([steps / horizon, np.sin(phases), np.cos(phases)], dtype=np.float32)
