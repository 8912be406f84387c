"""A team outside any hyprl env acts as it does inside one."""

from functools import partial

import gymnasium
import numpy as np
import pytest

import hyprl_envs
from hyprl_training import load_team
from hyprl_training.task_config import TaskConfig

from .envs import Cameras, Line
from .teams import STORED_RUNS, create_random_team, write_run


def store_and_load_team(directory, env, **team_options):
    team = create_random_team(env.task, **team_options)
    return load_team(write_run(directory, TaskConfig(lambda: env), lambda _: team))


def start_controller(team):
    controller = team.controller()
    controller.reset()
    return controller


def run_episode(env, team, seed):
    """Yield, for each step, the agents' own observations, their signals and the team's actions."""
    observations, infos = env.reset(seed=seed)
    team.reset(seed)
    while env.agents:
        own_observations = {
            agent: batch[0] for agent, batch in env.episode.snapshot.observations.items()
        }
        actions = team.act(observations)
        yield own_observations, {a: info["signals"] | info for a, info in infos.items()}, actions
        observations, *_, infos = env.step(actions)


@pytest.mark.parametrize(
    ("world", "options", "team_options"),
    [
        ("wildfire", {"slip": 0.5}, {}),
        ("wildfire", {"slip": 0.5, "memory": False}, {"sampling": True}),
        ("wildfire", {"sharing": "full", "spec": "forall ff. F(pos[ff] == (2, 2))"}, {}),
        ("rendezvous", {}, {"use_lstm": True}),
        ("navigation", {"shield": True}, {}),
        ("navigation", {"agents": 3, "starts": "random", "goals": "random"}, {}),
        ("pursuit", {"opponents": ["chaser"]}, {}),
        ("pcp", {}, {"sampling": True}),
        ("crowd", {"agents": 3, "horizon": 12}, {}),
    ],
)
def test_controller_matches_team_in_env(world, options, team_options, tmp_path):
    env = hyprl_envs.parallel_env(world, stop="horizon", **options)
    team = store_and_load_team(tmp_path, env, **team_options)
    controller, distinct_actions = team.controller(), set()
    for seed in range(3):
        controller.reset(seed)
        for own_observations, signals, actions in run_episode(env, team, seed):
            assert controller.act(own_observations, signals) == actions
            distinct_actions |= set(actions.values())
    assert len(distinct_actions) > 1


def test_agent_needs_only_inputs_that_it_observes(tmp_path):
    env = hyprl_envs.parallel_env("wildfire", slip=0.5, stop="horizon")
    team = store_and_load_team(tmp_path, env)
    controller = start_controller(team)
    for seed in range(10):
        controller.reset()
        for own_observations, signals, actions in run_episode(env, team, seed):
            assert controller.act({"ff": own_observations["ff"]}, {"ff": signals["ff"]}) == {
                "ff": actions["ff"]
            }
    with pytest.raises(ValueError, match="med sees ff"):
        start_controller(team).act({"med": own_observations["med"]}, signals)


def test_invalid_input_is_named(tmp_path):
    env = hyprl_envs.parallel_env("wildfire", horizon=3)
    team = store_and_load_team(tmp_path, env)
    own_observations, signals, _ = next(run_episode(env, team, 0))
    with pytest.raises(ValueError, match=r"before reset\(\)"):
        team.controller().act(own_observations, signals)
    with pytest.raises(ValueError, match="signals lack pos"):
        start_controller(team).act(own_observations)
    with pytest.raises(ValueError, match="no agent 'medic'"):
        start_controller(team).act({"medic": own_observations["med"]}, signals)
    controller = start_controller(team)
    controller.act({"ff": own_observations["ff"]}, signals)
    with pytest.raises(ValueError, match="'med' was missing at the first step"):
        controller.act(own_observations, signals)
    for _ in range(3):
        controller.act({"ff": own_observations["ff"]}, signals)
    with pytest.raises(ValueError, match="episodes of 3 steps"):
        controller.act({"ff": own_observations["ff"]}, signals)


