"""A search returns the right value whatever `essence` omits, and merges only what it may."""

import copy

import numpy as np
import pytest

from hyprl_envs import VECTOR, WORLDS, Task, make_world
from hyprl_envs.exact import (
    SearchLimitError,
    UnsearchableError,
    best_chance,
    has_single_initial_state,
    shortest_plan,
    verify,
)
from hyprl_envs.finite import SearchBudget, WorldModel
from hyprl_spec.compiler import jit_compile

from .worlds import Walk, flip_coin, make_constant_policy

Wildfire = WORLDS["wildfire"]


class BatteryWildfire(Wildfire):
    """Adds a step counter, but inherits an essence that omits it."""

    def reset(self, slots, rng):
        return super().reset(slots, rng) | {"used": np.zeros(len(slots), int)}

    def step(self, state, actions, rng):
        return super().step(state, actions, rng) | {"used": state["used"] + 1}

    def signals(self, state):
        signals = super().signals(state)
        signals["ff"]["used"] = state["used"]
        return signals


class HiddenCounter(Walk):
    """`x` becomes `read(count)`, where `count` is the previous step. `essence` omits `count`."""

    def __init__(self, read, horizon=8):
        super().__init__(horizon=horizon)
        self.read = read

    def reset(self, slots, rng):
        return super().reset(slots, rng) | {"count": np.zeros(len(slots), int)}

    def step(self, state, actions, rng):
        return {"x": state["x"] * 0 + self.read(state["count"]), "count": state["count"] + 1}

    def signals(self, state):
        return {"a": {"x": state["x"]}}

    def essence(self, state):
        return [state["x"]]


def test_array_added_by_subclass_separates_states():
    spec = "forall ff. F(pos[ff] == (2, 2)) & G(used[ff] < 6)"
    assert round(best_chance(BatteryWildfire(slip=0.3), spec=spec), 5) == 0.62917
    task = Task(BatteryWildfire(), "forall ff. forall med. G(used[ff] < 6) & G(pos[med][0] >= 0)")
    result = verify(task, make_constant_policy(task, np.eye(5)[0]), against=["med"])
    assert (result.probability, result.guaranteed, len(result.failure.actions)) == (0, False, 6)


def test_omitted_array_of_parent_separates_states_once_a_signal_reads_it():
    class CountingWildfire(Wildfire):
        def signals(self, state):
            signals = super().signals(state)
            signals["ff"]["out"] = state["out"].sum(axis=1)
            return signals

    visits = " & ".join(f"F(pos[ff] == ({row}, 2))" for row in range(3))
    expected = best_chance("wildfire", slip=0.4, horizon=6, spec=f"forall ff. {visits}")
    actual = best_chance(CountingWildfire(slip=0.4, horizon=6), spec="forall ff. F(out[ff] == 3)")
    assert 0 < actual == pytest.approx(expected)


def test_previous_position_separates_states_once_step_reads_it():
    class NoReturnWildfire(Wildfire):
        def step(self, state, actions, rng):
            after = super().step(state, actions, rng)
            is_return = after["cell"] == state["prev"]
            return after | {"cell": np.where(is_return, state["cell"], after["cell"])}

    spec = "forall ff. F(pos[ff] == (0, 1) & F(pos[ff] == (0, 0)))"
    assert len(shortest_plan("wildfire", spec=spec)) == 2
    assert len(shortest_plan(NoReturnWildfire(), spec=spec)) == 3


def test_effect_after_many_steps_is_found():
    world = HiddenCounter(lambda count: count == 149, horizon=150)
    assert len(shortest_plan(world)) == 150
    assert best_chance(world) == 1
    assert best_chance(HiddenCounter(world.read, horizon=149)) == 0


def add_in_place(count):
    result = np.zeros(len(count), int)
    result += count == 5
    return result


def assign_by_mask(count):
    result = np.zeros(len(count), int)
    result[count == 5] = 1
    return result


def suppress_errors(count):
    try:
        return np.asarray(count) == 5
    except Exception:
        return 0


@jit_compile
def compare_in_numba(count):
    return count == 5


