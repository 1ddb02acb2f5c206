"""Accuracy over time, as a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from redpso.model.evaluation.metrics import moving_accuracy
from redpso.model.evaluation.prequential import Run

POINTS = 1_000


def plot_accuracy(runs: Sequence[Run], title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    axes = figure.subplots()
    window = max(len(runs[0].right) // 40, 10)
    for run in runs:
        accuracy = moving_accuracy(run.right, window)
        first = min(window, len(accuracy)) - 1
        shown = np.linspace(first, len(accuracy) - 1, POINTS).astype(int)
        label = f"{run.name}  {run.scores.accuracy:.2%}"
        axes.plot(run.scored_rows[shown], accuracy[shown], label=label, linewidth=1.3)
    axes.set_title(title, parse_math=False, loc="left")
    axes.set(xlabel="Row", ylabel=f"Accuracy over the last {window:,} rows")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=120)
