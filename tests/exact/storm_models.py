"""Built-in worlds under their formulas, written separately in PRISM's language for Storm.

`python storm_models.py NAME OPTIONS` prints the maximum probability, the model's size and the
seconds taken, as JSON. It needs only stormpy, so that Storm can be in a separate environment.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec

DISPLACEMENTS = [(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)]
# The Python that has stormpy, if any.
PYTHON = os.environ.get("STORM_PYTHON") or (find_spec("stormpy") and sys.executable)


def format_at(name, cell):
    return f"({name}_row={cell[0]} & {name}_column={cell[1]})"


def make_agent_module(name, size, start, slip, latches=()):
    """An agent on an open grid. Each latch is a name, and the formula whose value it stores."""
    lines = [f"module {name}"]
    for axis, initial in zip(("row", "column"), start, strict=True):
        lines.append(f"{name}_{axis}: [0..{size - 1}] init {initial};")
    lines += [f"{latch}: bool init false;" for latch, _ in latches]
    for selected in DISPLACEMENTS:
        branches = []
        for executed in DISPLACEMENTS:
            updates = [
                f"({name}_{axis}'=max(0, min({size - 1}, {name}_{axis} + ({offset}))))"
                for axis, offset in zip(("row", "column"), executed, strict=True)
            ]
            updates += [f"({latch}'={value})" for latch, value in latches]
            probability = slip / 5 + (1 - slip) * (executed == selected)
            branches.append(f"{probability}: {' & '.join(updates)}")
        lines.append(f"[tick] running -> {' + '.join(branches)};")
    return [*lines, "endmodule"]


def make_wildfire(size, slip):
    last, middle = size - 1, size // 2
    fires = [(0, last), (middle, last), (last, last)]
    targets = {"ff": fires, "med": [(last, 0), (middle, last)]}
    lines, goals = [], []
    for name, cells in targets.items():
        latches = [(f"{name}_latch{i}", f"{name}_visited{i}") for i in range(len(cells))]
        for (latch, visited), cell in zip(latches, cells, strict=True):
            lines.append(f"formula {visited} = {latch} | {format_at(name, cell)};")
            goals.append(visited)
        lines += make_agent_module(name, size, (0, 0), slip, latches)
    gaps = [f"max(ff_{axis} - med_{axis}, med_{axis} - ff_{axis})" for axis in ("row", "column")]
    in_fire = [f"({format_at('med', cell)} & !ff_visited{i})" for i, cell in enumerate(fires)]
    lines.append(f"formula violated = {' + '.join(gaps)} >= 3 | {' | '.join(in_fire)};")
    return lines, f"!violated & {' & '.join(goals)}", 10 * size


def make_rendezvous(slip, horizon):
    """The corner is drawn in a separate step, before the agents move."""
    corners = [(0, 0), (0, 6), (6, 0), (6, 6)]
    draws = " + ".join(f"0.25: (corner'={index})" for index in range(4))
    lines = ["module sampler", "corner: [0..4] init 4;", f"[] corner=4 -> {draws};"]
    lines += ["[tick] corner<4 -> true;", "endmodule", "formula violated = false;"]
    for name in ("leader", "follower"):
        lines += make_agent_module(name, 7, (3, 3), slip)
    goals = [
        f"(corner={index} & {format_at('leader', cell)} & {format_at('follower', cell)})"
        for index, cell in enumerate(corners)
    ]
    return lines, " | ".join(goals), horizon + 1


def make_deadline(size, slip, first, last):
    """F[first,last] at the centre, never in the top right corner before."""
    lines = ["module clock", f"t: [0..{last}];", f"[tick] t<{last} -> (t'=t+1);", "endmodule"]
    lines.append(f"formula violated = {format_at('ff', (0, size - 1))};")
    lines += make_agent_module("ff", size, (0, 0), slip)
    return lines, f"t>={first} & {format_at('ff', (size // 2, size // 2))}", last


def solve_model(name, options):
    import stormpy

    lines, goal, steps = globals()[f"make_{name}"](**options)
    lines += [f"formula success = {goal};", "formula running = !success & !violated;"]
    lines.append('label "goal" = success;')
    with tempfile.NamedTemporaryFile("w", suffix=".prism") as file:
        file.write("\n".join(["mdp", *lines]))
        file.flush()
        start = time.perf_counter()
        program = stormpy.parse_prism_program(file.name)
    (query,) = stormpy.parse_properties(f'Pmax=? [F<={steps} "goal"]', program)
    model = stormpy.build_model(program, [query])
    result = stormpy.model_checking(model, query)
    return {
        "probability": result.get_value(model.initial_states[0]),
        "seconds": time.perf_counter() - start,
        "states": model.nr_states,
        "transitions": model.nr_transitions,
    }


def ask_storm(name, **options):
    command = [PYTHON, __file__, name, json.dumps(options)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


if __name__ == "__main__":
    print(json.dumps(solve_model(sys.argv[1], json.loads(sys.argv[2]))))
