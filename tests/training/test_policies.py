"""Networks and action distributions."""

import json

import numpy as np
import pytest
import torch
from gymnasium import spaces

from hyprl_training.policies.architecture import Architecture
from hyprl_training.policies.distributions import ActionDistribution, get_first_action
from hyprl_training.policies.log_probability import compute_log_probs_and_entropy
from hyprl_training.policies.networks import Network

FLOAT_MAX = np.finfo(np.float32).max
SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-2, 0]]),
    spaces.MultiBinary(3),
    spaces.Box(np.float32([-np.inf, 0]), np.float32([np.inf, 5])),
    spaces.Tuple(
        [spaces.Discrete(2), spaces.Dict(turn=spaces.Box(-1, 1, ()), say=spaces.MultiBinary(2))]
    ),
]


@pytest.fixture
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


@pytest.mark.parametrize("activation", ["relu", "tanh", "elu"])
def test_an_exported_policy_matches_its_network(activation, rng):
    architecture = Architecture([8, 8], activation)
    network = Network(3, {}, 4, architecture, log_std_indices=[2, 3], output_gain=1)
    network.set_input_scaling(np.array([2, 1, 0.1]), np.array([0, -1, 3.0]))
    inputs, state = rng.normal(size=(20, 3)).astype(np.float32), np.zeros((20, 0), np.float32)
    expected = network({"vector": torch.tensor(inputs)}, torch.tensor(state))[0].detach().numpy()
    outputs, _ = network.export_policy()({"vector": inputs}, state)
    assert outputs == pytest.approx(expected, abs=1e-5)
    assert not np.ptp(expected[:, 2:])


def test_an_lstm_gives_the_same_outputs_for_a_sequence_and_for_single_steps(rng):
    step_count, num_envs = 9, 5
    network = Network(2, {}, 3, Architecture([4], use_lstm=True, lstm_cell_size=5), output_gain=1)
    inputs, state = torch.randn(step_count, num_envs, 2), torch.randn(num_envs, 10)
    episode_starts = torch.tensor(rng.random((step_count, num_envs)) < 0.3)
    sequence_outputs, _ = network({"vector": inputs.flatten(0, 1)}, state, episode_starts)
    for step, expected in enumerate(sequence_outputs.split(num_envs)):
        outputs, state = network({"vector": inputs[step]}, state * ~episode_starts[step, :, None])
        assert torch.allclose(outputs, expected, atol=1e-6)


@pytest.mark.parametrize("mask", [None, np.array([[1, 0, 1]])])
def test_samples_follow_the_log_probabilities(mask, rng):
    distribution = ActionDistribution(spaces.Discrete(3))
    logits = np.log(np.float32([[0.1, 0.3, 0.6]]))
    samples = distribution.sample_actions(logits.repeat(50_000, 0), mask, rng)[:, 0].astype(int)
    log_probs, _ = compute_log_probs_and_entropy(
        distribution,
        torch.tensor(logits.repeat(3, 0)),
        torch.arange(3.0)[:, None],
        None if mask is None else torch.tensor(mask),
    )
    assert np.bincount(samples) / 50_000 == pytest.approx(log_probs.exp(), abs=0.01)
    probabilities = distribution.compute_probabilities(logits, mask, sampling=True)
    assert probabilities[0] == pytest.approx(log_probs.exp(), abs=1e-6)


def test_log_probabilities_and_entropy_match_torch_distributions(rng):
    distribution = ActionDistribution(spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))]))
    outputs = torch.randn(10, distribution.output_size)
    actions = torch.tensor(distribution.sample_actions(outputs.numpy(), None, rng))
    categorical = torch.distributions.Categorical(logits=outputs[:, :3])
    normal = torch.distributions.Normal(outputs[:, 3:5], outputs[:, 5:].exp())
    expected = categorical.log_prob(actions[:, 0]) + normal.log_prob(actions[:, 1:]).sum(1)
    log_probs, entropy = compute_log_probs_and_entropy(distribution, outputs, actions, None)
    assert torch.allclose(log_probs - np.log(2 * np.pi), expected, atol=1e-5)
    assert torch.isclose(entropy, (categorical.entropy() + normal.entropy().sum(1)).mean())


@pytest.mark.parametrize("space", SPACES, ids=lambda space: type(space).__name__)
def test_every_sample_is_in_the_action_space(space, rng):
    ranges = [bounds.tolist() for bounds in ActionDistribution(space).action_ranges]
    distribution = ActionDistribution(space, json.loads(json.dumps(ranges, allow_nan=False)))
    samples = distribution.sample_random_actions(200, None, rng)
    for sample in samples:
        assert get_first_action(distribution.unflatten_actions(sample[None])) in space
    assert np.ptp(samples, axis=0).all()


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (2, 6, [2, 4, 6]),
        (0, np.inf, [0, 1, 2]),
        (10, np.inf, [10, 11, 12]),
        (-np.inf, -10, [-12, -11, -10]),
        (-np.inf, 50, [-1, 0, 1]),
        (-FLOAT_MAX, FLOAT_MAX, [-1, 0, 1]),
        (5, FLOAT_MAX, [5, 6, 7]),
    ],
)
def test_normalized_actions_map_to_distinct_legal_values(low, high, expected):
    distribution = ActionDistribution(spaces.Box(low, high, (1,)))
    actions = distribution.unflatten_actions(np.float32([[-1], [0], [1]]))
    assert actions.ravel().tolist() == expected
