"""Rows and predictions to feed a monitor with."""

from datetime import UTC, datetime

import msgspec

from redpso.agent.monitoring.monitor import Monitor
from redpso.agent.monitoring.settings import MonitorSettings
from redpso.agent.outputs import Prediction
from redpso.state.records import Lesson, WaitingRow

START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
CLASSES = ["fault", "ok"]


def monitor_with(**tables):
    return Monitor(msgspec.convert(tables, MonitorSettings), seed=1)


def rows_of(values, *, source="pump", at=0, step_s=1, age_s=0):
    """Make rows from dicts, or from an array whose columns are named x0, x1 and so on."""
    if not isinstance(values, list):
        values = [{f"x{i}": value for i, value in enumerate(row)} for row in values.tolist()]
    arrivals = (START + at + seq * step_s for seq in range(len(values)))
    return [
        WaitingRow(seq, source, str(seq), arrived - age_s, arrived, fields)
        for seq, (arrived, fields) in enumerate(zip(arrivals, values, strict=True))
    ]


def predictions_of(rows, faults=None):
    """`faults` has each row's probability of the class "fault"."""
    return [
        Prediction(
            id=row.id,
            source=row.source,
            time=datetime.fromtimestamp(row.time, UTC),
            label="fault" if fault > 0.5 else "ok",
            confidence=max(fault, 1 - fault),
            probabilities={"fault": fault, "ok": 1 - fault},
            novelty=0.0,
            mode="red-pso",
        )
        for row, fault in zip(rows, faults or [0.0] * len(rows), strict=True)
    ]


def observe(monitor, rows, faults=None):
    return monitor.observe(rows, predictions_of(rows, faults), CLASSES)


def score(monitor, pairs, *, delay_s=0, **timing):
    """Score (label, predicted) pairs."""
    rows = rows_of([{}] * len(pairs), **timing)
    lessons = [
        Lesson(msgspec.structs.replace(row, predicted=predicted), label)
        for row, (label, predicted) in zip(rows, pairs, strict=True)
    ]
    return monitor.score(lessons, [row.arrived + delay_s for row in rows])
