"""An option of a built-in world that is None takes its default."""

import inspect

import pytest

from hyprl_envs import WORLDS, make_world, parallel_env


@pytest.mark.parametrize("name", WORLDS)
def test_null_options_take_defaults(name):
    options = dict.fromkeys(inspect.signature(WORLDS[name]).parameters)
    world, default_world = make_world(name, **options), make_world(name)
    assert (world.horizon, world.formula) == (default_world.horizon, default_world.formula)


def test_unknown_null_option_is_rejected():
    with pytest.raises(ValueError, match="unknown option 'horzon'"):
        parallel_env("wildfire", horzon=None)
