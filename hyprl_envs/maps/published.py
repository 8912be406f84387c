"""Melo and Veloso's benchmark maps, in the files published by ElSayed-Aly et al. (2021).

The files have no licence, so they are downloaded on demand and not distributed.
"""

import os
from pathlib import Path
from typing import NamedTuple

from ..scene import Cell

BASE_URL = (
    "https://raw.githubusercontent.com/IngyN/gym-grid-ma/"
    "7e2457ed1133cbc71d0d0ecb918894755bb2d780/gym_grid/envs/maps/"
)


class PublishedMap(NamedTuple):
    filename: str
    sha256: str
    starts: list[Cell]
    goals: list[Cell]


PUBLISHED_MAPS = {
    "isr": PublishedMap(
        "ISR.txt",
        "f91a282eb1e93ecfb35ccc1240b89d536ad18d25ce3baa129a47247be2117a98",
        [(7, 0), (6, 3), (7, 4)],
        [(6, 3), (7, 0), (6, 1)],
    ),
    "pentagon": PublishedMap(
        "Pentagon.txt",
        "698a1cba67dcc340173673fb35d6c3dfbc6079ad4f0b69134c547488547d5374",
        [(3, 7), (4, 10), (6, 5)],
        [(4, 10), (3, 7), (3, 5)],
    ),
    "suny": PublishedMap(
        "SUNY.txt",
        "1b965a4412952985031df83a72c01db9e799d7c0b13359cb43effb09c5019683",
        [(3, 22), (8, 17), (5, 19)],
        [(8, 17), (3, 22), (6, 11)],
    ),
    "mit": PublishedMap(
        "MIT.txt",
        "3a906348f97d00ce9d170e534cdea24a90dd7a54808bbb50ee29a032e067c5e4",
        [(3, 0), (3, 16), (6, 6)],
        [(3, 16), (3, 0), (0, 12)],
    ),
}


def fetch_map_file(published_map: PublishedMap) -> Path:
    """Return the map's path in `$HYPRL_DATA`, or else in the cache of verified downloads."""
    filename = published_map.filename
    data_directory = os.environ.get("HYPRL_DATA")
    if data_directory:
        local_path = Path(data_directory, filename)
        if local_path.is_file():
            return local_path

    import pooch  # slow to import, and rarely needed

    url = BASE_URL + filename
    try:
        return Path(pooch.retrieve(url, published_map.sha256, filename, pooch.os_cache("hyprl")))
    except (OSError, ValueError) as error:
        cause = "its SHA-256 is wrong" if "SHA256" in str(error) else type(error).__name__
        raise ValueError(
            f"cannot download the map {filename} ({cause}). Get it from {url} and put it in "
            f"{data_directory or 'a directory'}, with HYPRL_DATA set to that directory."
        ) from None