def test_controller_accepts_env_agent_names_and_masks(tmp_path):
    make_env = partial(Line, names=("left", "right"), masked=True)
    spec = "forall a. exists b. F(x[a] == 2) & F(x[b] == 4) & G safe[a]"
    env = hyprl_envs.attach(make_env(), spec, agents={"a": "left", "b": "right"})
    team, raw_env = store_and_load_team(tmp_path, env), make_env()
    controller, (observations, infos) = start_controller(team), raw_env.reset()
    for _, _, actions in run_episode(env, team, 0):
        controller_actions = controller.act(observations, infos, infos)
        assert controller_actions == {"left": actions["a"], "right": actions["b"]}
        assert infos["left"]["action_mask"][controller_actions["left"]]
        observations, *_, infos = raw_env.step(controller_actions)


def test_team_trained_with_masks_requires_them(tmp_path):
    env = hyprl_envs.attach(Line(masked=True), "forall a. F(x[a] == 2)")
    with pytest.raises(ValueError, match="Also give infos"):
        start_controller(store_and_load_team(tmp_path, env)).act(Line().reset()[0], {"a": {"x": 0}})


def test_controller_accepts_tuples_and_images(tmp_path):
    def get_signals(env, agent, observation, info):
        return {"x": observation["x"]}

    spec = "forall a. exists b. F(x[a] == 2) & G(x[b] < 9)"
    env = hyprl_envs.attach(Cameras(), spec, signals=get_signals, horizon=8, stop="horizon")
    team, raw_env = store_and_load_team(tmp_path, env), Cameras()
    controller, (observations, _) = start_controller(team), raw_env.reset(seed=5)
    for _, _, actions in run_episode(env, team, 5):
        controller_actions = controller.act(
            observations, [{"x": view["x"]} for view in observations]
        )
        assert controller_actions == (actions["a"], actions["b"])
        observations, *_ = raw_env.step(controller_actions)


