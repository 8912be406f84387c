"""A joint policy as JSON and named tensors, and back. Neither refers to code."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hyprl_envs import SHIELD_CLASSES, Array
from hyprl_envs.adapters import build_space, describe_space

from .distributions import ActionDistribution
from .joint_policy import JointPolicy
from .policy import MLPPolicy, Policy, TabularPolicy, Tensors
from .policy_spec import InputLookup, PolicySpec

# Creates the policy of a user's own module, whose class only the user may supply.
ModuleLoader = Callable[[Mapping[str, Any], Tensors], Policy]


class SerializedPolicy(NamedTuple):
    description: dict[str, Any]
    tensors: Tensors


def serialize_policy(policy: JointPolicy) -> SerializedPolicy:
    description = {
        "agents": list(policy.agents),
        "sampling": policy.sampling,
        "shield": policy.shield.kind if policy.shield else None,
        "env": policy.env_metadata,
        "policies": [_describe_spec(name, spec) for name, spec in policy.specs.items()],
    }
    tensors = policy.shield.to_tensors() if policy.shield else {}
    for name, spec in policy.specs.items():
        tensors |= {f"{name}/{key}": values for key, values in spec.policy.to_tensors().items()}
    return SerializedPolicy(description, tensors)


def deserialize_policy(
    description: Mapping[str, Any],
    tensors: Mapping[str, Array],
    load_module: ModuleLoader | None = None,
) -> JointPolicy:
    specs = {}
    for entry in description["policies"]:
        policy_tensors = select_tensors(tensors, entry["name"])
        specs[entry["name"]] = PolicySpec(
            _create_policy(entry["policy"], policy_tensors, load_module),
            tuple(entry["agents"]),
            ActionDistribution(build_space(entry["actions"]), entry["action_ranges"]),
            dict(entry["input_parts"]),
            entry["ignored_feature_count"],
            [InputLookup(*lookup) for lookup in entry["input_lookups"]],
            entry["mismatch_hint"],
        )
    agents, shield_kind = tuple(description["agents"]), description["shield"]
    shield = SHIELD_CLASSES[shield_kind].from_tensors(tensors, agents) if shield_kind else None
    return JointPolicy(agents, specs, description["sampling"], shield, description["env"])


def select_tensors(tensors: Mapping[str, Array], policy_name: str) -> Tensors:
    """Return one policy's tensors, without its name in their keys."""
    prefix = f"{policy_name}/"
    return {
        key.removeprefix(prefix): values
        for key, values in tensors.items()
        if key.startswith(prefix)
    }


def _describe_spec(name: str, spec: PolicySpec) -> dict[str, Any]:
    return {
        "name": name,
        "agents": list(spec.agents),
        "input_parts": [list(part) for part in spec.input_parts.items()],
        "ignored_feature_count": spec.ignored_feature_count,
        "input_lookups": [list(lookup) for lookup in spec.input_lookups],
        "mismatch_hint": spec.mismatch_hint,
        "actions": describe_space(spec.distribution.space),
        "action_ranges": [bounds.tolist() for bounds in spec.distribution.action_ranges],
        "policy": spec.policy.to_description(),
    }


def _create_policy(
    description: Mapping[str, Any], tensors: Tensors, load_module: ModuleLoader | None
) -> Policy:
    match description["kind"]:
        case "mlp":
            return MLPPolicy.from_tensors(tensors, description["activation"])
        case "table":
            return TabularPolicy.from_tensors(tensors)
        case "network":
            # Imported here, since the other kinds do not need torch.
            from .actor import TorchPolicy, load_weights
            from .networks import Network

            network = Network.from_description(description)
            load_weights(network, tensors)
            return TorchPolicy(network)
    if load_module is None:
        raise ValueError(
            f"this team is made of the module {description.get('class')!r}. Code is never run "
            "because a run names it: give its class, as module_class= or --module MODULE:CLASS."
        )
    return load_module(description, tensors)
