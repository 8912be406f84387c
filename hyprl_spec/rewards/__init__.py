"""A formula as a reward machine: rewards and episode termination."""

from ..compiler.features import ObservationFeature
from ..compiler.signals import infer_type
from .machine import REWARDS, RewardMachine
from .output import RewardMachineOutput
from .stopping import STOPS

__all__ = [
    "REWARDS",
    "STOPS",
    "ObservationFeature",
    "RewardMachine",
    "RewardMachineOutput",
    "infer_type",
]
