"""A study's results as tables of means with 95% intervals, in Markdown and LaTeX."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..runs.report import CONFIDENCE
from .design import Study
from .paper import PAPER_RESULTS

Rows = list[dict[str, Any]]


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


def create_tables(study: Study, results: Rows, optimal_lengths: dict[str, int]) -> list[Table]:
    """Return a table for the whole budget, and one for each of the paper's episode budgets."""
    return [
        _create_table(study, results, optimal_lengths, episode_budget)
        for episode_budget in (0, *study.paper_episodes)
    ]


def format_mean_interval(values: list[float]) -> str:
    """Return the mean with Student's interval. NaNs are omitted, and the count is then given."""
    known = np.array(values)[~np.isnan(values)]
    if not known.size:
        return "never"
    text = f"{round(known.mean(), 2):g}"
    if np.ptp(known):
        quantile = stdtrit(known.size - 1, (1 + CONFIDENCE) / 2)
        text += f" ± {round(quantile * known.std(ddof=1) / known.size**0.5, 2):g}"
    return text if known.size == len(values) else f"{text} ({known.size} of {len(values)})"


def format_markdown(table: Table) -> str:
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    return f"{table.caption}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def format_latex(table: Table) -> str:
    def escape_text(text: str) -> str:
        return re.sub(r"[%&_#]", r"\\\g<0>", text).replace("±", r"$\pm$")

    header, *rows = (
        " & ".join(map(escape_text, row)) + r" \\" for row in [table.header, *table.rows]
    )
    return "\n".join(
        [
            r"\begin{table}",
            rf"\caption{{{escape_text(table.caption)}}}",
            rf"\begin{{tabular}}{{ll{'r' * (len(table.header) - 2)}}}",
            *(r"\hline", header, r"\hline", *rows, r"\hline"),
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )


def _create_table(
    study: Study, results: Rows, optimal_lengths: dict[str, int], episode_budget: int
) -> Table:
    """An `episode_budget` of 0 stands for the whole run."""
    measures = [name.replace("_", " ") for name in study.measures]
    team, rows = f"{episode_budget} episodes" if episode_budget else "best", []
    for case in study.cases:
        for method in study.methods:
            runs = [
                run for run in results if (run["case"], run["method"]) == (case.name, method.name)
            ]
            cells = _format_cells([run for run in runs if run["team"] == team], study.measures)
            if not episode_budget:
                last_success_count = sum(run["satisfied"] for run in runs if run["team"] == "last")
                cells[2] += f" ({last_success_count:.0f})"
            rows.append([case.name, method.name, *cells])
        published = PAPER_RESULTS.get((study.world, episode_budget), {}).get(case.name, {})
        for name, cells in published.items():
            rows.append(
                [case.name, f"the paper's {name}", "", f"{episode_budget:,}", "", "", *cells]
            )
        optimum = [case.name, "optimum", "", "", "", str(optimal_lengths[case.name])]
        rows.append(optimum + [""] * len(measures))

    if episode_budget:
        caption = f"The best team within the paper's {episode_budget:,} episodes."
    else:
        caption = "The best team within the budget; in parentheses, how many last teams satisfy."
    if study.random_action_probability:
        caption += f" Measures are taken with {study.random_action_probability:.0%} random actions."
    header = ["case", "method", "env steps", "episodes", "satisfied", "steps", *measures]
    return Table(f"{study.world}: {caption}", header, rows)


def _format_cells(runs: Rows, measures: tuple[str, ...]) -> list[str]:
    def get_column(name: str) -> list[float]:
        return [run[name] for run in runs]

    return [
        *(f"{np.mean(get_column(name)):,.0f}" for name in ("env_steps", "episodes")),
        f"{sum(get_column('satisfied')):.0f}/{len(runs)}",
        *(format_mean_interval(get_column(name)) for name in ("steps", *measures)),
    ]
