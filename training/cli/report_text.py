"""Formats a report as text."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

Report = Mapping[str, Any]

MAX_LISTED_MEMBERS = 5
VALUE_WIDTH = 9


def format_report(report: Report) -> Iterator[str]:
    """Yield the lines of the report."""
    yield _format_headline(report)
    yield _format_episode_lengths(report)
    yield f"The team's mean return is {report['team_return']:.4g}."
    yield from _format_opponents(report)
    yield from _format_exact_probabilities(report)
    is_exact = report["interval"] is None
    for name, rate in report["clauses"].items():
        verdict = "satisfied" if rate else "FAILED"
        yield _format_row(verdict if is_exact else _format_percent(rate), name)
        if failure := report["failures"].get(name):
            yield from (_format_row("", f"  {line}") for line in _format_failure(failure, is_exact))
    if report["measures"]:
        yield "Measures, from episodes run on to the horizon:"
    for name, measure in report["measures"].items():
        label = name.replace("_", " ")
        if 0 < measure["share"] < 1:
            label += f" (in {_format_percent(measure['share'])} of episodes)"
        yield _format_row("never" if measure["mean"] is None else f"{measure['mean']:.4g}", label)


def format_trace_probabilities(report: Report) -> Iterator[str]:
    traces = report["traces"]
    yield f"Over {_format_count(traces['episodes'], 'trace')} of each agent, run on to the horizon:"
    yield _format_row(_format_percent(traces["paired"]), "satisfy the formula as they were paired")
    yield _format_row(_format_percent(traces["set_based"]), "is the set-based probability")


def _format_headline(report: Report) -> str:
    # Without a goal, the step from which the verdict held is meaningless.
    steps = report["steps"] if report["has_goal"] else None
    if report["interval"] is None:
        duration = "" if steps is None else f" in {steps:g} steps"
        verdict = f"Satisfied{duration}" if report["satisfaction"] else "Not satisfied"
        headline = f"{verdict} (the world is deterministic: one episode)."
    else:
        duration = "" if steps is None else f", in {steps:.1f} steps on average"
        headline = f"Satisfied in {_format_estimate(report)}{duration}."
    if report["ends_at_success"] and report["satisfaction"]:
        headline += " Episodes end at success, and what would follow is not judged."
    return headline


def _format_estimate(values: Report) -> str:
    episodes = _format_count(values["episodes"], "episode")
    text = f"{_format_percent(values['satisfaction'])} of {episodes}"
    if values["interval"] is None:
        return text
    return f"{text} (95% interval {' to '.join(map(_format_percent, values['interval']))})"


def _format_episode_lengths(report: Report) -> str:
    length, terminated_fraction = report["episode_length"], report["ended_by_env"]
    if report["interval"] is None:
        cause = ", when the env ended it before the horizon" if terminated_fraction else ""
        return f"The episode lasted {_format_count(int(length), 'step')}{cause}."
    fraction = _format_percent(terminated_fraction) if terminated_fraction else "none"
    return (
        f"Episodes lasted {length:.1f} steps on average, "
        f"and the env ended {fraction} of them before the horizon."
    )


def _format_opponents(report: Report) -> Iterator[str]:
    names_by_side = report["played_against"]
    if teammates := ", ".join(names_by_side["cooperating"]):
        yield (
            f"Played against {teammates} (forall) as trained with the team, to cooperate: "
            "this is no guarantee against one who acts otherwise."
        )
    if opponents := ", ".join(names_by_side["opponents"]):
        yield (
            f"Played against {opponents} as trained to falsify the formula, the worst opponent "
            "found: another may do worse to the team."
        )
    for name, values in report.get("against", {}).items():
        opponent = "a fresh one, trained on the finished team" if name == "fresh" else "training's"
        yield f"  Against {opponent}: {_format_estimate(values)}"


def _format_exact_probabilities(report: Report) -> Iterator[str]:
    exact = report.get("exact")
    if not exact or (report["interval"] is None and exact["best"] == exact["probability"] == 1):
        return
    sentences = []
    if exact["probability"] is not None:
        sentences.append(f"The exact chance is {_format_percent(exact['probability'], 3)}.")
    if exact["best"] is not None:
        has_opponents = report["played_against"]["opponents"]
        quantity = "what any team can guarantee" if has_opponents else "any team's probability"
        sentences.append(
            f"The best possible with full observation is {_format_percent(exact['best'], 3)}, an "
            f"upper bound on {quantity}."
        )
    yield " ".join(sentences)


def _format_failure(failure: Report, is_exact: bool) -> Iterator[str]:
    def format_frequency(kind: str) -> str:
        if is_exact:
            return ""
        return (
            " in every episode" if failure[kind] == 1 else f" in {_format_percent(failure[kind])}"
        )

    if failure["violated"]:
        unit = " of episodes" if failure["violated"] < 1 else ""
        when = " at step" if is_exact else f"{unit}, typically at step"
        yield f"violated{format_frequency('violated')}{when} {failure['violated_at']}"
    if failure["never_reached"]:
        progress = f"it got {math.floor(100 * failure['progress'])}% of the way"
        if failure["progress"] >= 1:
            progress = "it got all the way, but was false at the last step"
        if failure["robustness"] is not None:
            progress += f", with robustness {failure['robustness'] + 0:.3g}"
        yield f"never reached{format_frequency('never_reached')}: {progress}"
    if failure["cut_short"]:
        yield f"cut short by another clause{format_frequency('cut_short')}"
    if members := failure["members"]:
        names = [
            name if is_exact else f"{name} ({_format_percent(rate)})"
            for name, rate in islice(members.items(), MAX_LISTED_MEMBERS)
        ]
        suffix = f" and {len(members) - len(names)} more" if len(members) > len(names) else ""
        yield f"at fault: {', '.join(names)}{suffix}"


def _format_row(value: str, label: str) -> str:
    return f"  {value:>{VALUE_WIDTH}}  {label}"


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _format_percent(fraction: float, digits: int = 1) -> str:
    """A value other than 0 or 1 is never rounded to 0% or 100%."""
    resolution = 10.0 ** -(digits + 2)
    if 0 < fraction < resolution / 2:
        return f"<{resolution:.{digits}%}"
    if 1 - resolution / 2 <= fraction < 1:
        return f">{1 - resolution:.{digits}%}"
    return f"{fraction:.{digits}%}"
