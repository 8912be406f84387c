"""The benchmark worlds."""

from .grid import MOVES
from .tabular import Tabular

__all__ = ["MOVES", "Tabular"]
