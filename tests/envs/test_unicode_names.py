"""Agent and signal names match in any Unicode normalization form."""

import itertools

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from hyprl_envs import World, attach, best_chance, parallel_env

from .rollouts import get_last_info, run_plan
from .walkers import Walkers

FORMS = ("zo\u00e9", "zoe\u0301")  # NFC and NFD


class Counter(World):
    horizon = 3

    def __init__(self, name):
        self.name, self.agents = name, (name, "b")
        self.observation_spaces = dict.fromkeys(self.agents, Box(0, 3, (1,)))
        self.action_spaces = dict.fromkeys(self.agents, Discrete(2))

    def reset(self, slots, rng):
        return {"x": np.zeros(len(slots), int)}

    def step(self, state, actions, rng):
        return {"x": state["x"] + actions[self.name]}

    def signals(self, state):
        return {agent: {self.name: state["x"]} for agent in self.agents}

    def observe(self, state):
        return dict.fromkeys(self.agents, state["x"][:, None])


@pytest.mark.parametrize(("name", "written", "option"), list(itertools.product(FORMS, repeat=3)))
def test_world_agent_matches_in_any_form(name, written, option):
    spec = f"forall {written}. forall b. F({written}[{written}] == 2)"
    env = parallel_env(Counter(name), spec=spec, opponents=[option], observed_signals=[option])
    assert env.task.roles.opponents == (name,)
    assert not env.task.layout.hidden_signals
    assert get_last_info(run_plan(env, [{name: 1, "b": 0}] * 3))["is_success"]
    assert best_chance(Counter(name), spec=spec) == 1


@pytest.mark.parametrize(("name", "written"), list(itertools.product(FORMS, repeat=2)))
def test_attached_agent_matches_in_any_form(name, written):
    for env_name, variable, agents in [
        (name, written, None),
        (name, "a", {"a": written}),
        ("a", written, {name: "a"}),
    ]:
        env = attach(
            Walkers(names=[env_name]), f"forall {variable}. F(x[{variable}] == 2)", agents=agents
        )
        plan = [dict.fromkeys(env.possible_agents, 1)] * 3
        assert get_last_info(run_plan(env, plan))["is_success"]


@pytest.mark.parametrize(("name", "written"), list(itertools.product(FORMS, repeat=2)))
def test_attached_group_matches_in_any_form(name, written):
    spec = f"forall {written}. F(all(x[r] == 2 for r in {written}))"
    env = attach(Walkers(names=[name + "0"]), spec, agents={name: [written + "0"]})
    plan = [dict.fromkeys(env.possible_agents, 1)] * 3
    assert get_last_info(run_plan(env, plan))["is_success"]
