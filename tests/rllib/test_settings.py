"""Every setting of a config has an effect, or is rejected by name."""

import json

import numpy as np
import pytest
import torch
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from hyprl_training import make_config
from hyprl_training.algorithms.ppo import PPOTrainer
from hyprl_training.algorithms.ppo_learner import METRICS
from hyprl_training.rllib.algorithms import ALGORITHM_CLASSES

from .configs import create_small_config
from .envs import cue

FORMULA = "forall a1. forall a2. G(dist(pos[a1], pos[a2]) >= 1) & F(pos[a1] == goal[a1])"


def get_flat_weights(algorithm, module):
    state = algorithm.get_module(module).get_state()
    return np.concatenate([values.ravel() for values in state.values()])


def resolve_recipe(config):
    return config.resolve_task()[0].resolved.recipe


@pytest.mark.parametrize("algo", ALGORITHM_CLASSES)
def test_every_attribute_is_supported_or_rejected(algo):
    default_config = ALGORITHM_CLASSES[algo].get_default_config()
    names = {name: name.lstrip("_") for name in vars(default_config) if name != "_is_frozen"}
    assert default_config.get_supported_settings() <= set(names.values())
    unsupported = {
        name: public_name
        for name, public_name in names.items()
        if public_name not in default_config.get_supported_settings()
    }
    assert len(unsupported) > 150
    for name, public_name in unsupported.items():
        config = type(default_config)()
        value = vars(default_config)[name]
        vars(config)[name] = not value if isinstance(value, bool) else 7
        with pytest.raises(ValueError, match=f"the setting {public_name} would have no effect"):
            config.resolve_task()


@pytest.mark.parametrize("algo", ALGORITHM_CLASSES)
def test_recipe_settings_reach_trainer(algo, build_algorithm):
    config = make_config("navigation", algo)
    _, _, task = config.resolve_task()
    recipe = resolve_recipe(config)
    inactive_names = recipe.find_inactive_settings(task)
    overrides = {
        name: type(value)(value / 2)
        for name, value in recipe.to_dict().items()
        if type(value) in (int, float) and name not in inactive_names
    }
    settings = build_algorithm(config.training(**overrides)).trainer.settings
    assert len(overrides) > 4
    assert {name: getattr(settings, name) for name in overrides} == overrides


def test_task_dependent_defaults_are_none_in_config():
    config = make_config("wildfire")
    recipe = resolve_recipe(config)
    for name in ("num_envs_per_env_runner", "train_batch_size_per_learner", "replay", "use_lstm"):
        assert getattr(config, name) is None
        assert getattr(recipe, name) is not None
    assert (config.lr, config.num_epochs) == (recipe.lr, recipe.num_epochs)


@pytest.mark.parametrize("algo", ALGORITHM_CLASSES)
def test_config_builds_after_dict_round_trip(algo, build_algorithm):
    config = create_small_config("navigation", algo).training(lr=0.125)
    restored = type(config).from_dict(config.to_dict())
    assert restored.algo_class is config.algo_class
    algorithm = build_algorithm(restored)
    assert algorithm.trainer.settings == resolve_recipe(config)
    assert algorithm.train()["env_steps"] > 0
    assert resolve_recipe(type(config).from_dict(algorithm.config.to_dict())).lr == 0.125


@pytest.mark.parametrize(
    ("world", "algo", "options"),
    [
        ("wildfire", "ppo", {}),
        ("wildfire", "ppo", {"slip": 0.1}),
        ("wildfire", "dqn", {}),
        ("navigation", "cq", {}),
        ("crowd", "ppo", {"agents": 5, "horizon": 5}),
        ("tests.rllib.envs:cue", "ppo", {"delay": 2}),
    ],
)
def test_training_accepts_recipe_of_run(world, algo, options, hyprl, tmp_path):
    arguments = [f"--set={key}={value}" for key, value in options.items()]
    arguments += ["--algo", algo, "--steps", 1000, "--episodes", 2, "--out", tmp_path]
    assert hyprl("train", world, *arguments)[0] == 0
    recipe = json.loads((tmp_path / "run.json").read_text())["recipe"]
    config = make_config(world, algo, options).training(**recipe)
    config.validate()
    assert resolve_recipe(config).to_dict() == recipe


