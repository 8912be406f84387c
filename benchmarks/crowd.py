"""The satisfaction rate of stored crowd teams on held-out maps, by default those of POGEMA.

    python -m benchmarks.crowd runs/crowd [runs/crowd-2 ...] [--agents 8 16 32 64]

`--maps mazes` and `--maps warehouse` select map types outside the training distribution.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from hyprl_training import load_team
from hyprl_training.collection.evaluation import evaluate_policy
from hyprl_training.runs.storage import read_description
from hyprl_training.task_config import TaskConfig

from .pogema_maps import load_pogema_maps
from .timing import print_row

EPISODES_PER_MAP = 2


def generate_mazes(map_count=32, size=21, loop_probability=0.15):
    """Return mazes with corridors one cell wide.

    Each is a random spanning tree of a grid graph, plus each other edge with `loop_probability`.
    """
    rng, nodes_per_side = np.random.default_rng(0), (size + 1) // 2
    rows, columns = np.divmod(np.arange(nodes_per_side**2), nodes_per_side)
    is_edge = np.triu(abs(rows[:, None] - rows) + abs(columns[:, None] - columns) == 1)
    mazes = []
    for _ in range(map_count):
        weights = is_edge * (1 + rng.random(is_edge.shape))
        is_tree_edge = minimum_spanning_tree(weights).toarray() > 0
        is_loop_edge = is_edge & (rng.random(is_edge.shape) < loop_probability)
        sources, targets = np.nonzero(is_tree_edge | is_loop_edge)
        cells = np.full((size, size), "#")
        cells[::2, ::2] = "."
        cells[rows[sources] + rows[targets], columns[sources] + columns[targets]] = "."
        mazes.append(["".join(row) for row in cells])
    return mazes


def generate_warehouses(map_count=32):
    """Return copies of a 25 x 28 map with shelves of 2 x 6 cells and aisles one cell wide."""
    aisle, shelves = "." * 28, "...." + "######." * 3 + "..."
    return [[aisle, *[shelves, shelves, aisle] * 8]] * map_count


MAP_SOURCES = {
    "pogema": load_pogema_maps,
    "mazes": generate_mazes,
    "warehouse": generate_warehouses,
}


def measure_satisfaction_rates(policies, options, maps):
    """Return each policy's mean over `maps`. All policies get the same starts and goals."""
    rates = np.empty((len(maps), len(policies)))
    for map_index, grid in enumerate(maps):
        task = TaskConfig("crowd", options | {"map": grid}).create_task()
        for policy_index, policy in enumerate(policies):
            rng = np.random.default_rng(map_index)
            statistics = evaluate_policy(task, policy, EPISODES_PER_MAP, rng)
            rates[map_index, policy_index] = statistics.satisfaction_rate
    return rates.mean(axis=0)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_directories", nargs="+", type=Path)
    parser.add_argument("--agents", nargs="+", type=int, default=[8, 16, 32, 64])
    parser.add_argument("--maps", choices=MAP_SOURCES, default="pogema")
    parser.add_argument("--map-count", type=int, help="use only the first maps")
    arguments = parser.parse_args(argv)
    policies = [load_team(directory) for directory in arguments.run_directories]
    options = read_description(arguments.run_directories[0])["options"]
    maps = MAP_SOURCES[arguments.maps]()[: arguments.map_count]
    for agent_count in arguments.agents:
        rates = measure_satisfaction_rates(policies, options | {"agents": agent_count}, maps)
        print_row(agent_count, f"{rates.mean():.3f}", *(f"{rate:.3f}" for rate in rates))


if __name__ == "__main__":
    main()
