"""Converts runs of format 2 to format 3."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from hyprl_envs.adapters import Encoder, build_space, describe_space

from ...policies.architecture import Architecture
from ...policies.env_metadata import StubEnv
from ...policies.joint_policy import JointPolicy
from ...policies.policy import MLPPolicy, Tensors
from ...task_config import EnvSource, is_built_in
from ..description import STORED_TASK_OPTIONS, Description, create_task_config
from ..files import CHECKSUM_KEY, compute_digest, compute_tensor_digests
from .format_1 import INPUT_PARTS, ORIGINAL_IDENTITY_KEY

IDENTITY_KEYS = (
    *("world", "options", "formula", "reward", "sharing", "stop"),
    *("same_policy", "opponents", "memory", "algo", "seed"),
)
UNKNOWN_FORMULA_SOURCE_KEY = "formula_source_unknown"
OBSERVED_SIGNALS_HINT = (
    "This team was given the automaton state of every signal: make its env with "
    "observed_signals=True."
)
FLAT_OBSERVATIONS_HINT = (
    "It also observed images and masks as plain numbers: if the env has any, use "
    "attach(..., flat_observations=True)."
)
# By section of a trainer's state, the new name of each key.
RENAMED_KEYS = {
    "counters": {
        "last_trial_at": "last_evaluation_step",
        "next_trial_at": "next_evaluation_step",
        "last_team_judged": "is_policy_evaluated",
    },
    "statistics": {
        "episodes": "episode_count",
        "successes": "success_count",
        "since": "satisfaction_step_sum",
        "lasted": "weighted_success_sum",
        "length": "env_steps",
        "reward": "return_sum",
        "clauses": "clause_counts",
    },
    "go_explore": {
        "repeatable": "is_deterministic",
        "elite": "best_trajectory",
        "openings": "return_trajectories",
    },
    "trajectory": {
        "earned": "episode_return",
        "haste": "earliness",
        "satisfied": "is_success",
        "draws": "actions",
    },
    "cq_agent": {"own": "local_q_values", "alone": "solo_rewards", "together": "joint_rewards"},
}


def upgrade_description(description: Description) -> Description:
    return description | {
        "format": 3,
        "observed_signals": True,
        "explicit_options": ["spec", *STORED_TASK_OPTIONS],
        UNKNOWN_FORMULA_SOURCE_KEY: True,
        "horizon": None,
        "cut_traces": ORIGINAL_IDENTITY_KEY in description,
        "recipe": None,
        "overridden_settings": [],
    }


def resolve_formula_source(
    description: Description, world: EnvSource, print_line: Callable[[str], None]
) -> Description:
    """Decide whether the run's formula was the env's own, which format 2 did not record.

    It was if the env gives the same formula under the run's options.
    """
    if not description.get(UNKNOWN_FORMULA_SOURCE_KEY):
        return description
    resolved = {
        key: value for key, value in description.items() if key != UNKNOWN_FORMULA_SOURCE_KEY
    }
    # The env's own formula may not fit the run's options, if the run replaced it.
    with suppress(ValueError):
        task = create_task_config(description, world, STORED_TASK_OPTIONS).create_task()
        with closing(task.simulator):
            if task.spec.text == description["formula"]:
                resolved["explicit_options"] = list(STORED_TASK_OPTIONS)
            elif not is_built_in(world):
                print_line(
                    "The env's formula is not the run's, which may have been given with --spec. "
                    "The run's is used."
                )
    return resolved


def infer_recipe_overrides(description: Description, policy: JointPolicy | None) -> dict[str, Any]:
    """Return the settings that a run with no stored recipe must keep: limits and architecture."""
    overrides: dict[str, Any] = dict(description.get("limits", {}))
    if description["algo"] == "cq":
        return overrides
    if policy is None:
        return overrides | dict(description.get("model_config", {}))
    # A best-response opponent has the default architecture, whatever the team has.
    opponents = set(np.ravel(description["opponents"]))
    policies = [
        spec.policy
        for name, spec in policy.specs.items()
        if opponents.isdisjoint([name, *spec.agents])
    ]
    mlps = [item for item in policies if isinstance(item, MLPPolicy)]
    if not mlps:
        return overrides | dict(policies[0].to_description().get("architecture", {}))
    # Default sizes depend on each network's input size, so one policy's are not those of all.
    if any(mlp.hidden_sizes != Architecture().get_hidden_sizes(mlp.input_size) for mlp in mlps):
        overrides["fcnet_hiddens"] = mlps[0].hidden_sizes
    return overrides | {"fcnet_activation": mlps[0].activation, "use_lstm": False}


def has_valid_checksum(
    description: Description, header: Mapping[str, Any], tensors: Tensors
) -> bool:
    identity = [description[key] for key in IDENTITY_KEYS]
    expected = compute_digest([identity, header.get("team"), compute_tensor_digests(tensors)])
    return header.get(CHECKSUM_KEY) == expected


def upgrade_team(team: Mapping[str, Any]) -> dict[str, Any]:
    env = copy.deepcopy(team["surroundings"])
    if env:
        env["relative_features"], env["hidden_signals"] = env.pop("observes_signals"), {}
        del env["same_policy"]
    policies = [_upgrade_policy_entry(entry, env) for entry in team["policies"]]
    if env:
        for entry in policies:  # the env's description omitted the dtypes of discrete actions
            _get_agent_kind(env, entry["agents"][0])["actions"] = entry["actions"]
        _sort_charsets(env, policies)
    return {
        "agents": team["agents"],
        "sampling": team["sampling"],
        "shield": team["safeguard"],
        "env": env,
        "policies": policies,
    }


def upgrade_state(state: dict[str, Any]) -> dict[str, Any]:
    upgraded: dict[str, Any] = {
        key: state[key]
        for key in ("reward_scale", "curve", "annealing", "solo_steps")
        if key in state
    }
    upgraded["counters"] = _rename_keys(state["counters"], "counters")
    selection = state["selection"]
    statistics = selection["tally"] and _rename_keys(selection["tally"], "statistics")
    if statistics and statistics["episode_count"]:  # the variance was not stored
        statistics["squared_return_sum"] = (
            statistics["return_sum"] ** 2 / statistics["episode_count"]
        )
    upgraded["selector"] = {
        "policy": selection["team"] and _upgrade_serialized_policy(selection["team"]),
        "statistics": statistics,
        "criterion": "satisfaction",
        "reference_score": selection["milestone"],
        "last_improvement_step": selection["improved_at"],
        "first_satisfied_at": selection["first_satisfied_at"],
        "past_policies": list(map(_upgrade_serialized_policy, state.get("past_opponents", []))),
    }
    if "updater" in state:
        upgraded["learner"] = state["updater"]
    if "explorer" in state:
        go_explore = upgraded["go_explore"] = _rename_keys(state["explorer"], "go_explore")
        if trajectory := go_explore["best_trajectory"]:
            go_explore["best_trajectory"] = _rename_keys(trajectory, "trajectory")
    if "agents" in state:
        agents = state["agents"].items()
        upgraded["agents"] = {name: _rename_keys(agent, "cq_agent") for name, agent in agents}
    if "rllib" in state:  # settings with no effect were accepted, and so may have been stored
        upgraded["rllib"] = state["rllib"] | {"may_have_inactive_settings": True}
    return upgraded


def _rename_keys(values: Mapping[str, Any], section: str) -> dict[str, Any]:
    return {RENAMED_KEYS[section].get(key, key): value for key, value in values.items()}


def _upgrade_serialized_policy(serialized: list[Any]) -> list[Any]:
    team, tensors = serialized
    return [upgrade_team(team), tensors]


def _upgrade_policy_entry(
    entry: Mapping[str, Any], env: Mapping[str, Any] | None
) -> dict[str, Any]:
    action_space = _read_action_space(entry["actions"])
    if env:  # it tells MultiBinary from MultiDiscrete
        kind = _get_agent_kind(env, entry["agents"][0])
        action_space = _copy_dtypes(build_space(kind["actions"]), action_space)
    policy = dict(entry["policy"])
    if "actions" in policy:
        policy["actions"] = describe_space(action_space)
    if policy.get("architecture", {}).get("fcnet_activation", "relu") is None:
        policy["architecture"] = policy["architecture"] | {"fcnet_activation": "relu"}
    hints = [OBSERVED_SIGNALS_HINT]
    if INPUT_PARTS in dict(entry["observes"]):
        hints.append(FLAT_OBSERVATIONS_HINT)
    return {
        "name": entry["name"],
        "agents": entry["agents"],
        "input_parts": entry["observes"],
        "ignored_feature_count": entry["unread"],
        "input_lookups": [],
        "mismatch_hint": " ".join(hints),
        "actions": describe_space(action_space),
        "action_ranges": list(_iterate_action_ranges(action_space)),
        "policy": policy,
    }


def _get_agent_kind(env: Mapping[str, Any], agent: str) -> dict[str, Any]:
    """Return the description of the agent's spaces, which other agents may share."""
    kind: dict[str, Any] = env["kinds"][dict(env["agents"])[agent]["kind"]]
    return kind


