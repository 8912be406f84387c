"""Read recorded sets of traces, and check a formula on them."""

from .checking import CheckResult, ClauseFailure, check_sets
from .layout import get_column_name
from .sets import TraceSet
from .writing import write_records

__all__ = [
    "CheckResult",
    "ClauseFailure",
    "TraceSet",
    "check_sets",
    "get_column_name",
    "write_records",
]
