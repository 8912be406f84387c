"""Formulas over groups, compared with their explicit expansions."""

import itertools
import pickle
import random

import numpy as np
import pytest

from hyprl_envs import parallel_env
from hyprl_spec import SpecError, as_spec, outline, parse
from hyprl_spec.rewards import RewardMachine

from . import naive

MEMBERS = ["r0", "r1", "r2"]
GROUPS = {"rs": MEMBERS}
PREFIX = "forall rs. exists a. "


def list_atoms(*traces):
    flags = [("flag", name, trace) for name in "pq" for trace in traces]
    return flags + [(op, "x", trace, 1) for op in ("<", "==") for trace in traces]


def rename_traces(formula, names):
    return tuple(
        rename_traces(item, names) if isinstance(item, tuple) else names.get(item, item)
        for item in formula
    )


def make_random_comprehension(rng):
    """Return the text of a random comprehension, and its expansion for the reference evaluator."""
    variables, aggregate = rng.choice([["r"], ["r", "s"]]), rng.choice(["all", "any"])
    body = naive.make_random_formula(rng, 3 - len(variables), list_atoms(*variables), bounded=True)
    choices = itertools.permutations(MEMBERS, len(variables))
    expansion, *rest = (
        rename_traces(body, dict(zip(variables, members, strict=True))) for members in choices
    )
    for instance in rest:
        expansion = ("&" if aggregate == "all" else "|", None, expansion, instance)
    return f"{aggregate}({naive.format_tree(body)} for {', '.join(variables)} in rs)", expansion


def test_group_formula_equals_its_expansion():
    rng, placeholder = random.Random(7), ("flag", "hole", "a")
    outer_operators = [op for op in naive.UNARY + naive.BINARY if op not in naive.PAST]
    for _ in range(250):
        comprehension, expansion = make_random_comprehension(rng)
        outer = placeholder
        for op in rng.choices(outer_operators, k=rng.randint(0, 2)):
            siblings = [rng.choice(list_atoms("a"))] if op in naive.BINARY else []
            outer = (op, None, *rng.sample([outer, *siblings], 1 + len(siblings)))
        text = naive.format_tree(outer).replace("hole[a]", comprehension)
        spec, formula = parse(PREFIX + text, GROUPS), substitute(outer, placeholder, expansion)
        for steps in (1, 3, 5):
            trace = naive.make_random_trace(rng, steps, [*MEMBERS, "a"])
            result = spec.evaluate(trace)
            assert result.satisfied == naive.is_satisfied(formula, trace, steps - 1), text
            assert result.robustness == naive.compute_robustness(formula, trace, steps - 1), text


def substitute(formula, placeholder, replacement):
    if formula == placeholder:
        return replacement
    return tuple(
        substitute(item, placeholder, replacement) if isinstance(item, tuple) else item
        for item in formula
    )


@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("sum(x[r] for r in rs)", 12),
        ("sum(x[r] > 1 for r in rs)", 2),
        ("sum(1 for r, s in rs)", 6),
        ("sum(1 for r in rs for s in rs)", 9),
        ("min(x[r] - x[s] for r, s in rs)", -6),
        ("max(min(abs(x[r] - x[s]) for s in rs if s != r) for r in rs)", 3),
        ("norm(sum((x[r], 0) for r in rs))", 12),
        ("sum(twice(r) for r in rs)", 24),
        ("sum(plus_a(x[a]) for a in rs)", 312),
        ("x[r1]", 4),
    ],
)
def test_aggregate_terms(term, value):
    lets = "let twice(r) = 2 * x[r]; let plus_a(v) = v + x[a];"
    trace = {name: {"x": [x]} for name, x in zip([*MEMBERS, "a"], [1, 4, 7, 100], strict=True)}
    assert parse(f"{lets} {PREFIX} {term} > 0", GROUPS).evaluate(trace).robustness == value


def test_members_inherit_group_quantifier():
    text = "forall rs. exists hs. all(F p[r] for r in rs)"
    spec = pickle.loads(pickle.dumps(parse(text, GROUPS | {"hs": ["h0", "h1"], "other": ["z"]})))
    assert spec.groups == {"rs": tuple(MEMBERS), "hs": ("h0", "h1")}
    assert spec.variables == (*MEMBERS, "h0", "h1")
    assert spec.quantifiers == ("forall",) * 3 + ("exists",) * 2
    assert (spec.sees("r1"), spec.sees("h1")) == ((), tuple(MEMBERS))
    assert spec.clauses == ("all(F p[r] for r in rs)",)
    assert spec.get_binding_span("h1").column == text.index("hs") + 1


def test_group_can_be_bound_later_and_rebound():
    unresolved = pickle.loads(pickle.dumps(outline("forall rs. all(F p[r] for r in rs)")))
    assert "each of rs sees only itself" in unresolved.explain()
    bound = as_spec(unresolved, GROUPS)
    assert as_spec(bound, {}) is as_spec(bound, GROUPS) is bound
    assert as_spec(bound, {"rs": ["z"]}).variables == ("z",)
    for operation in (lambda: as_spec(unresolved, {}), unresolved.monitor):
        with pytest.raises(SpecError, match="unknown group 'rs'"):
            operation()


