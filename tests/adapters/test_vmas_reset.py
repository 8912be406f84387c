"""No episode of a VMAS env depends on the one before."""

import copy

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from hyprl_envs import attach
from hyprl_envs.adapters.interfaces.attachment import Attachment
from hyprl_envs.adapters.vector.trees import map_arrays
from hyprl_envs.adapters.vmas import VmasAdapter, to_numpy

vmas = pytest.importorskip("vmas")
torch = pytest.importorskip("torch")

NO_COLLISION = "forall agent_0, agent_1. G(agent_collisions[agent_0] >= 0)"
SCENARIOS = [
    "balance",
    "discovery",
    "dropout",
    "flocking",
    "give_way",
    "navigation",
    "wind_flocking",
]


def make_adapter(scenario, num_envs=3, **options):
    return VmasAdapter(Attachment(vmas.make_env(scenario, num_envs, seed=0, **options)))


def read_outputs(adapter, env_indices):
    outputs = adapter.observations, adapter.infos, adapter.rewards
    return map_arrays(lambda values: to_numpy(values)[env_indices].copy(), outputs)


def run_steps(adapter, step_count, action_seed, env_indices=slice(None)):
    """Return the outputs of `env_indices`, before the first step and after each."""
    rng, outputs = np.random.default_rng(action_seed), [read_outputs(adapter, env_indices)]
    action_spaces = adapter.to_agent_dict(adapter.env.action_space)
    for _ in range(step_count):
        actions = {
            name: rng.uniform(space.low, space.high, (adapter.num_envs, *space.shape))
            for name, space in action_spaces.items()
        }
        adapter.step(actions)
        outputs.append(read_outputs(adapter, env_indices))
    return outputs


def run_after_history(adapter, history_length, env_indices):
    adapter.reset(seed=history_length)
    run_steps(adapter, history_length, action_seed=history_length)
    adapter.reset(3, env_indices)
    return run_steps(adapter, 3, 0, slice(None) if env_indices is None else env_indices)


def make_leaky_scenario():
    """Return a scenario with state of several kinds that its reset_world_at does not clear."""

    class LeakyScenario(type(vmas.make_env("simple", 1).scenario)):
        def make_world(self, batch_dim, device, **options):
            self.gain, self.step_count, self.history = 1.0, 0, []
            self.odometers = {"x": np.zeros(batch_dim)}
            return super().make_world(batch_dim, device, **options)

        def post_step(self):
            self.step_count += 1
            self.history.append(self.step_count)
            self.odometers["x"] += 1
            self.lazy_total = getattr(self, "lazy_total", 0) + self.world.agents[0].state.vel[:, 0]

        def info(self, agent):
            ones = torch.ones(self.world.batch_dim)
            return {
                "gain": self.gain * ones,
                "shared": (self.step_count + len(self.history)) * ones,
                "odometer": torch.tensor(self.odometers["x"]),
                "lazy_total": getattr(self, "lazy_total", 0 * ones),
            }

    return LeakyScenario()


def is_collision_free(env, force):
    env.reset(seed=3)
    first, second = env.env.agents
    while env.agents:
        offset = (second.state.pos - first.state.pos)[0].numpy()
        action = (force * offset / np.abs(offset).max()).astype(np.float32)
        infos = env.step({"agent_0": action, "agent_1": -action})[4]
    return infos["agent_0"]["satisfied"]


def test_collision_does_not_carry_into_next_episode():
    inner = vmas.make_env("navigation", num_envs=1, max_steps=15, n_agents=2)
    env = attach(inner, NO_COLLISION)
    assert [is_collision_free(env, force) for force in (0, 1, 0, 1)] == [True, False, True, False]
    assert is_collision_free(copy.deepcopy(env), 0)
    assert is_collision_free(attach(inner, NO_COLLISION), 0)


def test_collision_before_attach_does_not_carry_over():
    inner = vmas.make_env("navigation", num_envs=1, max_steps=15, n_agents=2)
    inner.reset(seed=3)
    offset = inner.agents[1].state.pos - inner.agents[0].state.pos
    force = offset / offset.abs().max()
    assert any(inner.step([force, -force])[3][0]["agent_collisions"] < 0 for _ in range(15))
    assert is_collision_free(attach(inner, NO_COLLISION), 0)


@pytest.mark.parametrize("env_indices", [None, np.array([0, 2])], ids=["full", "partial"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_episode_is_independent_of_history(scenario, env_indices):
    adapter = make_adapter(scenario)
    expected = run_after_history(adapter, 0, env_indices)
    np.testing.assert_equal(run_after_history(adapter, 6, env_indices), expected)


@pytest.mark.parametrize("scenario", ["navigation", "flocking", "simple_reference"])
def test_partial_reset_leaves_other_sub_envs_unchanged(scenario):
    def run_first_sub_env(has_partial_reset):
        adapter = make_adapter(scenario)
        adapter.reset(seed=1)
        run_steps(adapter, 3, action_seed=1)
        if has_partial_reset:
            adapter.reset(2, np.array([1, 2]))
        return run_steps(adapter, 3, 2, [0])[1:]

    assert data_equivalence(run_first_sub_env(True), run_first_sub_env(False), exact=True)


def test_full_reset_clears_scalars_lists_and_lazy_attributes():
    adapter = make_adapter(make_leaky_scenario())
    info = run_after_history(adapter, 4, None)[0][1]["agent_0"]
    assert [info[key].tolist() for key in ("shared", "odometer", "lazy_total")] == [[0] * 3] * 3


def test_partial_reset_clears_numpy_arrays_and_lazy_attributes():
    adapter = make_adapter(make_leaky_scenario())
    first, second = (run_after_history(adapter, length, np.array([1])) for length in (2, 5))
    assert adapter.infos["agent_0"]["odometer"].tolist() == [8, 3, 8]
    assert first[-1][1]["agent_0"]["lazy_total"] == second[-1][1]["agent_0"]["lazy_total"]


def test_setting_assigned_by_user_survives_reset():
    adapter = make_adapter(make_leaky_scenario())
    adapter.reset(seed=0)
    adapter.env.scenario.gain = 2.0
    run_steps(adapter, 2, action_seed=0)
    adapter.reset(seed=0)
    assert adapter.infos["agent_0"]["gain"].tolist() == [2] * 3


def test_envs_do_not_share_random_state():
    adapter, other = make_adapter("navigation"), make_adapter("navigation")
    starts = []
    for other_seed in (1, 2):
        adapter.reset(seed=0)
        other.reset(other_seed)
        adapter.reset(seed=None)
        starts.append(read_outputs(adapter, slice(None)))
    assert data_equivalence(*starts, exact=True)
