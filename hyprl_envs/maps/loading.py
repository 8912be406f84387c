"""Resolves the `map` option to a grid map."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hyprl_spec import suggest_name

from ..scene import Cell
from ..world import Array
from .built_in import NAVIGATION_MAPS, PURSUIT_MAPS, BuiltInMap
from .parsing import parse_walls
from .published import PUBLISHED_MAPS, fetch_map_file

MapLike = str | os.PathLike[str] | Sequence[str] | Sequence[Sequence[int]] | Array
MAX_FILE_BYTES = 64_000_000


class GridMap(NamedTuple):
    walls: Array
    starts: Sequence[Cell] = ()
    goals: Sequence[Cell] = ()


def is_map_name(source: MapLike) -> bool:
    """Return True if `source` is the name of a built-in or published map."""
    return (
        isinstance(source, str)
        and source.lower() in NAVIGATION_MAPS | PURSUIT_MAPS | PUBLISHED_MAPS
    )


def load_map(source: MapLike, built_in_maps: Mapping[str, BuiltInMap] = NAVIGATION_MAPS) -> GridMap:
    """Load a map from a name, a file path, multi-line text or a list of rows.

    A name is looked up in `built_in_maps`, and then in the published maps.
    """
    if isinstance(source, list | tuple | np.ndarray):
        return GridMap(parse_walls("\n".join(map(_format_row, source)), "the map"))
    name = str(source)
    if "\n" in name:
        return GridMap(parse_walls(name, "the map"))
    if isinstance(source, str) and name.lower() in built_in_maps:
        text, starts, goals = built_in_maps[name.lower()]
        return GridMap(parse_walls(text, name), starts, goals)
    if isinstance(source, str) and name.lower() in PUBLISHED_MAPS:
        published_map = PUBLISHED_MAPS[name.lower()]
        walls = _read_walls(fetch_map_file(published_map))
        return GridMap(walls, published_map.starts, published_map.goals)
    if not os.path.isfile(name):
        suggestion = suggest_name(name, [*built_in_maps, *PUBLISHED_MAPS])
        raise ValueError(f"no map or file is called '{name}'. {suggestion}")
    return GridMap(_read_walls(Path(name)))


def _format_row(row: Any) -> str:
    """Return a row, given as a string or a sequence of numbers, as one line of text."""
    if np.ndim(row) == 0:
        return str(row)
    return " ".join(f"{value:g}" for value in row)


def _read_walls(path: Path) -> Array:
    byte_count = path.stat().st_size
    if byte_count > MAX_FILE_BYTES:
        raise ValueError(
            f"{path} has {byte_count:,} bytes, which exceeds the limit of {MAX_FILE_BYTES:,} "
            "bytes for a map. Use a smaller map."
        )
    try:
        return parse_walls(path.read_text(encoding="utf-8"), str(path))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
