"""Finite models: the states, actions and transition probabilities of a world, with no formula."""

from .action_index import ActionIndex, JointActionIndex
from .limits import (
    MAX_TRANSITIONS,
    SearchBudget,
    SearchLimitError,
    UnsearchableError,
    format_count,
    get_chunk_size,
    iterate_chunks,
)
from .model import Outcomes, TransitionModel, run_with_restarts
from .observability import find_determined_signals
from .state_index import ColumnTable, StateIndex, find_unique_rows
from .world_model import WorldModel

__all__ = [
    "MAX_TRANSITIONS",
    "ActionIndex",
    "ColumnTable",
    "JointActionIndex",
    "Outcomes",
    "SearchBudget",
    "SearchLimitError",
    "StateIndex",
    "TransitionModel",
    "UnsearchableError",
    "WorldModel",
    "find_determined_signals",
    "find_unique_rows",
    "format_count",
    "get_chunk_size",
    "iterate_chunks",
    "run_with_restarts",
]
