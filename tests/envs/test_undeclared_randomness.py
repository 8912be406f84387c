"""Sampling refutes a world's false declaration of determinism."""

import numpy as np
import pytest

import hyprl_envs

Wildfire = hyprl_envs.WORLDS["wildfire"]


class RandomSteps(Wildfire):
    def step(self, state, actions, rng):
        rng.random(len(state["cell"]))
        return super().step(state, actions, rng)


class RandomStart(Wildfire):
    def reset(self, slots, rng):
        rng.random(len(slots))
        return super().reset(slots, rng)


class StartByIndex(Wildfire):
    def reset(self, slots, rng):
        return super().reset(slots, rng) | {"cell": np.column_stack([slots % 2, slots % 2])}


class Unchanged(Wildfire):
    pass


@pytest.mark.parametrize(
    ("world_class", "expected"),
    [(RandomSteps, False), (RandomStart, False), (StartByIndex, False), (Unchanged, True)],
)
def test_any_use_of_rng_refutes_determinism(world_class, expected):
    world = world_class()
    world.batch(2, np.random.default_rng(0)).step({})
    assert world.deterministic == expected
    assert Wildfire().deterministic


def test_restart_does_not_reuse_a_start_that_varies():
    envs = hyprl_envs.parallel_env(StartByIndex()).task.make_vector_env(2, np.random.default_rng(0))
    expected = envs.observation["vector"]
    envs.reset_envs(np.arange(2))
    np.testing.assert_array_equal(envs.observation["vector"], expected)
