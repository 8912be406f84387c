"""The arguments of `attach`, and the mapping from trace variables to an env's agents."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hyprl_spec import Spec, SpecError, find_key, suggest_name

from ...options import validate_integer

MAX_WORKERS = 256  # each is a process, with the env's imports

AgentName = Hashable  # an env's own name for an agent
SignalReader = Callable[[Any, Any, Any, dict[str, Any]], Mapping[str, Any]]
FixedPolicy = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Attachment:
    """A third-party env, with the arguments of `attach` that are not task options."""

    env: Any
    horizon: int | None = None
    signals: SignalReader | None = None
    agents: Mapping[str, Any] = field(default_factory=dict)
    others: FixedPolicy | None = None
    reset_options: Mapping[str, Any] | None = None
    flat_observations: bool = False
    workers: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.agents, Mapping):
            raise ValueError(
                f"agents= must be a dict, as in {{'a': 'agent_0'}} or {{'robots': ['agent_0', "
                f"'agent_1']}}, not {self.agents!r:.60}."
            )
        for name, function in (("signals", self.signals), ("others", self.others)):
            if function is not None and not callable(function):
                raise ValueError(f"{name}= must be a function, not {function!r:.60}.")
        if self.workers is not None:
            validate_integer("workers", self.workers, 0, MAX_WORKERS)
        if self.reset_options is not None and not isinstance(self.reset_options, Mapping):
            raise ValueError(f"reset_options must be a dict, not {self.reset_options!r:.60}.")
        if not isinstance(self.flat_observations, bool):
            raise ValueError(
                f"flat_observations must be true or false, not {self.flat_observations!r}."
            )

    @property
    def groups(self) -> dict[str, dict[str, AgentName]]:
        """For each group, the env's name for each member, by its trace variable."""
        return {
            group: {
                _make_variable_name(group, index, name): name for index, name in enumerate(names)
            }
            for group, names in self.agents.items()
            if isinstance(names, Sequence) and not isinstance(names, str)
        }

    def match_agents(self, spec: Spec, env_names: Sequence[AgentName]) -> dict[str, AgentName]:
        """Return the env's name for each trace variable, given the names of all its agents."""
        groups = self.groups
        bound_names = dict.fromkeys([*spec.groups, *spec.variables])
        names_in_env = dict.fromkeys(env_names)
        explicit_names: dict[str, AgentName] = {}
        for key, name in self.agents.items():
            if (variable := find_key(bound_names, str(key))) is None:
                choices = suggest_name(str(key), bound_names)
                raise ValueError(f"agents= names '{key}', which no quantifier binds. {choices}")
            if key not in groups:
                explicit_names[variable] = name
        for members in groups.values():
            explicit_names |= members
        # Agents with integer names are assigned to the other variables in quantifier order.
        free_indices = (
            name
            for name in env_names
            if isinstance(name, int) and name not in explicit_names.values()
        )
        names: dict[str, AgentName] = {}
        for variable in spec.variables:
            if variable in explicit_names:
                name = explicit_names[variable]
            else:
                name = next(free_indices, variable)
            if isinstance(name, str):
                name = find_key(names_in_env, name) or name
            if name not in env_names:
                choices = suggest_name(str(name), list(map(str, env_names)))
                raise SpecError(
                    f"the env has no agent {name!r}. {choices} "
                    f"Where names differ, give agents={{'{variable}': ...}}, with a list for a "
                    "group.",
                    spec.get_binding_span(variable),
                )
            if name in names.values():
                raise ValueError(
                    f"agents= gives {name!r} to two trace variables. Give each its own."
                )
            names[variable] = name
        unmatched_names = [str(name) for name in env_names if name not in names.values()]
        if unmatched_names and not self.others:
            raise ValueError(
                f"the formula does not name {', '.join(unmatched_names)}. "
                "Give others=lambda agent, observation: action, a fixed policy for them."
            )
        return names


def _make_variable_name(group: str, index: int, name: AgentName) -> str:
    return name if isinstance(name, str) and name.isidentifier() else f"{group}_{index}"
