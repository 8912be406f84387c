"""Operator keywords, and the atom syntax of other tools."""

import json
from pathlib import Path

import pytest

from hyprl_spec import SpecError, parse
from hyprl_spec.language.formatting import format_formula

HYPERQB = Path(__file__).parents[3] / "shared" / "formulas" / "hyperqb.jsonl"


def format_clauses(text):
    return [format_formula(tree) for tree in parse(text).clause_trees.values()]


@pytest.mark.parametrize(
    ("source", "canonical"),
    [
        ("always(p[A] implies eventually[0:3] q[B])", "G(p[A] -> F[0,3] q[B])"),
        ("not p[A] and next q[A] or p[B] until[1:2] q[B]", "!p[A] & X q[A] | p[B] U[1,2] q[B]"),
        ("ALWAYS (p[A] AND NOT q[A])", "G(p[A] & !q[A])"),
        ("once p[A] since historically[0:2] q[A]", "(O p[A]) S (H[0,2] q[A])"),
        ("p[A] => q[A] <=> [] <> p[B]", "p[A] -> (q[A] <-> G F p[B])"),
        ("p[A] | q[A] xor p[B] -> q[B]", "((p[A] | q[A]) xor p[B]) -> q[B]"),
        ("GO p[A]", "G O p[A]"),
        (r"G(*x[A]=1* <-> ~*x[A] * 2 = x[B]*)", "G(x[A] == 1 <-> !(x[A] * 2 == x[B]))"),
        ("*x[A]=1* U *x[B]=2*", "x[A] == 1 U x[B] == 2"),
        ("*PIN[2][A] = PIN[2][B]*", "PIN[A][2] == PIN[B][2]"),
        ("F{p}_A & !({x}_A = {x}_B)", "F p[A] & !(x[A] == x[B])"),
        ("{x=0 & !next}_A | {PIN[0]}_B | {G}_A", "(x[A] == 0 & !next[A]) | PIN[B][0] | G[A]"),
        ("{p1-TOKEN}_A <-> *p1-TOKEN*_B", "p1-TOKEN[A] <-> p1-TOKEN[B]"),
        ("*act=1*_A U *go*_B", "act[A] == 1 U go[B]"),
        ('G("p"_A <-> "p.q"_B) | {"x"_A = 1}', "G(p[A] <-> p.q[B]) | x[A] == 1"),
        ('1 U "v[3]"_A', "true U v[A][3]"),
        ("(out_0_A <-> out_0_B) W ~in_A", "(out_0[A] <-> out_0[B]) W !in[A]"),
    ],
)
def test_spelling_parses_as_canonical_form(source, canonical):
    assert format_clauses(f"forall A. exists B. {source}") == format_clauses(
        f"forall A. exists B. {canonical}"
    )


WORDS = "always not next once since until and or xor Y O H S GO all any sum sqrt for in if p_a"


@pytest.mark.parametrize("word", WORDS.split())
def test_unreserved_keyword_is_valid_name(word):
    assert format_clauses(
        f"let {word} = 3; forall a. F[0,{word}]({word}-x[a] < {word}) & {word}[a]"
    ) == [
        "(F[0,3] ((3 - x[a]) < 3))",
        f"{word}[a]",
    ]
    assert format_clauses(f"let {word} = p[a]; forall a. G {word} U {word}") == [
        "((G p[a]) U p[a])"
    ]
    assert format_clauses(f"let f(r) = p[r]; forall {word}. f({word}) | q[{word}]") == [
        f"(p[{word}] | q[{word}])"
    ]


def test_hyphen_after_keyword_is_subtraction():
    assert format_clauses("forall a. F-x[a] < true-x[a]-y[a]") == [
        "(F ((-x[a]) < ((true - x[a]) - y[a])))"
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("E t. G p[A][t]", "trajectories"),
        ("G p[A][t]", "trajectories"),
        ("p[A] M q[A]", "Strong release"),
        ("Z p[A]", "Weak yesterday"),
        ("{x mod 2 = 0}_A", "remainder"),
        ("{x = 0b2_01}_A", "Bit-vector"),
        ("G(x[A] = #b01)", "Bit-vector"),
        ('"p"_A -> "q"_A -> "r"_A', "AutoHyper groups this chain"),
        ("{p}_A U !{q}_A W {r}_A", "AutoHyper groups this chain"),
        ("*p*_A -> *q*_A & *p*_A <-> *r*_A", "AutoHyper groups this chain"),
        ("G {p}A", "'{p}_A'"),
        ("G(exists C. p[C])", "put quantifiers before the body"),
        ("G(p[A] & {q[A])", "never closed"),
    ],
)
def test_unsupported_construct_is_named_in_error(source, message):
    with pytest.raises(SpecError, match=r"line 1") as error_info:
        parse(f"forall A. {source}")
    assert message in str(error_info.value)


@pytest.mark.skipif(not HYPERQB.exists(), reason="HyperQB's formulas are not available")
def test_hyperqb_files_parse_except_one_with_unbalanced_braces():
    rejected = []
    for record in map(json.loads, HYPERQB.read_text().splitlines()):
        try:
            parse(record["text"])
        except SpecError:
            rejected.append(record["file"])
    assert rejected == ["benchmarks_AH_formulas_9.3.hq"]
