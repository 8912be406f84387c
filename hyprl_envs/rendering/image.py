"""Renders a frame as an image: the grid on the left, a legend on the right."""

import math
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..scene import Cell, Frame, Mark, Scene

# Based on Okabe and Ito's colour-blind-safe palette.
PALETTE = ("#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#D55E00", "#7A5195", "#555555")
STATUS_COLOURS = {"met": "#007A59", "holds": "#0072B2", "open": "#8A8F98", "violated": "#C62828"}
TEXT_COLOUR, GRID_LINE_COLOUR, INACTIVE_COLOUR = "#22262B", "#D9DCE1", "#C9CDD3"
FLOOR_COLOUR, WALL_COLOUR = (250, 250, 247), (61, 68, 79)
REGION_COLOURS = [
    (255, 238, 200),
    (214, 232, 250),
    (222, 241, 216),
    (248, 222, 232),
    (230, 224, 248),
    (212, 242, 240),
    (236, 236, 224),
]
FLAME_POLYGON = [
    (0, -1),
    (0.3, -0.45),
    (0.45, -0.65),
    (0.75, 0.1),
    (0.68, 0.6),
    (0.3, 0.95),
    (-0.3, 0.95),
    (-0.68, 0.6),
    (-0.75, 0.1),
    (-0.35, -0.35),
]
FLAME_LAYERS = (  # scale, vertical offset, colour, colour once extinguished
    (0.36, 0, "#E4572E", INACTIVE_COLOUR),
    (0.19, 0.15, "#FFC43D", GRID_LINE_COLOUR),
)

SUPERSAMPLING = 2  # Pillow does not anti-alias shapes, so draw at this scale and downsample
GRID_SIZE = 420 * SUPERSAMPLING
CROWDED_GRID_SIZE = 672 * SUPERSAMPLING  # keeps three-digit labels legible on 21 x 21 cells
MIN_CELL_SIZE = 2 * SUPERSAMPLING
MARGIN = 16 * SUPERSAMPLING
FONT_SIZE = 16 * SUPERSAMPLING
LINE_HEIGHT = 26 * SUPERSAMPLING
LEGEND_WIDTH = 230 * SUPERSAMPLING
MAX_LEGEND_LINES = 24
MAX_CLAUSE_NAME_LENGTH = 17

Point = tuple[float, float]


