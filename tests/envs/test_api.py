"""The PettingZoo API of every built-in world."""

import pickle

import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo import test as conformance
from pettingzoo.test.state_test import test_parallel_env as check_parallel_state

from hyprl_envs import WORLDS, aec_env, parallel_env

from .rollouts import DOWN, RIGHT, STAY, get_last_info, run_plan, sample_plan

ENV_CONFIGS = [
    *((name, {}) for name in WORLDS),
    ("wildfire", {"size": 6, "slip": 0.2, "reward": "r1", "sharing": "none"}),
    ("wildfire", {"fires": [[1, 1]], "victims": [[2, 1]], "reward": "robustness"}),
    ("navigation", {"map": "warehouse", "agents": 8, "slip": 0.1, "stop": "horizon"}),
    ("navigation", {"map": "ring", "agents": 3, "reward": "shielding", "shield": True}),
    ("navigation", {"map": "corridor", "reward": "hand", "sharing": "full"}),
    ("navigation", {"starts": "random", "goals": "random", "agents": 4, "reward": "shielding"}),
    ("treasure", {"reward": "hand", "slip": 0.3}),
    ("pcp", {"dominoes": 7, "reward": "hand"}),
    ("fairness", {"quota": 5, "reward": "hand", "horizon": 20}),
    ("rendezvous", {"reward": "sparse", "slip": 0.1}),
    ("crowd", {"agents": 5, "map": "warehouse", "collisions": "forbid", "view": 1, "slip": 0.1}),
    ("crowd", {"agents": 3, "sharing": "full", "horizon": 20}),
    ("memory", {"doors": 2, "delay": 12, "sharing": "none"}),
    ("maze", {"property": "robustness", "slip": 0.1}),
    ("maze", {"property": "noninterference", "same_policy": []}),
    ("pursuit", {"map": "guarded", "slip": 0.1, "opponents": ["chaser"]}),
]
parametrize_envs = pytest.mark.parametrize(("name", "options"), ENV_CONFIGS)


@parametrize_envs
@pytest.mark.filterwarnings("error")
def test_pettingzoo_conformance_without_warnings(name, options):
    def make_env(**extra_options):
        return parallel_env(name, **options, **extra_options)

    conformance.parallel_api_test(make_env(), num_cycles=120)
    conformance.parallel_seed_test(make_env, num_cycles=40)
    conformance.state_test(aec_env(name, **options), make_env())
    check_parallel_state(make_env())


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.filterwarnings("error::UserWarning")
def test_render_modes(name, monkeypatch):
    monkeypatch.setattr("hyprl_envs.rendering.Viewer.FPS", 0)
    conformance.render_test(lambda render_mode: aec_env(name, render_mode=render_mode))
    env = parallel_env(name, render_mode="ansi")
    env.reset(seed=0)
    assert all(clause in env.render() for clause in env.task.spec.clauses)


@parametrize_envs
def test_pickled_env_steps_identically_within_observation_space(name, options):
    env = parallel_env(name, **options)
    env.reset(seed=3)
    restored_env = pickle.loads(pickle.dumps(env))
    for actions in sample_plan(env, 30):
        if env.agents:
            step = env.step(actions)
            assert data_equivalence(step, restored_env.step(actions), exact=True)
            for agent, observation in step[0].items():
                assert observation in env.observation_space(agent)


@pytest.mark.parametrize(
    ("name", "options"), [(name, options) for name, options in ENV_CONFIGS if "slip" not in options]
)
def test_batched_and_single_stepping_agree_exactly(name, options):
    env = parallel_env(name, **options | {"stop": "horizon", "horizon": 10})
    task, plans = env.task, [sample_plan(env, 10, seed) for seed in range(130)]
    rng = np.random.default_rng(0)
    episodes, batched = task.make_vector_env(1, rng), []
    episodes.select_envs(np.zeros(len(plans), int))
    for actions_by_env in zip(*plans, strict=True):
        batch_rewards = episodes.step(
            {
                agent: np.array([actions[agent] for actions in actions_by_env])
                for agent in task.agents
            }
        )
        batched.append((episodes.observation["vector"], batch_rewards))
    for env_index in (0, 1, 129):
        for (observations, rewards, *_), (batch_observations, batch_rewards) in zip(
            run_plan(env, plans[env_index]), batched, strict=True
        ):
            assert set(rewards.values()) == set(batch_rewards[env_index])
            for agent, view in task.layout.views.items():
                expected = batch_observations[env_index, view.columns]
                assert np.array_equal(observations[agent], expected)


