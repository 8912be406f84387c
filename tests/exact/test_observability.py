"""`find_determined_signals` returns only what an exhaustive search proves."""

import itertools
import runpy

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from hyprl_envs import World, make_world
from hyprl_envs.finite import find_determined_signals

from ..processes import EXAMPLES


class Counter(World):
    """Action 1 increments `x`, which the agent observes up to `max_observed`."""

    agents, horizon, max_observed = ("a",), 6, 6

    def __init__(self, **attributes):
        self.observation_spaces = {"a": Box(0, 99, (1,))}
        self.action_spaces = {"a": Discrete(2)}
        self.step_calls = 0
        vars(self).update(attributes)

    def reset(self, slots, rng):
        return {"x": np.zeros(len(slots), int)}

    def step(self, state, actions, rng):
        self.step_calls += 1
        return state | {"x": state["x"] + actions["a"]}

    def signals(self, state):
        return {"a": dict(state)}

    def observe(self, state):
        return {"a": np.minimum(state["x"], self.max_observed)[:, None]}


def find_own_signals(world):
    """Return the names of the signals that each agent's own observation determines."""
    signals = world.signals(world.reset(np.arange(1), np.random.default_rng(0)))
    determined = find_determined_signals(
        world,
        {agent: [agent] for agent in world.agents},
        {agent: [(agent, name) for name in signals[agent]] for agent in world.agents},
    )
    return {agent: {name for _, name in pairs} for agent, pairs in determined.items()}


def test_signals_of_observed_agents_are_determined(capsys):
    world = runpy.run_path(str(EXAMPLES / "relay.py"))["Relay"]()
    both = {("left", "x"), ("right", "x")}
    observers = {"left": ["left"], "right": ["right", "left"]}
    determined = find_determined_signals(world, observers, dict.fromkeys(observers, both))
    assert determined == {"left": {("left", "x")}, "right": both}
    assert capsys.readouterr() == ("", "")


def test_hidden_cue_is_not_determined():
    assert find_own_signals(make_world("memory")) == {"guide": set(), "follower": set()}


def test_previous_position_is_checked_although_essence_omits_it():
    assert find_own_signals(make_world("wildfire")) == {"ff": {"pos"}, "med": {"pos"}}


@pytest.mark.parametrize(("horizon", "expected"), [(6, {"x"}), (7, set())])
def test_only_states_within_horizon_count(horizon, expected):
    assert find_own_signals(Counter(horizon=horizon)) == {"a": expected}


def test_terminal_states_are_not_expanded():
    world = Counter(horizon=20, over=lambda state: state["x"] == 6)
    assert find_own_signals(world) == {"a": {"x"}}


@pytest.mark.parametrize(("slip", "expected"), [(0, {"x"}), (1e-9, set())])
def test_slips_execute_masked_actions(slip, expected):
    def get_masks(state):
        return {"a": np.column_stack([state["x"] >= 0, state["x"] < 6])}

    world = Counter(horizon=20, masks=get_masks, action_slip=slip)
    assert find_own_signals(world) == {"a": expected}


def test_own_mask_is_an_input():
    def get_masks(state):
        return {"a": np.column_stack([state["x"] >= 0, state["x"] < 1])}

    assert find_own_signals(Counter(max_observed=0, masks=get_masks)) == {"a": {"x"}}


def test_wrong_essence_does_not_hide_states():
    class DelayedAlarm(Counter):
        def reset(self, slots, rng):
            return super().reset(slots, rng) | {"time": np.zeros(len(slots), int)}

        def step(self, state, actions, rng):
            return {"x": actions["a"], "time": state["time"] + 1}

        def signals(self, state):
            return {"a": {"x": state["x"], "alarm": state["time"] > 5}}

        def essence(self, state):
            return [state["x"]]

    assert find_own_signals(DelayedAlarm()) == {"a": {"x"}}


def test_unlikely_undeclared_draw_is_enumerated():
    class Jumping(Counter):
        random_steps = False

        def step(self, state, actions, rng):
            return {"x": state["x"] + actions["a"] + (rng.random(len(state["x"])) < 1e-12)}

    assert find_own_signals(Jumping()) == {"a": set()}


@pytest.mark.parametrize(
    "attributes",
    [
        {"action_spaces": {"a": Box(0, 1)}},
        {"step": lambda state, actions, rng: {"x": rng.normal(size=len(state["x"]))}},
        {"step": lambda state, actions, rng: state["missing"]},
        {"action_spaces": {"a": Discrete(2_000_000)}, "max_observed": 10**7},
    ],
    ids=["continuous actions", "continuous draws", "failing step", "too many actions"],
)
def test_unsearchable_world_proves_nothing(attributes):
    assert find_own_signals(Counter(**attributes)) == {"a": set()}


def test_work_limit_ends_long_search():
    world = Counter(horizon=1_000_000, max_observed=10**7)
    assert find_own_signals(world) == {"a": set()}
    assert world.step_calls < 1000


def test_search_ends_when_every_signal_is_refuted():
    world = Counter(horizon=1_000_000, max_observed=0)
    assert find_own_signals(world) == {"a": set()}
    assert world.step_calls < 5


@pytest.mark.parametrize("seed", range(20))
def test_result_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    successors, observations = rng.integers(8, size=(8, 2)), rng.integers(7, size=8)
    labels = {name: rng.integers(2, size=8) for name in "pqr"}
    world = Counter(
        horizon=3,
        step=lambda state, actions, rng: {"x": successors[state["x"], actions["a"]]},
        signals=lambda state: {"a": {name: labels[name][state["x"]] for name in labels}},
        observe=lambda state: {"a": observations[state["x"], None]},
    )
    reachable = {0}
    for _ in range(world.horizon):
        reachable |= set(successors[list(reachable)].flat)
    confused = [
        (first, second)
        for first, second in itertools.combinations(reachable, 2)
        if observations[first] == observations[second]
    ]
    expected = {
        name
        for name, values in labels.items()
        if all(values[first] == values[second] for first, second in confused)
    }
    assert find_own_signals(world) == {"a": expected}