def render_image(frame: Frame) -> Image.Image:
    """Return `frame` as an RGB image."""
    rows, columns = frame.scene.walls.shape
    grid_size = CROWDED_GRID_SIZE if _is_crowded(frame.scene) else GRID_SIZE
    cell_size = min(grid_size // max(rows, 1), grid_size * 3 // 2 // max(columns, 1))
    cell_size = max(MIN_CELL_SIZE, cell_size)
    line_count = min(MAX_LEGEND_LINES, 1 + len(frame.scene.trails) + len(frame.clauses)) + 1
    width = columns * cell_size + LEGEND_WIDTH + 3 * MARGIN
    height = max(rows * cell_size, line_count * LINE_HEIGHT) + 2 * MARGIN
    image = Image.new("RGB", (width, height), "white")
    if rows:
        _GridRenderer(image, frame.scene, cell_size).draw_scene()
    _draw_legend(ImageDraw.Draw(image), frame, columns * cell_size + 2 * MARGIN)
    return image.reduce(SUPERSAMPLING)


def _is_crowded(scene: Scene) -> bool:
    """Return True if there are more agents than colours, so only labels identify them."""
    return len(scene.trails) > len(PALETTE)


class _GridRenderer:
    def __init__(self, image: Image.Image, scene: Scene, cell_size: int) -> None:
        self.image, self.scene, self.cell_size = image, scene, cell_size
        self.canvas = ImageDraw.Draw(image)
        self.is_crowded = _is_crowded(scene)

    def draw_scene(self) -> None:
        if self.scene.trails:
            self._draw_cells()
        for mark in self.scene.marks:
            self._draw_mark(mark)
        self._draw_trajectories()
        self._draw_agents()

    def _draw_cells(self) -> None:
        rows, columns = self.scene.walls.shape
        right, bottom = MARGIN + columns * self.cell_size, MARGIN + rows * self.cell_size
        if self.scene.regions is None:
            floor_colours = np.array(FLOOR_COLOUR)
        else:
            floor_colours = np.take(REGION_COLOURS, self.scene.regions, axis=0, mode="wrap")
        cell_colours = np.where(self.scene.walls[..., None], WALL_COLOUR, floor_colours)
        tiles = Image.fromarray(cell_colours.astype(np.uint8))
        size = (right - MARGIN, bottom - MARGIN)
        self.image.paste(tiles.resize(size, Image.Resampling.NEAREST), (MARGIN, MARGIN))
        if self.cell_size > 4 * MIN_CELL_SIZE:
            for x in range(MARGIN, right + 1, self.cell_size):
                self.canvas.line([(x, MARGIN), (x, bottom)], GRID_LINE_COLOUR, SUPERSAMPLING)
            for y in range(MARGIN, bottom + 1, self.cell_size):
                self.canvas.line([(MARGIN, y), (right, y)], GRID_LINE_COLOUR, SUPERSAMPLING)

    def _draw_mark(self, mark: Mark) -> None:
        canvas, cell_size = self.canvas, self.cell_size
        x, y = self._get_centre(mark.cell)
        half_side = cell_size * 0.42
        box = (x - half_side, y - half_side, x + half_side, y + half_side)
        match mark.kind:
            case "fire":
                for scale, offset, colour, inactive_colour in FLAME_LAYERS:
                    points = [
                        (x + dx * cell_size * scale, y + (dy * scale + offset) * cell_size)
                        for dx, dy in FLAME_POLYGON
                    ]
                    canvas.polygon(points, inactive_colour if mark.spent else colour)
            case "victim":  # a cross in the top right corner
                x, y = x + cell_size * 0.3, y - cell_size * 0.3
                half_length, half_width = cell_size * 0.14, cell_size * 0.045
                colour = INACTIVE_COLOUR if mark.spent else "#C62828"
                for dx, dy in ((half_length, half_width), (half_width, half_length)):
                    canvas.rectangle((x - dx, y - dy, x + dx, y + dy), colour)
            case "goal":
                colour, trajectories = _get_colour(mark.owner), list(self.scene.trails.values())
                # In a crowded scene, a goal is filled while its agent is on it.
                is_filled = self.is_crowded and trajectories[mark.owner][-1] == mark.cell
                fill = colour if is_filled else None
                canvas.rounded_rectangle(box, cell_size / 8, fill, colour, max(1, cell_size // 16))
                _draw_label(canvas, (x, y), mark.label, cell_size * 0.4, colour)
            case "treasure":
                colour = GRID_LINE_COLOUR if mark.spent else "#FFD166"
                canvas.rounded_rectangle(box, cell_size / 6, colour)
                _draw_label(canvas, (x, y), mark.label, cell_size * 0.33, TEXT_COLOUR)
            case "letter":
                canvas.rounded_rectangle(box, cell_size / 8, _get_colour(mark.owner))
                _draw_label(canvas, (x, y), mark.label, cell_size * 0.55, "white")
            case "caption":
                _draw_text(canvas, (x - half_side, y), mark.label)

    def _draw_trajectories(self) -> None:
        line_width = max(1, self.cell_size // (12 if self.is_crowded else 28))
        for agent_index, trajectory in enumerate(self.scene.trails.values()):
            points = [self._get_offset_point(cell, agent_index) for cell in trajectory]
            self.canvas.line(points, _get_colour(agent_index), line_width, joint="curve")

    def _draw_agents(self) -> None:
        cells = [trajectory[-1] for trajectory in self.scene.trails.values()]
        for agent_index, cell in enumerate(cells):
            if cells.count(cell) == 1:
                centre = self._get_centre(cell)
                relative_radius = 0.4 if self.is_crowded else 0.27
            else:
                centre = self._get_offset_point(cell, agent_index, 0.24)
                relative_radius = 0.2
            radius = max(self.cell_size * relative_radius, 3 * SUPERSAMPLING)
            _draw_agent_icon(self.canvas, centre, radius, agent_index, self.scene)

    def _get_centre(self, cell: Cell) -> Point:
        row, column = cell
        return MARGIN + (column + 0.5) * self.cell_size, MARGIN + (row + 0.5) * self.cell_size

    def _get_offset_point(self, cell: Cell, agent_index: int, offset: float = 0.09) -> Point:
        """Return a point `offset` cells off centre, in a different direction for each agent."""
        x, y = self._get_centre(cell)
        angle = 2 * math.pi * (agent_index / len(self.scene.trails) + 0.6)
        return (
            x + math.cos(angle) * offset * self.cell_size,
            y + math.sin(angle) * offset * self.cell_size,
        )


def _draw_legend(canvas: ImageDraw.ImageDraw, frame: Frame, left: int) -> None:
    scene = frame.scene
    y = MARGIN + LINE_HEIGHT / 2
    _draw_text(canvas, (left, y), f"step {frame.step}", FONT_SIZE * 5 // 4)
    listed_agents = [] if _is_crowded(scene) else list(scene.trails)
    if not listed_agents and scene.summary:
        y += LINE_HEIGHT
        _draw_text(canvas, (left, y), scene.summary)
    for agent_index, agent in enumerate(listed_agents):
        y += LINE_HEIGHT
        _draw_agent_icon(canvas, (left + FONT_SIZE * 0.65, y), FONT_SIZE * 0.65, agent_index, scene)
        _draw_text(canvas, (left + FONT_SIZE * 1.8, y), f"{agent}   {scene.notes.get(agent, '')}")
    y += LINE_HEIGHT / 2
    max_clause_count = MAX_LEGEND_LINES - 1 - len(listed_agents)
    for name, status in list(frame.clauses.items())[:max_clause_count]:
        y += LINE_HEIGHT
        box = (left, y - FONT_SIZE * 0.65, left + FONT_SIZE * 4.2, y + FONT_SIZE * 0.65)
        canvas.rounded_rectangle(box, FONT_SIZE / 3, STATUS_COLOURS[status])
        _draw_label(canvas, (left + FONT_SIZE * 2.1, y), status, FONT_SIZE * 0.85, "white")
        if len(name) > MAX_CLAUSE_NAME_LENGTH:
            name = f"{name[: MAX_CLAUSE_NAME_LENGTH - 2]}..."
        _draw_text(canvas, (left + FONT_SIZE * 4.8, y), name)


def _draw_agent_icon(
    canvas: ImageDraw.ImageDraw, centre: Point, radius: float, agent_index: int, scene: Scene
) -> None:
    x, y = centre
    box = (x - radius, y - radius, x + radius, y + radius)
    canvas.ellipse(box, _get_colour(agent_index), "white", 2)
    label = str(scene.first_number + agent_index)
    _draw_label(canvas, centre, label, radius * (1.2 if len(label) < 3 else 0.95), "white")


def _draw_text(
    canvas: ImageDraw.ImageDraw, origin: Point, text: str, font_size: int = FONT_SIZE
) -> None:
    """Draw left-aligned text, vertically centred on `origin`."""
    canvas.text(origin, text, TEXT_COLOUR, _load_font(font_size), "lm")


def _draw_label(
    canvas: ImageDraw.ImageDraw, centre: Point, text: str, font_size: float, colour: str
) -> None:
    """Draw centred text, unless it would be too small to read."""
    if font_size >= 6 * SUPERSAMPLING:
        canvas.text(centre, text, colour, _load_font(int(font_size)), "mm")


def _get_colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
