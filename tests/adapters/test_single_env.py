"""An attached env's step equals one row of a vector env's step."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from hyprl_envs import attach
from hyprl_envs.adapters import make_task_from_factory

from ..envs.walkers import Walkers

FORMULA = "forall a. exists b. F(x[a] >= 1 & F far[b]) & G(norm(pair[a] - pair[b]) < 6 + whole[a])"
NUM_ENVS = 3


def read_signals(env, agent, observation, info):
    x = info["x"]
    pair = np.float32([x, -x])
    return {"x": x, "far": abs(x) > 1, "whole": int(x), "pair": pair, "unread": [1, x]}


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"reward": "robustness"}, {"stop": "satisfied", "sharing": "full"}, {"opponents": ["a"]}],
    ids=str,
)
def test_single_env_matches_vector_env(continuous, options):
    def make_env():
        return attach(Walkers("box", continuous, 2), FORMULA, signals=read_signals, **options)

    env, task = make_env(), make_task_from_factory("walkers", make_env, {"workers": 0}, {})
    for seed in range(8):
        env.reset(seed=seed)
        env.action_space("a").seed(seed)
        envs = task.make_vector_env(NUM_ENVS, np.random.default_rng(seed))
        while env.agents:
            actions = {agent: env.action_space("a").sample() for agent in env.agents}
            observations, rewards, terminations, _, infos = env.step(actions)
            batch_rewards = envs.step({a: np.array([actions[a]] * NUM_ENVS) for a in actions})
            assert list(rewards.values()) == np.broadcast_to(batch_rewards[-1], 2).tolist()
            for agent, info in infos.items():
                expected = task.layout.views[agent].select(envs.observation)["vector"][-1]
                assert data_equivalence(observations[agent], expected, exact=True)
                assert terminations[agent] == task.is_done(envs.status)[-1]
                assert info["satisfied"] == envs.status.satisfied[-1]
                assert info["robustness"] == envs.status.robustness[-1]
                for name, values in envs.snapshot.signals[agent].items():
                    assert np.array_equal(info["signals"][name], values[-1])
        envs.close()