def _read_action_space(description: Mapping[str, Any]) -> spaces.Space[Any]:
    parts = list(map(_read_action_space, description.get("parts", ())))
    match description["space"]:
        case "Discrete":
            return spaces.Discrete(description["n"], start=description["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(
                description["n"], description["dtype"], start=description["start"]
            )
        case "Tuple":
            return spaces.Tuple(parts)
        case "Dict":
            return spaces.Dict(list(zip(description["keys"], parts, strict=True)))
    low, high = (np.array(description[key], description["dtype"]) for key in ("low", "high"))
    return spaces.Box(low, high, dtype=description["dtype"])


def _copy_dtypes(space: Any, typed_space: Any) -> spaces.Space[Any]:
    """Return `space` with each MultiDiscrete replaced by its counterpart, which has the dtype."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _copy_dtypes(space[key], typed_space[key])) for key in space])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_copy_dtypes, space, typed_space))
    return typed_space if isinstance(space, spaces.MultiDiscrete) else space  # type: ignore[no-any-return]


def _iterate_action_ranges(space: spaces.Space[Any]) -> Iterator[list[Any]]:
    """Flat actions were scaled to any finite bounds, and otherwise used as they are."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for subspace in space.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _iterate_action_ranges(subspace)
    elif isinstance(space, spaces.Box):
        is_bounded = np.isfinite(space.low) & np.isfinite(space.high)
        yield [
            np.where(is_bounded, space.low, -1).tolist(),
            np.where(is_bounded, space.high, 1).tolist(),
        ]


def _sort_charsets(env: dict[str, Any], policies: list[dict[str, Any]]) -> None:
    """`Text` was encoded in the order of a set. Add lookups from the sorted order to that one."""
    observations = [kind["observes"] for kind in env["kinds"]]
    if not any(Encoder(observation).get_text_columns() for observation in observations):
        return
    stub_env = StubEnv(env, {})
    task = stub_env.create_task({entry["name"]: entry["agents"] for entry in policies})
    for entry in policies:
        offset, agent = 0, entry["agents"][0]
        for owner in (agent, *task.roles.visible_agents[agent]):
            for columns, charset in stub_env.encoders[owner].get_text_columns():
                table = [*map(charset.index, sorted(charset)), len(charset)]  # and the padding
                entry["input_lookups"].append(
                    [offset + columns.start, offset + columns.stop, table]
                )
            offset += stub_env.observation_spaces[owner].shape[0]
    for observation in observations:
        observation["observation"] = describe_space(build_space(observation["observation"]))


def upgrade_study_design(design: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of a `study.json`, with the keys that format 3 writes."""
    design = copy.deepcopy(design)
    if "noise" in design:
        design["random_action_probability"] = design.pop("noise")
    for method in design.get("methods", ()):
        if architecture := method["settings"].pop("architecture", None):
            method["settings"] |= {
                key: architecture[key] for key in ("fcnet_hiddens", "fcnet_activation")
            }
    return design