@pytest.mark.parametrize(
    ("text", "groups", "marker", "message"),
    [
        ("forall rs. all(p[r] for r in rs)", {}, "rs)", "unknown group 'rs'. Give its members"),
        ("forall rs. all(p[r] for r in sr)", GROUPS, "sr", "Did you mean 'rs'"),
        ("forall a. all(p[r] for r in rs)", GROUPS, "rs", "A quantifier must bind it"),
        ("forall rs. true", {"rs": []}, "rs", "is empty"),
        ("forall rs. true", {"rs": "r0"}, "rs", "a list of names"),
        ("forall rs. exists r1. true", GROUPS, "r1", "also declared"),
        ("forall rs. F p[rs]", GROUPS, "rs]", "is a group. Range over it"),
        ("forall rs. all(p[r] for r, r in rs)", GROUPS, "r in", "also declared"),
        ("forall rs. all(p[r] for r in rs) & p[r]", GROUPS, "r]\n", "no quantifier binds 'r'"),
        ("forall rs. all(p[r0])", GROUPS, "all(", "add 'for r in"),
        ("forall rs. abs(x[r] for r in rs) > 0", GROUPS, "for r", "'for' belongs"),
        ("forall rs. all(r for r in rs)", GROUPS, "rs.", "used as a value"),
        ("forall rs. sum(F p[r] for r in rs) > 1", GROUPS, "F", "sum(O p for"),
        ("forall rs. min(x[r] for r, s in rs) > 0", {"rs": ["z"]}, "min", "empty range"),
        ("forall r in rs. true", GROUPS, "in", "Bind a group with"),
        (
            "forall rs. all(p[r] for r, s, t in rs)",
            {"rs": [*map(str, range(200))]},
            "all(",
            "limit",
        ),
    ],
)
def test_error_reports_column(text, groups, marker, message):
    with pytest.raises(SpecError) as error_info:
        parse(text, groups)
    assert message in str(error_info.value)
    assert error_info.value.column == (text + "\n").index(marker, len("forall")) + 1


def make_machine(body, size):
    spec = parse(f"forall rs. {body}", {"rs": [f"r{index}" for index in range(size)]})
    example = {member: {"p": [True], "q": [True], "pos": [[0, 0]]} for member in spec.variables}
    return RewardMachine(spec, example, 10, "progress", "settled")


@pytest.mark.parametrize(
    "body",
    [
        "G(all(p[r] -> F q[r] for r in rs))",
        "G(p[r0] -> all(F[0,3] q[r] for r in rs))",
        "G(p[r0] -> X all(F q[r] for r in rs))",
        "F(all(p[r] for r in rs) & all(F q[r] for r in rs))",
        "all(F[0,2] p[r] for r in rs) U q[r0]",
        "all(G(dist(pos[r], pos[s]) >= 1) for r, s in rs)",
    ],
)
def test_automaton_state_is_linear_in_group_size(body):
    assert len(make_machine(body, 20).automaton_features) < 2.2 * len(
        make_machine(body, 10).automaton_features
    )


@pytest.mark.parametrize("pair", ["pos[r] == pos[s]", "p[r] & q[s]", "O(pos[r] == pos[s])"])
def test_pair_features_are_private_and_symmetric(pair):
    memory = make_machine(f"all(F({pair}) for r, s in rs)", 8).automaton_features
    visible_features = [
        sorted(
            (hash(feature.shape), feature.traces.index(member))
            for feature in memory
            if member in feature.audience
        )
        for member in ("r0", "r3", "r7")
    ]
    assert 7 <= len(visible_features[0]) <= 2 * 7
    assert visible_features[0] == visible_features[1] == visible_features[2]


@pytest.mark.parametrize(
    ("clause", "members"),
    [
        ("all(F(x[r] == 1) for r in rs)", "r2"),
        ("F(all(x[r] == 1 for r in rs))", "r2"),
        ("all(G(x[r] < 3) & F(x[r] == 9) for r in rs)", "r2"),
        ("!any(F(x[r] == 3) for r in rs)", "r2"),
        ("G(all(x[r] != x[s] for r, s in rs))", "r0 r1"),
        ("all(G(x[r] != x[s]) for r, s in rs)", "r0 r1"),
        ("G(sum(x[r] == 1 for r in rs) <= 1)", "r0 r1"),
        ("G(max(x[r] for r in rs) < 3)", "r2"),
        ("G(all(x[r] == 0 -> F(x[r] == 2) for r in rs))", "r0"),
        ("(G(all(x[r] < 9 for r in rs)) & F false)", ""),
        ("all(F(x[r] > 0) for r in rs)", ""),
    ],
)
def test_violating_agents_are_reported(clause, members):
    values_by_member = {"r0": [0, 1, 0], "r1": [-1, 1, -2], "r2": [2, 2, 3]}
    spec = parse(f"forall rs. true & {clause}", GROUPS)
    result = spec.evaluate({member: {"x": x} for member, x in values_by_member.items()})
    assert result.clauses[clause].at_fault == tuple(members.split())

    steps = [
        {member: {"x": np.array([x[step]])} for member, x in values_by_member.items()}
        for step in range(3)
    ]
    machine = RewardMachine(spec, steps[0], 2, "progress", "horizon", diagnose=True)
    state = machine.start(1)
    for signals in steps:
        state = machine.step(state, signals, False)
    violations = itertools.compress(
        machine.clause_agent_pairs, machine.status(state).violating_agents[0]
    )
    assert [member for _, member in violations] == members.split()


@pytest.mark.parametrize("sharing", ["skolem", "full", "none"])
def test_observation_size_is_at_most_linear_in_group_size(sharing):
    spec = """forall robots. all(F(way[r] < 1) for r in robots)
        & all(G(pos[r] != pos[s]) for r, s in robots)
        & all(F(dist(pos[r], pos[s]) < 3) for r, s in robots)"""
    envs = (parallel_env("crowd", agents=index, spec=spec, sharing=sharing) for index in (4, 8, 12))
    small, medium, large = (env.observation_space("r1").shape[0] for env in envs)
    assert large - medium == medium - small
    assert (large > small) == (sharing == "full")
