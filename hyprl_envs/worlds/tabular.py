"""The interface that tabular baselines, such as CQ-learning, require of a world."""

from typing import Protocol, runtime_checkable

from ..world import Array, World


@runtime_checkable
class Tabular(Protocol):
    """A grid world in which each agent has its own goal cell and can be trained in isolation."""

    @property
    def grid_shape(self) -> tuple[int, int]:
        """The grid's row and column counts. Cell indices are row-major."""

    def get_fixed_goals(self) -> dict[str, int]:
        """Return each agent's absorbing goal cell. Raise ValueError if goals vary by episode."""

    def decode_cells(self, observations: Array, agents: int) -> Array:
        """Return the cells of the first `agents` agents in each observation: (batch, agents)."""

    def make_single_agent_world(self, agent: str) -> World:
        """Return a single-agent copy of this world, without a formula."""
