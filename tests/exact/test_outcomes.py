"""A world's draws are enumerated with the right probabilities, or rejected with the cause."""

import itertools
import random

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from hyprl_envs import Task, parallel_env
from hyprl_envs.exact import (
    NoSinglePlanError,
    SearchLimitError,
    UnsearchableError,
    best_chance,
    has_single_initial_state,
    shortest_plan,
    verify,
)

from .worlds import Walk, flip_coin, make_constant_policy

DETERMINISTIC = {"random_start": False, "random_steps": False}


def compare_twice(rng, count):
    draw = rng.random(count)
    return (draw > 0.2) & (np.full(count, 0.5) >= draw)


def flip_again_after_heads(rng, count):
    first = flip_coin(rng, count)
    return first * flip_coin(rng, count) if first.any() else first


ENUMERABLE_DRAWS = {
    "integers": (lambda rng, n: rng.integers(-1, 3, n, endpoint=True), 1 / 5),
    "several": (lambda rng, n: rng.integers([2, 3], size=(n, 2)).sum(axis=1), 2 / 6),
    "dependent": (lambda rng, n: rng.integers(rng.integers(1, 4, n)), (1 / 2 + 1 / 3) / 3),
    "choice": (lambda rng, n: rng.choice([0, 7, 1, 1], n, p=[0.5, 0, 0.2, 0.3]), 0.5),
    "uniform choice": (lambda rng, n: rng.choice(4, size=n), 1 / 4),
    "binomial": (lambda rng, n: rng.binomial(3, 0.2, n), 3 * 0.2 * 0.8**2),
    "dependent binomial": (lambda rng, n: rng.binomial(rng.integers(3, size=n), 0.5), 1 / 3),
    "compared": (lambda rng, n: rng.random(n) < 0.03, 0.03),
    "compared twice": (compare_twice, 0.3),
    "cumulative": (lambda rng, n: (rng.random((n, 1)) > [0.1, 0.7, 1]).sum(axis=1), 0.6),
    "uniform": (lambda rng, n: rng.uniform(-1, 3, n) < 0, 1 / 4),
    "conditional": (flip_again_after_heads, 1 / 4),
    "zero scale": (lambda rng, n: rng.normal(1, 0, n), 1),
}


@pytest.mark.parametrize("declarations", [{}, DETERMINISTIC], ids=["undeclared", "misdeclared"])
@pytest.mark.parametrize(("draw", "expected"), ENUMERABLE_DRAWS.values(), ids=ENUMERABLE_DRAWS)
def test_enumeration_matches_sampling(draw, expected, declarations):
    assert best_chance(Walk(draw, **declarations)) == pytest.approx(expected)
    random_start = Walk(lambda rng, n: 0, lambda rng, n: draw(rng, n) + 0, **declarations)
    assert best_chance(random_start) == pytest.approx(expected)
    samples = draw(np.random.default_rng(0), 20_000)
    assert np.mean(samples == 1) == pytest.approx(expected, abs=0.015)


def test_outcomes_may_span_chunks():
    world = Walk(lambda rng, n: rng.integers(150, size=(n, 2)).sum(axis=1) % 3, horizon=2)
    assert best_chance(world) == pytest.approx(1 / 3 + 1 / 9)


@pytest.mark.parametrize("probability", [1e-5, 1e-30])
def test_unlikely_misdeclared_draw_in_one_state_prevents_guarantee(probability):
    class LateFault(Walk):
        def step(self, state, actions, rng):
            x = state["x"] + 1
            if (x == 7).any():
                x = np.where((x == 7) & (rng.random(len(x)) < probability), -1, x)
            return {"x": x}

    task = Task(LateFault(horizon=9, **DETERMINISTIC), "forall a. G(x[a] >= 0)")
    result = verify(task, make_constant_policy(task, [1, 0]), against=["a"])
    assert result.guaranteed is False
    assert result.failure.chance / probability == pytest.approx(1)
    assert best_chance(task) == pytest.approx(1 - probability, abs=1e-12)
    with pytest.raises(NoSinglePlanError):
        shortest_plan(task)


