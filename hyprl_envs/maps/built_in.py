"""The maps that ship with the package."""

from typing import NamedTuple

from ..scene import Cell


class BuiltInMap(NamedTuple):
    walls: str
    starts: list[Cell]
    goals: list[Cell]


class MazeMap(NamedTuple):
    walls: str
    regions: str  # one letter per cell: the region that an observer sees
    starts: list[Cell]
    goals: list[Cell]


# Agent i uses starts[i] and goals[i].
NAVIGATION_MAPS = {
    "crossroads": BuiltInMap(
        """
        ##..###
        ###.###
        ###.##.
        .......
        .##.###
        ###.###
        ###..##
        """,
        [(4, 0), (2, 6), (0, 2), (6, 4), (3, 0), (3, 6), (0, 3), (6, 3)],
        [(2, 6), (4, 0), (6, 4), (0, 2), (3, 6), (3, 0), (6, 3), (0, 3)],
    ),
    "corridor": BuiltInMap(
        """
        ####.####
        ####.####
        .........
        """,
        [(2, 1), (2, 7), (2, 0), (2, 8)],
        [(2, 8), (2, 0), (2, 7), (2, 1)],
    ),
    "ring": BuiltInMap(
        """
        ###.###
        #.....#
        #.###.#
        ..###..
        #.###.#
        #.....#
        ###.###
        """,
        [(3, 0), (3, 6), (0, 3), (6, 3)],
        [(3, 6), (3, 0), (6, 3), (0, 3)],
    ),
    "warehouse": BuiltInMap(
        """
        .........
        ..##.##..
        .........
        ..##.##..
        .........
        """,
        [(2, 0), (2, 8), (0, 0), (0, 8), (4, 0), (4, 8), (1, 0), (3, 8)],
        [(2, 8), (2, 0), (4, 8), (4, 0), (0, 8), (0, 0), (3, 8), (1, 0)],
    ),
}

# The starts are the chaser's and the runner's. The goals are the exits.
PURSUIT_MAPS = {
    # The chaser can reach either exit first, but must commit to one before the runner does.
    "fork": BuiltInMap(
        """
        #.....#
        #.###.#
        #.#.#.#
        ..#.#..
        #.#.#.#
        #.....#
        """,
        [(0, 3), (2, 3)],
        [(3, 0), (3, 6)],
    ),
    # The chaser can wait until the runner commits to an exit, and still reach it first.
    "guarded": BuiltInMap(
        """
        #.....#
        #.###.#
        ..#.#..
        #.#.#.#
        #.#.#.#
        #.....#
        """,
        [(0, 3), (2, 3)],
        [(2, 0), (2, 6)],
    ),
}

# Keyed by hyperproperty. In each maze, a shortest-path policy violates that property.
MAZES = {
    # The shortest paths from the two starts cross different regions, which reveals the start.
    "opacity": MazeMap(
        """
        .......
        .#.###.
        .#..##.
        .##.##.
        .......
        """,
        """
        NNNNNNN
        W#M###E
        W#MM##E
        W##M##E
        SSSSSSS
        """,
        [(0, 0), (0, 6)],
        [(4, 2)],
    ),
    # Shifting the start by one cell moves the shortest path to the other side of the obstacle.
    "robustness": MazeMap(
        """
        .......
        #.###.#
        #.###.#
        #.....#
        ###.###
        """,
        """
        NNNNNNN
        #W###E#
        #W###E#
        #SSSSS#
        ###S###
        """,
        [(0, 2), (0, 3), (0, 4)],
        [(4, 3)],
    ),
    # Both goals are in one region, but the shortest paths to them cross different regions.
    "noninterference": MazeMap(
        """
        ......
        .###..
        .###..
        .###..
        ......
        """,
        """
        WNNNEE
        W###EE
        W###EE
        W###EE
        WSSSEE
        """,
        [(2, 0)],
        [(0, 5), (4, 5)],
    ),
}
