"""Each world's dynamics, rewards, optimal plan length and option validation."""

import itertools

import numpy as np
import pytest

from hyprl_envs import SearchLimitError, parallel_env, shortest_plan

from .rollouts import DOWN, LEFT, RIGHT, STAY, UP, get_last_info, requires_published_maps, run_plan

CORRIDOR_MAP = ["....."]


def make_published_map_cases(name, optimum):
    return [
        pytest.param(
            "navigation",
            {"map": name, "agents": agent_count},
            optimum,
            marks=requires_published_maps,
        )
        for agent_count in (2, 3)
    ]


@pytest.mark.parametrize(
    ("name", "options", "optimum"),
    [
        *(
            ("wildfire", {"size": size}, optimum)
            for size, optimum in ((3, 6), (5, 12), (8, 21), (10, 27))
        ),
        *make_published_map_cases("isr", 6),
        *make_published_map_cases("pentagon", 7),
        *make_published_map_cases("suny", 10),
        *make_published_map_cases("mit", 20),
        ("navigation", {"agents": 3}, 11),
        ("navigation", {"map": "corridor"}, 9),
        ("treasure", {}, 19),
        ("pcp", {}, 5),
        ("pcp", {"dominoes": "six"}, 8),
        ("fairness", {}, 93),
        ("rendezvous", {}, 6),
    ],
)
def test_shortest_plan_has_optimal_length_and_succeeds(name, options, optimum):
    steps = run_plan(parallel_env(name, **options), shortest_plan(name, **options))
    assert len(steps) == optimum
    assert get_last_info(steps)["is_success"]


@pytest.mark.parametrize("stop", ["satisfied", "settled"])
@pytest.mark.parametrize(
    "body",
    [
        "F(pos[ff] == (1, 1) & X(pos[ff] == (1, 1)))",
        "F G(pos[ff] == (0, 2)) & F(pos[ff] == (1, 0))",
        "F[3,4](pos[ff] == (0, 1)) & G(pos[ff] != prev[ff] | pos[ff] == (0, 0))",
        "F(pos[ff] == (2, 2)) & G(pos[ff] != (1, 2)) & G(pos[ff] != (2, 1))",
    ],
)
def test_planner_return_matches_exhaustive_search(body, stop):
    options = {"spec": f"forall ff. {body}", "stop": stop, "horizon": 4}
    env = parallel_env("wildfire", **options)

    def compute_return(plan):
        return round(sum(step[1]["ff"] for step in run_plan(env, plan)), 9)

    best_return = max(
        compute_return([{"ff": action} for action in actions])
        for actions in itertools.product(range(5), repeat=4)
    )
    plan = shortest_plan("wildfire", **options)
    if plan is None:
        assert best_return <= 1
    else:
        assert compute_return(plan) == best_return


def test_planner_rejects_exceeded_limit_and_slip():
    with pytest.raises(SearchLimitError, match="limit of 100 transitions"):
        shortest_plan("wildfire", limit=100)
    with pytest.raises(ValueError, match="slip=0"):
        shortest_plan("wildfire", slip=0.1)


def paths_to_plan(**paths):
    """Convert paths over the 3 x 3 cells abc/def/ghi to a plan, padding with STAY."""
    moves = {0: STAY, -3: UP, 3: DOWN, -1: LEFT, 1: RIGHT}
    action_sequences = [
        [moves[ord(next_cell) - ord(cell)] for cell, next_cell in itertools.pairwise(path)]
        for path in paths.values()
    ]
    joint_actions = itertools.zip_longest(*action_sequences, fillvalue=STAY)
    return [dict(zip(paths, actions, strict=True)) for actions in joint_actions]


@pytest.mark.parametrize(
    ("ff", "med", "length"), [("abcfi", "adadghef", 7), ("adefifc", "adgdef", 6)]
)
def test_wildfire_paths_from_paper_succeed(ff, med, length):
    steps = run_plan(parallel_env("wildfire"), paths_to_plan(ff=ff, med=med))
    assert (len(steps), get_last_info(steps)["is_success"]) == (length, True)


def collect_rewards(name, plan, **options):
    env = parallel_env(name, **options)
    plan = [dict(zip(env.possible_agents, actions, strict=True)) for actions in plan]
    return [[*step[1].values()] for step in run_plan(env, plan)]


