"""Each algorithm learns each kind of task."""

from functools import partial

import numpy as np
import pytest

import hyprl_envs
from benchmarks.hyperproperties import check_independent_traces
from hyprl_training.algorithms.best_response import train_best_response
from hyprl_training.task_config import TaskConfig

from ..envs.walkers import Walkers
from .trainers import (
    create_trainer,
    is_always_satisfied,
    measure_satisfaction,
    run_episode,
    train_until,
)


@pytest.mark.parametrize(
    ("world", "options", "optimum"),
    [
        ("wildfire", {}, 6),
        ("wildfire", {"size": 10}, 27),
        ("navigation", {"agents": 3}, 11),
        ("treasure", {}, 19),
        ("pcp", {}, 5),
        ("fairness", {}, 93),
    ],
)
def test_the_default_recipe_finds_the_optimum(world, options, optimum):
    trainer = create_trainer(world, options, max_env_steps=1_000_000)
    assert train_until(trainer, lambda metrics: metrics["steps"] == optimum)["steps"] == optimum
    assert run_episode(hyprl_envs.parallel_env(world, **options), trainer.best_policy)["is_success"]


def test_the_default_recipe_approaches_the_upper_bound_under_slip():
    options = {"slip": 0.1, "sharing": "full"}
    trainer = create_trainer("wildfire", options, max_env_steps=600_000)
    train_until(trainer)
    upper_bound = hyprl_envs.best_chance("wildfire", **options)
    assert measure_satisfaction(trainer, 5000) > upper_bound - 0.04


def test_noise_fine_tuning_executes_random_actions_and_keeps_the_optimum():
    trainer = create_trainer("wildfire", patience=50_000, trembling=0.25)
    record_rollout, replaced_fractions = trainer.record_rollout, []

    def record_replacements(rollout):
        record_rollout(rollout)
        transitions = rollout.transitions
        replaced_fractions.append((transitions.executed_action != transitions.policy_action).mean())

    trainer.record_rollout = record_replacements
    assert train_until(trainer)["steps"] == 6
    assert replaced_fractions[0] == 0
    assert replaced_fractions[-2] == pytest.approx(0.25 * 4 / 5, abs=0.03)  # of 5 actions


REVERSED_QUANTIFIERS = (
    "forall follower. exists leader. "
    "F(dist(pos[leader], goal[leader]) + dist(pos[follower], goal[leader]) < 1)"
)


@pytest.mark.parametrize(
    ("options", "low", "high"),
    [({}, 0.99, 1), ({"sharing": "none"}, 0.2, 0.3), ({"spec": REVERSED_QUANTIFIERS}, 0.2, 0.3)],
)
def test_rendezvous_needs_the_skolem_function(options, low, high):
    trainer = create_trainer("rendezvous", options, max_env_steps=250_000)
    train_until(trainer)
    assert low <= measure_satisfaction(trainer) <= high


@pytest.mark.parametrize(("use_lstm", "low", "high"), [(True, 0.95, 1), (False, 0.2, 0.3)])
def test_the_memory_world_needs_a_recurrent_policy(use_lstm, low, high):
    trainer = create_trainer("memory", use_lstm=use_lstm, max_env_steps=400_000)
    train_until(trainer, is_always_satisfied)
    assert low <= measure_satisfaction(trainer) <= high
    env = hyprl_envs.parallel_env("memory")
    successes = [run_episode(env, trainer.best_policy, seed)["is_success"] for seed in range(20)]
    assert (np.mean(successes) > 0.8) == use_lstm


class BlindWalkers(Walkers):
    """Observations are constant, and the signal `target` is a secret that is drawn at reset."""

    def reset(self, seed=None, options=None):
        self.target = float(np.random.default_rng(seed).choice([-3, 3]))
        return super().reset(seed, options)

    def _get_observations_and_infos(self):
        observations, infos = super()._get_observations_and_infos()
        observations = {agent: np.zeros_like(value) for agent, value in observations.items()}
        return observations, {agent: infos[agent] | {"target": self.target} for agent in infos}


@pytest.mark.parametrize(("observed_signals", "low", "high"), [(None, 0.4, 0.6), (True, 0.95, 1)])
def test_an_actor_reads_a_signal_only_if_it_is_declared_observed(observed_signals, low, high):
    # Within 8 steps a walker can reach -3 or 3, but not both.
    spec = "forall a. (target[a] > 0 & F(x[a] == 3)) | (target[a] < 0 & F(x[a] == -3))"
    options = {"spec": spec, "observed_signals": observed_signals, "workers": 0}
    trainer = create_trainer(
        partial(BlindWalkers, names=["a"]),
        options,
        max_env_steps=15_000,
        num_envs_per_env_runner=32,
    )
    train_until(trainer, is_always_satisfied)
    assert low <= measure_satisfaction(trainer, 500) <= high