def test_result_has_ppo_diagnostics(build_algorithm):
    result = build_algorithm(create_small_config(slip=0.1)).train()
    assert all(np.isfinite(result[name]) for name in METRICS)
    assert 0 <= result["clip_fraction"] <= 1
    assert result["approx_kl"] >= 0
    assert result["value_loss"] > 0
    assert result["explained_variance"] <= 1
    assert result["entropy"] > 0


def test_config_survives_update_from_dict():
    config = create_small_config().rl_module(model_config={"use_lstm": True}).training(lambda_=0.5)
    restored = type(config)().update_from_dict(config.to_dict())
    restored.validate()
    assert resolve_recipe(restored) == resolve_recipe(config)


class UnsupportedCallback(RLlibCallback):
    def on_learn_on_batch(self, **_):
        pass


@pytest.mark.parametrize(
    ("modify_config", "message"),
    [
        (lambda config: config.env_runners(batch_mode="complete_episodes"), "batch_mode"),
        (lambda config: config.env_runners(explore=False), "explore"),
        (
            lambda config: config.env_runners(env_to_module_connector=list),
            "env_to_module_connector",
        ),
        (lambda config: config.environment(clip_rewards=True), "clip_rewards"),
        (lambda config: config.training(grad_clip_by="value"), "grad_clip_by"),
        (lambda config: config.training(use_kl_loss=True), "use_kl_loss"),
        (lambda config: config.training(lr=[[0, 0.1], [9, 0.01]]), "lr"),
        (lambda config: config.update_from_dict({"gama": 0.5}), "gama.*Did you mean 'gamma'"),
        (
            lambda config: config.training(train_batch_size=64),
            "train_batch_size and train_batch_size_per",
        ),
        (
            lambda config: config.rl_module(algorithm_config_overrides_per_module={"ff": {}}),
            "per_module",
        ),
        (lambda config: config.rl_module(model_config={"use_attention": True}), "use_attention"),
        (
            lambda config: config.rl_module(model_config=DefaultModelConfig(max_seq_len=5)),
            "max_seq_len",
        ),
        (
            lambda config: config.rl_module(model_config={"conv_filters": [[4, 3, 1]]}),
            "conv_filters",
        ),
        (lambda config: config.rl_module(model_config={"lstm_cell_size": 8}), "lstm_cell_size"),
        (
            lambda config: config.rl_module(model_config={"fcnet_activation": "rely"}),
            "fcnet_activation",
        ),
        (lambda config: config.evaluation(evaluation_config={"lr": 1}), "lr in evaluation_config"),
        (lambda config: config.callbacks(UnsupportedCallback), "on_learn_on_batch"),
        (lambda config: config.multi_agent(policies=["ff", "med", "idle"]), "policies names"),
        (lambda config: config.multi_agent(policies_to_train=["fff"]), "policies_to_train.*'ff'"),
        (
            lambda config: config.multi_agent(policy_mapping_fn=lambda _, episode: episode.id_),
            "policy_mapping_fn",
        ),
        (
            lambda config: config.multi_agent(policy_mapping_fn=lambda *_: np.random.choice(9)),
            "mapping_fn",
        ),
    ],
)
def test_error_names_the_rejected_setting(modify_config, message, build_algorithm):
    with pytest.raises(ValueError, match=message):
        build_algorithm(modify_config(create_small_config()))


def test_rllib_trains_identically_to_local_trainer(build_algorithm):
    algorithm = build_algorithm(create_small_config(slip=0.1))
    local_trainer = PPOTrainer.create_local(algorithm.task, algorithm.trainer.settings)
    for _ in range(3):
        result, metrics = algorithm.train(), local_trainer.run_iteration()
    assert (result["loss"], result["env_steps"]) == (metrics["loss"], metrics["env_steps"])


def test_get_module_matches_current_policy(build_algorithm):
    for algo in ALGORITHM_CLASSES:
        algorithm = build_algorithm(create_small_config("navigation", algo))
        algorithm.train()
        observation = algorithm.task.layout.views["a1"].select(
            algorithm.task.make_vector_env(2, np.random.default_rng(0)).observation
        )
        module = algorithm.get_module(algorithm.config.policy_mapping_fn("a1", None))
        outputs = module.forward_inference({"obs": torch.tensor(observation["vector"])})
        expected, _ = algorithm.trainer.policy.policies["a1"](observation, np.empty((2, 0)))
        assert np.allclose(outputs["action_dist_inputs"], expected, atol=1e-5)
        assert not any("critic" in name for name in module.get_state())


