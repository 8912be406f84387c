"""Describes what to render, independently of the output format."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Cell = tuple[int, int]  # (row, column)


@dataclass(frozen=True)
class Mark:
    """A marker drawn on one cell."""

    cell: Cell
    kind: Literal["fire", "victim", "goal", "treasure", "letter", "caption"]
    label: str = ""
    owner: int = 0  # the index of the agent or domino, which selects the colour
    spent: bool = False  # True once extinguished, rescued or collected


@dataclass(frozen=True)
class Scene:
    """The map, the markers and the agents' trajectories."""

    walls: NDArray[np.bool_]
    marks: list[Mark]
    trails: dict[str, list[Cell]] = field(default_factory=dict)  # each agent's trajectory
    notes: dict[str, str] = field(default_factory=dict)  # text shown after an agent's name
    regions: NDArray[np.integer] | None = None  # each cell's region id, which selects its tint
    first_number: int = 1  # the label of the first agent
    summary: str = ""  # replaces the agent legend if there are too many agents to list


@dataclass(frozen=True)
class Frame:
    """A scene at one step, with each clause's status: "met", "holds", "open" or "violated"."""

    scene: Scene
    step: int
    clauses: dict[str, str]