def test_policy_trained_on_runs_acts_alone_in_the_plain_env(tmp_path):
    def make_lake(top_row):
        return gymnasium.make("FrozenLake-v1", desc=[top_row, "FFF", "FFG"], is_slippery=False)

    def get_signals(cell):
        return {"row": cell // 3, "edge": cell % 3 == 1}

    spec = "forall a. forall b. F edge[a] & F edge[b] & G(row[a] == row[b])"
    runs = {"a": make_lake("SFF"), "b": make_lake("FFS")}
    env = hyprl_envs.attach(
        runs, spec, signals=lambda *arguments: get_signals(arguments[2]), horizon=6, stop="horizon"
    )
    team = store_and_load_team(tmp_path, env)
    for run, top_row in (("a", "SFF"), ("b", "FFS")):
        raw_env, controller = make_lake(top_row), start_controller(team)
        cell, terminated = raw_env.reset()[0], False
        for _, _, actions in run_episode(env, team, 0):
            if not terminated:
                assert controller.act(cell, get_signals(cell)) == actions[run]
                cell, _, terminated, *_ = raw_env.step(actions[run])


def test_single_agent_env_needs_no_agent_keys(tmp_path):
    def get_signals(observation):
        return {"angle": observation[2]}

    spec = "forall a. F(angle[a] > 0.1) & G(angle[a] < 1)"
    raw_env = gymnasium.make("CartPole-v1")
    env = hyprl_envs.attach(
        gymnasium.make("CartPole-v1"),
        spec,
        signals=lambda *arguments: get_signals(arguments[2]),
    )
    team, (observation, _) = store_and_load_team(tmp_path, env), raw_env.reset(seed=4)
    controller = start_controller(team)
    for _, _, actions in run_episode(env, team, 4):
        assert controller.act(observation, get_signals(observation)) == actions["a"]
        observation, *_ = raw_env.step(actions["a"])


@pytest.mark.parametrize("agents", [2, 9])
def test_groups_team_accepts_any_number_of_members(agents, tmp_path):
    team = store_and_load_team(tmp_path, hyprl_envs.parallel_env("crowd", agents=4, horizon=6))
    env = hyprl_envs.parallel_env("crowd", agents=agents, horizon=6)
    controller = start_controller(team)
    for own_observations, signals, actions in run_episode(env, team, 0):
        assert len(actions) == agents
        assert controller.act(own_observations, signals) == actions


def test_team_of_format_1_has_a_controller_for_a_built_in_world():
    env, team = hyprl_envs.parallel_env("wildfire"), load_team(STORED_RUNS / "format-1-wildfire")
    controller = start_controller(team)
    assert all(controller.act(*inputs) == actions for *inputs, actions in run_episode(env, team, 0))
    with pytest.raises(ValueError, match="--resume"):
        load_team(STORED_RUNS / "format-1-attached").controller()


def test_agents_may_be_given_separately_or_in_batches(tmp_path):
    env = hyprl_envs.parallel_env("crowd", agents=3, stop="horizon")
    team, steps = store_and_load_team(tmp_path, env, use_lstm=True), [env.reset(seed=0)[0]]
    steps += [env.step(dict.fromkeys(env.agents, action))[0] for action in range(4)]
    joint_actions = [team.act(step) for step in steps]
    team.reset()
    assert [{a: team.act({a: step[a]})[a] for a in step} for step in steps] == joint_actions
    team.reset()
    batch = team.act({"r0": np.stack([steps[0]["r0"], steps[0]["r1"]]), "r2": steps[0]["r2"]})
    assert [*batch["r0"], batch["r2"]] == list(joint_actions[0].values())


@pytest.mark.parametrize("observed_signals", [None, ["safe"], True])
@pytest.mark.parametrize("names", ["pq", "pqrs"], ids=["same members", "new members"])
def test_controller_hides_unobserved_signals(names, observed_signals, tmp_path):
    def make_env(names):
        formula = "forall w. all(F(x[m] == 1) & F(x[m] == 3) & F !safe[m] for m in w)"
        options = {"agents": {"w": list(names)}, "observed_signals": observed_signals}
        return hyprl_envs.attach(EndlessLine(0.2, names), formula, stop="horizon", **options)

    class EndlessLine(Line):
        def action_space(self, agent):
            return gymnasium.spaces.Discrete(2)

    team, env = store_and_load_team(tmp_path, make_env("pq"), sampling=True), make_env(names)
    assert bool(env.task.layout.hidden_signals) == (observed_signals is not True)
    controller = team.controller()
    for seed in range(3):
        controller.reset(seed)
        for own_observations, signals, actions in run_episode(env, team, seed):
            assert controller.act(own_observations, signals) == actions


def test_recurrent_state_is_cleared_at_step_0_without_reset(tmp_path):
    env = hyprl_envs.parallel_env("wildfire", stop="horizon")
    team = store_and_load_team(tmp_path, env, use_lstm=True)

    def record_actions():
        (observations, _), actions = env.reset(seed=0), []
        while env.agents:
            actions.append(team.act(observations))
            observations = env.step(actions[-1])[0]
        return actions

    assert record_actions() == record_actions() == record_actions()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_observation_names_agent(value, tmp_path):
    env = hyprl_envs.parallel_env("wildfire")
    team = store_and_load_team(tmp_path, env)
    own_observations, signals, _ = next(run_episode(env, team, 0))
    observations, _ = env.reset(seed=0)
    for by_agent in (observations, own_observations):
        by_agent["med"] = np.full_like(by_agent["med"], value)
    with pytest.raises(ValueError, match="med holds NaN or infinity"):
        team.act(observations)
    with pytest.raises(ValueError, match=r"med.*NaN"):
        start_controller(team).act(own_observations, signals)
