"""HyperLTL over recorded sets of traces."""

import itertools
import json
import random
import tracemalloc

import pytest

from hyprl_spec import SpecError, TraceError, parse
from hyprl_spec.traces import checking, files, game, get_column_name, write_records

from . import naive

BODY = "F(pos[ff] == (2, 2)) & G(dist(pos[ff], pos[med]) < 3)"
PATHS = {"ff": ["abcfi", "abehi"], "med": ["adgdd", "abefi"]}
ROWS = [
    {"episode": episode, "step": step, "agent": agent, "pos": list(divmod(ord(cell) - ord("a"), 3))}
    for agent, paths in PATHS.items()
    for episode, path in enumerate(paths)
    for step, cell in enumerate(path)
]
LINES = ["episode,step,agent,pos.0,pos.1"]
LINES += ["{episode},{step},{agent},{pos[0]},{pos[1]}".format(**row) for row in ROWS]
UNIVERSAL_SPEC = parse(f"forall ff. forall med. {BODY}")


def write_csv(directory, lines, ending="\n"):
    (directory / "traces.csv").write_bytes(ending.join(lines).encode())
    return directory / "traces.csv"


def test_paper_example():
    assert parse(f"forall ff. exists med. {BODY}").check(ROWS).probability == 1
    result = UNIVERSAL_SPEC.check(ROWS)
    assert (result.satisfied, result.probability, result.robustness) == (False, 0.5, -1)
    assert result.counterexample == {"ff": 0, "med": 0}
    assert result.faults == [
        checking.ClauseFailure("G(dist(pos[ff], pos[med]) < 3)", 2, settled=True)
    ]


def zip_logs(a, b, cut):
    """Return two logs as one padded or truncated trace, and its last step."""
    steps = (min if cut else max)(len(a["x"]), len(b["x"]))
    padded = [
        {name: [*values, *values[-1:] * steps] for name, values in log.items()} for log in (a, b)
    ]
    return dict(zip("ab", padded, strict=True)), steps - 1


@pytest.mark.parametrize(
    ("tuples_in_memory", "cut"), [(2, False), (1 << 20, False), (1 << 20, True)]
)
def test_quantifiers_are_min_and_max_over_episodes(tuples_in_memory, cut, monkeypatch):
    monkeypatch.setattr(game, "TUPLES_IN_MEMORY", tuples_in_memory)
    rng = random.Random(6)
    for kinds in [*itertools.product(["forall", "exists"], repeat=2)] * 15:
        formula = naive.make_random_formula(rng, 3)
        logs = [naive.make_random_trace(rng, rng.randint(1, 5))["a"] for _ in range(4)]
        rows = [
            {"episode": episode, "step": step, **{name: log[name][step] for name in log}}
            for episode, log in enumerate(logs)
            for step in range(len(log["x"]))
        ]
        rng.shuffle(rows)
        result = parse(f"{kinds[0]} a. {kinds[1]} b. {naive.format_tree(formula)}").check(
            rows, cut=cut
        )

        outer, inner = (min if kind == "forall" else max for kind in kinds)
        verdicts, robustness_values = (
            [[evaluate(formula, *zip_logs(a, b, cut)) for b in logs] for a in logs]
            for evaluate in (naive.is_satisfied, naive.compute_robustness)
        )
        assert result.satisfied == outer(map(inner, verdicts))
        assert result.robustness == outer(map(inner, robustness_values))
        probabilities = {
            ("forall", "forall"): sum(map(sum, verdicts)) / 16,
            ("forall", "exists"): sum(map(any, verdicts)) / 4,
        }
        assert result.probability == pytest.approx(probabilities.get(kinds, int(result.satisfied)))
        episodes = result.witness or result.counterexample
        assert verdicts[episodes["a"]][episodes["b"]] == result.satisfied
        is_unequal = len({len(log["x"]) for log in logs}) > 1
        assert (result.truncated, result.extended) == (is_unequal and cut, is_unequal and not cut)


