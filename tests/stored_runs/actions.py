"""Records the actions of a stored team, in its hyprl env and through its controller."""

import json

import hyprl_envs
from hyprl_training import load_team
from hyprl_training.runs.storage import read_description

from . import sliders

SEEDS = range(3)


def record_actions(directory):
    """Return the contents of `actions.json`, for a built-in world or for `sliders`."""
    description, team = read_description(directory), load_team(directory)
    options = description["options"]
    if description["world"] == "sliders:make_env":
        env = hyprl_envs.attach(
            sliders.Slider(**options),
            sliders.FORMULA,
            horizon=sliders.HORIZON,
            stop="horizon",
            observed_signals=description["observed_signals"],
        )
        actions = {
            "act": _run_team(team, env),
            "controller": _run_controller(team.controller(), sliders.Slider(**options)),
        }
    else:
        roles = {key: description[key] for key in ("sharing", "opponents")}
        env = hyprl_envs.parallel_env(description["world"], **options, **roles)
        actions = {
            "act": _run_team(team, env),
            "controller": _run_controller_in_world(team.controller(), env),
        }
    return json.loads(json.dumps(actions, default=lambda array: array.tolist()))


def _run_team(team, env):
    actions = []
    for seed in SEEDS:
        observations, _ = env.reset(seed=seed)
        team.reset(seed)
        while env.agents:
            actions.append(team.act(observations))
            observations = env.step(actions[-1])[0]
    return actions


def _run_controller(controller, slider):
    actions = []
    for seed in SEEDS:
        observation, info = slider.reset(seed=seed)
        controller.reset(seed)
        for _ in range(sliders.HORIZON):
            actions.append(controller.act(observation, info))
            observation, *_, info = slider.step(actions[-1])
    return actions


def _run_controller_in_world(controller, env):
    actions = []
    for seed in SEEDS:
        _, infos = env.reset(seed=seed)
        controller.reset(seed)
        while env.agents:
            batches = env.episode.snapshot.observations
            observations = {agent: batch[0] for agent, batch in batches.items()}
            signals = {agent: info["signals"] | info for agent, info in infos.items()}
            actions.append(controller.act(observations, signals))
            infos = env.step(actions[-1])[4]
    return actions
