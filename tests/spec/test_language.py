"""Parsing formulas, and rejecting invalid ones."""

import math
import pickle
import random

import pytest

import hyprl_spec
from hyprl_spec import SpecError, parse
from hyprl_spec.language.formatting import format_formula

from .naive import PREFIX, format_tree, make_random_formula

CANONICAL = (
    "let near = x[a] <= 2;\nforall a. exists b.\n  F near & G(!p[b] | x[b] != 1 -> X p[a])\n"
)
TRACE = {"a": {"x": [1, 2], "pos": [[0, 0], [0, 1]]}}


@pytest.mark.parametrize(
    "source",
    [
        "\ufeff" + CANONICAL.replace("\n", "\r\n"),
        CANONICAL.replace(" ", "\xa0"),
        "let near = x[a] ≤ 2;\n∀a. ∃b. ◇ near ∧ □(¬p[b] ∨ x[b] ≠ 1 → ○ p[a])",
        r"let near = x[a] <= 2; FORALL a. Exists b. F near /\ G(~p[b] \/ x[b] != 1 -> X p[a]) # hi",
    ],
)
def test_alternative_spellings_parse_equally(source, tmp_path):
    (tmp_path / "team.hltl").write_bytes(source.encode())
    body = hyprl_spec.load(tmp_path / "team.hltl").document.body
    assert format_formula(body) == format_formula(parse(CANONICAL).document.body)


def test_formatted_formula_round_trips():
    rng = random.Random(0)
    for _ in range(100):
        formatted = format_formula(
            parse(PREFIX + format_tree(make_random_formula(rng, 3, bounded=True))).document.body
        )
        assert format_formula(parse(PREFIX + formatted).document.body) == formatted


def test_quantifiers_determine_visible_traces():
    spec = pickle.loads(
        pickle.dumps(parse("exists a. forall b. exists c. forall d. exists e. true"))
    )
    assert [spec.sees(variable) for variable in spec.variables] == [(), (), ("b",), (), ("b", "d")]


def test_clauses_are_named_by_let_or_by_text():
    result = parse("let up = x[a] > 1; forall a. F up & up & G(x[a] > 0)").evaluate(TRACE)
    verdicts = {name: clause.satisfied for name, clause in result.clauses.items()}
    assert verdicts == {"F up": True, "up": False, "G(x[a] > 0)": True}


def test_projection_keeps_conjuncts_of_one_trace():
    spec = parse("let both = F p[a] & F p[b]; forall a. exists b. both & G(x[a] < x[b])")
    assert spec.project_onto("b").text == "forall b. (F p[b])"


def test_signals_may_be_named_like_operators():
    spec = parse("let dist = 1; forall A. GF G[A] & dist(X1[A], 0) < dist")
    assert spec.evaluate({"A": {"G": [True], "X1": [0.5]}}).robustness == 0.5


@pytest.mark.parametrize(
    ("source", "line", "column", "message"),
    [
        ("forall a.\n  F(x[a] > )", 2, 12, "expected"),
        ("forall a. F(x[a] > 0", 1, 12, "never closed"),
        ("forall ff. F(x[f] > 0)", 1, 16, "Did you mean 'ff'?"),
        ("forall a. F(poss[a] == (0, 1))", 1, 13, "Did you mean 'pos'?"),
        ("forall a. F(pos[a] < (0, 1))", 1, 20, "not vectors"),
        ("let u = v;\nlet v = u;\nforall a. u", None, None, "circular let"),
        ("let goal = 1; forall a. x[a] > gaol", 1, 32, "Did you mean 'goal'?"),
        ("forall a. dits(pos[a], (0, 0)) < 1", 1, 11, "Did you mean 'dist'?"),
        ("forall a. F x[a]", 1, 13, "where a formula is needed"),
        ("forall a. F[3,1] true", 1, 11, "Swap"),
        ("let F = 1; forall a. true", 1, 5, "reserved word of the language"),
        ("forall a. forall a. true", 1, 18, "also declared"),
        ("forall a. G(1 / (x[a] - 2) < 9)", 1, 15, "division by zero at step 1 of agent 'a'"),
    ],
)
def test_error_reports_line_and_column(source, line, column, message):
    with pytest.raises(SpecError) as error_info:
        parse(source).evaluate(TRACE)
    error = error_info.value
    assert message in str(error)
    assert line is None or (error.line, error.column) == (line, column)
    assert str(error).splitlines()[-1] == " " * (error.column + 1) + "^"


def test_nan_error_names_signal_agent_and_step():
    with pytest.raises(SpecError, match="'x' is NaN at step 1 of agent 'a'"):
        parse("forall a. G(x[a] > 0)").evaluate({"a": {"x": [1, math.nan]}})


def test_1000_clauses():
    spec = parse("forall a. " + " & ".join(f"F(x[a] == {index})" for index in range(1000)))
    assert spec.evaluate({"a": {"x": range(1000)}}).satisfied
    assert not spec.evaluate({"a": {"x": range(999)}}).satisfied


def test_nesting_depth_100():
    spec = parse(
        "forall a. " + " & ".join(f"F(x[a] == {index}" for index in range(100)) + ")" * 100
    )
    assert spec.evaluate({"a": {"x": range(100)}}).satisfied
    assert not spec.evaluate({"a": {"x": range(99, -1, -1)}}).satisfied


@pytest.mark.parametrize(
    "body",
    [
        "(" * 1001 + "true" + ")" * 1001,
        "F[0,10001] p[a]",
        "G F(" + " & ".join(f"(F p{index}[a] <-> G q{index}[a])" for index in range(30)) + ")",
        "true" + " " * 1_000_000,
    ],
    ids=["nesting", "bound", "automaton", "length"],
)
def test_input_exceeding_limit_is_rejected(body):
    with pytest.raises(SpecError, match=r"exceeds? the limit"):
        parse(f"forall a. {body}")