def test_slip_is_seeded_and_independent_across_envs():
    env = parallel_env("wildfire", size=9, slip=0.5, stop="horizon")
    plan = sample_plan(env, 30)
    assert data_equivalence(run_plan(env, plan, 1), run_plan(env, plan, 1), exact=True)
    assert not data_equivalence(run_plan(env, plan, 1), run_plan(env, plan, 2))

    world = env.task.simulator
    world.starts = np.full(2, 40)
    batch = world.batch(20_000, np.random.default_rng(0))
    batch.step(dict.fromkeys(world.agents, np.zeros(20_000, int)))
    cells = batch.read().state["cell"]
    frequencies = [(cells == cell).mean() for cell in (40, 31, 49, 39, 41)]
    assert frequencies == pytest.approx([0.6, 0.1, 0.1, 0.1, 0.1], abs=0.01)
    assert (cells != 40).all(axis=1).mean() == pytest.approx(0.16, abs=0.01)


@pytest.mark.parametrize("world", WORLDS.values())
def test_ids_are_registered(world):
    for kind in ("parallel", "aec"):
        env = pettingzoo.make(kind, f"hyprl/{world.__name__}-v0", horizon=7)
        assert env.unwrapped.task.simulator.horizon == 7


@pytest.mark.parametrize(
    ("name", "options", "observer", "hidden_agent"),
    [
        ("wildfire", {}, "ff", "med"),
        ("wildfire", {"sharing": "none"}, "med", "ff"),
        ("navigation", {"agents": 3}, "a2", "a1"),
        ("navigation", {"agents": 3}, "a1", "a3"),
        ("treasure", {}, "collector", "driver"),
        ("pcp", {}, "prefix", "solver"),
    ],
)
def test_observation_is_independent_of_unobserved_trace(name, options, observer, hidden_agent):
    env = parallel_env(name, stop="horizon", **options)
    plan = sample_plan(env, env.task.simulator.horizon)

    def serialize_observations(agent, plan):
        return b"".join(step[0][agent].tobytes() for step in run_plan(env, plan))

    for seed in range(1, 6):
        other_plan = sample_plan(env, len(plan), seed)
        modified_plan = [
            actions | {hidden_agent: other_actions[hidden_agent]}
            for actions, other_actions in zip(plan, other_plan, strict=True)
        ]
        assert serialize_observations(observer, modified_plan) == serialize_observations(
            observer, plan
        )
        assert serialize_observations(hidden_agent, modified_plan) != serialize_observations(
            hidden_agent, plan
        )


def test_exists_agent_observes_preceding_forall_agent():
    env = parallel_env("wildfire")
    down, right = (run_plan(env, [{"ff": move, "med": STAY}])[0][0] for move in (DOWN, RIGHT))
    assert not np.array_equal(down["med"], right["med"])


@pytest.mark.parametrize(
    ("body", "stop", "length", "satisfied"),
    [
        ("F(pos[ff] == (1, 0)) & G(pos[ff] != (0, 2))", None, 1, True),
        ("F(pos[ff] == (1, 0)) & G(pos[ff] != (0, 2))", "settled", 5, True),
        ("G(pos[ff] != (0, 2))", None, 5, True),
        ("G(pos[ff] != (2, 0))", None, 2, False),
        ("G(pos[ff] != (2, 0))", "horizon", 5, False),
        ("G(pos[ff] != (0, 0))", None, 1, False),
    ],
)
def test_episode_terminates_according_to_stop_rule(body, stop, length, satisfied):
    env = parallel_env("wildfire", spec=f"forall ff. {body}", stop=stop, horizon=5)
    steps = run_plan(env, [{"ff": DOWN}] * 9)
    assert (len(steps), steps[-1][2], steps[-1][3]) == (length, {"ff": True}, {"ff": False})
    assert (
        get_last_info(steps)["satisfied"]
        == satisfied
        == all(get_last_info(steps)["clauses"].values())
    )


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"ff": 5, "med": 0}, "action 5 of ff is out of range"),
        ({"ff": -1, "med": 0}, "out of range"),
        ({"ff": 0.5, "med": 0}, "an integer"),
        ({"ff": 0}, "action of med is missing"),
        ({"ff": 0, "medic": 0}, "Did you mean 'med'"),
    ],
)
def test_invalid_action_is_rejected(actions, message):
    with pytest.raises(ValueError, match=message):
        run_plan(parallel_env("wildfire"), [actions])


def test_step_outside_episode_is_rejected():
    env, actions = parallel_env("wildfire", horizon=1), {"ff": 0, "med": 0}
    with pytest.raises(RuntimeError, match="before reset"):
        env.step(actions)
    run_plan(env, [actions])
    with pytest.raises(RuntimeError, match="after the episode has ended"):
        env.step(actions)