def test_a_group_has_one_policy_that_transfers_to_a_larger_group():
    trainer = create_trainer("crowd", {"agents": 8}, max_env_steps=60_000)
    train_until(trainer)
    larger_task = TaskConfig("crowd", {"agents": 12}).create_task()
    assert list(trainer.best_policy.policies) == ["robots"]
    assert measure_satisfaction(trainer, 64, task=larger_task) > 0.5


@pytest.mark.parametrize("property_name", ["opacity", "robustness", "noninterference"])
def test_a_learned_hyperproperty_holds_across_separate_runs(property_name):
    trainer = create_trainer("maze", {"property": property_name}, max_env_steps=1_000_000)
    assert not check_independent_traces(trainer.policy, property_name)
    assert train_until(trainer, is_always_satisfied)["satisfaction"] == 1
    assert len(trainer.best_policy.policies) == 1
    assert check_independent_traces(trainer.best_policy, property_name)


def test_a_best_response_defeats_a_team_that_relies_on_cooperation():
    cooperative = create_trainer("pursuit", {"map": "guarded"})
    train_until(cooperative, is_always_satisfied)
    adversarial = create_trainer("pursuit", {"map": "guarded", "opponents": ["chaser"]})
    policy = adversarial.policy.with_policies(
        {"runner": cooperative.best_policy.policies["runner"]}
    )
    policy = train_best_response(adversarial.task, policy, seed=0, max_env_steps=100_000)
    assert measure_satisfaction(adversarial, policy=policy) < 0.1


@pytest.mark.parametrize(
    ("algorithm", "continuous"), [("ppo", False), ("ppo", True), ("dqn", False)]
)
def test_an_attached_env_is_learned_and_all_its_steps_are_counted(algorithm, continuous):
    class CountingWalkers(Walkers):
        step_count = 0

        def step(self, actions):
            CountingWalkers.step_count += 1
            return super().step(actions)

    options = {"spec": "forall a. exists b. F(x[a] >= 4 & x[b] <= -4)", "horizon": 8, "workers": 0}
    trainer = create_trainer(
        lambda: CountingWalkers(continuous=continuous, start_range=1),
        options,
        algorithm,
        max_env_steps=300_000,
    )
    assert train_until(trainer, is_always_satisfied)["env_steps"] == CountingWalkers.step_count
    assert measure_satisfaction(trainer, 128) > 0.95


def test_only_the_policies_to_train_change():
    trainer = create_trainer("wildfire", policies_to_train=["med"])
    initial_policies = trainer.policy.policies
    trainer.run_training_step(8)
    changed_names = [
        name
        for name, policy in trainer.policy.policies.items()
        if not np.array_equal(policy.layers[0][0], initial_policies[name].layers[0][0])
    ]
    assert changed_names == ["med"]


def test_dqn_learns_wildfire():
    trainer = create_trainer("wildfire", algorithm="dqn", max_env_steps=200_000)
    assert train_until(trainer, is_always_satisfied)["satisfaction"] == 1


CROSSING = {"map": ["...", "...", "..."], "starts": [[1, 0], [0, 1]], "goals": [[1, 2], [2, 1]]}


def test_cq_marks_the_states_where_agents_interfere():
    trainer = create_trainer("navigation", CROSSING, "cq", solo_steps=2000, max_env_steps=80_000)
    assert train_until(trainer, is_always_satisfied)["satisfaction"] == 1
    assert any(len(policy.marked_states) for policy in trainer.best_policy.policies.values())
    env = hyprl_envs.parallel_env("navigation", sharing="full", **CROSSING)
    assert run_episode(env, trainer.best_policy)["satisfied"]


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "cq"])
def test_a_policy_applies_its_shield_in_an_env_without_one(algorithm):
    options = {"agents": 6, "sharing": "full"}
    policy = create_trainer("navigation", options | {"shield": True}, algorithm).policy
    policy.sampling, env = True, hyprl_envs.parallel_env("navigation", **options)
    assert all(run_episode(env, policy, seed)["clauses"]["apart"] for seed in range(3))
    policy.shield = None
    assert not all(run_episode(env, policy, seed)["clauses"]["apart"] for seed in range(5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("wildfire", {}, "cq"), "navigation only"),
        (("navigation", {"sharing": "skolem"}, "cq"), "joint state"),
        ((Walkers, {"continuous": True, "spec": "forall a. forall b. true"}, "dqn"), "Discrete"),
        (("navigation", {"shield": True, "spec": "forall a1. true"}), "names every agent"),
    ],
)
def test_an_unsupported_task_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        create_trainer(*arguments)
