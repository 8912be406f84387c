"""A report claims only what its episodes show, and explains why episodes failed."""

import json
import tracemalloc
from dataclasses import replace

import pytest

import hyprl_spec
from hyprl_envs import WORLDS, attach
from hyprl_training.cli.report_text import format_report
from hyprl_training.runs.preflight import validate_initial_states
from hyprl_training.runs.report import create_report
from hyprl_training.task_config import TaskConfig

from .envs import Corridor, Drift, Line, make_line
from .teams import create_constant_team, evaluate_run, write_run

STAY, RIGHT, TERMINATE = range(3)


def create_constant_report(world, action=0, episodes=200, **options):
    task = TaskConfig(world, options).create_task()
    return create_report(task, create_constant_team(task, action), 0, episodes)


def format_text(report):
    return "\n".join(format_report(report))


def test_matching_episodes_do_not_make_a_world_deterministic():
    report = create_constant_report(
        make_line, episodes=3, crash_probability=0.001, spec="forall a. G safe[a]"
    )
    assert (report["satisfaction"], report["episodes"]) == (1, 3)
    assert report["interval"] == pytest.approx([0.025 ** (1 / 3), 1])
    assert "deterministic" not in format_text(report)
    assert 0 < create_constant_report(Drift)["satisfaction"] < 0.5


def test_team_that_samples_is_not_deterministic_in_a_world_that_is():
    task = TaskConfig("wildfire").create_task()
    assert create_report(task, create_constant_team(task), 0, 20)["interval"] is None
    assert (
        create_report(task, replace(create_constant_team(task), sampling=True), 0, 20)["episodes"]
        == 20
    )


def test_early_termination_is_reported():
    report = create_constant_report(make_line, TERMINATE, 5, spec="forall a. G safe[a]")
    assert (report["episode_length"], report["ended_by_env"]) == (1, 1)
    assert "lasted 1.0 steps on average, and the env ended 100.0% of them" in format_text(report)
    assert "0.0 steps" not in format_text(report)
    assert (
        create_constant_report(make_line, STAY, 5, spec="forall a. G safe[a]")["ended_by_env"] == 0
    )


def test_headline_says_when_episodes_end_at_success():
    spec = "forall a. F(x[a] == 2) & G(x[a] < 4)"
    early, full_length = (
        create_constant_report(make_line, RIGHT, 5, spec=spec, stop=stop)
        for stop in ("satisfied", None)
    )
    assert (early["satisfaction"], early["episode_length"]) == (1, 2)
    assert "Episodes end at success" in next(format_report(early))
    assert (full_length["satisfaction"], full_length["episode_length"]) == (0, 4)
    assert "end at success" not in format_text(full_length)


def test_report_names_cooperating_and_opposing_agents():
    assert "against ff (forall) as trained with the team" in format_text(
        create_constant_report("wildfire")
    )
    assert "against ff as trained to falsify" in format_text(
        create_constant_report("wildfire", opponents=["ff"])
    )
    assert "against" not in format_text(
        create_constant_report("wildfire", spec="forall ff. F(pos[ff] == (0, 1))")
    )


def test_failed_clauses_are_classified():
    spec = "let far = F(x[a] > 8); let low = G(x[a] < {}); forall a. far & low"
    stopped = create_constant_report(make_line, RIGHT, 5, spec=spec.format(3))
    assert stopped["failures"]["low"]["violated"] == stopped["failures"]["far"]["cut_short"] == 1
    assert "violated in every episode, typically at step 3" in format_text(stopped)
    (far,) = create_constant_report(make_line, RIGHT, 5, spec=spec.format(9))["failures"].values()
    assert (far["never_reached"], far["cut_short"], far["robustness"]) == (1, 0, -3)
    (idle,) = create_constant_report(make_line, STAY, 5, spec=spec.format(9))["failures"].values()
    assert idle["progress"] < far["progress"] < 1


def test_every_failure_of_a_clause_has_one_reason():
    report = create_constant_report("wildfire", slip=0.9)
    assert len(report["failures"]) > 2
    for clause, reasons in report["failures"].items():
        failed = reasons["violated"] + reasons["never_reached"] + reasons["cut_short"]
        assert failed + report["clauses"][clause] == pytest.approx(1)


