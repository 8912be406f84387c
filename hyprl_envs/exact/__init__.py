"""Exact results, from a search of the product of a finite model and a formula's automaton."""

from ..finite import MAX_TRANSITIONS, SearchLimitError, UnsearchableError
from .failure import Failure
from .max_probability import best_chance
from .planner import NoSinglePlanError, Plan, has_single_initial_state, shortest_plan
from .policy import Policy
from .task_options import validate_search_options
from .verifier import Verification, try_exact_probabilities, verify

__all__ = [
    "MAX_TRANSITIONS",
    "Failure",
    "NoSinglePlanError",
    "Plan",
    "Policy",
    "SearchLimitError",
    "UnsearchableError",
    "Verification",
    "best_chance",
    "has_single_initial_state",
    "shortest_plan",
    "try_exact_probabilities",
    "validate_search_options",
    "verify",
]
