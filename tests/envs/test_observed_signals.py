"""An actor's inputs are computable from what it may observe."""

import copy
import math
import pickle
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import hyprl_envs

FORMULA = "forall a. F(x[a] == 2) & F(secret[a] == 1)"
TARGETS = {"a": 2}
module_secret = 0


class SecretWalk(gymnasium.Env):
    """The observation is the position. The secret is drawn at every step, and never observed."""

    observation_space, action_space = Box(-99, 99, (1,)), Discrete(3)
    x = secret = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.secret = sys.modules[__name__].module_secret = 0
        return np.float32([self.x]), {"x": self.x, "secret": self.secret}

    def step(self, action):
        self.x += action - 1
        self.secret = sys.modules[__name__].module_secret = -int(self.np_random.integers(5))
        return np.float32([self.x]), 0.0, False, False, {"x": self.x, "secret": self.secret}

    def read_signals(self, env, agent, observation, info):
        return {"x": observation[0], "secret": self.secret}


def get_hidden_names(env, actor="a"):
    return {name for _, name in env.task.layout.hidden_signals.get(actor, ())}


def attach_walk(make_reader, **options):
    inner = SecretWalk()
    return hyprl_envs.attach(inner, FORMULA, signals=make_reader(inner), horizon=90, **options)


def read_scaled(env, agent, observation, info, scale):
    return {"x": math.hypot(observation[0], 0) * scale - TARGETS[agent], "secret": env.secret}


def make_stateful_reader(inner):
    visited = []

    def read_signals(env, agent, observation, info):
        visited.append(observation[0])
        return {"x": len(visited), "secret": info["secret"]}

    return read_signals


@pytest.mark.parametrize(
    ("make_reader", "expected"),
    [
        (lambda inner: None, {"x", "secret"}),
        (lambda inner: lambda e, a, o, i: {"x": o[0], "secret": o[0] in [5, 7]}, set()),
        (lambda inner: lambda e, a, o, i: {"x": o[0], "secret": i["secret"]}, {"secret"}),
        (lambda inner: lambda e, a, o, i: {"x": o[0], "secret": int(i["secret"]) == 7}, {"secret"}),
        (lambda inner: lambda e, a, o, i: {"x": o[0], "secret": o[0] * e.secret}, {"secret"}),
        (lambda inner: lambda e, a, o, i: {"x": o[0], "secret": np.abs(inner.secret)}, {"secret"}),
        (lambda inner: lambda e, a, o, i: {"x": o[0], "secret": (e.x, e.secret)[1]}, {"secret"}),
        (lambda inner: lambda e, a, o, i: {"x": 1 if e.x else 0, "secret": 0}, {"x", "secret"}),
        (lambda inner: inner.read_signals, {"secret"}),
        (lambda inner: partial(read_scaled, scale=2), {"secret"}),
        (make_stateful_reader, {"x", "secret"}),
    ],
)
def test_only_signals_computed_from_observation_are_observed(make_reader, expected):
    env = attach_walk(make_reader)
    assert get_hidden_names(env) == expected
    assert env.task.layout.views["a"].sizes["memory"] == 2 - len(expected)
    env.reset(seed=0)
    while env.agents:  # long enough for an audit
        env.step({"a": 0})


@pytest.mark.parametrize(
    ("observed_signals", "expected"),
    [(True, set()), (["secret"], set()), (["x"], {"secret"}), (False, {"x", "secret"})],
)
def test_declared_signals_are_observed(observed_signals, expected):
    env = attach_walk(lambda inner: inner.read_signals, observed_signals=observed_signals)
    assert get_hidden_names(env) == expected


@pytest.mark.parametrize(("value", "message"), [(["secrt"], "'secret'"), ("x", "list of signal")])
def test_invalid_declaration_is_rejected(value, message):
    with pytest.raises(ValueError, match=message):
        attach_walk(lambda inner: None, observed_signals=value)


