"""Canonically equivalent texts and names are equal."""

import itertools
import json
import unicodedata

import numpy as np
import pytest

from hyprl_envs import attach
from hyprl_spec import SpecError, TraceError, outline, parse

from ..adapters.envs import Scripted
from ..envs.rollouts import get_last_info, run_plan

FORMULA = 'forall rené. F(état[rené] == "arrêté")'
FORM_PAIRS = list(itertools.product(["NFC", "NFD"], repeat=2))


def decompose(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(("formula_form", "data_form"), FORM_PAIRS)
def test_monitor_and_evaluate(formula_form, data_form):
    text = unicodedata.normalize(formula_form, FORMULA)
    agent, signal, value = unicodedata.normalize(data_form, "rené état arrêté").split()
    spec = parse(text)
    assert spec.text == text
    assert spec.evaluate({agent: {signal: ["en route", value]}}).settled_at == 1
    step = spec.monitor(2).step({agent: {signal: np.array([value, "arrete"])}})
    assert step.satisfied.tolist() == [True, False]


@pytest.mark.parametrize("source", ["csv", "jsonl", "dicts"])
@pytest.mark.parametrize(("formula_form", "data_form"), FORM_PAIRS)
def test_check(formula_form, data_form, source, tmp_path):
    """The second row is in the other form, and belongs to the same trace."""
    rows = [
        {"episode": "été", "step": step, "agent": "rené", "état": value}
        for step, value in enumerate(["en route", "arrêté"])
    ]
    forms = [data_form, "NFC" if data_form == "NFD" else "NFD"]
    if source == "csv":
        lines = [",".join(map(str, row.values())) for row in rows]
        lines[0] = f"{','.join(rows[0])}\n{lines[0]}"
    else:
        lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    lines = list(map(unicodedata.normalize, forms, lines))
    path = tmp_path / f"traces.{source}"
    path.write_text("\n".join(lines), encoding="utf-8")
    traces = list(map(json.loads, lines)) if source == "dicts" else path
    result = parse(unicodedata.normalize(formula_form, FORMULA)).check(traces)
    assert (result.witness, result.tuples) == ({"rené": "été"}, 1)


def test_two_signals_in_different_forms_are_equal():
    spec = parse("forall a, b. G(mode[a] == mode[b])")
    assert spec.evaluate({"a": {"mode": ["한글"]}, "b": {"mode": [decompose("한글")]}}).satisfied


def test_compatibility_variants_are_distinct():
    assert not parse('forall a. unit[a] == "m2"').evaluate({"a": {"unit": ["m²"]}}).satisfied


def test_group_and_member_names():
    text = "forall équipe. all(x[r] > 0 for r in équipe)"
    rows = [{"episode": 0, "step": 0, "agent": agent, "x": 1} for agent in ("zoé", "rené")]
    spec = parse(text, groups={decompose("équipe"): [decompose("zoé"), "rené"]})
    assert spec.check(rows).satisfied
    second_step = {"episode": 0, "step": 1, "agent": decompose("zoé"), "x": 1}
    assert list(outline(text).check([*rows, second_step]).witness) == ["zoé", "rené"]


@pytest.mark.parametrize(("formula_form", "data_form"), FORM_PAIRS)
def test_groups_and_members_match_in_any_form(formula_form, data_form):
    text = "forall équipe. all(F p[r] for r in équipe) & G q[zoé]"
    text = unicodedata.normalize(formula_form, text)
    group, *members = unicodedata.normalize(data_form, "équipe zoé rené").split()
    traces = {member: {"p": [True], "q": [True]} for member in members}
    groups = {group: members}
    rebound = parse(text, {"équipe": ["zoé"]}).with_groups(groups)
    for spec in (parse(text, groups), rebound):
        assert spec.variables == tuple(members)
        assert {signal.trace.name for signal in spec.signals} == set(members)
        assert spec.evaluate(traces).satisfied
        for name in ("zoé", decompose("zoé")):
            assert spec.project_onto(name).clauses == ("(F p[zoé])", "(G q[zoé])")
            assert spec.get_binding_span(name).column == len("forall ") + 1


def test_member_in_both_forms_is_rejected():
    with pytest.raises(SpecError, match="also declared"):
        parse("forall team. true", {"team": ["zoé", decompose("zoé")]})


def test_column_in_both_forms_is_rejected():
    row = {"episode": 0, "step": 0, "état": "a", decompose("état"): "b"}
    with pytest.raises(TraceError, match="two columns called 'état'"):
        parse(FORMULA).check([row])


@pytest.mark.parametrize(("formula_form", "data_form"), FORM_PAIRS)
def test_attached_env(formula_form, data_form):
    signal, value = unicodedata.normalize(data_form, "état arrêté").split()
    inner = Scripted(info=lambda t: {signal: value if t == 2 else "en route"})
    formula = unicodedata.normalize(formula_form, 'forall a, b. F(état[a] == "arrêté")')
    steps = run_plan(attach(inner, formula), [{"a": 0, "b": 0}] * 6)
    assert (len(steps), get_last_info(steps)["is_success"]) == (2, True)
