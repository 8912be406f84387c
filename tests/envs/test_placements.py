"""Sampling of random starts and goals."""

import itertools
from collections import Counter

import numpy as np
import pytest

from hyprl_envs import Shield, parallel_env
from hyprl_envs.exact import best_chance
from hyprl_envs.worlds import Tabular
from hyprl_envs.worlds.components import compute_reachable_mask
from hyprl_envs.worlds.navigation import JointPolicyShield, Navigation

from .rollouts import LEFT, RIGHT, STAY, get_last_info, run_plan, sample_plan

# Components of 2 and 4 cells, and three isolated cells.
DISCONNECTED_MAP = ["..#.#.", "###.##", ".#..#."]
RANDOM_PLACEMENTS = {"starts": "random", "goals": "random"}


def sample_placements(num_envs, **options):
    world = Navigation(**options)
    state = world.reset(np.arange(num_envs), np.random.default_rng(0))
    goals = [signals["goal"] @ (world.grid.columns, 1) for signals in world.signals(state).values()]
    return world, state["cell"], np.column_stack(goals)


@pytest.mark.parametrize(
    "options",
    [
        {"map": DISCONNECTED_MAP, "agents": 3, **RANDOM_PLACEMENTS},
        {"map": DISCONNECTED_MAP, "agents": 6, **RANDOM_PLACEMENTS},
        {"map": DISCONNECTED_MAP, "starts": [[0, 0], [0, 1], [2, 2]], "goals": "random"},
        {"map": DISCONNECTED_MAP, "goals": [[0, 0], [1, 3], [2, 2]], "starts": "Random"},
        {"map": "warehouse", "agents": 8, **RANDOM_PLACEMENTS},
    ],
)
def test_cells_are_distinct_and_goals_are_reachable(options):
    world, starts, goals = sample_placements(300, **options)
    for env_starts, env_goals in zip(starts, goals, strict=True):
        assert len({*env_starts}) == len({*env_goals}) == len(world.agents)
    for start, goal in {*zip(starts.flat, goals.flat, strict=True)}:
        assert start != goal
        assert not world.grid.walls.flat[start]
        assert compute_reachable_mask(world.grid, start)[goal]


def test_start_goal_pairs_are_uniform():
    _, starts, goals = sample_placements(40_000, map=["....."], agents=3, **RANDOM_PLACEMENTS)
    for agent in range(3):
        counts = Counter(zip(starts[:, agent], goals[:, agent], strict=True))
        assert counts.keys() == {*itertools.permutations(range(5), 2)}
        assert [*counts.values()] == pytest.approx([2000] * 20, rel=0.1)


def test_observation_appends_random_goal():
    env = parallel_env("navigation", map="warehouse", **RANDOM_PLACEMENTS)
    observations, infos = env.reset(seed=1)
    for agent, info in infos.items():
        pos, goal = info["signals"]["pos"], info["signals"]["goal"]
        expected = [pos[0], 5 + pos[1], 14 + goal[0], 19 + goal[1]]
        assert np.flatnonzero(observations[agent][:28]).tolist() == expected
    fixed, sampled = (Navigation(starts=starts) for starts in (None, "random"))
    assert fixed.observation_spaces == sampled.observation_spaces
    assert (fixed.random_start, sampled.random_start) == (False, True)


def test_random_goal_is_not_absorbing_and_is_rewarded_once():
    options = {"map": ["..#..."], "starts": [[0, 0], [0, 3]], "goals": "random"}
    env = parallel_env("navigation", reward="shielding", **options)
    steps = run_plan(env, [{"a1": move, "a2": STAY} for move in (RIGHT, LEFT, RIGHT)])
    assert [step[4]["a1"]["signals"]["pos"][1] for step in steps] == [1, 0, 1]
    assert [step[1]["a1"] for step in steps] == [100, 0, 0]


def test_wrapper_and_stored_shield_agree_with_random_placements():
    options = {"map": "corridor", "agents": 5, "stop": "horizon", **RANDOM_PLACEMENTS}
    wrapped = Shield(parallel_env("navigation", **options))
    plan = sample_plan(wrapped, 100)
    expected = run_plan(wrapped, plan)
    assert get_last_info(expected)["clauses"]["apart"]
    assert get_last_info(expected)["clauses"]["no_swap"]

    agents = wrapped.possible_agents
    tensors = (
        Navigation("corridor", 5, shield=True, **RANDOM_PLACEMENTS).make_shield(agents).to_tensors()
    )
    shield = JointPolicyShield.from_tensors(tensors, agents)
    env = parallel_env("navigation", **options)
    observations, _ = env.reset(seed=0)
    for actions, step in zip(plan, expected, strict=True):
        safe_actions = shield.correct_actions(
            {agent: observations[agent][None] for agent in agents},
            {agent: [actions[agent]] for agent in agents},
        )
        observations = env.step({agent: action[0] for agent, action in safe_actions.items()})[0]
        assert all(np.array_equal(observations[agent], step[0][agent]) for agent in agents)


def test_tabular_interface_accepts_random_starts_and_rejects_random_goals():
    world = Navigation(starts="random")
    assert isinstance(world, Tabular)
    single_agent_world = world.make_single_agent_world("a2")
    state = single_agent_world.reset(np.arange(50), np.random.default_rng(0))
    assert np.array_equal(
        world.decode_cells(single_agent_world.observe(state)["a2"], 1), state["cell"]
    )
    assert single_agent_world.get_fixed_goals() == {"a2": world.get_fixed_goals()["a2"]}
    with pytest.raises(ValueError, match="Fix the goals"):
        Navigation(goals="random").get_fixed_goals()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": "rnadom"}, 'must be "random" or a list'),
        (
            {"map": DISCONNECTED_MAP, "agents": 7, **RANDOM_PLACEMENTS},
            "7 agents are too many.*6 free cells",
        ),
        ({"map": DISCONNECTED_MAP, "starts": "random"}, "2 agents need 2 goals"),
        (
            {"map": DISCONNECTED_MAP, "starts": [[0, 0], [0, 5]], "goals": "random"},
            r"\(0, 5\) is walled in",
        ),
    ],
)
def test_invalid_placement_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        Navigation(**options)


def test_maximum_probability_matches_sampled_placements():
    options = {"map": ["...."], "horizon": 1, **RANDOM_PLACEMENTS}
    _, starts, goals = sample_placements(40_000, **options)
    is_solvable = (abs(starts - goals) == 1).all(axis=1) & (starts != goals[:, ::-1]).any(axis=1)
    assert best_chance("navigation", **options) == pytest.approx(is_solvable.mean(), abs=0.006)
