"""The tasks of the learning benchmark, each as a world's name and its options."""


def define_wildfire(size, **options):
    return "wildfire", {"size": size, **options}


def define_navigation(map_name, agent_count, **options):
    return "navigation", {"map": map_name, "agents": agent_count, **options}


DETERMINISTIC_TASKS = {
    **{f"wildfire-{size}": define_wildfire(size) for size in (3, 5, 8, 10)},
    **{
        f"{name}-{agents}": define_navigation(name, agents)
        for name in ("isr", "pentagon", "suny", "mit")
        for agents in (2, 3)
    },
    "treasure": ("treasure", {}),
    "pcp-five": ("pcp", {"dominoes": "five"}),
    "pcp-six": ("pcp", {"dominoes": "six"}),
    "fairness": ("fairness", {}),
    "crossroads-4": define_navigation("crossroads", 4),
}

IN_RANGE = "G(dist(pos[ff], pos[med]) < 3)"
MAZE = ["....#....", ".##.#.##.", ".#.....#.", ".#.###.#.", "...#....."]


def format_at(agent, row, column):
    return f"dist(pos[{agent}], ({row}, {column})) < 1"


def define_formula_task(body):
    return define_wildfire(6, spec=f"forall ff. exists med. {body}")


# Not used to tune the defaults.
HELD_OUT_TASKS = {
    "wildfire-20": define_wildfire(20),
    "placements": define_wildfire(
        8, fires=[[6, 1], [2, 5], [7, 7]], victims=[[0, 7], [2, 5], [5, 3]]
    ),
    "maze-3": define_navigation(
        MAZE, 3, starts=[[0, 0], [0, 8], [4, 4]], goals=[[0, 8], [0, 0], [4, 0]]
    ),
    "warehouse-3": define_navigation("warehouse", 3),
    "new-starts": define_navigation(
        "ring", 3, starts=[[1, 1], [5, 5], [3, 0]], goals=[[6, 3], [0, 3], [3, 6]]
    ),
    # The first instances whose shortest match needs all but two dominoes, or more.
    "dominoes-8": ("pcp", {"dominoes": 8, "instance": 0}),
    "dominoes-10": ("pcp", {"dominoes": 10, "instance": 4}),
    "sequence": define_formula_task(
        f"F({format_at('ff', 5, 0)} & F({format_at('med', 0, 5)}"
        f" & F({format_at('ff', 5, 5)}))) & {IN_RANGE}"
    ),
    "alternatives": define_formula_task(
        f"(F({format_at('ff', 5, 5)}) & F({format_at('med', 5, 0)})"
        f" | F({format_at('ff', 0, 5)} & F({format_at('med', 4, 4)}))) & {IN_RANGE}"
    ),
    "deadlines": define_formula_task(
        f"F[0,7]({format_at('ff', 5, 1)}) & F[12,16]({format_at('med', 0, 5)}) & {IN_RANGE}"
    ),
    "response": define_formula_task(
        f"F({format_at('ff', 0, 5)}) & F({format_at('ff', 5, 5)})"
        " & G(dist(pos[ff], pos[med]) < 6)"
        f" & G({format_at('ff', 0, 5)} -> F[0,4]({format_at('med', 3, 0)}))"
    ),
}

# Used to tune the defaults, as `DETERMINISTIC_TASKS` were.
HARDER_TASKS = {
    "wildfire-16": define_wildfire(16),
    "corridor-4": define_navigation("corridor", 4),
    "ring-4": define_navigation("ring", 4),
}

SLIP_OPTIONS = {"slip": 0.1, "sharing": "full"}
RANDOM_START_OPTIONS = {"starts": "random", "goals": "random", "sharing": "full"}
MAP_NAMES = ("crossroads", "corridor", "ring", "warehouse", "isr", "pentagon", "suny", "mit")

SLIP_TASKS = {
    **{f"wildfire-{size}-slip": define_wildfire(size, **SLIP_OPTIONS) for size in (5, 10)},
    "wildfire-5-slip-skolem": define_wildfire(5, slip=0.1),
    "treasure-slip": ("treasure", SLIP_OPTIONS | {"slip": 0.02}),
    "demo": define_wildfire(5, slip=0.05),  # trained with no slip
    "crossroads-4-slip": define_navigation("crossroads", 4, **SLIP_OPTIONS),
}
SLIP_MAP_TASKS = {
    f"{name}-2-slip": define_navigation(name, 2, **SLIP_OPTIONS) for name in MAP_NAMES
}
# These have too many initial states to verify exactly.
RANDOM_START_TASKS = {
    f"warehouse-{count}-random": define_navigation("warehouse", count, **RANDOM_START_OPTIONS)
    for count in (4, 8)
}
# Not used to tune the defaults.
HELD_OUT_SLIP_TASKS = {
    "wildfire-7-slip-0.2": define_wildfire(7, **SLIP_OPTIONS | {"slip": 0.2}),
    "ring-3-slip-0.05": define_navigation("ring", 3, **SLIP_OPTIONS | {"slip": 0.05}),
    "sequence-slip": ("wildfire", HELD_OUT_TASKS["sequence"][1] | SLIP_OPTIONS),
    "deadlines-slip": ("wildfire", HELD_OUT_TASKS["deadlines"][1] | SLIP_OPTIONS),
}
STOCHASTIC_TASKS = SLIP_TASKS | SLIP_MAP_TASKS | RANDOM_START_TASKS | HELD_OUT_SLIP_TASKS

GROUPS = {
    "suite": DETERMINISTIC_TASKS,
    "carry-over": HELD_OUT_TASKS,
    "harder": HARDER_TASKS,
    "noise": SLIP_TASKS,
    "maps": SLIP_MAP_TASKS,
    "noise-carry-over": HELD_OUT_SLIP_TASKS,
}
TASKS = DETERMINISTIC_TASKS | HELD_OUT_TASKS | HARDER_TASKS | STOCHASTIC_TASKS
