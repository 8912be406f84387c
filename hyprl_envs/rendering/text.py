"""Renders a frame as plain text."""

import numpy as np

from ..scene import Cell, Frame, Mark, Scene

MARK_SYMBOLS = {"fire": "^", "victim": "+", "goal": "*", "treasure": "$"}


def render_text(frame: Frame) -> str:
    scene = frame.scene
    lines = [f"step {frame.step}", *_format_grid(scene)]
    for number, (agent, trajectory) in enumerate(scene.trails.items(), scene.first_number):
        lines.append(f"{number} {agent} at {trajectory[-1]} {scene.notes.get(agent, '')}".rstrip())
    lines += [f"{status:<9}{name}" for name, status in frame.clauses.items()]
    return "\n".join(lines) + "\n"


def _format_grid(scene: Scene) -> list[str]:
    """Return one line per row. An agent hides the marks on its cell."""
    free_symbol = "." if scene.trails else " "
    cells: list[list[str]] = np.where(scene.walls, "#", free_symbol).tolist()
    mark_labels: dict[Cell, str] = {}
    captions_by_row = {}
    for mark in scene.marks:
        if mark.kind == "caption":
            captions_by_row[mark.cell[0]] = mark.label
        elif not mark.spent:
            mark_labels[mark.cell] = mark_labels.get(mark.cell, "") + _format_mark(mark)
    agent_labels: dict[Cell, str] = {}
    for number, trajectory in enumerate(scene.trails.values(), scene.first_number):
        label = agent_labels.get(trajectory[-1], "")
        if label and number > 9:
            label += ","
        agent_labels[trajectory[-1]] = label + str(number)
    for (row, column), label in (mark_labels | agent_labels).items():
        cells[row][column] = label

    cell_width = 2 + len(str(len(scene.trails)))  # a goal's symbol and number, and a space
    return [
        captions_by_row.get(index, "".join(cell.ljust(cell_width) for cell in row).rstrip())
        for index, row in enumerate(cells)
    ]


def _format_mark(mark: Mark) -> str:
    if mark.kind == "letter":
        return mark.label
    if mark.kind == "goal":
        return MARK_SYMBOLS["goal"] + mark.label
    return MARK_SYMBOLS[mark.kind]
