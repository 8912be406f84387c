"""Maximum probabilities match Storm's. Set STORM_PYTHON to a Python that has stormpy."""

import pytest

from hyprl_envs.exact import best_chance

from .storm_models import PYTHON, ask_storm

pytestmark = pytest.mark.skipif(not PYTHON, reason="needs stormpy")


def get_storm_value(name, **options):
    return pytest.approx(ask_storm(name, **options)["probability"], abs=1e-9)


@pytest.mark.parametrize(("size", "slip"), [(3, 0.1), (3, 0.75), (4, 0.3)])
def test_wildfire(size, slip):
    assert best_chance("wildfire", size=size, slip=slip) == get_storm_value(
        "wildfire", size=size, slip=slip
    )


@pytest.mark.parametrize(("slip", "horizon"), [(0.1, 10), (0.4, 7)])
def test_random_starts(slip, horizon):
    options = {"slip": slip, "horizon": horizon}
    assert best_chance("rendezvous", **options) == get_storm_value("rendezvous", **options)


@pytest.mark.parametrize(("size", "slip", "first", "last"), [(3, 0.5, 6, 8), (5, 0.2, 0, 5)])
def test_deadline(size, slip, first, last):
    centre, corner = (size // 2, size // 2), (0, size - 1)
    spec = f"forall ff. pos[ff] != {corner} U[{first},{last}] pos[ff] == {centre}"
    assert best_chance("wildfire", size=size, slip=slip, spec=spec) == get_storm_value(
        "deadline", size=size, slip=slip, first=first, last=last
    )
