"""Converts between RLlib's `policies` and `policy_mapping_fn`, and a task's `same_policy`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.policy.policy import PolicySpec

from hyprl_envs import Task

from ..task_config import TaskConfig

MAPPING_CALL_COUNT = 32  # for each agent, to detect a user's function that is random


class DerivedPolicies(frozenset[str]):
    """`policies` that the user did not list, and that follow `policy_mapping_fn`."""


@dataclass(frozen=True)
class PolicyMapping:
    """The `policy_mapping_fn` of a task's roles. It is derived again if the options change."""

    policy_names: Mapping[str, str]  # by agent

    @classmethod
    def from_task(cls, task: Task) -> "PolicyMapping":
        return cls(
            {agent: name for name, agents in task.roles.policies.items() for agent in agents}
        )

    def __call__(self, agent: str, *_: Any, **__: Any) -> str:
        return self.policy_names[agent]


def create_mapped_task(config: AlgorithmConfig) -> tuple[TaskConfig, Task, dict[str, str]]:
    """Return a task with the config's parameter sharing, and each policy's module id."""
    task_config = TaskConfig.from_env_config(config.env_config)
    task = task_config.create_task()
    if isinstance(config.policy_mapping_fn, PolicyMapping):
        module_ids = PolicyMapping.from_task(task).policy_names
    else:
        module_ids = _call_mapping_function(config, task.agents)
    agents_by_module: dict[str, list[str]] = {}
    for agent in task.agents:
        agents_by_module.setdefault(module_ids[agent], []).append(agent)
    _validate_policies(config, list(agents_by_module))

    if set(map(tuple, agents_by_module.values())) != set(task.roles.policies.values()):
        if task.same_policy is not None:
            raise ValueError("policy_mapping_fn and same_policy disagree. Give only one of them.")
        same_policy = [agents for agents in agents_by_module.values() if len(agents) > 1]
        task_config = task_config.with_options({"same_policy": same_policy})
        task.simulator.close()
        task = task_config.create_task()
    return (
        task_config,
        task,
        {name: module_ids[agents[0]] for name, agents in task.roles.policies.items()},
    )


def _call_mapping_function(config: AlgorithmConfig, agents: tuple[str, ...]) -> dict[str, str]:
    rule = "policy_mapping_fn must give each agent the same policy in every episode"
    mapping_function: Any = config.policy_mapping_fn
    module_ids = {}
    for agent in agents:
        try:
            results = {mapping_function(agent, None) for _ in range(MAPPING_CALL_COUNT)}
        except Exception as error:
            raise ValueError(f"{rule}. Given no episode, it raised {error!r}.") from error
        if len(results) > 1:
            raise ValueError(f"{rule}. It gave '{agent}' each of {sorted(results)}.")
        module_ids[agent] = results.pop()
    return module_ids


def _validate_policies(config: AlgorithmConfig, module_ids: list[str]) -> None:
    policies = config.policies
    if isinstance(policies, dict) and any(map(_has_settings, policies.values())):
        raise ValueError(
            "policies takes names only: spaces come from the env, and modules from rl_module_spec."
        )
    if not isinstance(policies, DerivedPolicies) and set(policies) != set(module_ids):
        raise ValueError(
            f"policies names {sorted(policies)}, and policy_mapping_fn maps the agents to "
            f"{sorted(module_ids)}. Make them agree."
        )


def _has_settings(policy: Any) -> bool:
    values = vars(policy).values() if isinstance(policy, PolicySpec) else policy or ()
    return any(value is not None and value != {} for value in values)
