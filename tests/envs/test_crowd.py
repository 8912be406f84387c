"""The crowd's maps, dynamics and observations, checked against reference implementations."""

from collections import Counter, defaultdict

import numpy as np
import pytest

from hyprl_envs import parallel_env
from hyprl_envs.worlds.crowd import Crowd
from hyprl_envs.worlds.crowd.world import resolve_conflicts

from .rollouts import LEFT, RIGHT, STAY, get_last_info, run_plan

DIRECTIONS = [(-1, 0), (1, 0), (0, -1), (0, 1)]
DISCONNECTED_MAP = ["...#....", ".#.#.##.", "...#....", "####.#.#", ".#......"]


def generate_snapshots(world, num_envs, step_count):
    """Yield the snapshots of a random rollout, in which env 0 is reset halfway."""
    rng = np.random.default_rng(0)
    batch = world.batch(num_envs, rng)
    for step in range(step_count):
        yield batch.read()
        batch.step({agent: rng.integers(5, size=num_envs) for agent in world.agents})
        if step == step_count // 2:
            batch.reset(np.arange(1))


def get_walls(world, state, env_index):
    return world.scene([{key: values[[env_index]] for key, values in state.items()}]).walls


def get_neighbours(cell):
    row, column = cell
    return [(row + row_offset, column + column_offset) for row_offset, column_offset in DIRECTIONS]


def compute_distances(free_cells, goal):
    distances, queue = {goal: 0}, [goal]
    for cell in queue:
        for neighbour in free_cells.intersection(get_neighbours(cell)) - distances.keys():
            distances[neighbour] = distances[cell] + 1
            queue.append(neighbour)
    return distances


def get_robots(snapshot, env_index):
    return [
        {name: tuple(signals[name][env_index].tolist()) for name in ("pos", "prev", "goal")}
        | {"way": signals["way"][env_index]}
        for signals in snapshot.signals.values()
    ]


@pytest.mark.parametrize("agent_count", [2, 256])
def test_generated_maps_have_documented_size_and_wall_density(agent_count):
    world = Crowd(agent_count)
    (snapshot,) = generate_snapshots(world, 100, 1)
    maps = [get_walls(world, snapshot.state, env_index) for env_index in range(100)]
    assert {side for walls in maps for side in walls.shape} == {17, 18, 19, 20, 21}
    densities = [walls.mean() for walls in maps]
    assert 0.1 <= min(densities) < 0.12 < 0.27 < max(densities) <= 0.3
    for key in ("cell", "goal"):
        assert all(len(set(cells)) == agent_count for cells in snapshot.state[key])
    assert (snapshot.state["way"] > 0).all()


def test_conflict_resolution_matches_fixed_point_iteration():
    rng, grid = np.random.default_rng(0), Crowd(2, ["...."] * 3).grid
    all_cells = np.array([rng.permutation(12)[:9] for _ in range(3000)])
    all_targets = grid.get_next_cells(all_cells, rng.integers(5, size=all_cells.shape))
    results = resolve_conflicts(all_cells, all_targets, 12)
    for cells, targets, actual in zip(all_cells, all_targets, results, strict=True):
        moves, expected = list(zip(cells, targets, strict=True)), targets.copy()
        for _ in cells:
            claim_counts = Counter(targets) + Counter(expected[expected != targets])
            for agent, (cell, target) in enumerate(moves):
                if claim_counts[target] > 1 or (target, cell) in moves:
                    expected[agent] = cell
        assert actual.tolist() == expected.tolist()
        assert len(set(actual)) == len(actual)
    cycle = np.array([[0, 1, 5, 4]])
    assert resolve_conflicts(cycle, np.roll(cycle, 1), 12).tolist() == [[4, 0, 1, 5]]


def get_optimal_moves(robot):
    distances = robot["distances"]
    return [distances.get(cell) == robot["way"] - 1 for cell in get_neighbours(robot["pos"])]


def compute_visit_probabilities(robot):
    distances, frontier, totals = robot["distances"], {robot["pos"]: 1}, Counter()
    for _ in range(3):
        next_frontier = defaultdict(float)
        for cell, probability in frontier.items():
            successors = [
                neighbour
                for neighbour in get_neighbours(cell)
                if distances.get(neighbour) == distances[cell] - 1
            ]
            for successor in successors:
                next_frontier[successor] += probability / len(successors)
        totals.update(next_frontier)
        frontier = next_frontier
    return totals


def list_cells_in_view(centre, view_radius, max_distance):
    """Return the cells by Manhattan distance and then in row-major order, without `centre`."""
    span = range(-view_radius, view_radius + 1)
    offsets = sorted((abs(row) + abs(column), row, column) for row in span for column in span)
    return [
        (centre[0] + row, centre[1] + column)
        for distance, row, column in offsets
        if 0 < distance <= max_distance
    ]


