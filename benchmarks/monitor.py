"""The monitor against reelay and RTAMT, its cost over a long trace, and `hyprl check`."""

import argparse
import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import reelay
import rtamt

import hyprl_spec

from .timing import format_duration, measure_python_process, print_row, time_call, time_interleaved

GOAL_SIGNALS = ["g0", "g1", "g2", "g3", "g4"]
SIGNALS = [*GOAL_SIGNALS, "gap"]
GOALS = " & ".join(f"F({name}[a] < 1)" for name in GOAL_SIGNALS)
FORMULA = f"forall a. {GOALS} & G(gap[a] < 3)"
BATCH_SIZE = 1024
TIMED_STEP_COUNT = 2000  # at each position in the long trace
TRACE_LENGTH = 100  # for `hyprl check`
VERDICT_STATUSES = (0, 1, 3)  # the exit statuses by which `hyprl check` reports a verdict


def create_monitor_step(batch_size, rng):
    signals = {"a": {name: rng.random(batch_size) * 4 for name in SIGNALS}}
    return partial(hyprl_spec.parse(FORMULA).monitor(batch_size).step, signals)


def create_rtamt_spec(spec_class, variable_names, formula):
    spec = spec_class()
    for name in variable_names:
        spec.declare_var(name, "float")
    spec.spec = formula
    spec.parse()
    return spec


def report_online_step(rng):
    """The peers monitor only past-time formulas online, so they get `FORMULA` in that form."""
    values = dict(zip(SIGNALS, (rng.random(len(SIGNALS)) * 4).tolist(), strict=True))
    clauses = [*(f"(once {{{name} < 1}})" for name in GOAL_SIGNALS), "(historically {gap < 3})"]
    pattern = " and ".join(clauses)
    reelay_monitor = reelay.discrete_timed_monitor(
        pattern=pattern, semantics="robustness", condense=False
    )
    rtamt_formula = pattern.replace("{", "(").replace("}", ")")
    rtamt_monitor = create_rtamt_spec(
        rtamt.StlDiscreteTimeOnlineSpecification, SIGNALS, rtamt_formula
    )
    timestamps, named_values = itertools.count(), list(values.items())
    batch_time, single_time, reelay_time, rtamt_time = time_interleaved(
        create_monitor_step(BATCH_SIZE, rng),
        create_monitor_step(1, rng),
        lambda: reelay_monitor.update(values),
        lambda: rtamt_monitor.update(next(timestamps), named_values),
    )
    sample_time = batch_time / BATCH_SIZE
    print_row(
        f"batch {BATCH_SIZE:,}, per sub-env",
        format_duration(sample_time),
        f"reelay {format_duration(reelay_time)}",
        f"{reelay_time / sample_time:.0f}x",
    )
    print_row(
        "batch 1",
        format_duration(single_time),
        f"RTAMT {format_duration(rtamt_time)}",
        f"{rtamt_time / single_time:.1f}x",
    )


def report_long_trace(trace_length, rng):
    step_monitor, current_step = create_monitor_step(1, rng), 0

    def run_steps(step_count):
        for _ in range(step_count):
            step_monitor()

    for start_step in (100, trace_length):
        run_steps(start_step - current_step)
        step_time = time_call(partial(run_steps, TIMED_STEP_COUNT)) / TIMED_STEP_COUNT
        current_step = start_step + TIMED_STEP_COUNT
        megabytes = psutil.Process().memory_info().rss / 1e6
        print_row(f"at step {start_step:,}", format_duration(step_time), f"{megabytes:.1f} MB")


def report_offline_check(episode_count, rng):
    """Check every pair of `episode_count` random walks of each of two agents."""
    walks = rng.normal(size=(2, episode_count, TRACE_LENGTH)).cumsum(axis=2).round(3)
    rtamt_spec = create_rtamt_spec(
        rtamt.StlDiscreteTimeOfflineSpecification,
        ["a", "b"],
        "eventually(a > 5) and eventually(b < -5) and always(abs(a - b) < 20)",
    )
    pair = {"time": list(range(TRACE_LENGTH)), "a": walks[0, 0].tolist(), "b": walks[1, 0].tolist()}
    (rtamt_time,) = time_interleaved(lambda: rtamt_spec.evaluate(pair))
    formula = "forall a. exists b. F(x[a] > 5) & F(x[b] < -5) & G(abs(x[a] - x[b]) < 20)"
    lines = [
        f"{'ab'[agent_index]},{episode},{step},{value}\n"
        for (agent_index, episode, step), value in np.ndenumerate(walks)
    ]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "traces.csv")
        path.write_text("agent,episode,step,x\n" + "".join(lines))
        usage = measure_python_process(
            "-m", "hyprl_training", "check", formula, path, allowed_statuses=VERDICT_STATUSES
        )
    pair_time = usage.seconds / episode_count**2
    print_row(
        "hyprl check",
        f"{usage}; {format_duration(pair_time)} per pair",
        f"RTAMT {format_duration(rtamt_time)}",
        f"{rtamt_time / pair_time:.0f}x",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, help="of the long trace")
    parser.add_argument("--episodes", type=int, default=1000, help="per agent, for `hyprl check`")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    report_online_step(rng)
    report_long_trace(arguments.steps, rng)
    report_offline_check(arguments.episodes, rng)


if __name__ == "__main__":
    main()
