"""What a stored team records of its task: enough to compute observations without the env."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hyprl_envs import SignalsByActor, Simulator, Task, TimeStep, VectorEnv
from hyprl_envs.adapters import (
    Encoded,
    Encoder,
    build_space,
    describe_observation,
    describe_space,
)
from hyprl_spec import outline

EnvMetadata = Mapping[str, Any]  # JSON

STORED_TASK_OPTIONS = ("sharing", "opponents", "memory")


def create_env_metadata(task: Task) -> EnvMetadata:
    simulator, example = task.simulator, task.simulator.get_example_time_step()
    raw_observations = simulator.get_observation_descriptions()
    env_names = simulator.get_env_agent_names()
    formula_signals = {(signal.trace.name, signal.name) for signal in task.spec.signals}
    kind_indices: dict[str, int] = {}  # agents with the same spaces share one description
    agents = []
    for agent in simulator.agents:
        action_space = simulator.action_spaces[agent]
        if raw_observations:
            observation = raw_observations[agent]
        else:
            space, has_mask = simulator.observation_spaces[agent], agent in example.masks
            observation = describe_observation(space, action_space, has_mask, flat=False)
        kind = json.dumps({"observes": observation, "actions": describe_space(action_space)})
        env_name = env_names.get(agent, agent)
        description = {
            "kind": kind_indices.setdefault(kind, len(kind_indices)),
            "env_name": env_name if isinstance(env_name, str | int) else str(env_name),
            "signals": {
                name: values[0].tolist()
                for name, values in example.signals.get(agent, {}).items()
                if (agent, name) in formula_signals
            },
        }
        agents.append([agent, description])
    return {
        "formula": task.spec.text,
        "groups": {name: list(members) for name, members in task.spec.groups.items()},
        "horizon": task.horizon,
        **{option: getattr(task, option) for option in STORED_TASK_OPTIONS},
        "independent_runs": simulator.independent_runs,
        "relative_features": simulator.has_relative_features,
        "hidden_signals": {
            actor: sorted(map(list, pairs)) for actor, pairs in task.layout.hidden_signals.items()
        },
        "kinds": list(map(json.loads, kind_indices)),
        "agents": agents,
    }


class StubEnv(Simulator):
    """The spaces and signals of a stored team's env. It cannot be stepped."""

    def __init__(self, metadata: EnvMetadata, new_members: Mapping[str, Sequence[str]]) -> None:
        """`new_members` lists further members of groups."""
        self._metadata, self._descriptions = metadata, dict(metadata["agents"])
        self._hidden_signals = dict(metadata["hidden_signals"])
        self.groups = {
            group: (*members, *new_members.get(group, ()))
            for group, members in metadata["groups"].items()
        }
        for group, members in new_members.items():
            for member in members:
                self._add_agent_like(member, self.groups[group][0])
        self.agents, self.horizon = tuple(self._descriptions), metadata["horizon"]
        self.independent_runs = metadata["independent_runs"]
        encoders = [Encoder(kind["observes"]) for kind in metadata["kinds"]]
        action_spaces = [build_space(kind["actions"]) for kind in metadata["kinds"]]
        examples = list(map(_sample_observation, encoders))
        kinds = {agent: description["kind"] for agent, description in self._descriptions.items()}
        self.encoders = {agent: encoders[kind] for agent, kind in kinds.items()}
        self.observation_spaces = {agent: encoders[kind].space for agent, kind in kinds.items()}
        self.action_spaces = {agent: action_spaces[kind] for agent, kind in kinds.items()}
        self._example_observations = {agent: examples[kind] for agent, kind in kinds.items()}

    @property
    def has_relative_features(self) -> bool:
        return bool(self._metadata["relative_features"])

    def create_task(self, agents_by_policy: Mapping[str, Sequence[str]]) -> Task:
        """Create the task in which these agents share policies. A group's includes new members."""
        options = {option: self._metadata[option] for option in STORED_TASK_OPTIONS}
        options["same_policy"] = [
            list(self.groups.get(name, agents)) for name, agents in agents_by_policy.items()
        ]
        return Task(self, outline(self._metadata["formula"]), "sparse", stop="horizon", **options)

    def find_observed_signals(
        self, observers: Mapping[str, Sequence[str]], signals: SignalsByActor
    ) -> SignalsByActor:
        return {
            actor: pairs.difference(map(tuple, self._hidden_signals.get(actor, [])))
            for actor, pairs in signals.items()
        }

    def get_env_agent_names(self) -> dict[str, Any]:
        return {agent: description["env_name"] for agent, description in self._descriptions.items()}

    def get_example_time_step(self) -> TimeStep:
        time_step = TimeStep({}, {})
        for agent, description in self._descriptions.items():
            signals = description["signals"]
            time_step.signals[agent] = {name: np.array([value]) for name, value in signals.items()}
            set_observation(time_step, agent, self._example_observations[agent])
        return time_step

    def batch(self, size: int, rng: np.random.Generator, reward: str | None = None) -> VectorEnv:
        raise TypeError("a stored team's env metadata cannot be stepped.")

    def _add_agent_like(self, agent: str, template: str) -> None:
        self._descriptions[agent] = {**self._descriptions[template], "env_name": agent}
        self._hidden_signals[agent] = [
            [agent if owner == template else owner, signal]
            for owner, signal in self._hidden_signals.get(template, [])
        ]


def set_observation(time_step: TimeStep, agent: str, observation: Encoded) -> None:
    time_step.observations[agent] = observation.vector
    if observation.images:
        time_step.images[agent] = observation.images
    if observation.mask is not None:
        time_step.masks[agent] = observation.mask


def _sample_observation(encoder: Encoder) -> Encoded:
    return encoder.encode(build_space(encoder.description["observation"]).sample())