UNSEARCHABLE_WORLDS = {
    "normal": (lambda rng, n: rng.normal(size=n), "rng.normal, whose results are continuous"),
    "mostly zero": (lambda rng, n: rng.gamma(1e-9, size=n), "rng.gamma"),
    "arithmetic": (lambda rng, n: 2 * rng.random(n), "uniform draws"),
    "sorted": (lambda rng, n: np.argsort(rng.random((n, 2)))[:, 0], "uniform draws"),
    "poisson": (lambda rng, n: rng.poisson(0.001, n), "rng.poisson"),
    "wrapped": (lambda rng, n: flip_coin(np.random.default_rng(rng), n), "draws are enumerated"),
    "shared": (lambda rng, n: rng.integers(2), "not one for each copy"),
}


@pytest.mark.parametrize("declarations", [{}, DETERMINISTIC], ids=["undeclared", "misdeclared"])
@pytest.mark.parametrize(("draw", "reason"), UNSEARCHABLE_WORLDS.values(), ids=UNSEARCHABLE_WORLDS)
def test_draw_that_cannot_be_enumerated_is_rejected(draw, reason, declarations):
    with pytest.raises(UnsearchableError, match=f"{reason}.*hyprl evaluate"):
        best_chance(Walk(draw, **declarations))


def test_continuous_actions_are_rejected():
    with pytest.raises(UnsearchableError, match="continuous actions"):
        best_chance(Walk(flip_coin, action_spaces={"a": spaces.Box(0, 1)}))


MODULE_RNG = np.random.default_rng(0)
HIDDEN_SOURCES = {
    "np.random": (lambda: np.random.rand(), "global generator of np.random"),
    "random": (lambda: random.random(), "global generator of the random module"),
    "module global": (lambda: MODULE_RNG.random(), "generator of its own"),
    "bound method": (np.random.RandomState(0).rand, "generator of its own"),
    "random.Random": (random.Random(0).random, "generator of its own"),
    "unseeded": (lambda: np.random.default_rng().random(), "unseeded generator"),
}


@pytest.mark.parametrize("method", ["reset", "step", "signals", "observe", "masks", "over"])
@pytest.mark.parametrize(("draw", "source"), HIDDEN_SOURCES.values(), ids=HIDDEN_SOURCES)
def test_other_generator_is_rejected_even_without_visible_effect(draw, source, method):
    world = Walk(lambda rng, n: 1, horizon=6, formula="forall a. G(x[a] < 9)")
    original = getattr(world, method)

    def draw_in_one_state(first_argument, *arguments):
        if method == "reset" or (first_argument["x"] == 4).any():
            draw()
        return original(first_argument, *arguments)

    setattr(world, method, draw_in_one_state)
    task = Task(world)
    with pytest.raises(UnsearchableError, match=f"{method}.*does not come from the rng.*{source}"):
        verify(task, make_constant_policy(task, [1, 0]))


def test_source_without_generator_is_rejected_if_results_differ():
    counter = itertools.count()
    with pytest.raises(UnsearchableError, match="same input gave different results"):
        best_chance(Walk(lambda rng, n: next(counter)))


@pytest.mark.parametrize("search", [best_chance, shortest_plan])
def test_rng_stored_by_reset_is_rejected(search):
    class StoredRng(Walk):
        def reset(self, slots, rng):
            self.rng = rng
            return super().reset(slots, rng)

        def step(self, state, actions, rng):
            return {"x": state["x"] + (self.rng.random(len(state["x"])) > 1e-9)}

    with pytest.raises(UnsearchableError, match=r"stores its rng|generator of its own"):
        search(StoredRng())


def test_generator_used_only_outside_the_dynamics_is_allowed():
    task = Task(Walk(flip_coin, layout_rng=np.random.default_rng(0)))
    policy = make_constant_policy(task, [1, 0])

    def draw_and_query(observation):
        np.random.rand()
        return policy(observation)

    assert verify(task, draw_and_query).probability == 0.5


