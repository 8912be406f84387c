"""Undoes a side effect of RLlib's seeding."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def preserve_torch_determinism_mode() -> Iterator[None]:
    """RLlib enables deterministic algorithms for the whole process, which slows every allocation.

    The kernels that training uses are deterministic without that mode.
    """
    was_enabled = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    try:
        yield
    finally:
        if torch.are_deterministic_algorithms_enabled() != was_enabled:
            torch.use_deterministic_algorithms(was_enabled, warn_only=warn_only)
