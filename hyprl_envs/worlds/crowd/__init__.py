"""The crowd world: map generation, dynamics and local observations."""

from .world import Crowd

__all__ = ["Crowd"]
