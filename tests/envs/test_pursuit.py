"""The pursuit world, checked by solving its reachability game."""

import numpy as np
import pytest

from hyprl_envs import make_world, parallel_env, shortest_plan

from .rollouts import DOWN, LEFT, RIGHT, STAY, UP, get_last_info, run_plan


def compute_sure_winning_steps(world):
    """Return the fewest steps in which the runner escapes against every chaser, or None."""
    cell_count = world.grid.walls.size
    shape = (cell_count, cell_count, 5, 5)
    chaser_cells, runner_cells, chaser_actions, runner_actions = np.indices(shape).reshape(4, -1)
    cells = np.column_stack([chaser_cells, runner_cells])
    actions = {"chaser": chaser_actions, "runner": runner_actions}
    next_cells = world.step({"cell": cells, "prev": cells}, actions, None)["cell"]
    is_safe = (next_cells[:, 0] != next_cells[:, 1]) & (next_cells != cells[:, ::-1]).any(axis=1)
    is_winning = np.tile(np.isin(np.arange(cell_count), world.exits), (cell_count, 1))
    for step_count in range(1, cell_count * cell_count):
        was_winning = is_winning
        leads_to_win = (is_safe & was_winning[*next_cells.T]).reshape(shape)
        is_winning = leads_to_win.all(axis=2).any(axis=2)
        if is_winning[*world.starts]:
            return step_count
        if np.array_equal(is_winning, was_winning):
            break
    return None


def test_runner_has_winning_strategy_on_fork_but_not_on_guarded():
    assert compute_sure_winning_steps(make_world("pursuit")) == 8
    assert compute_sure_winning_steps(make_world("pursuit", map="guarded")) is None


@pytest.mark.parametrize(("name", "optimum"), [("fork", 8), ("guarded", 9)])
def test_runner_escapes_with_cooperative_chaser(name, optimum):
    assert len(shortest_plan("pursuit", map=name)) == optimum


@pytest.mark.parametrize(("side", "opposite_side"), [(LEFT, RIGHT), (RIGHT, LEFT)])
def test_chaser_can_intercept_either_path_on_fork(side, opposite_side):
    runner_moves = [DOWN] * 3 + [side] * 2 + [UP] * 2 + [side]
    for chaser_side, escapes in ((side, False), (opposite_side, True)):
        chaser_moves = [chaser_side] * 2 + [DOWN] * 3 + [STAY] * 3
        plan = [
            {"chaser": chaser_move, "runner": runner_move}
            for chaser_move, runner_move in zip(chaser_moves, runner_moves, strict=True)
        ]
        assert get_last_info(run_plan(parallel_env("pursuit"), plan))["is_success"] == escapes


def test_exit_is_safe_and_swap_is_capture():
    options = {"map": ["...."], "starts": [[0, 0], [0, 2]], "horizon": 6, "stop": "horizon"}
    plan = [{"chaser": RIGHT, "runner": RIGHT}] + [{"chaser": RIGHT, "runner": LEFT}] * 5
    assert get_last_info(run_plan(parallel_env("pursuit", exits=[[0, 3]], **options), plan))[
        "is_success"
    ]
    plan[0]["runner"] = STAY
    info = get_last_info(run_plan(parallel_env("pursuit", exits=[[0, 3]], **options), plan))
    assert not info["clauses"]["uncaught"]


def test_adversarial_chaser_is_observed_and_gets_negated_reward():
    env = parallel_env("pursuit", opponents=["chaser"])
    assert env.task.roles.visible_agents == {"chaser": ("runner",), "runner": ("chaser",)}
    steps = run_plan(env, shortest_plan("pursuit"))
    assert steps[-1][1]["runner"] == -steps[-1][1]["chaser"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map": "frok"}, "Did you mean 'fork'"),
        ({"map": ["..."]}, "pursuit needs starts="),
        ({"exits": [[0, 3]]}, "the chaser starts on the exit"),
        ({"map": ["..#."], "starts": [[0, 0], [0, 1]], "exits": [[0, 3]]}, "unreachable"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        parallel_env("pursuit", **options)
