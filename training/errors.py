"""The error that training reports to users."""


class RunError(RuntimeError):
    """A run cannot start, continue or be opened."""
