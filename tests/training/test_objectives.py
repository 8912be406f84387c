"""The rewards, discounts and advantages that a learner receives."""

import numpy as np
import pytest

from hyprl_training.algorithms.ppo_learner import estimate_advantages
from hyprl_training.collection.collector import Collector, RolloutConfig
from hyprl_training.data.replay_buffer import compute_n_step_samples
from hyprl_training.data.rollout import AgentCredit, RolloutBatch, Transition
from hyprl_training.data.statistics import EpisodeStatistics
from hyprl_training.objectives.credit import compute_distance_shaping
from hyprl_training.objectives.objective import TrainingProgress
from hyprl_training.objectives.satisfaction import SatisfactionObjective

from ..envs.walkers import Walkers
from .trainers import create_trainer

STEP_COUNT, NUM_ENVS = 9, 5
rng = np.random.default_rng(0)
REWARDS = rng.normal(size=(STEP_COUNT, NUM_ENVS, 1)).astype(np.float32)
VALUES = rng.normal(size=(STEP_COUNT + 1, NUM_ENVS, 1)).astype(np.float32)
DONE = rng.random((STEP_COUNT, NUM_ENVS)) < 0.3


def create_record(record_class, **values):
    return record_class(**dict.fromkeys(record_class._fields) | values)


def list_remaining_steps(step, env_index):
    """Return the steps from `step` to the end of its episode or of the batch."""
    ends = [later for later in range(step, STEP_COUNT) if DONE[later, env_index]]
    return range(step, min(ends, default=STEP_COUNT - 1) + 1)


def capture_batch(trainer, step_count=8):
    batches = []
    trainer.update_policy = lambda batch, config: batches.append(batch)
    trainer.run_training_step(step_count)
    return batches[0]


def test_advantages_stop_at_the_end_of_an_episode():
    discounts = 0.9 * ~DONE[..., None]
    td_errors = REWARDS + discounts * VALUES[1:] - VALUES[:-1]
    arrays = [array.swapaxes(0, 1) for array in (REWARDS, VALUES, discounts)]
    advantages = estimate_advantages(*arrays, lambda_=0.5)
    for step, env_index in np.ndindex(STEP_COUNT, NUM_ENVS):
        expected = sum(
            0.45 ** (later - step) * td_errors[later, env_index]
            for later in list_remaining_steps(step, env_index)
        )
        assert advantages[env_index, step] == pytest.approx(expected, abs=1e-5)


def test_n_step_returns_stop_at_the_end_of_an_episode():
    transitions = create_record(Transition, reward=REWARDS, done=DONE, executed_action=REWARDS)
    rollout = RolloutBatch({"vector": VALUES}, transitions, {}, EpisodeStatistics(), 0)
    samples = compute_n_step_samples(rollout, gamma=0.9, n_step=3)
    targets = samples.reward + samples.discount * samples.next_observation
    for target, (step, env_index) in zip(targets, np.ndindex(STEP_COUNT, NUM_ENVS), strict=True):
        steps = list_remaining_steps(step, env_index)[:3]
        expected = sum(0.9 ** (later - step) * REWARDS[later, env_index] for later in steps)
        if not DONE[steps[-1], env_index]:
            expected += 0.9 ** len(steps) * VALUES[steps[-1] + 1, env_index]
        assert target == pytest.approx(expected, abs=1e-5)


def test_dqn_uses_one_scale_for_old_and_new_rewards():
    trainer = create_trainer("wildfire", {"reward": "r1"}, "dqn", n_step=1)
    trainer.run_training_step(8)
    trainer.reward_objective.reward_scale = 1e6
    assert 0 < np.abs(capture_batch(trainer)["reward"]).max() <= 200 / 1e6


@pytest.mark.parametrize(
    ("world", "options"),
    [
        ("wildfire", {}),
        ("wildfire", {"slip": 0.1}),
        ("wildfire", {"reward": "r1"}),
        ("crowd", {"agents": 8}),
        ("pursuit", {"opponents": ["chaser"]}),
    ],
)
def test_gamma_is_the_discount(world, options):
    discounts = capture_batch(create_trainer(world, options, gamma=0.625, forgiveness=0))[
        "discount"
    ]
    assert set(np.unique(discounts)) - {0} == {0.625}


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize(("satisfaction_rate", "expected"), [(0, [1, 0, 0]), (0.1, [1, -1, 1])])
def test_moving_away_from_a_goal_is_penalized_only_after_a_success(
    scale, satisfaction_rate, expected
):
    delta, best_delta = scale * np.reshape([[1.0, -1, 1], [1, 0, 0]], (2, 3, 1, 1))
    credit = create_record(AgentCredit, robustness_delta=delta, best_robustness_delta=best_delta)
    assert compute_distance_shaping(credit, satisfaction_rate).ravel() == pytest.approx(expected)


def test_team_and_opponent_scale_the_bonus_by_their_own_success_rates():
    trainer = create_trainer("pursuit", {"opponents": ["chaser"]}, near_miss_reward=0.5)
    false = np.zeros((1, 1), bool)
    transitions = create_record(
        Transition,
        reward=np.zeros((1, 1, 2)),
        violation_progress=np.full((1, 1), 0.2),
        done=false,
        weighted_success=false,
        is_violation_skipped=false,
    )
    progress = TrainingProgress(EpisodeStatistics(10, 10), is_deterministic=False)
    objective = SatisfactionObjective(trainer.task, trainer.settings)
    targets = objective.compute_targets(transitions, progress)
    assert trainer.task.agents == ("chaser", "runner")
    assert targets.rewards[0, 0] == pytest.approx([0.1, -0.1 / 11])
    assert targets.discounts[0, 0] == pytest.approx([0.95, 1 - 0.05 / 21])


SAFE_WALK = {
    "spec": "forall a. forall b. G(x[a] < 2) & F(x[b] > 0)",
    "start_range": 1,
    "workers": 0,
}


def collect_transitions(trainer, *machine_options):
    trainer.policy.sampling = True
    config = RolloutConfig(64, machine_options=frozenset(machine_options))
    return Collector(trainer.task, 32, seed=0).collect_rollout(trainer.policy, config).transitions


@pytest.mark.parametrize("forgiveness", [0, 0.25])
def test_an_episode_continues_past_a_violation_only_with_forgiveness(forgiveness):
    overrides = {"dynamics": "stochastic", "gamma": 1, "forgiveness": forgiveness}
    batch = capture_batch(create_trainer(Walkers, SAFE_WALK, **overrides))
    assert set(np.unique(batch["discount"])) == {0, forgiveness, 1}


def test_a_violation_at_the_last_step_is_a_failure():
    transitions = collect_transitions(create_trainer(Walkers, SAFE_WALK), "skip_violations")
    is_last_violation = transitions.done & transitions.is_violation_skipped
    assert is_last_violation.any()
    assert not transitions.weighted_success[is_last_violation].any()
    assert not transitions.reward[is_last_violation].any()


def test_a_transition_has_both_rewards_and_each_clause():
    trainer = create_trainer(Walkers, SAFE_WALK)
    transitions = collect_transitions(trainer)
    assert np.array_equal(transitions.reward[..., 0], transitions.formula_reward)
    assert transitions.env_reward.shape == (64, 32, 2)
    assert set(np.unique(transitions.env_reward)) >= {-1, 0, 1}
    assert transitions.clause_satisfied.shape == (64, 32, len(trainer.task.spec.clauses))
