"""Trains teams, locally or with RLlib, and opens stored runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import RunError

if TYPE_CHECKING:
    from .rllib.cluster import start_ray
    from .rllib.env import RLlibEnv
    from .rllib.make_config import make_config
    from .runs.storage import load_team

__all__ = ["RLlibEnv", "RunError", "load_team", "make_config", "start_ray"]

# Loaded on first use: Ray and torch take seconds to import, and a plain install lacks them.
_MODULES_BY_NAME = {
    "start_ray": ".rllib.cluster",
    "make_config": ".rllib.make_config",
    "RLlibEnv": ".rllib.env",
    "load_team": ".runs.storage",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .extra import explain_missing_extra

    with explain_missing_extra():
        return getattr(import_module(_MODULES_BY_NAME[name], __name__), name)