def compute_expected_view_features(free_cells, robots, ego, view_radius):
    """Return the features up to the ego robot's optimal moves, in the documented order."""
    view_cells, conflict_cells, lookahead_cells = (
        list_cells_in_view(ego["pos"], view_radius, max_distance)
        for max_distance in (2 * view_radius, 2, 3)
    )
    occupants = {robot["pos"]: robot for robot in robots}
    ego_visits, other_visits = compute_visit_probabilities(ego), Counter()
    for cell in conflict_cells:
        if cell in occupants:
            other_visits += compute_visit_probabilities(occupants[cell])
    features = [cell not in free_cells for cell in view_cells]
    features += [cell in occupants for cell in view_cells]
    features += [ego_visits[cell] for cell in lookahead_cells]
    features += [min(1, other_visits[cell]) for cell in [*lookahead_cells, ego["pos"]]]
    for other in map(occupants.get, conflict_cells):
        if other:
            features += [*get_optimal_moves(other), other["way"] == 0, other["way"] > ego["way"]]
        else:
            features += [0] * 6
    return features + get_optimal_moves(ego)


@pytest.mark.parametrize(
    "options",
    [{"agents": 40}, {"agents": 9, "map": DISCONNECTED_MAP, "view": 1}, {"agents": 8, "view": 4}],
)
def test_distances_masks_and_observations_match_reference(options):
    world, view_radius = Crowd(slip=0.1, **options), options.get("view", 3)
    for snapshot in list(generate_snapshots(world, 2, 24))[::4]:
        for env_index in range(2):
            walls = get_walls(world, snapshot.state, env_index)
            free_cells = set(map(tuple, np.argwhere(~walls).tolist()))
            robots = get_robots(snapshot, env_index)
            for robot in robots:
                robot["distances"] = compute_distances(free_cells, robot["goal"])
            for agent, ego in zip(world.agents, robots, strict=True):
                observation = snapshot.observations[agent][env_index]
                assert observation in world.observation_spaces[agent]
                assert ego["way"] == ego["distances"][ego["pos"]]
                expected_mask = [True, *(cell in free_cells for cell in get_neighbours(ego["pos"]))]
                assert snapshot.masks[agent][env_index].tolist() == expected_mask
                expected = compute_expected_view_features(free_cells, robots, ego, view_radius)
                assert np.allclose(observation[:-13], expected)
                goal_offset = np.subtract(ego["goal"], ego["pos"])
                assert np.array_equal(observation[-13:-9] > 0, np.dot(DIRECTIONS, goal_offset) > 0)
                last_move = [cell == ego["pos"] for cell in get_neighbours(ego["prev"])]
                assert observation[-9:-5].tolist() == last_move


def get_swap_actions(env):
    """Return the joint action that swaps two robots on a two-cell map."""
    _, infos = env.reset(seed=0)
    return {agent: LEFT if info["signals"]["pos"][1] else RIGHT for agent, info in infos.items()}


def test_blocked_robots_stay_and_observe_stall_count():
    env = parallel_env("crowd", agents=2, map=[".."], horizon=6)
    steps = run_plan(env, [get_swap_actions(env)] * 9)
    assert (len(steps), get_last_info(steps)["is_success"]) == (6, False)
    assert env.episode.snapshot.observations["r0"][0, -2:].tolist() == [0.5, 1]


def test_collisions_violate_formula_in_forbid_mode():
    env = parallel_env("crowd", agents=2, map=[".."], collisions="forbid")
    swap_actions = get_swap_actions(env)
    assert get_last_info(run_plan(env, [swap_actions]))["clauses"] == {
        "arrive": True,
        "apart": True,
        "no_swap": False,
    }
    assert not get_last_info(run_plan(env, [swap_actions | {"r0": STAY}]))["clauses"]["apart"]


def test_success_requires_all_robots_on_goals_simultaneously():
    env = parallel_env("crowd", agents=2, map=["..#.."])

    def get_start_columns(seed):
        return [info["signals"]["pos"][1] for info in env.reset(seed=seed)[1].values()]

    # Find a seed that puts one robot on each side of the wall.
    seed = next(
        seed
        for seed in range(99)
        if min(get_start_columns(seed)) < 2 < max(get_start_columns(seed))
    )
    forward = [RIGHT if column in (0, 3) else LEFT for column in get_start_columns(seed)]
    backward = [LEFT if move == RIGHT else RIGHT for move in forward]
    plan = [
        {"r0": forward[0], "r1": STAY},
        {"r0": backward[0], "r1": forward[1]},
        {"r0": forward[0], "r1": STAY},
    ]
    steps = run_plan(env, plan, seed)
    assert [infos["r0"]["satisfied"] for *_, infos in steps] == [False, False, True]


def test_policy_and_observation_space_are_independent_of_agent_count_and_map(tmp_path):
    path = tmp_path / "room.map"
    path.write_text("type octile\nheight 40\nwidth 30\nmap\n" + f"{'....T' * 6}\n" * 40)
    envs = [
        parallel_env("crowd", **options)
        for options in ({}, {"agents": 2, "collisions": "forbid"}, {"agents": 100, "map": path})
    ]
    assert all(env.observation_space("r1") == envs[0].observation_space("r0") for env in envs)
    assert all([*env.task.roles.policies] == ["robots"] for env in envs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agents": 257}, "from 2 to 256"),
        (
            {"agents": 28, "map": DISCONNECTED_MAP},
            "28 agents are too many for this map, which has 26",
        ),
        ({"collisions": "forbit"}, "Did you mean 'forbid'"),
        ({"view": 0}, "view must be an integer"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        Crowd(**options)