def test_members_at_fault_are_named():
    def make_env():
        spec = "forall w. all(G(x[m] < 2) for m in w)"
        return attach(Line(names="pq"), spec, agents={"w": ["p", "q"]}, same_policy=[])

    task = TaskConfig(make_env).create_task()
    report = create_report(task, create_constant_team(task, p=STAY, q=RIGHT), 0, 4)
    assert [failure["members"] for failure in report["failures"].values()] == [{"q": 1}]
    assert "at fault: q (100.0%)" in format_text(report)


def test_episode_that_has_ended_holds_its_last_state_in_the_measures():
    report = create_constant_report(Drift, episodes=2000, spec="forall a. G(pos[a] < 99)")
    assert report["measures"]["ended"]["mean"] == pytest.approx(report["ended_by_env"], abs=0.05)


def test_rate_is_never_rounded_to_certainty():
    report = create_constant_report(Drift) | {"satisfaction": 0.9999, "interval": [0.0001, 1]}
    assert ">99.9% of 200 episodes (95% interval <0.1% to 100.0%)" in format_text(report)


def test_memory_does_not_grow_with_episodes(monkeypatch):
    monkeypatch.setattr("hyprl_training.runs.recording.MAX_SET_BASED_STEPS", 100_000)
    peaks = []
    for episodes in (1, 256, 1024):  # the first warms caches
        tracemalloc.start()
        create_constant_report("wildfire", episodes=episodes, slip=0.001, horizon=200)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("name", ["traces.csv", "traces.jsonl"])
def test_signal_named_step_survives_export(name, tmp_path):
    task = TaskConfig(make_line, {"spec": "forall a. F(step[a] == 50)"}).create_task()
    create_report(task, create_constant_team(task, RIGHT), 0, 130, tmp_path / name)
    assert task.spec.check(tmp_path / name).tuples == 130
    assert task.spec.check(tmp_path / name).satisfied
    assert not hyprl_spec.parse("forall a. F(step[a] == 7)").check(tmp_path / name).satisfied
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("spec", ["forall a. F(pos[a] > 1)", "exists a. F(pos[a] > 1)"])
def test_single_agent_set_based_probability_is_that_of_check(spec, tmp_path):
    task = TaskConfig(Drift, {"spec": spec}).create_task()
    report = create_report(task, create_constant_team(task), 0, 50, tmp_path / "t.csv")
    assert report["traces"]["set_based"] == task.spec.check(tmp_path / "t.csv").probability


def test_formula_is_rejected_only_if_every_reset_violates_it():
    def validate_formula(spec):
        validate_initial_states(
            TaskConfig(Drift, {"spec": f"forall a. {spec}", "spread": 1}).create_task()
        )

    validate_formula("G(pos[a] > 0.99)")
    with pytest.raises(
        ValueError, match=r"resets.*: 'G\(pos\[a\] > 2\)' is permanently false at step 0"
    ):
        validate_formula("G(pos[a] > 0.5) & G(pos[a] > 2)")
    with pytest.raises(ValueError, match=r"0.5\)' or 'G"):
        validate_formula("G(pos[a] > 0.5) & G(pos[a] < 0.5)")


def test_evaluate_takes_other_options_that_fit_the_team(hyprl, tmp_path):
    run = write_run(
        tmp_path, TaskConfig("crowd", {"agents": 2, "horizon": 8}), create_constant_team
    )
    report = json.loads(hyprl("evaluate", run, "--set", "agents=12", "--episodes", 3, "--json")[1])
    (failure,) = report["failures"].values()
    assert "r11" in failure["members"]
    status, _, errors = hyprl("evaluate", run, "--set", "view=2")
    assert status == 2
    assert "robots observes" in errors


