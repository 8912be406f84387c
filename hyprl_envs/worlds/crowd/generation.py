"""Generates random maps, each padded with walls on the right and bottom to one square grid."""

import numpy as np

from ...world import Array
from ..components import ConnectedComponents
from ..grid import Grid

MIN_MAP_SIDE, MAX_MAP_SIDE = 17, 21
MIN_WALL_DENSITY, MAX_WALL_DENSITY = 0.1, 0.3


def generate_maps(
    grid: Grid, map_count: int, agent_count: int, rng: np.random.Generator
) -> tuple[Array, Array, ConnectedComponents]:
    """Return the maps' shapes, their walls padded to `grid`, and their connected components.

    A map with too few usable cells for `agent_count` agents is resampled.
    """
    shapes, walls = _sample_walls(grid, map_count, rng)
    while True:
        components = ConnectedComponents.from_walls(grid, walls)
        too_small = components.cell_counts < agent_count
        if not too_small.any():
            return shapes, walls, components
        shapes[too_small], walls[too_small] = _sample_walls(grid, int(too_small.sum()), rng)


def _sample_walls(grid: Grid, map_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    shapes = rng.integers(MIN_MAP_SIDE, MAX_MAP_SIDE + 1, (map_count, 2))
    rows, columns = grid.positions.T
    is_padding = (rows >= shapes[:, :1]) | (columns >= shapes[:, 1:])
    areas = shapes.prod(axis=1)
    wall_counts = rng.integers(
        np.ceil(MIN_WALL_DENSITY * areas), np.floor(MAX_WALL_DENSITY * areas) + 1
    )
    # The cells with the lowest random keys become walls, so the wall count is exact.
    keys = rng.random(is_padding.shape) + is_padding
    thresholds = np.sort(keys, axis=1)[np.arange(map_count), wall_counts - 1]
    return shapes, is_padding | (keys <= thresholds[:, None])
