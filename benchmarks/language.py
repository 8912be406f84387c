"""The compile time and step cost of groups and of past operators."""

import argparse
import itertools
import time

import numpy as np
import reelay

import hyprl_spec
from hyprl_spec.rewards import RewardMachine

from .timing import format_duration, print_row, time_interleaved

BATCH_SIZE = 128
ALL_ARRIVE = "all(F(dist(pos[r], goal[r]) < 1) for r in robots)"
NO_COLLISION = "G(all(dist(pos[r], pos[s]) >= 1 for r, s in robots))"
NO_SWAP = "G(all(dist(pos[r], prev[s]) + dist(pos[s], prev[r]) >= 1 for r, s in robots))"
GROUP_FORMULA = f"forall robots. {ALL_ARRIVE} & {NO_COLLISION} & {NO_SWAP}"


def report_group(member_count, rng):
    """The baseline is NumPy computing only the two clauses' distances for each unordered pair."""
    members = [f"r{index}" for index in range(member_count)]
    positions, previous, goals = rng.random((3, member_count, 2, BATCH_SIZE)) * 100
    signals = {
        member: {"pos": positions[index].T, "prev": previous[index].T, "goal": goals[index].T}
        for index, member in enumerate(members)
    }

    def compute_distances():
        for index in range(member_count - 1):
            others = slice(index + 1, None)
            abs(positions[index] - positions[others]).sum(axis=1).min(axis=0)
            (
                abs(positions[index] - previous[others]) + abs(positions[others] - previous[index])
            ).sum(axis=1).min(axis=0)

    start_time = time.perf_counter()
    spec = hyprl_spec.parse(GROUP_FORMULA, {"robots": members})
    machine = RewardMachine(spec, signals, 128, "progress", "achieved")
    compile_time = time.perf_counter() - start_time
    monitor_state = machine.start(BATCH_SIZE)
    step_time, numpy_time = time_interleaved(
        lambda: machine.step(monitor_state, signals, False), compute_distances
    )
    pair_count = BATCH_SIZE * member_count * (member_count - 1) // 2
    print_row(
        f"{member_count} members",
        f"parse and compile {format_duration(compile_time)}",
        f"{len(machine.automaton_features)} state bits",
        f"step {format_duration(step_time / pair_count)} per pair",
        f"NumPy {format_duration(numpy_time / pair_count)}",
        f"{numpy_time / step_time:.1f}x",
    )


def report_once_operator(bound, rng):
    interval = f"[0:{bound}]" if bound else ""
    spec = hyprl_spec.parse(f"forall a. G(x[a] < 1 -> O{interval}(x[a] > 3))")
    monitor = spec.monitor(BATCH_SIZE)
    pattern = f"historically({{x < 1}} -> once{interval}{{x > 3}})"
    peer = reelay.discrete_timed_monitor(pattern=pattern, semantics="robustness", condense=False)
    values = rng.random((64, BATCH_SIZE)) * 4
    batches = itertools.cycle([{"a": {"x": batch}} for batch in values])
    samples = itertools.cycle([{"x": value} for value in values[:, 0].tolist()])
    batch_time, peer_time = time_interleaved(
        lambda: monitor.step(next(batches)), lambda: peer.update(next(samples))
    )
    sample_time = batch_time / BATCH_SIZE
    print_row(
        f"once{interval}",
        format_duration(sample_time),
        f"reelay {format_duration(peer_time)}",
        f"{peer_time / sample_time:.1f}x",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", nargs="+", type=int, default=[8, 64, 256])
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    for member_count in arguments.members:
        report_group(member_count, rng)
    for bound in (None, 10, 100, 1000):
        report_once_operator(bound, rng)


if __name__ == "__main__":
    main()
