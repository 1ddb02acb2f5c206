"""The demo on a terminal: accuracy as it happens, and a summary."""

from itertools import pairwise
from typing import Any

import numpy as np
from rich.console import Group
from rich.text import Text

from redpso.agent.demo.show import Show

BARS = " ▁▂▃▄▅▆▇█"
CHART_LINES = 8
CHART_COLUMNS = 72
AXIS_COLUMNS = 6
RECENT_ROWS = 1_000


def heading(show: Show) -> str:
    return (
        f"{show.title}\n{len(show.table):,} readings go to the agent through {show.url}.\n"
        f"Each is predicted at once; its label comes {show.delay:,} rows later."
    )


def progress_line(show: Show) -> str:
    answered, status = show.tally.answered, show.status
    recent = show.tally.accuracy(answered - RECENT_ROWS, answered)
    return (
        f"predicted {answered:,}   learned {status['labels_learned']:,}   "
        f"mode {status['mode']}   recent accuracy {_percent(recent)}"
    )


def screen(show: Show, width: int) -> Group:
    columns = max(min(CHART_COLUMNS, width - AXIS_COLUMNS, len(show.table)), 1)
    title = Text("\nAccuracy over time", style="bold")
    return Group(title, *_chart(show, columns), Text(f"\n{progress_line(show)}"))


def _chart(show: Show, columns: int) -> list[Text]:
    rows, steps = len(show.table), len(BARS) - 1
    edges = np.linspace(0, rows, columns + 1).astype(int).tolist()
    shares = [show.tally.accuracy(start, stop) or 0.0 for start, stop in pairwise(edges)]
    lines = []
    for level in range(CHART_LINES, 0, -1):
        line = Text(f"{level / CHART_LINES:4.0%} ┤" if level % 2 == 0 else "     │", style="dim")
        for share in shares:
            eighths = min(max(round((share * CHART_LINES - level + 1) * steps), 0), steps)
            line.append(BARS[eighths], style=f"not dim {'cyan' if share >= 0.8 else 'yellow'}")
        lines.append(line)
    lines.append(Text(f"{'':{AXIS_COLUMNS}}0{f'{rows:,} rows':>{columns - 1}}", style="dim"))
    if show.drift_row is not None and show.tally.answered >= show.drift_row:
        indent = AXIS_COLUMNS + show.drift_row * columns // rows
        lines.append(Text(f"{'':{indent}}▲ drift: {show.drift}", style="yellow", no_wrap=True))
    else:
        lines.append(Text())
    return lines


def summary(show: Show) -> dict[str, Any]:
    tally, rows, drift = show.tally, len(show.table), show.drift_row
    result = {
        "simulated": drift is not None,
        "rows": rows,
        "delay": show.delay,
        "predictions": tally.answered,
        "labels_learned": show.status["labels_learned"],
        "blocks": show.status["blocks"],
        "drift_events": show.status["drift"]["events"],
        "accuracy": tally.accuracy(),
        "accuracy_at_end": tally.accuracy(rows - RECENT_ROWS),
    }
    if drift is not None:
        result["accuracy_before_drift"] = tally.accuracy(drift - RECENT_ROWS, drift)
        result["accuracy_after_drift"] = tally.accuracy(drift, drift + RECENT_ROWS)
    return result


def summary_text(show: Show) -> str:
    result = summary(show)
    lines = [
        f"Summary: {result['predictions']:,} predictions, {result['labels_learned']:,} labels "
        f"learned, accuracy {_percent(result['accuracy'])} overall."
    ]
    at_end = _percent(result["accuracy_at_end"])
    if show.drift_row is None:
        lines.append(f"Over the last {min(RECENT_ROWS, result['rows']):,} rows it was {at_end}.")
    else:
        lines.append(
            f"It was {_percent(result['accuracy_before_drift'])} before the drift, "
            f"{_percent(result['accuracy_after_drift'])} just after, and {at_end} at the end."
        )
    lines.append(f"Drift events that the agent published: {result['drift_events']}.")
    return "\n".join(lines)


def _percent(share: float | None) -> str:
    return "not yet known" if share is None else f"{share:.1%}"