READS = {
    "where": lambda count: np.where(count == 5, 1, 0),
    "table lookup": lambda count: np.eye(9, dtype=int)[5][count],
    "branch": lambda count: 1 if (count == 5).all() else 0,
    "python loop": lambda count: np.array([int(value) == 5 for value in count]),
    "tolist": lambda count: np.array(count.tolist()) == 5,
    "masked length": lambda count: min(1, len(count[count == 5])),
    "nonzero": lambda count: min(1, len(np.where(count == 5)[0])),
    "out": lambda count: np.equal(count, 5, out=np.zeros(len(count), bool)),
    "isinstance": lambda count: count == 5 if isinstance(count, np.ndarray) else 0,
    "deepcopy": lambda count: copy.deepcopy(count) == 5,
    "in place": add_in_place,
    "masked assignment": assign_by_mask,
    "suppressed error": suppress_errors,
    "numba": compare_in_numba,
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_any_read_of_omitted_array_is_detected(read):
    assert len(shortest_plan(HiddenCounter(read))) == 6


def test_essence_that_discards_part_of_an_array_is_not_trusted():
    world = Walk(lambda rng, count: 1, horizon=5, essence=lambda state: [state["x"] % 2])
    assert len(shortest_plan(world, spec="forall a. F(x[a] == 5)")) == 5


def test_array_that_is_observed_later_separates_states():
    class LateCoin(Walk):
        """A coin is flipped at reset and observed at step 1. The action then becomes `guess`."""

        def reset(self, slots, rng):
            zeros = np.zeros(len(slots), int)
            return {"x": zeros, "guess": zeros, "coin": flip_coin(rng, len(slots))}

        def step(self, state, actions, rng):
            return state | {"x": state["x"] + 1, "guess": actions["a"]}

        def signals(self, state):
            return {"a": {"guess": state["guess"]}}

        def observe(self, state):
            return {"a": (state["coin"] * state["x"])[:, None]}

        def essence(self, state):
            return [state["x"], state["guess"]]

    def repeat_observation(observation):
        return {"a": np.eye(2)[observation[VECTOR][:, 0].astype(int)]}

    task = Task(LateCoin(horizon=2), "forall a. F(guess[a] == 1)")
    assert verify(task, repeat_observation).probability == 0.5
    assert not has_single_initial_state(task)


def test_array_without_effect_stays_merged():
    class TallyWildfire(Wildfire):
        def reset(self, slots, rng):
            return super().reset(slots, rng) | {"tally": np.zeros(len(slots), int)}

        def step(self, state, actions, rng):
            tally = np.where(actions["ff"] > 0, state["tally"] + 1, state["tally"]).clip(0, 999)
            return super().step(state, actions, rng) | {"tally": tally}

    class UnmergedWildfire(TallyWildfire):
        def essence(self, state):
            return list(state.values())

    assert round(best_chance(TallyWildfire(slip=0.1), limit=50_000), 5) == 0.98816
    with pytest.raises(SearchLimitError):
        best_chance(UnmergedWildfire(slip=0.1), limit=50_000)


@pytest.mark.parametrize("name", sorted(WORLDS.keys() - {"crowd"}))
def test_built_in_world_passes_all_checks_with_its_own_essence(name):
    """A subclass gets the randomness checks, which a built-in world skips."""
    world = type("Subclass", (WORLDS[name],), {"__module__": __name__})()
    model = WorldModel(world, world.agents, SearchBudget(progress=False))
    states = model.sample_initial_state(seed=0)
    for _ in range(3):  # a refinement would raise ModelRefinedError
        legal_actions = model.get_legal_actions(states)
        weights = np.ones(len(legal_actions[world.agents[0]]))
        origins, joint_actions, _ = next(model.action_index.expand(legal_actions, weights))
        states = {key: values[origins] for key, values in states.items()}
        states = next(model.enumerate_successors(states, joint_actions)).states
        model.get_snapshot(states)
    assert len(model.get_state_key(states)) == len(make_world(name).essence(states))


def test_crowd_passes_all_checks():
    """It passes omitted arrays to compiled code, so they join the key."""
    subclass = type("Subclass", (WORLDS["crowd"],), {"__module__": __name__})
    options = {"agents": 2, "map": ["..", ".."], "horizon": 1}
    assert 0 < best_chance(subclass(**options)) == best_chance("crowd", **options) < 1


def test_dtype_may_widen_at_any_step():
    class LateFraction(Walk):
        def step(self, state, actions, rng):
            return {"x": state["x"] + (0.5 if state["x"].min() >= 2 else 1)}

    assert len(shortest_plan(LateFraction(horizon=9), spec="forall a. F(x[a] > 2.7)")) == 4


def test_array_missing_from_reset_is_rejected():
    class LazyCounter(Walk):
        def step(self, state, actions, rng):
            return state | {"count": state.get("count", state["x"]) + 1}

    with pytest.raises(UnsearchableError, match=r"\['count'\].*same arrays from reset"):
        best_chance(LazyCounter())