def test_unbounded_loop_of_draws_is_rejected():
    def flip_until_heads(rng, count):
        while not flip_coin(rng, count).all():
            pass
        return 1

    with pytest.raises(SearchLimitError, match="outcomes"):
        best_chance(Walk(flip_until_heads))


@pytest.mark.parametrize("declarations", [{}, DETERMINISTIC], ids=["undeclared", "misdeclared"])
def test_planner_detects_randomness(declarations):
    world = Walk(flip_coin, horizon=10, formula="forall a. F(x[a] == 3)", **declarations)
    with pytest.raises(NoSinglePlanError, match="random"):
        shortest_plan(world)
    assert best_chance(world) == 1 - (1 + 10 + 45) / 1024
    assert has_single_initial_state(Task(world))
    assert not has_single_initial_state(
        Task(Walk(flip_coin, lambda rng, n: rng.random(n) < 1e-9, **declarations))
    )


def test_planner_accepts_continuous_initial_distribution():
    world = Walk(lambda rng, n: 1, lambda rng, n: rng.normal(size=n), horizon=9)
    for seed in range(3):
        start = np.random.default_rng(seed).normal()
        plan = shortest_plan(world, spec="forall a. F(x[a] > 4)", seed=seed)
        assert len(plan) == np.ceil(4 - start)


@pytest.mark.parametrize(
    ("space", "expected"),
    [(spaces.MultiDiscrete([2, 3], start=[0, -1]), 1 / 6), (spaces.MultiBinary(2), 1 / 4)],
    ids=str,
)
def test_actions_with_components(space, expected):
    class ComponentSum(Walk):
        def step(self, state, actions, rng):
            return {"x": actions["a"].sum(axis=1)}

    task = Task(ComponentSum(action_spaces={"a": space}), "forall a. F(x[a] == 2)")
    uniform = np.concatenate([np.full(size, 1 / size) for size in getattr(space, "nvec", [2, 2])])
    result = verify(task, make_constant_policy(task, uniform))
    assert shortest_plan(task) == [{"a": [1, 1]}]
    assert (best_chance(task), result.probability) == (1, pytest.approx(expected))


def test_action_slip_applies_to_search_and_sampling():
    class Slippery(Walk):
        action_slip, random_start, random_steps = 0.3, False, False

        def step(self, state, actions, rng):
            return {"x": actions["a"]}

    world = Slippery(action_spaces={"a": spaces.Discrete(3, start=1)})
    assert not world.deterministic
    assert best_chance(world) == 0.8
    batch = world.batch(20_000, np.random.default_rng(0))
    batch.step({"a": np.ones(20_000, int)})
    frequencies = np.bincount(batch.read().state["x"]) / 20_000
    assert frequencies == pytest.approx([0, 0.8, 0.1, 0.1], abs=0.01)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=1),
        spaces.Discrete(3, start=-5),
        spaces.Box(1, 2, (2, 3)),
        spaces.MultiDiscrete([2, 3], start=[1, -1]),
        spaces.Dict(one=spaces.MultiBinary(2), two=spaces.Tuple([spaces.Discrete(2, start=4)])),
        spaces.Text(3),
    ],
    ids=str,
)
def test_idle_action_is_in_action_space(space):
    world = Walk(flip_coin, action_spaces={"a": space})
    actions = list(iterate(batch_space(space, 4), world.idle("a", {"x": np.zeros(4)})))
    assert len(actions) == 4
    assert all(action in space for action in actions)


def test_slip_sampling_matches_stored_runs():
    env = parallel_env("wildfire", size=9, slip=0.5, stop="horizon")
    env.reset(seed=1)
    cells = [env.step({"ff": 2, "med": 4})[4]["med"]["signals"]["pos"].tolist() for _ in range(8)]
    assert cells == [[0, 1], [0, 2], [0, 3], [0, 4], [0, 4], [0, 5], [0, 6], [0, 7]]
