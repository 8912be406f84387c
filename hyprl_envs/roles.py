"""Which trace variables share a policy, which are opponents, and which observe one another."""

from collections.abc import Sequence
from typing import Any

from hyprl_spec import Spec, find_key, suggest_name

from .simulator import Simulator

SHARING_MODES = ("skolem", "full", "none")


class Roles:
    def __init__(
        self,
        simulator: Simulator,
        spec: Spec,
        sharing: str,
        same_policy: Sequence[Sequence[str]] | None,
        opponents: Sequence[str],
    ) -> None:
        if sharing not in SHARING_MODES:
            raise ValueError(f"unknown sharing '{sharing}'. {suggest_name(sharing, SHARING_MODES)}")
        self._spec = spec
        self.opponents = self._resolve_variables("opponents", opponents)
        self.team = tuple(agent for agent in spec.variables if agent not in self.opponents)
        self._validate_opponents()
        #: Maps each policy's name to the agents that it acts for.
        self.policies = self._assign_policies(simulator, sharing, same_policy)
        has_shared_policy = len(self.policies) < len(spec.variables)
        if sharing == "full" and simulator.independent_runs and has_shared_policy:
            raise ValueError(
                "runs of one policy cannot see each other, as sharing='full' requires. "
                "Omit sharing, or give each run its own policy with same_policy=[]."
            )
        #: By agent, the other agents whose observations it receives, in the order received.
        self.visible_agents = {
            agent: self._find_visible_agents(agent, members, simulator, sharing)
            for members in self.policies.values()
            for agent in members
        }

    def _find_visible_agents(
        self, agent: str, members: tuple[str, ...], simulator: Simulator, sharing: str
    ) -> tuple[str, ...]:
        # A guarantee must hold against a fully informed opponent, so an opponent observes all.
        if sharing == "full" or (agent in self.opponents and not simulator.independent_runs):
            index = members.index(agent)
            peers = members[index + 1 :] + members[:index]
            return peers + tuple(other for other in simulator.agents if other not in members)
        if sharing == "none":
            return ()
        # A policy has one input format, so its agents observe only what all of them may.
        visible_agents = self._spec.sees(members[0])
        for member in members[1:]:
            if not visible_agents:
                break
            allowed_agents = set(self._spec.sees(member))
            visible_agents = tuple(other for other in visible_agents if other in allowed_agents)
        return visible_agents

    def _assign_policies(
        self, simulator: Simulator, sharing: str, same_policy: Sequence[Sequence[str]] | None
    ) -> dict[str, tuple[str, ...]]:
        spec = self._spec
        if same_policy is None:
            sides = (set(self.team), set(self.opponents))
            policy_groups = [
                tuple(agent for agent in group if agent in side)
                for group in self._find_default_policy_groups(simulator, sharing)
                for side in sides
            ]
        elif _is_list(same_policy) and all(map(_is_list, same_policy)):
            policy_groups = [self._resolve_variables("same_policy", names) for names in same_policy]
        else:
            raise ValueError(
                f'same_policy must be lists of variables, as in [["a", "b"]], not {same_policy!r}.'
            )
        members_by_agent: dict[str, tuple[str, ...]] = {}
        for members in policy_groups:
            if len({agent in self.opponents for agent in members}) > 1:
                raise ValueError(
                    f"same_policy joins opponents and the team in {list(members)}. "
                    "Put them in separate lists."
                )
            for agent in members:
                if members_by_agent.setdefault(agent, members) is not members:
                    raise ValueError(f"same_policy names '{agent}' in two lists. Merge the lists.")
                _validate_shared_spaces(simulator, members[0], agent)
        group_names = {members: name for name, members in spec.groups.items()}
        policies = dict.fromkeys(members_by_agent.get(agent, (agent,)) for agent in spec.variables)
        return {group_names.get(members, members[0]): members for members in policies}

    def _find_default_policy_groups(
        self, simulator: Simulator, sharing: str
    ) -> list[Sequence[str]]:
        """Return the runs, the groups, and the homogeneous agents with the same visible agents."""
        spec = self._spec
        if simulator.independent_runs:
            return [spec.variables]
        groups_by_visible_agents: dict[tuple[str, ...], list[str]] = {}
        if spec.text == simulator.formula:  # another formula may be asymmetric in these agents
            ungrouped_agents = set(simulator.homogeneous_agents).difference(*spec.groups.values())
            for agent in spec.variables:
                if agent in ungrouped_agents:
                    visible_agents = spec.sees(agent) if sharing == "skolem" else ()
                    groups_by_visible_agents.setdefault(visible_agents, []).append(agent)
        return [*spec.groups.values(), *groups_by_visible_agents.values()]

    def _resolve_variables(self, option: str, names: Sequence[str]) -> tuple[str, ...]:
        """Expand names of variables or groups into variables, in quantifier order."""
        spec = self._spec
        bound_names = dict.fromkeys([*spec.groups, *spec.variables])
        variables: set[str] = set()
        for name in names if _is_list(names) else [names]:
            key = find_key(bound_names, name) if isinstance(name, str) else None
            if key is None:
                choices = suggest_name(str(name), bound_names)
                raise ValueError(f"{option} names {name!r}, which no quantifier binds. {choices}")
            variables.update(spec.groups.get(key, [key]))
        return tuple(agent for agent in spec.variables if agent in variables)

    def _validate_opponents(self) -> None:
        for agent, quantifier in zip(self._spec.variables, self._spec.quantifiers, strict=True):
            if quantifier == "exists" and agent in self.opponents:
                raise ValueError(
                    f"opponents names '{agent}', an exists variable, which is chosen to satisfy "
                    f"the formula. Write 'forall {agent}.'"
                )
        if not self.team:
            raise ValueError("opponents names every variable. Leave one or more for the team.")


def _validate_shared_spaces(simulator: Simulator, first_agent: str, agent: str) -> None:
    action_spaces, observation_spaces = simulator.action_spaces, simulator.observation_spaces
    if (
        action_spaces[first_agent] != action_spaces[agent]
        or observation_spaces[first_agent].shape != observation_spaces[agent].shape
    ):
        raise ValueError(
            f"'{first_agent}' and '{agent}' have different spaces, so they cannot share a policy. "
            "Pad the spaces to match, or give each agent its own policy with same_policy=[]."
        )


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)
