"""The time of every public interface, on a small input and on one about ten times as large."""

import argparse
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

import hyprl_envs
import hyprl_spec
import hyprl_training

from .stepping import create_step_function
from .timing import format_duration, print_row, time_call, time_interleaved

SECTIONS = ("formulas", "envs", "runs")


def time_python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return time_call(partial(subprocess.run, command, capture_output=True, check=True))


def time_hyprl(*arguments):
    return time_python("-m", "hyprl_training", *arguments)


def time_repeated(function):
    return time_interleaved(function, round_count=3, seconds=0.05)[0]


def report_time(label, seconds):
    print_row(label, format_duration(seconds))


def report_sizes(label, time_size, *sizes):
    """Print the seconds that `time_size(size)` returns for each size."""
    durations = [format_duration(time_size(size)) for size in sizes]
    print_row(f"{label}: {', '.join(f'{size:,}' for size in sizes)}", *durations)


# Formulas.


def format_conjunction(clause_count):
    return "forall a. " + " & ".join(f"F(x[a] == {value})" for value in range(clause_count))


def format_nested_goals(depth):
    return "forall a. " + " & ".join(f"F(x[a] == {value}" for value in range(depth)) + ")" * depth


def time_parsing(formula):
    return time_repeated(partial(hyprl_spec.parse, formula))


def time_compilation(formula):
    return time_repeated(lambda: hyprl_spec.parse(formula).monitor().step({"a": {"x": [0]}}))


def time_group_compilation(member_count):
    formula = "forall g. all(F(x[r] > 0) for r in g) & G(all(x[r] != x[s] for r, s in g))"
    groups = {"g": [f"r{index}" for index in range(member_count)]}
    signals = {member: {"x": [0]} for member in groups["g"]}
    return time_repeated(lambda: hyprl_spec.parse(formula, groups).monitor().step(signals))


def time_automaton_rejection(term_count):
    terms = [f"(F p{index}[a] <-> G q{index}[a])" for index in range(term_count)]

    def parse_formula():
        with suppress(hyprl_spec.SpecError):
            hyprl_spec.parse(f"forall a. G F({' & '.join(terms)})")

    return time_call(parse_formula)


def time_deadline_step(bound):
    spec = hyprl_spec.parse(f"forall a. G(x[a] > 0 -> F[0,{bound}] x[a] < 0)")
    return time_repeated(partial(spec.monitor(256).step, {"a": {"x": np.ones(256)}}))


def time_trace_check(episode_count):
    rows = [
        {"episode": episode, "step": step, "x": episode * step % 7}
        for episode in range(episode_count)
        for step in range(100)
    ]
    spec = hyprl_spec.parse("forall a. F(x[a] > 5) & G(x[a] < 9)")
    return time_repeated(partial(spec.check, rows))


def report_formulas():
    for module in ("hyprl_spec", "hyprl_envs"):
        report_time(f"import {module}", time_python("-c", f"import {module}"))
    report_time("hyprl --help", time_hyprl("--help"))
    for label, time_formula in (
        ("parse", time_parsing),
        ("parse and compile", time_compilation),
        ("hyprl explain", partial(time_hyprl, "explain")),
    ):
        durations = [time_formula(format_conjunction(count)) for count in (100, 1000)]
        print_row(f"{label}, clauses: 100, 1,000", *map(format_duration, durations))
    report_sizes(
        "parse and compile, nesting",
        lambda depth: time_compilation(format_nested_goals(depth)),
        10,
        100,
    )
    report_sizes("parse and compile, members in pairs", time_group_compilation, 8, 80)
    report_sizes("reject an automaton, terms", time_automaton_rejection, 30, 300)
    report_sizes("monitor step of 256, deadline", time_deadline_step, 20, 200)
    report_sizes("check, episodes of 100 steps", time_trace_check, 100, 1000)


# Envs.


def create_wildfire(size):
    return hyprl_envs.parallel_env("wildfire", size=size)


def create_crowd(agent_count):
    return hyprl_envs.parallel_env("crowd", agents=agent_count)


def time_wildfire_creation(size):
    return time_repeated(partial(create_wildfire, size))


def time_crowd_creation(agent_count):
    """The first reset is included, since it generates the map."""
    return time_repeated(lambda: create_crowd(agent_count).reset(seed=0))


def time_env_step(create_env, size):
    return time_repeated(create_step_function(create_env(size)))


def time_rendering(render_mode, size):
    env = hyprl_envs.parallel_env("wildfire", size=size, render_mode=render_mode)
    env.reset()
    return time_repeated(env.render)


