"""An observation space with no encoding is rejected, with a remedy that works."""

import gymnasium
import numpy as np
import pytest
import supersuit
from gymnasium import spaces

from hyprl_envs import attach

from ..envs.walkers import Walkers
from .envs import Echo

FORMULA = "forall a. G(x[a] < 1)"


class MissionSpace(spaces.Space):
    """A custom space of strings, like MiniGrid's."""

    def sample(self, mask=None, probability=None):
        return "get to the goal"

    def seed(self, seed=None):
        return seed


def make_mission_env():
    return Echo(spaces.Dict(direction=spaces.Discrete(4), mission=MissionSpace()))


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (MissionSpace(), "MissionSpace, is not one of Gymnasium's"),
        (spaces.Sequence(spaces.Discrete(2)), "Sequence space has no fixed size"),
        (spaces.Graph(spaces.Discrete(2), None), "Graph space has no fixed size"),
        (spaces.OneOf([spaces.Discrete(2), spaces.Text(2)]), "OneOf space that contains Text"),
        (spaces.Discrete(2**40), "one-hot vector has 1,099,511,627,776 entries"),
    ],
)
def test_error_names_part_and_cause(space, cause):
    nested = spaces.Dict(parts=spaces.Tuple([spaces.Discrete(2), space]))
    with pytest.raises(ValueError, match=rf"observation\['parts'\]\[1\] cannot be .*{cause}"):
        attach(Echo(nested), FORMULA)


def test_filter_observation_remedy_runs_as_printed():
    with pytest.raises(ValueError, match="FilterObservation") as caught:
        attach(make_mission_env(), FORMULA)
    remedy = str(caught.value).rpartition("drop it with ")[2].rstrip(".")
    wrapped = eval(remedy, {"gymnasium": gymnasium, "env": make_mission_env()})
    env = attach(wrapped, FORMULA)
    assert env.reset(seed=0)[0]["a"][:4].argmax() == wrapped.unwrapped.observation["direction"]


def test_transform_observation_remedy():
    wrapped = gymnasium.wrappers.TransformObservation(
        Echo(MissionSpace()), lambda mission: np.float32([len(mission)]), spaces.Box(0, 99, (1,))
    )
    assert attach(wrapped, FORMULA).reset(seed=0)[0]["a"][0] == 15


def test_observation_lambda_remedy():
    class MissionWalkers(Walkers):
        def observation_space(self, agent):
            return MissionSpace()

    formula = "forall a, b. G(x[a] < 1)"
    with pytest.raises(ValueError, match="observation_lambda_v0"):
        attach(MissionWalkers(), formula)
    wrapped = supersuit.observation_lambda_v0(
        MissionWalkers(), lambda *_: np.float32([7]), lambda space: spaces.Box(0, 9, (1,))
    )
    assert attach(wrapped, formula).reset(seed=0)[0]["a"][0] == 7
