"""Default recipes, and that every setting either changes a run or is rejected."""

from copy import copy
from functools import cache, partial
from itertools import islice, tee

import pytest

from hyprl_training.recipe import RECIPE_CLASSES

from ..envs.walkers import Walkers
from ..rllib.envs import cue
from .trainers import create_trainer, train_until

OPEN_MAP = ["....", "....", "....", "...."]
CORNERS = {
    "map": OPEN_MAP,
    "starts": [[0, 0], [0, 3], [3, 0], [3, 3]],
    "goals": [[1, 1], [1, 2], [2, 1], [2, 2]],
}
NEAR_EXIT = {"map": OPEN_MAP, "starts": [[0, 0], [2, 2]], "exits": [[3, 3]], "horizon": 8}
CROSSING = {"map": ["...", "...", "..."], "starts": [[1, 0], [0, 1]], "goals": [[1, 2], [2, 1]]}
TASKS = {
    "deterministic": ("wildfire", {}),
    "stochastic": ("navigation", CROSSING | {"slip": 0.1, "horizon": 8}),
    "large team": ("navigation", CORNERS | {"slip": 0.1, "horizon": 8}),
    "opponents": ("pursuit", {"opponents": ["chaser"], **NEAR_EXIT}),
    "env reward": ("wildfire", {"reward": "r1"}),
}
CASES = [("ppo", kind) for kind in TASKS]
CASES += [("dqn", kind) for kind in TASKS if kind != "opponents"]
CASES += [("cq", "stochastic")]

# Small batches and a short patience, so that a run passes through every phase in about a second.
SHORT_RUN = {"num_envs_per_env_runner": 32, "train_batch_size_per_learner": 512, "patience": 6000}
BASE_OVERRIDES = {
    "ppo": SHORT_RUN,
    "dqn": SHORT_RUN | {"rounds_per_iteration": 4, "patience": 100_000},
    "cq": SHORT_RUN | {"solo_steps": 1000, "patience": 100_000},
}
# A test uses the first value that differs from the default.
VALUES = {
    "seed": [1, 2],
    "max_env_steps": [3000],
    "patience": [1000],
    "rounds_per_iteration": [3],
    "num_envs_per_env_runner": [16],
    "train_batch_size_per_learner": [256],
    "lr": [0.01],
    "gamma": [0.5],
    "minibatch_size": [64],
    "grad_clip": [1e-6],
    "fcnet_hiddens": [[8]],
    "fcnet_activation": ["relu", "tanh"],
    "conv_filters": [[[4, 3, 1]]],
    "lstm_cell_size": [8],
    "num_epochs": [3],
    "extra_epochs": [1],
    "lambda_": [0.5],
    "clip_param": [0.001],
    "entropy_coeff": [0.5],
    "vf_loss_coeff": [0],
    "planned_env_steps": [4000],
    "dynamics": ["stochastic", "deterministic"],
    "objective": ["reward", "satisfaction"],
    "critic": ["centralized", "per_agent"],
    "caution": [100],
    "forgiveness": [0.9],
    "pull": [1],
    "near_miss_reward": [1],
    "league_size": [1],
    "imitation": [1],
    "trembling": [0.5],
    "fine_tuning_entropy_scale": [10],
    "replay_ratio": [1],
    "replay_capacity": [600],
    "n_step": [1],
    "tau": [0.1],
    "final_epsilon": [0.9],
    "epsilon_steps": [1000],
    "epsilon": [0.5],
    "solo_steps": [500],
    "remembered": [3],
    "significance": [0.9],
    "confidence": [1],
}
# The settings that are rejected in each kind of task, besides those of images and recurrence.
REPLAY = {"replay", "openings", "variations", "imitation", "distillation"}
REPLAY |= {"trembling", "fine_tuning_entropy_scale"}
ADVERSARIAL = {"near_miss_reward", "league_size"}
REJECTED_NAMES = {
    "deterministic": {"normalize_rewards", "extra_epochs", "forgiveness", "pull", *ADVERSARIAL},
    "stochastic": {"normalize_rewards", *ADVERSARIAL, *REPLAY},
    "large team": {"normalize_rewards", "caution", "pull", *ADVERSARIAL, *REPLAY},
    "opponents": {"normalize_rewards", "dynamics", *REPLAY},
    "env reward": {"objective", "extra_epochs", "planned_env_steps", "caution", "forgiveness"}
    | {"pull", *ADVERSARIAL, *REPLAY},
}


def iterate_results(trainer):
    """Yield each iteration's env steps and a hash of the current and the best weights."""
    while not trainer.finished:
        metrics = trainer.run_iteration()
        policies = [*trainer.policy.policies.values(), *trainer.best_policy.policies.values()]
        tensors = [array.tobytes() for policy in policies for array in policy.to_tensors().values()]
        yield metrics["env_steps"], metrics["done"], hash(tuple(tensors))