def test_hand_written_wildfire_rewards():
    plan = [actions.values() for actions in paths_to_plan(ff="abcfff", med="adgdef")]
    assert [reward for reward, _ in collect_rewards("wildfire", plan, reward="r1")] == [
        0,
        -40,
        50,
        0,
        10,
    ]
    assert [reward for reward, _ in collect_rewards("wildfire", plan, reward="r2")] == [
        0,
        -40,
        10,
        0,
        50,
    ]
    assert collect_rewards("wildfire", [(STAY, RIGHT)] * 2, reward="r1")[-1] == [-100, -100]


def test_hand_written_navigation_rewards():
    options = {"map": CORRIDOR_MAP, "starts": [[0, 1], [0, 2]], "goals": [[0, 3], [0, 0]]}
    plan = [(RIGHT, LEFT), (RIGHT, UP), (LEFT, LEFT)]
    assert collect_rewards("navigation", plan, reward="hand", **options) == [
        [-5, -5],
        [5, 5],
        [10, 10],
    ]
    rewards = collect_rewards("navigation", plan, reward="shielding", **options)
    assert rewards == [[-30, -30], [100, -10], [0, 100]]


def test_hand_written_treasure_pcp_and_fairness_rewards():
    treasure = collect_rewards("treasure", [(DOWN, DOWN), (DOWN, UP)], reward="hand")
    assert treasure == [[0.7, 0.7], [-10, -10]]
    assert collect_rewards("pcp", [(2, 2), (5, 3), (5, 1)], reward="hand") == [
        [2, 2],
        [2, 2],
        [-1, -1],
    ]
    plan = [*[(DOWN, UP)] * 2, *[(RIGHT, LEFT)] * 2, *[(STAY, UP)] * 10]
    assert [reward for reward, _ in collect_rewards("fairness", plan, reward="hand")] == [0] * 4 + [
        2
    ] * 9 + [1]


def test_measures_include_steps_after_violation():
    world = parallel_env(
        "navigation", map=CORRIDOR_MAP, starts=[[0, 1], [0, 2]], goals=[[0, 3], [0, 0]]
    )
    cells = np.array([[[1, 2]], [[2, 1]], [[1, 1]], [[2, 0]], [[3, 0]]])
    measures = world.task.simulator.measures({"cell": cells, "prev": cells[[0, 0, 1, 2, 3]]})
    assert (measures["collisions"], measures["steps_to_goals"]) == (2, 4)


@pytest.mark.parametrize("count", [2, 5, 8])
def test_generated_pcp_instances_are_solvable(count):
    for instance in range(3):
        assert len(shortest_plan("pcp", dominoes=count, instance=instance)) <= count


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("wildfier", {}, "Did you mean 'wildfire'"),
        ("wildfire", {"sise": 4}, "unknown option 'sise'.*'size'"),
        ("wildfire", {"size": 2.5}, "size must be an integer"),
        ("wildfire", {"slip": 2}, "slip must be a probability"),
        ("wildfire", {"slip": "a"}, "slip must be a probability"),
        ("wildfire", {"reward": "hand"}, "unknown reward.*r1, r2"),
        ("wildfire", {"sharing": "all"}, "unknown sharing"),
        ("wildfire", {"stop": "never"}, "unknown stop"),
        ("wildfire", {"spec": "forall medic. true"}, "Did you mean 'med'"),
        ("navigation", {"starts": [[0, 0], [3, 0]]}, r"start \(0, 0\) is in a wall"),
        ("navigation", {"goals": [[3, 0], [3, 9]]}, r"goal \(3, 9\) is off the map"),
        ("navigation", {"starts": [[3, 0], [3, 0]]}, "given twice"),
        ("navigation", {"agents": 9}, "from 2 to 8"),
        ("navigation", {"map": CORRIDOR_MAP}, "2 agents need 2 starts"),
        ("navigation", {"map": ["...", ".."]}, "ragged rows: line 2"),
        ("navigation", {"map": "rnig"}, "Did you mean 'ring'"),
        (
            "navigation",
            {"map": ["..#.."], "starts": [[0, 0], [0, 3]], "goals": [[0, 1], [0, 0]]},
            r"goal \(0, 0\) of a2 is unreachable",
        ),
        ("pcp", {"dominoes": [["a", "b"], ["", "a"]]}, "domino 1.*empty word"),
    ],
)
def test_invalid_option_is_rejected(name, options, message):
    with pytest.raises(ValueError, match=message):
        parallel_env(name, **options)
