"""An attached AEC env is stepped as in PettingZoo's agent_iter loop."""

import importlib
from collections import Counter

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils import OrderEnforcingWrapper, parallel_to_aec

from hyprl_envs import attach

from ..envs.rollouts import run_plan
from .envs import Scripted

NAMES = ("p", "q", "r")
FORMULA = "forall p, q, r. G(clock[p] + clock[q] + clock[r] >= 0)"
MAX_MOVES = 25


class RandomTurns(AECEnv):
    """Turn order, rewards and deaths are random, and depend on the actions."""

    possible_agents = NAMES

    def __init__(self, waiting="observes", defers_dead_steps=False, is_parallelizable=False):
        self.waiting, self.defers_dead_steps = waiting, defers_dead_steps
        self.metadata = {"is_parallelizable": is_parallelizable}
        self.buffer = np.zeros(2, np.float32)

    def observation_space(self, agent):
        return spaces.Box(1, 99, (2,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        if agent != self.agent_selection and self.waiting == "none":
            return None
        assert agent == self.agent_selection or self.waiting != "raises"
        self.buffer[:] = self.clock, 1 + NAMES.index(agent)
        return self.buffer

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.clock, self.calls = np.random.default_rng(seed), [*NAMES], 1, []
        self.rewards = dict.fromkeys(NAMES, 0)
        self._cumulative_rewards = {name: int(self.rng.integers(2)) for name in NAMES}
        self.terminations, self.truncations = (dict.fromkeys(NAMES, False) for _ in range(2))
        self.infos = {name: {"clock": 1} for name in NAMES}
        self.agent_selection = NAMES[self.rng.integers(3)]

    def step(self, action):
        name = self.agent_selection
        self.calls.append((name, action))
        self.clock += 1
        if self.terminations[name] or self.truncations[name]:
            self._was_dead_step(action)
        else:
            self._cumulative_rewards[name] = 0
            self.rng.random(action)
        if not self.agents:
            return
        for agent in self.agents:
            self.rewards[agent] = int(self.rng.integers(-2, 3))
            self.terminations[agent] |= self.rng.random() < 0.06
            self.truncations[agent] = self.clock > MAX_MOVES
        self._accumulate_rewards()
        done = [a for a in self.agents if self.terminations[a] or self.truncations[a]]
        candidates = done if done and not self.defers_dead_steps else self.agents
        self.agent_selection = candidates[self.rng.integers(len(candidates))]
        informed = self.agents if self.waiting == "observes" else [self.agent_selection]
        self.infos = {a: {"clock": self.clock} if a in informed else {} for a in self.agents}


def choose_action(observation):
    return int(observation[0] + observation[1]) % 3


def run_agent_iter(env, seed, policy_function):
    """Return each agent's total reward and last info."""
    env.reset(seed=seed)
    returns, last_infos = Counter(), {}
    for agent in env.agent_iter():
        observation, reward, terminated, truncated, last_infos[agent] = env.last()
        returns[agent] += reward
        env.step(None if terminated or truncated else policy_function(observation))
    return returns, last_infos


def run_attached(env, seed, policy_function):
    """Return each agent's total reward, its last info, and the number of steps."""
    observations, infos = env.reset(seed=seed)
    returns, step_count = Counter(), 0
    while env.agents:
        assert all(observations[agent] in env.observation_space(agent) for agent in env.agents)
        actions = {
            agent: policy_function(observations[agent], infos[agent]) for agent in env.agents
        }
        observations, *_, infos = env.step(actions)
        returns.update({agent: info["env_reward"] for agent, info in infos.items()})
        step_count += 1
    return returns, infos, step_count


@pytest.mark.parametrize("is_parallelizable", [False, True])
@pytest.mark.parametrize("defers_dead_steps", [False, True])
@pytest.mark.parametrize("waiting", ["observes", "none", "raises"])
def test_random_env_matches_agent_iter(waiting, defers_dead_steps, is_parallelizable):
    reference, inner = (
        OrderEnforcingWrapper(RandomTurns(waiting, defers_dead_steps, is_parallelizable))
        for _ in range(2)
    )
    env = attach(inner, FORMULA, horizon=MAX_MOVES, sharing="none", stop="horizon")
    # Within a cycle, an agent acts on the observation from the cycle's start.
    policy_function = (lambda observation: 1) if is_parallelizable else choose_action
    for seed in range(40):
        expected_returns, expected_infos = run_agent_iter(reference, seed, policy_function)
        returns, infos, step_count = run_attached(
            env, seed, lambda observation, info: policy_function(observation)
        )
        assert inner.calls == reference.calls
        assert returns == expected_returns
        assert {name: infos[name]["signals"] for name in NAMES} == expected_infos
        move_count = sum(action is not None for _, action in reference.calls)
        assert is_parallelizable or step_count == move_count


@pytest.mark.parametrize("name", ["tictactoe_v3", "connect_four_v3", "go_v6"])
def test_classic_env_matches_agent_iter(name):
    module = importlib.import_module(f"pettingzoo.classic.{name}")
    options = {"board_size": 5} if name == "go_v6" else {}
    reference, inner = module.env(**options), module.env(**options)
    agents = dict(zip("ab", inner.possible_agents, strict=True))

    def read_reward(env, agent, observation, info):
        return {"x": env._cumulative_rewards[agent]}

    env = attach(inner, "forall a, b. G(x[a] < 9)", signals=read_reward, agents=agents, horizon=999)

    def make_policy(seed):
        rng = np.random.default_rng(seed)
        return lambda observation: rng.choice(np.flatnonzero(observation["action_mask"]))

    for seed in range(5):
        expected_returns, _ = run_agent_iter(reference, seed, make_policy(seed))
        policy = make_policy(seed)
        returns, infos, _ = run_attached(
            env, seed, lambda _, info, policy=policy: policy(info) if info["has_turn"] else 0
        )
        for variable, agent in agents.items():
            assert returns[variable] == expected_returns[agent] == infos[variable]["signals"]["x"]


def test_signals_are_not_computed_from_default_observation():
    def attach_with(signals):
        return attach(RandomTurns("none"), FORMULA, signals=signals, horizon=MAX_MOVES)

    with pytest.raises(ValueError, match="Return the initial signals when observation is None"):
        attach_with(lambda env, agent, observation, info: {"clock": observation[0]})
    env = attach_with(
        lambda env, agent, observation, info: {
            "clock": 7 if observation is None else observation[0]
        }
    )
    infos = env.reset(seed=0)[1]
    assert sorted(info["signals"]["clock"] for info in infos.values()) == [1, 7, 7]


@pytest.mark.filterwarnings("ignore:The base environment")
def test_signals_get_the_reset_parallel_to_aec_env():
    def read_signals(env, agent, observation, info):
        return {"t": env.observe(agent)[0], "done": env.terminations[agent]}

    inner = Scripted(lambda t: "ab" if t < 3 else "", terminated=lambda t: "ab" if t == 3 else "")
    env = attach(parallel_to_aec(inner), "forall a, b. G(t[a] < 9)", signals=read_signals)
    infos = [step[4]["b"] for step in run_plan(env, [{"a": 0, "b": 0}] * 6)]
    assert [tuple(info["signals"].values()) for info in infos] == [(1, 0), (2, 0), (3, 1)]
    assert [info["env_reward"] for info in infos] == [1, 1, 1]


class NoRemoval(RandomTurns):
    """The first move terminates `terminated_names`, and a dead step does nothing."""

    def __init__(self, terminated_names):
        super().__init__()
        self.terminated_names = terminated_names

    def step(self, action):
        self.terminations |= dict.fromkeys(self.terminated_names, True)
        self.agent_selection = NAMES[(NAMES.index(self.agent_selection) + 1) % 3]
        if len(self.terminated_names) == 1:
            self.agent_selection = self.terminated_names[0]


def test_env_that_never_removes_agents_does_not_hang():
    plan = [dict.fromkeys(NAMES, 0)] * 5
    assert len(run_plan(attach(NoRemoval(NAMES), FORMULA, horizon=5), plan)) == 1
    with pytest.raises(ValueError, match=r"keeps selecting 'p'.*_was_dead_step"):
        run_plan(attach(NoRemoval(["p"]), FORMULA, horizon=5), plan)