@pytest.mark.parametrize(
    ("lines", "ending"),
    [
        (LINES, "\r\n"),
        (["\ufeff" + LINES[0], *reversed(LINES[1:])], "\n"),
        (["Wildfire paths", "", LINES[0].upper(), *LINES[1:], ",,,,"], "\n\n"),
        ([line.replace(",", ";") for line in LINES], "\n"),
        ([line.replace(",", "\t") for line in LINES], "\r"),
        ([line.replace(",", ", ") for line in LINES], "\n"),
        ([json.dumps(row) for row in ROWS], "\n"),
        ([*LINES[:5], LINES[0], *LINES[5:]], "\n"),
        ([LINES[0], *(line + "," * (index % 3) for index, line in enumerate(LINES[1:]))], "\n"),
        ([LINES[0] + ",note", *LINES[1:-2], LINES[-2] + ',"two\nlines"', LINES[-1]], "\n"),
        ([LINES[0].replace(".0", "[0]").replace(".1", "[1]"), *LINES[1:]], "\n"),
    ],
)
@pytest.mark.parametrize("block_size", [20, 1 << 19])
def test_file_format_variants_give_equal_results(lines, ending, block_size, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHARACTERS_PER_BLOCK", block_size)
    assert UNIVERSAL_SPEC.check(write_csv(tmp_path, lines, ending)) == UNIVERSAL_SPEC.check(ROWS)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (LINES[:3] + LINES[4:], "row 4: .*step 2 is missing"),
        ([*LINES, LINES[3]], "row 22: step 2 .* also on row 4"),
        ([*LINES[:3], "0,2,ff,,2", *LINES[4:]], "row 4: 'pos.0' is empty"),
        ([*LINES[:3], "0,2,ff,nan,2", *LINES[4:]], "row 4: 'pos.0' is NaN"),
        ([*LINES[:3], "0,2,ff,0,2,7", *LINES[4:]], "row 4: it has more cells"),
        ([*LINES[:3], "0,2,ff,(1),2", *LINES[4:]], "row 4: .*may mean a negative number"),
        ([LINES[0] + ",note", LINES[1] + ',"open', *LINES[2:]], "row 2: a quote is never closed"),
        ([*LINES[:3], "", "0,2,ff,1", *LINES[4:]], "row 5: 'pos.1' is empty"),
        (LINES[:11], "rows 2 to 11: agent 'med' has no trace"),
        (LINES[1:], "no header"),
        (LINES[:1], "no rows"),
        ([LINES[0].replace("pos", "post"), *LINES[1:]], "Did you mean 'post'"),
    ],
)
def test_invalid_file_error_names_row(lines, message, tmp_path):
    with pytest.raises((TraceError, SpecError), match=message):
        UNIVERSAL_SPEC.check(write_csv(tmp_path, lines))


def test_command_exit_code_follows_verdict(hyprl, tmp_path):
    traces = write_csv(tmp_path, LINES)
    status, output, _ = hyprl("check", f"forall ff. exists med. {BODY}", traces, "--json")
    assert (status, json.loads(output)["probability"]) == (0, 1)
    status, output, _ = hyprl("check", UNIVERSAL_SPEC.text, traces)
    assert status == 1
    assert "is violated at step 2" in output
    assert hyprl("check", UNIVERSAL_SPEC.text, tmp_path / "absent.csv")[0] == 2


def test_command_pads_shorter_trace_unless_cut(hyprl, tmp_path):
    lines = ["episode,step,agent,safe", "0,0,a,1", "0,1,a,1", "0,2,a,0", "0,0,b,1", "0,1,b,1"]
    arguments = ["check", "forall a. forall b. G safe[a] & G safe[b]", write_csv(tmp_path, lines)]
    assert (hyprl(*arguments)[0], hyprl(*arguments, "--cut")[0]) == (1, 0)


