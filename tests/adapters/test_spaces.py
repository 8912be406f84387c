"""Observations, actions and masks of any space."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.utils.env_checker import data_equivalence

from hyprl_envs import attach
from hyprl_envs.actions import flatten_mask, get_choice_counts, unflatten_mask
from hyprl_envs.adapters import Encoder, build_space, describe_space

from .envs import Echo

FORMULA = "forall a. G(x[a] < 1)"
PIXELS = Box(0, 255, (8, 6, 3), np.uint8)


def sample_space(rng, depth=2):
    leaf_factories = [
        lambda: Discrete(rng.integers(2, 5), start=rng.integers(-2, 2)),
        lambda: MultiDiscrete(rng.integers(2, 4, rng.integers(1, 3, rng.integers(1, 3)))),
        lambda: MultiBinary(rng.integers(1, 3, rng.integers(1, 3)).tolist()),
        lambda: Box(-1, np.float32([1, np.inf])),
        lambda: Box(0, 3, (2, 2), np.int8),
    ]
    type_index = rng.integers(len(leaf_factories) + 4 * bool(depth))
    if type_index < len(leaf_factories):
        return leaf_factories[type_index]()
    parts = [sample_space(rng, depth - 1) for _ in range(rng.integers(1, 4))]
    return Tuple(parts) if type_index % 2 else Dict(list(zip("zam", parts, strict=False)))


@pytest.mark.parametrize("seed", range(60))
def test_any_spaces_and_masks_round_trip(seed):
    rng = np.random.default_rng(seed)
    observation_space, action_space = sample_space(rng), sample_space(rng)
    action_space.seed(seed)
    component_masks = [
        rng.permutation([True, *(rng.random(n - 1) < 0.5)]) for n in get_choice_counts(action_space)
    ]
    flat_mask = np.concatenate([np.zeros(0, bool), *component_masks])
    mask = unflatten_mask(action_space, flat_mask) if component_masks else None
    assert np.array_equal(flatten_mask(action_space, mask), flat_mask)
    assert not component_masks or np.array_equal(flatten_mask(action_space, flat_mask), flat_mask)

    env = attach(Echo(observation_space, action_space, mask), FORMULA)
    _, infos = env.reset(seed=seed)
    action = action_space.sample(infos["a"].get("action_mask"))
    observations, *_ = env.step({"a": action})
    assert action_space.contains(env.env.action)
    assert np.array_equal(
        spaces.flatten(action_space, env.env.action), spaces.flatten(action_space, action)
    )
    assert data_equivalence(infos["a"].get("action_mask"), mask)
    assert observations["a"] in env.observation_space("a")

    description = json.dumps(
        env.task.simulator.get_observation_descriptions()["a"], allow_nan=False
    )
    encoded = Encoder(json.loads(description)).encode(env.env.observation, env.env.info)
    assert np.array_equal(
        encoded.vector[0], spaces.flatten(observation_space, env.env.observation).astype(np.float32)
    )
    assert np.array_equal(encoded.vector, env.episode.snapshot.observations["a"])
    assert not component_masks or np.array_equal(encoded.mask[0], flat_mask)
    assert build_space(describe_space(observation_space)) == observation_space


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (PIXELS, (8, 6, 3)),
        (Box(0, 255, (3, 8, 6), np.uint8), (8, 6, 3)),
        (Box(0, 255, (8, 6), np.uint8), (8, 6, 1)),
        (Box(0, 255, (4, 8, 6, 3), np.uint8), (8, 6, 12)),
        (Box(0, 30, (7, 7, 3)), (7, 7, 3)),
        (Box(0, 1, (8, 8, 20), bool), (8, 8, 20)),
        (Box(0, 1, (3, 3, 2), np.int8), None),
        (Box(-np.inf, np.inf, (7, 7, 3)), None),
        (Box(0, 1000, (7, 7, 3)), None),
        (Box(0, 1, (8, 6)), None),
    ],
    ids=str,
)
def test_image_detection(space, shape):
    env = attach(Echo(space), FORMULA)
    observation = env.reset(seed=0)[0]["a"]
    assert observation in env.observation_space("a")
    assert (observation["image"].shape if isinstance(observation, dict) else None) == shape


def test_images_keep_values_and_integers_stay_distinct():
    channels_first = Box(0, 255, (3, 8, 6), np.uint8)
    space = Dict(
        camera=PIXELS, first=channels_first, counts=Box(0, 30, (7, 7, 3), int), v=Discrete(2)
    )
    env = attach(Echo(space), FORMULA)
    observation, raw = env.reset(seed=0)[0]["a"], env.env.observation
    assert np.array_equal(observation["camera"], raw["camera"])
    assert np.array_equal(observation["first"], np.moveaxis(raw["first"], 0, -1))
    assert np.array_equal(observation["counts"], 8 * raw["counts"])


def test_flat_observations_include_images_and_masks():
    space = Dict(camera=PIXELS, action_mask=MultiBinary(3))
    env = attach(Echo(space), FORMULA, flat_observations=True)
    observation, flattened = env.reset(seed=0)[0]["a"], spaces.flatten(space, env.env.observation)
    assert np.array_equal(observation[: len(flattened)], flattened)
    assert not env.episode.snapshot.masks


@pytest.mark.parametrize(
    ("space", "action"),
    [
        (Discrete(3), 1.0),
        (MultiDiscrete([2, 2]), [0, 2]),
        (MultiDiscrete([2, 2]), [0.5, 1]),
        (MultiBinary(2), [0, 256]),
        (Box(-1, 1, (2,)), [0.0]),
        (Box(-1, 1, (2,)), [0, np.nan]),
        (Box(-1, 1, (2,)), [0, 1.5]),
        (Tuple([Discrete(2), Discrete(2)]), (0,)),
        (Dict(move=Discrete(2)), {"move": 2}),
        (Dict(move=Discrete(2)), {"mvoe": 0}),
    ],
    ids=str,
)
def test_action_outside_space_is_rejected(space, action):
    env = attach(Echo(action_space=space), FORMULA)
    env.reset()
    with pytest.raises(ValueError, match=r"of a is out of range\. Give"):
        env.step({"a": action})


def test_mask_of_wrong_length_is_rejected():
    with pytest.raises(ValueError, match=r"2 entries, where Discrete\(3\) has 3"):
        attach(Echo(mask=[1, 1]), FORMULA)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8])
def test_description_keeps_discrete_dtype(dtype):
    for space in (Discrete(3, start=1, dtype=dtype), MultiDiscrete([2, 3], dtype=dtype)):
        description = json.loads(json.dumps(describe_space(space)))
        assert ("dtype" in description) == (dtype is not np.int64)
        restored = build_space(description)
        assert (restored, restored.dtype) == (space, dtype)
