"""A study's learning curves, and the paper's opening example."""

import math

import numpy as np
from matplotlib.figure import Figure

from hyprl_envs.rendering import render_image

from ..runs.figures import compute_final_frame, encode_png
from ..runs.report import compute_binomial_interval
from ..task_config import TaskConfig
from .design import DEFAULT_METHOD, Study
from .tables import Rows
from .trial import TrialRecord

COLORS = ("#E69F00", "#56B4E9", "#009E73", "#D55E00", "#CC79A7", "#0072B2")
POINT_COUNT, MAX_COLUMN_COUNT = 100, 4
DPI = 100


def plot_success_curves(study: Study, rows: Rows) -> bytes:
    """Plot the fraction of runs that have found a satisfying team, with exact 95% intervals."""
    first_steps: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        if row["team"] == "best":
            steps = first_steps.setdefault((row["case"], row["method"]), [])
            steps.append(row["first_satisfied_at"] or math.inf)
    row_count = math.ceil(len(study.cases) / MAX_COLUMN_COUNT)
    column_count = min(len(study.cases), MAX_COLUMN_COUNT)
    figure = Figure(figsize=(2 + 3 * column_count, 2.8 * row_count), layout="constrained")
    panels = figure.subplots(row_count, column_count, squeeze=False, sharey=True)
    for axes, case in zip(panels.flat, study.cases, strict=False):
        env_steps = np.linspace(0, case.env_steps, POINT_COUNT)
        for index, method in enumerate(study.methods):
            steps = first_steps[case.name, method.name]
            success_counts = (env_steps[:, None] >= steps).sum(axis=1)
            color = "black" if method == DEFAULT_METHOD else COLORS[index]
            intervals = [compute_binomial_interval(count, len(steps)) for count in success_counts]
            low, high = np.array(intervals).T
            axes.fill_between(env_steps / 1000, low, high, color=color, alpha=0.08, linewidth=0)
            axes.plot(env_steps / 1000, success_counts / len(steps), color=color, label=method.name)
        axes.set(title=case.name, xlabel="env steps (thousands)", ylim=(-0.03, 1.03))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("fraction of runs satisfied", fontsize="medium")
    figure.legend(handles=panels[0, 0].lines, loc="outside right center", frameon=False)
    return encode_png(figure, DPI)


def plot_opening_example(study: Study, records: list[TrialRecord]) -> bytes:
    """Draw each method's best team on the first case and seed, at its verdict."""
    case, seed = study.cases[0], records[0].key.seed
    task = TaskConfig(study.world, case.options).create_task()
    selected = [
        record for record in records if (record.key.case, record.key.seed) == (case.name, seed)
    ]
    figure = Figure(figsize=(13, 5.6), layout="constrained")
    for position, record in enumerate(selected, 1):
        axes = figure.add_subplot(2, 3, position)
        axes.imshow(np.asarray(render_image(compute_final_frame(task, record.policy, seed))))
        axes.set_title(record.key.method, loc="left")
        axes.set_axis_off()
    return encode_png(figure, DPI)
