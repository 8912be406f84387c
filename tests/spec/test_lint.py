"""Lint warnings about finite-trace semantics, and their suggested replacements."""

import pytest

from hyprl_spec import outline, parse

RECURRENCE = "forall a. G F p[a] & G F q[a]"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("G F p[a]", "requires only that p[a] holds at the last step"),
        ("G(F p[a] & true)", "A recurring goal needs a period"),
        ("G visit(a)", "A recurring goal needs a period"),
        ("G(all(F p[r] for r in rs))", "A recurring goal needs a period"),
        ("F G p[a]", "Specify how long"),
        ("G X p[a]", "false at the last step"),
        ("G(p[a] -> X q[a])", "false at the last step"),
        ("G(p[a] -> F[0,5] q[a])", "fewer steps left than its window"),
        ("F G[0,5] p[a]", "holds with fewer steps"),
        ("F H[0,5] p[a]", "near the start"),
        ("F(p[a] & WX q[a])", "holds at the last step"),
        ("F(p[a] -> q[a])", "as soon as p[a] is false"),
        ("G[30,40] p[a]", "opens after the horizon of 20, so it always holds"),
        ("X F[0,20] p[a]", "closes after the horizon"),
        ("p[a] | q[a]", "tested at step 0 only"),
    ],
)
def test_warning_is_reported_and_suggestion_has_none(body, message):
    head = "let visit(a) = F p[a]; forall a. forall rs. "
    (trap,) = outline(head + body).traps(20)
    assert trap.clause == body
    assert message in trap.problem
    suggestion = trap.meant.split(", or ")[0].replace("[r]", "[a]")
    operator = "F" if body.startswith("F H") else ""
    assert not outline(f"{head} {operator} {suggestion}").traps(20)


@pytest.mark.parametrize(
    "body",
    [
        "F p[a] & G q[a] & p[a] U q[a] & X G p[a]",
        "G(p[a] -> F q[a]) & G(p[a] -> WX q[a]) & G !X p[a]",
        "F[0,20] p[a] & F(p[a] & X q[a]) & G[0,5] X p[a]",
        "G(p[a] -> F[0,5] q[a] | F[0,5] !X true)",
    ],
)
def test_valid_formula_has_no_warning(body):
    assert not parse(f"forall a. {body}").traps(20)


@pytest.mark.parametrize("horizon", [None, 20])
def test_suggested_recurrence_requires_periodic_visits(horizon):
    suggested = parse(
        "forall a. " + " & ".join(trap.meant for trap in parse(RECURRENCE).traps(horizon))
    )
    periodic = {
        "a": {
            "p": [step % 4 == 0 for step in range(21)],
            "q": [step % 4 == 2 for step in range(21)],
        }
    }
    last_step_only = {"a": {name: [step == 20 for step in range(21)] for name in "pq"}}
    assert [
        parse(RECURRENCE).evaluate(trace).satisfied for trace in (periodic, last_step_only)
    ] == [False, True]
    assert [suggested.evaluate(trace).satisfied for trace in (periodic, last_step_only)] == [
        True,
        False,
    ]


def test_explain_shows_warnings_and_groups(hyprl):
    assert "You may mean: G(F[0,10] q[a]" in hyprl("explain", RECURRENCE)[1]
    assert "Traps" not in hyprl("explain", "wildfire")[1]
    output = hyprl("explain", "forall rs. all(F p[r] for r in rs)", "--group", "rs=a,b,c")[1]
    assert "rs: a, b, c (3 in all)" in output