def test_command_infers_members_and_reports_violating_agents(hyprl, tmp_path):
    lines = [
        "episode,step,agent,ok",
        "0,0,boss,0",
        *(f"0,0,r{index},{int(index != 7)}" for index in range(99)),
    ]
    arguments = [
        "check",
        "forall rs. exists boss. G all(ok[r] for r in rs)",
        write_csv(tmp_path, lines),
    ]
    status, output, _ = hyprl(*arguments)
    assert status == 1
    assert "G all(ok[r] for r in rs) is violated at step 0 (r7)" in output
    assert hyprl(*arguments, "--group", "rs=r0,r1")[0] == 0
    assert "no quantifier binds" in hyprl(*arguments, "--group", "robots=r0,r1")[2]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["0,0,1700000000000000001"], "row 2: .*a float cannot hold"),
        (['{"episode": 0, "step": 0, "x": [1700000000000000001]}'], "a float cannot hold"),
        (["0;0;3,5", "0;1;1.200"], "row 3: 'x' is '1.200', which may be thousands"),
        (["0;0;1.200", "0;1;900"], "row 2: .*may be thousands"),
        (["0\t0\t1.200", "0\t1\t3,5"], "row 2: .*may be thousands"),
        (["0;0;1,200", "0;1;3.5"], "row 2: .*may be thousands"),
        (["0\t0\t1,200"], "row 2: .*may be thousands"),
        (["0;0;1.200", "0;1;3.5"], 96.5),
        (["0;0;1,200", "0;1;3,5"], 96.5),
        (["0\t0\t1.200"], 98.8),
        (["0,0,1.200"], 98.8),
        ([f"0,0,{2**60}"], 100 - 2**60),
    ],
)
def test_number_is_parsed_exactly_or_rejected(lines, expected, tmp_path):
    header = [lines[0][1].join(["episode", "step", "x"])] if lines[0][0] == "0" else []
    spec, path = parse("forall a. G(x[a] < 100)"), write_csv(tmp_path, header + lines)
    if isinstance(expected, str):
        with pytest.raises(TraceError, match=expected):
            spec.check(path)
    else:
        assert spec.check(path).robustness == pytest.approx(expected)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_written_traces_round_trip_and_escape_formulas(name, tmp_path):
    first = {"step": 70, "=2+2": [1, -2], "mode": "=cmd()"}
    second = {"mode": "12", "done": True}
    write_records(
        tmp_path / name,
        (
            {"episode": 0, "step": 0, "agent": agent}
            | {get_column_name(name): values for name, values in signals.items()}
            for agent, signals in (("a", first), ("b", second))
        ),
    )
    spec = parse("""forall a, b. step[a] == 70 & "=2+2"_a == (1, -2) & done[b]
                                 & mode[a] == "=cmd()" & mode[b] == "12" """)
    assert spec.check(tmp_path / name).satisfied
    assert ",=" not in (tmp_path / name).read_text()


def test_columns_compared_with_each_other_may_be_text(tmp_path):
    path = write_csv(tmp_path, ["episode,step,mode,x", "0,0,idle,1.0", "1,0,busy,1"])
    assert parse("forall a, b. x[a] == x[b]").check(path).satisfied
    assert parse("forall a, b. mode[a] == mode[b]").check(path).probability == 0.5


def test_control_characters_in_episode_name_are_escaped(hyprl, tmp_path):
    for step in (0, 5):
        path = write_csv(tmp_path, ["episode,step,p", f"\x1b[2Jx,{step},0"])
        output = "".join(hyprl("check", "forall a. p[a]", path)[1:])
        assert "\\x1b[2Jx" in output
        assert "\x1b" not in output


def test_peak_memory_is_below_five_times_file_size(tmp_path):
    rows = (f"{index // 100},{index % 100},{index * 0.37:.3f}" for index in range(300_000))
    spec, path = parse("forall a. G(x[a] >= 0)"), write_csv(tmp_path, ["episode,step,x", *rows])
    spec.check([{"episode": 0, "step": 0, "x": 0}])
    tracemalloc.start()
    assert spec.check(path).tuples == 3000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * path.stat().st_size
