"""PettingZoo envs that are rewarded by a HyperLTL formula. Importing this registers their ids."""

from .actions import MASK
from .adapters import attach
from .catalog import (
    SHIELD_CLASSES,
    WORLDS,
    aec_env,
    make_world,
    parallel_env,
    register_worlds,
    validate_option_names,
)
from .env import FormulaEnv
from .exact import SearchLimitError, UnsearchableError, best_chance, shortest_plan
from .observation import VECTOR, AgentObservationSpec, JointObservationLayout, Observation
from .scene import Frame
from .simulator import (
    Actions,
    Array,
    BaseShield,
    SignalsByActor,
    Simulator,
    State,
    TimeStep,
    VectorEnv,
)
from .task import TASK_OPTIONS, ProductVectorEnv, Task
from .world import World
from .worlds.navigation import Shield

# docs/api.md lists the public API. The other names are the interface to the training package.
__all__ = [
    "MASK",
    "SHIELD_CLASSES",
    "TASK_OPTIONS",
    "VECTOR",
    "WORLDS",
    "Actions",
    "AgentObservationSpec",
    "Array",
    "BaseShield",
    "FormulaEnv",
    "Frame",
    "JointObservationLayout",
    "Observation",
    "ProductVectorEnv",
    "SearchLimitError",
    "Shield",
    "SignalsByActor",
    "Simulator",
    "State",
    "Task",
    "TimeStep",
    "UnsearchableError",
    "VectorEnv",
    "World",
    "aec_env",
    "attach",
    "best_chance",
    "make_world",
    "parallel_env",
    "shortest_plan",
    "validate_option_names",
]

register_worlds()