def time_planning(size):
    return time_hyprl("plan", "wildfire", f"--set=size={size}")


def time_max_probability(horizon):
    return time_call(partial(hyprl_envs.best_chance, "wildfire", slip=0.1, horizon=horizon))


def report_envs():
    report_sizes("make an env, wildfire size", time_wildfire_creation, 10, 100)
    report_sizes("env step, wildfire size", partial(time_env_step, create_wildfire), 10, 100)
    report_sizes("make an env, crowd agents", time_crowd_creation, 8, 80)
    report_sizes("env step, crowd agents", partial(time_env_step, create_crowd), 8, 80)
    for mode in ("ansi", "rgb_array"):
        report_sizes(f"render {mode}, wildfire size", partial(time_rendering, mode), 10, 100)
    report_sizes("hyprl plan, wildfire size", time_planning, 3, 30)
    hyprl_envs.best_chance("wildfire", slip=0.1)  # loads the compiled kernels
    report_sizes("best_chance, horizon", time_max_probability, 30, 300)


# Runs.


def time_batch_action(run_directory, batch_size):
    observations, _ = hyprl_envs.parallel_env("wildfire").reset()
    batch = {agent: np.tile(values, (batch_size, 1)) for agent, values in observations.items()}
    return time_repeated(partial(hyprl_training.load_team(run_directory).act, batch))


def time_crowd_action(run_directory, agent_count):
    observations, _ = create_crowd(agent_count).reset(seed=0)
    return time_repeated(partial(hyprl_training.load_team(run_directory).act, observations))


def time_controller_action(run_directory, agent_count):
    """Each call is the first step of an episode, which is slightly slower than later steps."""
    env = create_crowd(agent_count)
    _, infos = env.reset(seed=0)
    batched_observations = env.episode.snapshot.observations
    raw_observations = {agent: batch[0] for agent, batch in batched_observations.items()}
    signals = {agent: info["signals"] for agent, info in infos.items()}
    controller = hyprl_training.load_team(run_directory).controller()

    def run_first_step():
        controller.reset()
        controller.act(raw_observations, signals, infos)

    return time_repeated(run_first_step)


def report_runs(directory):
    small_run, slip_run, crowd_run = directory / "size-3", directory / "slip", directory / "crowd"

    def time_training(size):
        output = f"--out={directory}/size-{size}"
        return time_hyprl("train", "wildfire", f"--set=size={size}", output)

    def time_evaluation(episode_count):
        return time_hyprl("evaluate", slip_run, f"--episodes={episode_count}")

    def time_trace_export(episode_count):
        traces = f"--traces={directory}/{episode_count}.csv"
        return time_hyprl("evaluate", slip_run, f"--episodes={episode_count}", traces)

    def time_crowd_evaluation(agent_count):
        return time_hyprl("evaluate", crowd_run, "--episodes=128", f"--set=agents={agent_count}")

    report_sizes("hyprl train, wildfire size", time_training, 3, 10)
    resume_time = time_hyprl("train", "wildfire", "--resume", "--out", small_run)
    report_time("hyprl train --resume, of a finished run", resume_time)
    time_hyprl("train", "wildfire", "--set=slip=0.1", "--steps=1e5", "--out", slip_run)
    time_hyprl(
        "train", "crowd", "--set=agents=8", "--steps=1e4", "--episodes=1", "--out", crowd_run
    )
    report_sizes("hyprl evaluate, episodes", time_evaluation, 1000, 10_000)
    report_sizes("hyprl evaluate --traces, episodes", time_trace_export, 300, 3000)
    report_sizes("hyprl evaluate, 128 episodes, crowd agents", time_crowd_evaluation, 8, 80)
    report_time("hyprl verify, wildfire with slip", time_hyprl("verify", slip_run))
    report_time("load_team", time_repeated(partial(hyprl_training.load_team, small_run)))
    report_sizes("team.act, batch", partial(time_batch_action, small_run), 1, 1000)
    report_sizes("team.act, crowd agents", partial(time_crowd_action, crowd_run), 8, 80)
    report_sizes("controller.act, crowd agents", partial(time_controller_action, crowd_run), 8, 80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    sections = parser.parse_args().sections or SECTIONS
    if not set(sections) <= set(SECTIONS):
        parser.error(f"sections must be among {', '.join(SECTIONS)}, not {sections}")
    if "formulas" in sections:
        report_formulas()
    if "envs" in sections:
        report_envs()
    if "runs" in sections:
        with tempfile.TemporaryDirectory() as directory:
            report_runs(Path(directory))


if __name__ == "__main__":
    main()
