"""Adapts third-party envs to the `Simulator` interface, so that a formula can be attached."""

from .attach import attach
from .conversion.descriptions import build_space, describe_space
from .conversion.encoding import Encoded, Encoder, describe_observation
from .factory import make_task_from_factory, read_formula_text
from .simulator import AttachedSimulator

__all__ = [
    "AttachedSimulator",
    "Encoded",
    "Encoder",
    "attach",
    "build_space",
    "describe_observation",
    "describe_space",
    "make_task_from_factory",
    "read_formula_text",
]
