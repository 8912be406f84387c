"""Parameters, components, powers, chains and text."""

import math

import numpy as np
import pytest

from hyprl_spec import SpecError, parse
from hyprl_spec.language.formatting import format_formula

LETS = """
let depot = (2, 5);
let at(r, cell) = dist(pos[r], cell) < 1;
let within(steps, p) = F[0,steps] p;
let part(r, i) = pos[r][i];
"""
TRACE = {
    "a": {
        "x": [4, 9],
        "pos": [[0, 3], [2, 5]],
        "on": [[True, False]] * 2,
        "mode": ["idle", "go #1"],
    },
    "b": {"mode": ["idle", "idle"]},
}


@pytest.mark.parametrize(
    ("body", "robustness"),
    [
        ("at(a, depot)", -3),
        ("within(1, at(a, (2, 5)))", 1),
        ("within(0, at(a, pos[a] + 1))", -1),
        ("part(a, 1) > depot[0]", 1),
        ("(pos[a] * 2)[1] > 0", 6),
        ("on[a][0] & !on[a][1]", 1),
        ("sqrt(x[a]) > 0", 2),
        ("-x[a]^2 > 0", -16),
        ("2^3^2 > 0", 512),
        ("x[a] ** -0.5 > 0", 0.5),
        ("sum(pos[a]^2) > 0", 9),
        ("1 < x[a] <= 6", 2),
        ("G(0 < x[a] < 6 < 7)", -3),
        ('mode[a] == "idle"', 1),
        ("G(mode[a] != 'go #1')", -1),
        ("F(mode[a] != mode[b])", 1),
        ('mode[a] == "Idle"', -1),
        ("X((O(x[a] == 4)) + (Y on[a][0]) == 2)", 0),
        ("Y true", -math.inf),
    ],
)
def test_term_robustness(body, robustness):
    spec = parse(f"{LETS} forall a, b. {body}")
    assert spec.evaluate(TRACE).robustness == robustness
    reparsed = parse(f"{LETS} forall a, b. {format_formula(spec.document.body)}")
    assert reparsed.evaluate(TRACE).robustness == robustness


@pytest.mark.parametrize(
    ("body", "marker", "message"),
    [
        ("F at(a)", "at(", "'at' takes 2 arguments (r, cell), not 1"),
        ("F at", "at", "'at' takes 2 arguments (r, cell), not 0"),
        ("depot(a) > 0", "depot", "takes no arguments"),
        ("at(depot, a)", None, "where a trace is needed"),
        ("at(c, depot)", "c,", "unknown name 'c'"),
        ("within(0.5, true)", None, "non-negative integer"),
        ("pos[a][2] > 0", "2", "index 2 is out of range for a vector of 2"),
        ("depot[2] > 0", "2", "out of range"),
        ("pos[a][-1] > 0", "-1", "non-negative integer"),
        ("a > 0", "a >", "'a' is a trace"),
        ('mode[a] < "z"', "<", "text can only be compared"),
        ('x[a] == "4"', "==", "compares a number with text"),
        ("mode[a] == 4", "==", "compares text with a number"),
        ("F mode[a]", "mode", "this is text"),
        ("O(F on[a][0])", "F", "cannot be nested under the past operator 'O'"),
        ("sqrt(-x[a]) > 0", "sqrt", "undefined at step 0"),
        ("(x[a] - 4)^-1 > 0", "^", "undefined at step 0"),
        ("on[a][0] ^ on[a][1]", "^", "written 'xor'"),
        ("x[a] == 9007199254740993", "9", "a float cannot hold"),
    ],
)
def test_error_reports_column(body, marker, message):
    with pytest.raises(SpecError) as error_info:
        parse(f"{LETS} forall a, b.\n{body}").evaluate(TRACE)
    assert message in str(error_info.value)
    assert error_info.value.column == (
        body.index(marker) + 1 if marker else error_info.value.column or math.nan
    )


def test_recursive_let_is_rejected():
    with pytest.raises(SpecError, match=r"column 12: circular let: f uses f"):
        parse("let f(r) = f(r) & p[r]; forall a. f(a)")


def test_exponential_lets_are_rejected_before_expansion():
    lets = "".join(
        f"let f{index + 1}(v) = f{index}(v + 1) + f{index}(v * 2);" for index in range(60)
    )
    with pytest.raises(SpecError, match="exceeds the limit"):
        parse(f"let f0(v) = v; {lets} forall a. f60(x[a]) > 0")


def test_text_is_monitored_in_batches():
    monitor = parse('forall a. G(mode[a] != "down")').monitor(3)
    for modes in (np.array(["up", "down", ""]), np.array(["up"] * 3, object), ["up", "up", "dow"]):
        assert monitor.step({"a": {"mode": modes}}).satisfied.tolist() == [True, False, True]
    with pytest.raises(SpecError, match="changes between text and numbers"):
        monitor.step({"a": {"mode": [1, 2, 3]}})


def test_clauses_differing_only_in_text_literal_are_distinct():
    assert len(parse('forall a. mode[a] != "a b" & mode[a] != "a  b"').clauses) == 2