def test_set_weights_changes_the_team(build_algorithm):
    source = build_algorithm(create_small_config())
    target = build_algorithm(create_small_config().debugging(seed=1))
    target.set_weights(source.get_weights())
    assert np.array_equal(get_flat_weights(source, "ff"), get_flat_weights(target, "ff"))
    for name, values in source.trainer.policy.policies["ff"].to_tensors().items():
        assert np.array_equal(values, target.trainer.policy.policies["ff"].to_tensors()[name])


@pytest.mark.parametrize("policies_to_train", [["med"], lambda name, batch: name == "med"])
def test_policies_to_train(policies_to_train, build_algorithm):
    algorithm = build_algorithm(
        create_small_config().multi_agent(policies_to_train=policies_to_train)
    )
    before = {name: get_flat_weights(algorithm, name) for name in ("ff", "med")}
    algorithm.train()
    assert np.array_equal(before["ff"], get_flat_weights(algorithm, "ff"))
    assert not np.array_equal(before["med"], get_flat_weights(algorithm, "med"))


def test_policy_mapping_is_equivalent_to_same_policy(build_algorithm):
    config = create_small_config("navigation", spec=FORMULA)
    assert config.policies == {"a1", "a2"}
    algorithm = build_algorithm(
        config.multi_agent(policies={"all"}, policy_mapping_fn=lambda *_: "all")
    )
    algorithm.train()
    assert algorithm.task.roles.policies == {"a1": ("a1", "a2")}
    assert list(algorithm.get_weights()) == ["all"]
    shared = create_small_config("navigation", spec=FORMULA, same_policy=[["a1", "a2"]])
    assert shared.policy_mapping_fn("a2", None) == "a1"
    with pytest.raises(ValueError, match="same_policy disagree"):
        build_algorithm(shared.multi_agent(policy_mapping_fn=lambda agent, _: agent))


@pytest.mark.parametrize("config_class", [dict, DefaultModelConfig])
def test_model_config_shapes_the_networks(config_class, build_algorithm):
    keys = {"fcnet_hiddens": [12], "fcnet_activation": "elu", "conv_filters": [[5, 3, 2]]}
    keys |= {"use_lstm": True, "lstm_cell_size": 7}
    algorithm = build_algorithm(
        create_small_config(cue, image=True, delay=2).rl_module(model_config=config_class(**keys))
    )
    algorithm.train()
    assert (
        keys.items()
        <= algorithm.trainer.policy.policies["a"].to_description()["architecture"].items()
    )

    module = algorithm.get_module("a")
    observation = {
        name: torch.tensor(values)[None, None]
        for name, values in module.observation_space.sample().items()
    }
    state = {
        name: torch.tensor(values)[None] for name, values in module.get_initial_state().items()
    }
    outputs = module.forward_inference({"obs": observation, "state_in": state})
    assert outputs["action_dist_inputs"].shape == (1, 1, 2)
    assert outputs["state_out"]["state"].shape == (1, 14)


@pytest.mark.parametrize(
    "modify_config",
    [
        lambda config: config.training(train_batch_size=96),
        lambda config: config.training(train_batch_size_per_learner=96),
        lambda config: config.env_runners(rollout_fragment_length=12),
    ],
)
def test_batch_settings_are_equivalent(modify_config, build_algorithm):
    algorithm = build_algorithm(
        modify_config(make_config("wildfire").env_runners(num_envs_per_env_runner=8))
    )
    assert algorithm.trainer.settings.fragment_length == 12


def test_learners_do_not_multiply_the_batch():
    first, second = (make_config("wildfire").learners(num_learners=count) for count in (1, 2))
    assert resolve_recipe(first) == resolve_recipe(second)


def test_iteration_respects_reporting_minimums_and_budget(build_algorithm):
    config = (
        create_small_config()
        .reporting(min_sample_timesteps_per_iteration=1000)
        .training(max_env_steps=1500)
    )
    algorithm = build_algorithm(config)
    assert 1000 <= algorithm.train()["env_steps"] < 1200
    assert algorithm.train()["done"]
    assert algorithm.train()["env_steps"] <= 1500
    assert (
        build_algorithm(create_small_config().reporting(min_time_s_per_iteration=0.2)).train()[
            "time_this_iter_s"
        ]
        >= 0.2
    )
