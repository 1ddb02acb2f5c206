"""The report's charts, as SVG. They hold no text of the user's, so they are safe to inline."""

import io
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

BLUE, GREY, RED, AMBER, VIOLET = "#1f6fb5", "#8a94a0", "#c8372d", "#c98200", "#7a52b3"
CURVES = (
    ("accuracy", "Model", BLUE, "-"),
    ("no_change", "No change", GREY, "--"),
    ("majority", "Majority", GREY, ":"),
)
LANES = {"Alarm": RED, "Drift": AMBER, "Mode": VIOLET, "Other": GREY}
FEW_POINTS = 30

Points = list[dict[str, Any]]


def timeline(accuracy: Points, events: Points, zone: tzinfo) -> str:
    """Draw accuracy over time, above a lane for each kind of event."""
    figure = Figure(figsize=(11, 3.9 if accuracy else 1.3), layout="constrained")
    if accuracy:
        curves, lanes = figure.subplots(2, sharex=True, height_ratios=(3.2, 1))
        for key, label, colour, style in CURVES:
            shares = [point[key] for point in accuracy]
            (line,) = curves.plot(_times(accuracy), shares, style, color=colour, label=label)
            if key == "accuracy":
                line.set(zorder=3, linewidth=2, marker="." if len(shares) < FEW_POINTS else "")
        curves.set_ylim(top=1.005)
        curves.yaxis.set_major_formatter(PercentFormatter(1))
        _finish(curves)
        _legend(curves)
    else:
        lanes = figure.subplots()
    for height, (lane, colour) in enumerate(LANES.items()):
        times = _times([event for event in events if _lane(event["kind"]) == lane])
        if times:
            lanes.plot(times, [height] * len(times), "|", color=colour, markersize=9, mew=2)
    lanes.set_yticks(range(len(LANES)), list(LANES))
    lanes.set_ylim(len(LANES) - 0.4, -0.6)
    if len(moments := {*_times(accuracy), *_times(events)}) == 1:  # It would be given four years.
        lanes.plot([min(moments) + timedelta(hours=side) for side in (-1, 1)], [0, 0], " ")
    locator = AutoDateLocator(zone, minticks=3, maxticks=9)  # type: ignore[no-untyped-call]
    dates = ConciseDateFormatter(locator, zone)  # type: ignore[no-untyped-call]
    lanes.xaxis.set(major_locator=locator, major_formatter=dates)
    _finish(lanes)
    return _svg(figure)


def trees(sizes: Points) -> str:
    """Draw the number of trees in each layer, block by block."""
    figure = Figure(figsize=(5.3, 2.1), layout="constrained")
    axes = figure.subplots()
    blocks = [point["block"] for point in sizes]
    layers = zip(*(point["trees"] for point in sizes), strict=False)
    for number, (counts, colour) in enumerate(zip(layers, (BLUE, AMBER, VIOLET), strict=False), 1):
        axes.step(blocks, counts, where="post", color=colour, label=f"Layer {number}")
    axes.set_ylim(bottom=0)
    axes.set(xlabel="Block", ylabel="Trees")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    _finish(axes)
    _legend(axes)
    return _svg(figure)


def _lane(kind: str) -> str | None:
    if kind == "cleared":
        return None
    return kind.capitalize() if kind.capitalize() in LANES else "Other"


def _times(points: Points) -> list[Any]:
    return [datetime.fromtimestamp(point["time"], UTC) for point in points]


def _finish(axes: Axes) -> None:
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor="#55606c")
    axes.grid(color="#e4e8ec")


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderpad=0)


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
