"""Maximum probabilities in the built-in worlds."""

import numpy as np
import pytest

from hyprl_envs import Task, attach, parallel_env
from hyprl_envs.exact import UnsearchableError, best_chance, shortest_plan

from .worlds import Walk, flip_coin

REFERENCE_VALUES = [
    ("wildfire", {"size": 3}, 0.98816),
    ("wildfire", {"size": 5}, 0.98314),
    ("wildfire", {"size": 8}, 0.97870),
    ("wildfire", {"size": 10}, 0.97606),
    ("navigation", {"map": "corridor"}, 0.99900),
    ("navigation", {"map": "ring"}, 1),
    ("treasure", {"slip": 0.02}, 0.54290),
    ("rendezvous", {}, 0.97065),
]


@pytest.mark.parametrize(("world", "options", "probability"), REFERENCE_VALUES, ids=str)
def test_reference_values(world, options, probability):
    assert round(best_chance(world, **{"slip": 0.1} | options), 5) == probability


def test_deterministic_world_gives_0_or_1():
    assert best_chance("wildfire", horizon=6) == 1
    assert best_chance("wildfire", horizon=5) == 0


def test_probability_covers_all_initial_states():
    spec = "forall leader. F(pos[leader] == goal[leader] & goal[leader] != (6, 6))"
    assert best_chance("rendezvous", spec=spec) == 0.75
    assert {shortest_plan("rendezvous", spec=spec, seed=seed) is None for seed in range(9)} == {
        0,
        1,
    }


def test_stop_rule_state_separates_nodes():
    """Some episodes begin satisfied and some do not, and they then reach the same state."""

    class Memoryless(Walk):
        def step(self, state, actions, rng):
            return {"x": 1 + flip_coin(rng, len(state["x"]))}

    spec = "forall a. F G(x[a] == 1) | F(x[a] > 5)"
    task = Task(Memoryless(draw_start=flip_coin, horizon=4), spec, stop="auto")
    episodes = task.make_vector_env(20_000, np.random.default_rng(0))
    for _ in range(task.horizon):
        episodes.step({"a": np.zeros(20_000, int)})
    assert best_chance(task) == pytest.approx(episodes.status.success.mean(), abs=0.015)


def test_game_value_uses_mixed_strategies():
    """Both start in a corner with three reachable cells, and ff tries to match med's cell."""
    spec = "forall ff. exists med. X(pos[ff] != pos[med])"
    assert best_chance("wildfire", spec=spec) == 1
    assert best_chance("wildfire", spec=spec, opponents=["ff"]) == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="opponents"):
        shortest_plan("wildfire", spec=spec, opponents=["ff"])


def test_induction_stops_at_fixed_point():
    probability = best_chance("wildfire", slip=0.1, horizon=100_000, limit=50_000)
    assert probability == pytest.approx(0.98816, abs=1e-5)


@pytest.mark.parametrize(
    "option",
    [
        {"sharing": "none"},
        {"reward": "r1"},
        {"memory": False},
        {"observed_signals": False},
        {"observed_signals": ["pos"]},
    ],
)
def test_option_without_effect_is_rejected(option):
    with pytest.raises(ValueError, match="would not act"):
        best_chance("wildfire", **option)
    assert best_chance("wildfire", sharing="full", observed_signals=True) == 1


def test_attached_env_is_rejected():
    with pytest.raises(UnsearchableError, match=r"attached.*hyprl evaluate"):
        best_chance(
            attach(parallel_env("wildfire"), "forall ff. forall med. F(pos[ff][0] > 0)", horizon=9)
        )
