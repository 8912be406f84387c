"""The examples on third-party envs run, and their signals agree with the envs."""

import runpy

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from hyprl_envs import attach
from hyprl_training.algorithms.ppo import PPOTrainer
from hyprl_training.recipe import select_default_recipe
from hyprl_training.task_config import TaskConfig

from ..envs.rollouts import get_last_info, run_plan
from ..processes import EXAMPLES

LEFT, DOWN, RIGHT, UP = range(4)  # on FrozenLake
PACKAGES_AND_HORIZONS = {
    "foraging": ("lbforaging", 50),
    "warehouse": ("rware", 500),
    "tictactoe": ("pygame", 9),
    "pursuit_images": ("pymunk", 50),
    "vmas_navigation": ("vmas", 100),
    "spread_group": ("mpe2", 25),
    "tag": ("mpe2", 25),
    "opacity": ("gymnasium", 20),
}


def load_example(name):
    pytest.importorskip(PACKAGES_AND_HORIZONS[name][0])
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.parametrize("name", PACKAGES_AND_HORIZONS)
def test_example_is_parallel_env(name):
    env = load_example(name)["make_env"]()
    assert env.task.horizon == PACKAGES_AND_HORIZONS[name][1]
    parallel_api_test(env, num_cycles=30)
    observations, _ = env.reset(seed=0)
    assert all(observations[agent] in env.observation_space(agent) for agent in observations)


@pytest.mark.parametrize("name", PACKAGES_AND_HORIZONS)
def test_example_trains_and_policy_acts(name):
    make_env = load_example(name)["make_env"]
    env = make_env()
    task = TaskConfig(make_env, {"workers": 0}).create_task()
    recipe = select_default_recipe(task, "ppo", {"max_env_steps": 1500})
    trainer = PPOTrainer.create_local(task, recipe)
    while not trainer.finished:
        trainer.run_iteration()
    policy, (observations, infos) = trainer.best_policy, env.reset(seed=0)
    while env.agents:
        actions = policy.act(observations)
        for agent, info in infos.items():
            assert "action_mask" not in info or info["action_mask"][actions[agent]]
        observations, *_, infos = env.step(actions)
    assert all("is_success" in info for info in infos.values())


def test_foraging_verdict_matches_env_reward():
    env, outcomes = load_example("foraging")["make_env"](fair=True), set()
    for seed in range(150):
        rng = np.random.default_rng(seed)
        plan = [dict(zip("ab", pair, strict=True)) for pair in rng.integers(1, 6, (50, 2))]
        steps = run_plan(env, plan, seed)
        env_return = sum(info["env_reward"] for step in steps for info in step[4].values())
        eaten = get_last_info(steps)["clauses"]["F(left[a] < 1)"]
        outcomes.add(eaten)
        assert eaten == (env_return == pytest.approx(1))
    assert outcomes == {False, True}


def test_opacity_requires_waiting():
    env = load_example("opacity")["make_env"]()
    route = [RIGHT] * 3 + [DOWN] * 3
    assert get_last_info(run_plan(env, [{"a": move, "b": move} for move in route]))["is_success"]
    assert not get_last_info(run_plan(env, [{"a": move, "b": DOWN} for move in route]))[
        "is_success"
    ]
    assert len((EXAMPLES / "opacity.py").read_text().splitlines()) <= 20


def test_scripted_chaser_catches_idle_runner():
    class IdlePolicy:
        def reset(self, seed):
            pass

        def act(self, observations):
            return {"runner": 0}

    assert load_example("tag")["share_uncaught"](IdlePolicy(), episodes=20) < 0.5


@pytest.mark.parametrize("size", [3, 10])
def test_vmas_vector_env_freezes_and_resets_sub_envs(size):
    make_env = load_example("vmas_navigation")["make_env"]
    task = TaskConfig(make_env, {"robots": 1, "num_envs": 4}).create_task()
    vector_env = task.simulator.batch(size, np.random.default_rng(0), "env")
    start = previous = vector_env.read()
    assert len(np.unique(start.observations["agent_0"], axis=0)) == size
    for _ in range(90):
        forces = np.clip(-2 * previous.signals["agent_0"]["to_goal"], -1, 1).astype(np.float32)
        rewards, current = vector_env.step({"agent_0": forces}), vector_env.read()
        moved = (current.observations["agent_0"] != previous.observations["agent_0"]).any(axis=1)
        assert moved.tolist() == (~previous.terminated).tolist()
        assert not rewards[previous.terminated].any()
        previous = current
    assert previous.terminated.all()
    vector_env.select_envs(np.array([2, 0]))
    vector_env.reset(np.array([1]))
    assert vector_env.read().terminated.tolist() == [True, False]
    assert np.array_equal(
        vector_env.read().observations["agent_0"][0], previous.observations["agent_0"][2]
    )
    vector_env.close()
    restarted = task.simulator.batch(size, np.random.default_rng(0)).read()
    assert np.array_equal(restarted.observations["agent_0"], start.observations["agent_0"])


@pytest.mark.parametrize(
    "options",
    [
        {"continuous_actions": False, "dict_spaces": True},
        {"continuous_actions": False, "multidiscrete_actions": True, "terminated_truncated": True},
    ],
)
def test_vmas_space_and_done_options(options):
    def make_env():
        vmas = pytest.importorskip("vmas")
        return vmas.make_env("navigation", 3, max_steps=4, n_agents=2, **options)

    formula = "forall agent_0. forall agent_1. G(agent_collisions[agent_0] > -9)"
    env = attach(make_env(), formula)
    plan = [{agent: env.action_space(agent).sample() for agent in env.possible_agents}] * 9
    assert len(run_plan(env, plan)) == 4
    with pytest.raises(ValueError, match="one row for each of its 3 sub-envs"):
        attach(make_env(), formula, signals=lambda *_: {"agent_collisions": 0.0})
