"""Random formulas as nested tuples, and a reference evaluator that follows the definitions."""

import math

PREFIX = "forall a. exists b. "
UNARY = ["!", "X", "WX", "F", "G", "Y", "O", "H"]
BINARY = ["&", "|", "->", "<->", "xor", "U", "R", "W", "S"]
PAST = ["Y", "O", "H", "S"]
FUTURE = ["X", "WX", "F", "G", "U", "R", "W"]
FLAGS = [("flag", name, agent) for name in "pq" for agent in "ab"]
COMPARISONS = [(op, "x", agent, 1) for op in ("<", "<=", ">", ">=", "==", "!=") for agent in "ab"]
ATOMS = [*FLAGS, *FLAGS, *COMPARISONS, ("true",), ("false",)]


def make_random_formula(rng, depth, atoms=ATOMS, operators=UNARY + BINARY, bounded=False):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(atoms)
    op = rng.choice(operators)
    if op in PAST:
        operators = [operator for operator in operators if operator not in FUTURE]
    parts = [
        make_random_formula(rng, depth - 1, atoms, operators, bounded)
        for _ in range(1 + (op in BINARY))
    ]
    window = None
    if bounded and op in ("F", "G", "U", "O", "H", "S") and rng.random() < 0.6:
        window = tuple(sorted(rng.choices(range(4), k=2)))
    return (op, window, *parts)


def make_random_trace(rng, steps, agents="ab"):
    return {
        agent: {
            "p": [rng.random() < 0.6 for _ in range(steps)],
            "q": [rng.random() < 0.3 for _ in range(steps)],
            "x": [rng.randrange(-2, 4) for _ in range(steps)],
        }
        for agent in agents
    }


def iterate_steps(traces):
    """Yield the signals at each step, for a batch of traces of equal length."""
    for step in range(len(next(iter(traces[0].values()))["x"])):
        yield {
            agent: {name: [trace[agent][name][step] for trace in traces] for name in signals}
            for agent, signals in traces[0].items()
        }


def format_tree(formula):
    op, *rest = formula
    if op in ("true", "false"):
        return op
    if op == "flag":
        return "{}[{}]".format(*rest)
    if op not in UNARY + BINARY:
        return f"({rest[0]}[{rest[1]}] {op} {rest[2]})"
    window, *parts = rest
    op += "[{},{}]".format(*window) if window else ""
    return (
        f"({op} {format_tree(parts[0])})"
        if len(parts) == 1
        else f"({f' {op} '.join(map(format_tree, parts))})"
    )


def evaluate_atom(formula, trace, step):
    """Return the truth and the robustness of an atom at `step`."""
    op, *rest = formula
    if op in ("true", "false"):
        return op == "true", math.inf if op == "true" else -math.inf
    value = trace[rest[1]][rest[0]][step]
    if op == "flag":
        return value, 1 if value else -1
    difference = rest[2] - value
    return {
        "<": (difference > 0, difference),
        "<=": (difference >= 0, difference),
        ">": (difference < 0, -difference),
        ">=": (difference <= 0, -difference),
        "==": (difference == 0, -abs(difference)),
        "!=": (difference != 0, abs(difference)),
    }[op]


def compute_robustness(formula, trace, last_step):
    return _evaluate(formula, 0, last_step, lambda atom, step: evaluate_atom(atom, trace, step)[1])


def is_satisfied(formula, trace, last_step):
    return (
        _evaluate(
            formula, 0, last_step, lambda atom, step: evaluate_atom(atom, trace, step)[0] - 0.5
        )
        > 0
    )


def _evaluate(formula, current_step, last_step, get_atom_value):
    op = formula[0]
    if op not in UNARY + BINARY:
        return get_atom_value(formula, current_step)
    _, window, *parts = formula

    def p(step=current_step):
        return _evaluate(parts[0], step, last_step, get_atom_value)

    def q(step=current_step):
        return _evaluate(parts[1], step, last_step, get_atom_value)

    lower, upper = window or (0, math.inf)
    future_steps = range(current_step + lower, min(current_step + upper, last_step) + 1)

    def until(left, right):
        candidates = (min([right(i), *map(left, range(current_step, i))]) for i in future_steps)
        return max(candidates, default=-math.inf)

    past_steps = [step for step in range(current_step + 1) if lower <= current_step - step <= upper]

    return {
        "Y": lambda: p(current_step - 1) if current_step else -math.inf,
        "O": lambda: max(map(p, past_steps), default=-math.inf),
        "H": lambda: min(map(p, past_steps), default=math.inf),
        "S": lambda: max(
            (min([q(i), *map(p, range(i + 1, current_step + 1))]) for i in past_steps),
            default=-math.inf,
        ),
        "xor": lambda: max(min(p(), -q()), min(q(), -p())),
        "!": lambda: -p(),
        "&": lambda: min(p(), q()),
        "|": lambda: max(p(), q()),
        "->": lambda: max(-p(), q()),
        "<->": lambda: min(max(-p(), q()), max(-q(), p())),
        "X": lambda: p(current_step + 1) if current_step < last_step else -math.inf,
        "WX": lambda: p(current_step + 1) if current_step < last_step else math.inf,
        "F": lambda: max(map(p, future_steps), default=-math.inf),
        "G": lambda: min(map(p, future_steps), default=math.inf),
        "U": lambda: until(p, q),
        "R": lambda: -until(lambda i: -p(i), lambda i: -q(i)),
        "W": lambda: max(until(p, q), min(map(p, future_steps))),
    }[op]()