def test_audit_detects_state_that_isolation_cannot_replace():
    def read_signals(env, agent, observation, info):
        return {"x": observation[0], "secret": sys.modules[__name__].module_secret}

    env = attach_walk(lambda inner: read_signals)
    with pytest.raises(ValueError, match=r"'secret' of 'a' seemed .* observed_signals=False"):
        for seed in range(20):
            env.reset(seed=seed)
            while env.agents:
                env.step({"a": 0})


def test_attached_env_with_signals_can_be_copied():
    env = attach_walk(lambda inner: partial(read_scaled, scale=1))
    for clone in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        np.testing.assert_equal(clone.reset(seed=1), env.reset(seed=1))


class Lookout(hyprl_envs.World):
    """Agent a observes a random cue, and agent b only its own position."""

    agents, horizon = ("a", "b"), 4
    observation_spaces = dict.fromkeys("ab", Box(0, 4, (1,)))
    action_spaces = dict.fromkeys("ab", Discrete(2))

    def reset(self, slots, rng):
        return {"cue": rng.integers(2, size=len(slots)), "x": np.zeros(len(slots), int)}

    def step(self, state, actions, rng):
        return state | {"x": state["x"] + actions["b"]}

    def signals(self, state):
        return {"a": {}, "b": {"cue": state["cue"], "x": state["x"]}}

    def observe(self, state):
        return {"a": state["cue"][:, None], "b": state["x"][:, None]}


@pytest.mark.parametrize(("sharing", "expected"), [("skolem", set()), ("none", {"cue"})])
def test_search_finds_signals_that_visible_observations_determine(sharing, expected):
    formula = "forall a. exists b. F(x[b] == 2) & (cue[b] == 1 -> F(x[b] == 3))"
    env = hyprl_envs.parallel_env(Lookout(), spec=formula, sharing=sharing)
    assert get_hidden_names(env, "b") == expected
    first_observations = {tuple(env.reset(seed=seed)[0]["b"]) for seed in range(8)}
    assert len(first_observations) == (1 if expected else 2)


class SecretWildfire(hyprl_envs.WORLDS["wildfire"]):
    def reset(self, slots, rng):
        return super().reset(slots, rng) | {"secret": rng.integers(2, size=len(slots))}

    def signals(self, state):
        signals = super().signals(state)
        signals["ff"]["secret"] = state["secret"]
        return signals


class BlindWildfire(hyprl_envs.WORLDS["wildfire"]):
    def observe(self, state):
        return {agent: 0 * values for agent, values in super().observe(state).items()}


@pytest.mark.parametrize(
    ("world", "goal", "expected"),
    [(SecretWildfire(30), "secret[ff] == 1", {"secret"}), (BlindWildfire(), "true", {"pos"})],
)
def test_inherited_declaration_does_not_cover_overrides(world, goal, expected):
    env = hyprl_envs.parallel_env(world, spec=f"forall ff. F(pos[ff] == (1, 1)) & F({goal})")
    assert get_hidden_names(env, "ff") == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("F(x[a] == 1)", False),
        ("F(x[a] == 1) & G(x[a] > -3)", False),
        ("F[2,5](x[a] == 1) & X G(x[a] > -3)", False),
        ("(x[a] == 0 -> F(x[a] == 1)) & (x[a] == 1 -> F(x[a] == 0))", False),
        ("F(x[a] == 1 & F(x[a] == -1))", True),
        ("F(x[a] == 1) & F(x[a] == -1)", True),
        ("G(x[a] > -1) | G(x[a] < 1)", True),
        ("G(x[a] == 1 -> F(x[a] == -1))", True),
        ("F(x[a] == 1 & O(x[a] == -1))", True),
    ],
)
def test_history_is_required_only_for_several_undecided_states(body, expected):
    env = hyprl_envs.attach(SecretWalk(), f"forall a. {body}", horizon=9)
    assert bool(env.task.layout.history_signals) == expected
