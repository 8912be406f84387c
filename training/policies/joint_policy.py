"""A team's policies, which act on an env's observations without Ray."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from string import digits
from typing import Any

import numpy as np

from hyprl_envs import VECTOR, Array, BaseShield, Observation, Task
from hyprl_spec import suggest_name

from .controller import Controller
from .distributions import ActionDistribution, get_first_action
from .env_metadata import EnvMetadata, create_env_metadata
from .indices import PolicyIndices, compute_policy_indices, merge_leading_axes
from .policy import Policy
from .policy_spec import SAME_ENV_REMEDY, PolicySpec, validate_joint_observation


@dataclass(eq=False)
class JointPolicy:
    """The team that `load_team` returns. Each policy reads only its own agent's observation."""

    agents: tuple[str, ...]
    specs: dict[str, PolicySpec]  # by policy name
    sampling: bool = False  # whether it samples actions, or takes the most probable
    shield: BaseShield | None = None
    env_metadata: EnvMetadata | None = field(default=None, repr=False)  # for its controller
    _states: dict[str, Array] = field(default_factory=dict, init=False)  # by agent
    _rng: np.random.Generator = field(default_factory=np.random.default_rng, init=False)

    @classmethod
    def from_task(
        cls, task: Task, policies: Mapping[str, Policy], sampling: bool = False
    ) -> "JointPolicy":
        specs = {
            name: PolicySpec(
                policies[name],
                agents,
                ActionDistribution(task.simulator.action_spaces[agents[0]]),
                task.layout.views[agents[0]].sizes,
            )
            for name, agents in task.roles.policies.items()
        }
        shield = task.simulator.make_shield(task.agents)
        return cls(task.agents, specs, sampling, shield, create_env_metadata(task))

    @property
    def policies(self) -> dict[str, Policy]:
        return {name: spec.policy for name, spec in self.specs.items()}

    @property
    def is_recurrent(self) -> bool:
        return any(policy.state_size for policy in self.policies.values())

    def with_policies(self, policies: Mapping[str, Policy]) -> "JointPolicy":
        specs = {
            name: replace(self.specs[name], policy=policy) for name, policy in policies.items()
        }
        return replace(self, specs=self.specs | specs)

    def with_task(self, task: Task) -> "JointPolicy":
        """Return a copy with the metadata of `task`. Raises `ValueError` if it does not fit."""
        self.validate_task(task)
        specs = {}
        for name, spec in self.specs.items():
            observation_size = len(task.layout.views[spec.agents[0]].columns)
            specs[name] = replace(spec, ignored_feature_count=observation_size - spec.input_size)
        return replace(self, specs=specs, env_metadata=create_env_metadata(task))

    def reset(self, seed: int | None = None) -> None:
        """Start an episode: clear the recurrent state, and seed a team that samples."""
        self._states.clear()
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def act(self, observations: Mapping[str, Any]) -> dict[str, Any]:
        """Return the action of each given agent. A batch of observations gives a batch."""
        batches: dict[str, dict[str, Observation]] = defaultdict(dict)  # by policy and agent
        is_single = {}
        for agent, observation in observations.items():
            name = self.get_policy_name(agent)
            batch, is_single[agent] = self.specs[name].prepare_observation(agent, observation)
            batches[name][agent] = batch
        if self.shield and (missing := [agent for agent in self.agents if agent not in is_single]):
            raise ValueError(
                f"a shielded team needs every agent's observation. Also give {', '.join(missing)}."
            )
        actions: dict[str, Any] = {}
        for name, spec in self.specs.items():
            if name in batches:
                actions |= self._compute_actions(spec, batches[name])
        if self.shield:
            vectors = {
                agent: batch[VECTOR]
                for by_agent in batches.values()
                for agent, batch in by_agent.items()
            }
            actions = dict(self.shield.correct_actions(vectors, actions))
        return {
            agent: get_first_action(actions[agent]) if is_single[agent] else actions[agent]
            for agent in observations
        }

    def controller(self) -> Controller:
        """Return a controller, for deployment with no hyprl env. Each tracks its own episode."""
        if self.env_metadata is None:
            raise ValueError(
                "this run does not describe its env. Add the description with: "
                "hyprl train ENV --out DIR --resume"
            )
        return Controller(replace(self), self.env_metadata)

    def chances(self, task: Task) -> Callable[[Observation], dict[str, Array]]:
        """Return a function from joint observations to each agent's action probabilities."""
        policy_indices = self.compute_indices(task)

        def compute_probabilities(joint_observation: Observation) -> dict[str, Array]:
            validate_joint_observation(task, joint_observation)
            by_agent = {}
            for name, indices in policy_indices.items():
                spec = self.specs[name]
                observation = merge_leading_axes(indices.selector(joint_observation))
                outputs, mask, _ = spec.forward(
                    observation, np.empty((len(observation[VECTOR]), 0))
                )
                probabilities = spec.distribution.compute_probabilities(
                    outputs, mask, self.sampling
                )
                for index, agent in enumerate(indices.agents):
                    by_agent[agent] = probabilities[index :: len(indices.agents)]
            return by_agent

        return compute_probabilities

    def get_policy_name(self, agent: str) -> str:
        """A group's policy also serves any agent whose name differs from a member's in digits."""
        if agent not in self._policy_names:
            group_names = self.specs.keys() & (self.env_metadata or {}).get("groups", {}).keys()
            matches = {
                name
                for name in group_names
                if len(self.specs) == 1
                or _strip_digits(agent) in map(_strip_digits, self.specs[name].agents)
            }
            if len(matches) != 1:
                raise ValueError(
                    f"the team has no agent '{agent}'. {suggest_name(agent, self.agents)}"
                )
            self._policy_names[agent] = matches.pop()
        return self._policy_names[agent]

    def validate_task(self, task: Task) -> None:
        """Raise `ValueError` unless the policies fit `task`. A group may have another size."""
        if task.roles.policies.keys() != self.specs.keys():
            raise ValueError(
                f"the team has policies for {', '.join(self.specs)}, not for "
                f"{', '.join(task.roles.policies)}. {SAME_ENV_REMEDY}"
            )
        for name, agents in task.roles.policies.items():
            self.specs[name].validate_task(name, task, agents[0])

    def validate_opponents(self, task: Task) -> None:
        """Raise `ValueError` if `task` gives a policy another side than it was trained for."""
        if self.env_metadata is None:
            return
        trained_opponents = {str(name) for name in np.ravel(self.env_metadata["opponents"])}
        for group, members in self.env_metadata["groups"].items():
            if group in trained_opponents:
                trained_opponents.update(members)
        for name, agents in task.roles.policies.items():
            was_opponent = self.specs[name].agents[0] in trained_opponents
            if was_opponent != (agents[0] in task.roles.opponents):
                role = "an opponent" if was_opponent else "a teammate"
                raise ValueError(
                    f"'{name}' was trained as {role}, and opponents={task.opponents!r} would "
                    "only relabel it. Train with that option, or for the worst case use "
                    f"`hyprl verify --against {name}`."
                )

    def compute_indices(self, task: Task) -> dict[str, PolicyIndices]:
        self.validate_task(task)
        input_sizes = {name: spec.input_size for name, spec in self.specs.items()}
        return compute_policy_indices(task, input_sizes)

    @cached_property
    def _policy_names(self) -> dict[str, str]:
        return {agent: name for name, spec in self.specs.items() for agent in spec.agents}

    def _compute_actions(
        self, spec: PolicySpec, batches: Mapping[str, Observation]
    ) -> dict[str, Any]:
        """Return the actions of all of one policy's agents, from one forward pass."""
        batch_sizes = {agent: len(batch[VECTOR]) for agent, batch in batches.items()}
        state_size = spec.policy.state_size
        states = [
            self._states.get(agent, np.zeros((size, state_size), np.float32))
            for agent, size in batch_sizes.items()
        ]
        if list(map(len, states)) != list(batch_sizes.values()):
            raise ValueError("a recurrent team needs batches of one size. Call reset() first.")
        observation = {
            name: np.concatenate([batch[name] for batch in batches.values()])
            for name in next(iter(batches.values()))
        }
        outputs, mask, next_state = spec.forward(observation, np.concatenate(states))
        rng = self._rng if self.sampling else None
        flat_actions = spec.distribution.sample_actions(outputs, mask, rng)
        actions, start = {}, 0
        for agent, size in batch_sizes.items():
            actions[agent] = spec.distribution.unflatten_actions(flat_actions[start : start + size])
            if state_size:
                self._states[agent] = next_state[start : start + size]
            start += size
        return actions


def _strip_digits(agent: object) -> str:
    return str(agent).rstrip(digits)
