"""One HTML page that shows whether the model can be trusted. It loads nothing and runs nothing."""

from datetime import datetime
from functools import partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from redpso.agent.monitoring import charts, wording
from redpso.agent.monitoring.scoreboard import OTHER_CLASSES, Confusion

CLASSES_MAX = 12
FEATURES_MAX = 15


def render(status: dict[str, Any], history: dict[str, Any], now: datetime) -> str:
    """Return the page, with all times in the zone of `now`."""
    zone = now.tzinfo
    assert zone is not None
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "percent": wording.percent,
        "duration": wording.duration,
        "cause": wording.cause,
        "grouped": "{:,}".format,
        "local": partial(wording.local_time, zone=zone),
    }
    accuracy, events, sizes = history["accuracy"], history["events"], history["sizes"]
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        now=now,
        status=status,
        events=events[::-1],
        timeline=charts.timeline(accuracy, events, zone) if accuracy or events else None,
        trees=charts.trees(sizes) if len(sizes) > 1 else None,
        features=list(status["model"]["feature_reliance"].items())[:FEATURES_MAX],
        **_matrix(history["confusion"]),
    )


def _matrix(confusion: Confusion) -> dict[str, Any]:
    """Lay out the commonest classes. The rest share one column and one row."""
    totals = {label: sum(answers.values()) for label, answers in confusion.items()}
    shown = sorted(sorted(totals, key=lambda label: -totals[label])[:CLASSES_MAX])
    rows: Confusion = {label: {} for label in shown}
    right: dict[str, int] = {}
    for label, answers in confusion.items():
        row = label if label in shown else OTHER_CLASSES
        right[row] = right.get(row, 0) + answers.get(label, 0)
        counts = rows.setdefault(row, {})
        for answer, count in answers.items():
            column = answer if answer in shown else OTHER_CLASSES
            counts[column] = counts.get(column, 0) + count
    extras = [OTHER_CLASSES] if any(OTHER_CLASSES in row for row in rows.values()) else []
    return {"columns": list(dict.fromkeys(shown + extras)), "matrix": rows, "right": right}
