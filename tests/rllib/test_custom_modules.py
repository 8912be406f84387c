"""Custom RLModules are trained and stored, and load only if their class is given."""

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule

from hyprl_training import load_team

from .configs import create_small_config
from .envs import cue


class Linear(TorchRLModule):
    def setup(self):
        outputs = self.model_config.get("outputs", self.action_space.n)
        self.layer = torch.nn.Linear(self.observation_space.shape[0], outputs)

    def _forward(self, batch, **_):
        return {"action_dist_inputs": self.layer(batch["obs"])}


class Recurrent(TorchRLModule):
    def setup(self):
        size = self.model_config["size"]
        self.gru = torch.nn.GRU(self.observation_space.shape[0], size, batch_first=True)
        self.head = torch.nn.Linear(size, self.action_space.n)

    def get_initial_state(self):
        return {"h": np.full(self.model_config["size"], 0.25, np.float32)}

    def _forward(self, batch, **_):
        hidden, final_state = self.gru(batch["obs"], batch["state_in"]["h"][None].contiguous())
        return {"action_dist_inputs": self.head(hidden), "state_out": {"h": final_state[0]}}


def compute_success_rate(team, env):
    success_count = 0
    for seed in range(50):
        team.reset(seed=seed)
        observations, infos = env.reset(seed=seed)
        while env.agents:
            observations, *_, infos = env.step(team.act(observations))
        success_count += infos["a"]["satisfied"]
    return success_count / 50


@pytest.mark.parametrize(
    ("spec", "delay"),
    [(RLModuleSpec(Linear), 1), (RLModuleSpec(Recurrent, model_config={"size": 8}), 3)],
)
def test_module_learns_and_loads_under_another_class_name(spec, delay, build_algorithm, tmp_path):
    algorithm = build_algorithm(
        create_small_config(cue, delay=delay).rl_module(rl_module_spec=spec).training(lr=0.03)
    )
    assert any(algorithm.train()["satisfaction"] == 1 for _ in range(40))
    assert isinstance(algorithm.get_module("a"), spec.module_class)
    algorithm.restore(algorithm.save(tmp_path))

    with pytest.raises(ValueError, match=spec.module_class.__name__):
        load_team(tmp_path)
    renamed = type("Renamed", (spec.module_class,), {})
    assert compute_success_rate(load_team(tmp_path, module_class=renamed), cue(delay)) > 0.95


def test_each_policy_may_have_its_own_module_class(build_algorithm, tmp_path):
    specs = {"ff": RLModuleSpec(Linear), "med": RLModuleSpec(model_config={"fcnet_hiddens": [9]})}
    algorithm = build_algorithm(
        create_small_config().rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs))
    )
    algorithm.train()
    algorithm.save(tmp_path)
    team = load_team(tmp_path, module_class=Linear)
    assert team.policies["ff"].to_description()["class"] == "Linear"
    assert len(team.policies["med"].layers[0][1]) == 9


@pytest.mark.parametrize("use_lstm", [False, True])
def test_default_rllib_module_trains(use_lstm, build_algorithm, tmp_path):
    model_config = DefaultModelConfig(fcnet_hiddens=[8], use_lstm=use_lstm, lstm_cell_size=4)
    spec = RLModuleSpec(DefaultPPOTorchRLModule, model_config=model_config)
    algorithm = build_algorithm(create_small_config().rl_module(rl_module_spec=spec))
    assert np.isfinite(algorithm.train()["loss"])
    algorithm.save(tmp_path)
    assert load_team(tmp_path, module_class=DefaultPPOTorchRLModule).is_recurrent == use_lstm


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (RLModuleSpec(Linear, model_config={"outputs": 3}), "Linear must give 5 numbers"),
        (RLModuleSpec(Linear, model_config={"f": len}), "model_config is stored"),
        (RLModuleSpec(Linear, catalog_class=int), "catalog_class"),
        (MultiRLModuleSpec(rl_module_specs={"f": RLModuleSpec(Linear)}), "no policy in 'f'"),
    ],
)
def test_invalid_module_is_rejected(spec, message, build_algorithm):
    with pytest.raises(ValueError, match=message):
        build_algorithm(create_small_config().rl_module(rl_module_spec=spec)).train()