def test_control_characters_are_escaped(hyprl, tmp_path):
    def make_env():
        world = Drift()
        world.measures = lambda history: {"\x1b[2Jgone": history["pos"][0]}
        return world

    run = write_run(tmp_path, TaskConfig(make_env), create_constant_team)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tests.runs.envs.make_line", make_env)
        output = hyprl("evaluate", run, "--env", "tests.runs.envs:make_line")[1]
    errors = hyprl("evaluate", tmp_path / "\x1b[2J")[2]
    assert "\\x1b[2Jgone" in output
    assert "\x1b" not in output + errors


@pytest.mark.parametrize("noise_source", [None, "rng", "numpy", "python", "own"])
def test_undeclared_randomness_is_not_reported_as_deterministic(noise_source, hyprl, tmp_path):
    arguments = ["--set", f"noise_source={json.dumps(noise_source)}", "--episodes", 20]
    arguments += ["--steps", 3000, "--out", tmp_path]
    status, output, errors = hyprl("train", "tests.runs.envs:Corridor", *arguments)
    assert status == 0, errors
    assert ("is deterministic" in output) == (noise_source is None)
    report = create_constant_report(Corridor, RIGHT, 20, noise_source=noise_source)
    assert report["episodes"] == (20 if noise_source else 1)


def create_right_moving_team(task):
    return create_constant_team(task, RIGHT)


@pytest.mark.parametrize("command", ["evaluate", "verify"])
def test_non_finite_observation_names_agent(command, hyprl, tmp_path):
    world = "tests.runs.envs:Corridor"
    run = write_run(tmp_path, TaskConfig(world), create_right_moving_team)
    status, _, errors = hyprl(command, run, "--env", world, "--set", "nan_cell=1")
    assert status == 2
    assert "observation of a holds NaN" in errors


@pytest.mark.parametrize(
    ("command", "factory", "key"),
    [
        ("evaluate", "make_walk", "satisfaction"),
        ("evaluate", "Corridor", "satisfaction"),
        ("verify", "Corridor", "probability"),
    ],
)
def test_current_formula_of_factory_is_evaluated(command, factory, key, hyprl, tmp_path):
    world = f"tests.runs.envs:{factory}"
    run = write_run(tmp_path, TaskConfig(world), create_right_moving_team)
    arguments = [command, run, "--env", world]
    result = json.loads(hyprl(*arguments, "--json")[1])
    assert (result[key], result["formula_differs"]) == (1, False)
    assert "formula differs" not in hyprl(*arguments)[1]

    arguments += ["--set", "target=99"]
    result = json.loads(hyprl(*arguments, "--json")[1])
    assert (result[key], result["formula_differs"]) == (0, True)
    assert "x[a] == 99" in result["formula"]
    assert "formula differs" in hyprl(*arguments)[1]


@pytest.mark.parametrize("command", ["evaluate", "verify"])
def test_current_formula_of_built_in_world_is_evaluated(command, hyprl, tmp_path, monkeypatch):
    monkeypatch.setitem(WORLDS, "corridor", Corridor)
    run = write_run(tmp_path, TaskConfig("corridor"), create_right_moving_team)
    result = json.loads(hyprl(command, run, "--set", "target=99", "--json")[1])
    assert (result["clauses"], result["formula_differs"]) == ({"arrive": 0}, True)


def test_explicit_formula_overrides_that_of_factory(hyprl, tmp_path):
    world, formula = "tests.runs.envs:make_walk", "forall a. F(x[a] == 3)"
    run = write_run(tmp_path, TaskConfig(world, {"spec": formula}), create_right_moving_team)
    report = evaluate_run(hyprl, run, "--env", world, "--set", "target=99", "--episodes", 2)
    assert (report["formula"], report["satisfaction"]) == (formula, 1)


@pytest.mark.parametrize("command", ["evaluate", "verify"])
@pytest.mark.parametrize(
    ("trained", "requested", "role"),
    [([], ["chaser"], "a teammate"), (["chaser"], [], "an opponent")],
)
def test_changing_sides_is_rejected(command, trained, requested, role, hyprl, tmp_path):
    run = write_run(tmp_path, TaskConfig("pursuit", {"sharing": "full", "opponents": trained}))
    status, _, errors = hyprl(command, run, "--set", f"opponents={json.dumps(requested)}")
    assert status == 2
    assert f"'chaser' was trained as {role}" in errors
