"""The navigation world and its collision-avoidance shield."""

from .shield import JointPolicyShield
from .world import Navigation
from .wrapper import Shield

__all__ = ["JointPolicyShield", "Navigation", "Shield"]
