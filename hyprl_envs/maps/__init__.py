"""Grid maps: built-in, published or user-supplied."""

from .built_in import MAZES, NAVIGATION_MAPS, PURSUIT_MAPS
from .loading import GridMap, MapLike, is_map_name, load_map
from .published import PUBLISHED_MAPS

__all__ = [
    "MAZES",
    "NAVIGATION_MAPS",
    "PUBLISHED_MAPS",
    "PURSUIT_MAPS",
    "GridMap",
    "MapLike",
    "is_map_name",
    "load_map",
]