def create_short_run(algorithm, kind, **overrides):
    return create_trainer(*TASKS[kind], algorithm, **BASE_OVERRIDES[algorithm] | overrides)


@cache
def get_baseline(algorithm, kind):
    """Return a trainer and a copyable iterator, so that each iteration runs at most once."""
    trainer = create_short_run(algorithm, kind)
    return trainer, tee(iterate_results(trainer), 1)[0]


def differs_from_baseline(trainer, kind, max_iterations=16):
    _, baseline_results = get_baseline(trainer.settings.algorithm, kind)
    pairs = zip(iterate_results(trainer), copy(baseline_results), strict=True)
    return any(result != baseline for result, baseline in islice(pairs, max_iterations))


def select_other_value(trainer, name):
    default = getattr(trainer.settings, name)
    if isinstance(default, bool):
        return not default
    if name == "policies_to_train":
        return list(trainer.policy.policies)[:1]
    return next(value for value in VALUES[name] if value != default)


@pytest.mark.parametrize(("algorithm", "kind"), CASES)
def test_equal_settings_give_equal_results(algorithm, kind):
    assert not differs_from_baseline(create_short_run(algorithm, kind), kind, max_iterations=2)


@pytest.mark.parametrize(
    ("algorithm", "kind", "name"),
    [
        (algorithm, kind, name)
        for algorithm, kind in CASES
        for name in RECIPE_CLASSES[algorithm]().to_dict()
        if name != "selection_criterion"  # both may select the same policy; it has its own test
    ],
)
def test_a_setting_changes_the_result_or_is_rejected(algorithm, kind, name):
    overrides = {name: select_other_value(get_baseline(algorithm, kind)[0], name)}
    rejected_names = {"conv_filters", "lstm_cell_size", *REJECTED_NAMES[kind]}
    if name in rejected_names or (algorithm, name) == ("dqn", "use_lstm"):
        with pytest.raises(ValueError, match=name):
            create_short_run(algorithm, kind, **overrides)
    else:
        assert differs_from_baseline(create_short_run(algorithm, kind, **overrides), kind)


@pytest.mark.parametrize(("criterion", "expected"), [("satisfaction", True), ("return", False)])
def test_the_selection_criterion_decides_which_policy_is_kept(criterion, expected):
    # The env pays -x, and its optimal policy violates the formula at the last step.
    options = {"spec": "forall a. forall b. G(x[a] > -8)", "reward": "env", "workers": 0}
    trainer = create_trainer(Walkers, options, selection_criterion=criterion, **SHORT_RUN)
    assert (train_until(trainer)["satisfaction"] > 0) == expected


def test_lstm_cell_size_sets_the_size_of_the_state():
    trainer = create_trainer("memory", use_lstm=True, lstm_cell_size=5)
    assert trainer.policy.policies["guide"].state_size == 10


def test_conv_filters_set_the_kernels():
    trainer = create_trainer(partial(cue, image=True), {"workers": 0}, conv_filters=[[7, 3, 1]])
    for policy in trainer.policy.policies.values():
        kernels = [array for array in policy.to_tensors().values() if array.ndim == 4]
        assert {(len(kernel), *kernel.shape[2:]) for kernel in kernels} == {(7, 3, 3)}


def test_a_setting_that_is_already_off_may_be_turned_off():
    assert (
        create_trainer("wildfire", {"slip": 0.1}, replay=False, trembling=0).settings.gamma is None
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"gamma": 1.5}, "gamma must be one number from 0 to 1"),
        ({"num_epochs": 1.5}, "num_epochs must be an integer"),
        ({"replay": "no"}, "replay must be true or false"),
        ({"policies_to_train": ["x"]}, "must name one or more of ff, med"),
    ],
)
def test_an_invalid_setting_is_rejected(overrides, message):
    with pytest.raises(ValueError, match=message):
        create_trainer("wildfire", **overrides)


def test_inputs_outside_the_unit_range_select_tanh():
    walkers = create_trainer(Walkers, {"spec": "forall a. forall b. F(x[a] > 0)"})
    assert walkers.policy.policies["a"].activation == "tanh"
    assert create_trainer("wildfire").policy.policies["ff"].activation == "relu"


@pytest.mark.parametrize(("observed_signals", "expected"), [(None, True), (True, False)])
def test_an_actor_without_the_automaton_state_is_recurrent(observed_signals, expected):
    spec = "forall a. forall b. F(x[a] == 2 & F(x[a] == -1))"
    trainer = create_trainer(Walkers, {"spec": spec, "observed_signals": observed_signals})
    assert trainer.policy.is_recurrent == expected
