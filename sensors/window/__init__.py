"""Readings become rows."""

from datetime import UTC, tzinfo
from typing import Any

from redpso.sensors.records import Reading, Row
from redpso.sensors.settings import LimitSettings, WindowSettings


class Window:
    needs_ticks = False

    def __init__(
        self, window: WindowSettings, limits: LimitSettings, timezone: tzinfo = UTC
    ) -> None:
        pass

    def push(self, reading: Reading, now: float) -> list[Row]:
        time = now if reading.time is None else reading.time
        return [Row(reading.source, reading.id, time, reading.fields, reading.label)]

    def tick(self, now: float) -> list[Row]:
        return []

    def describe(self) -> dict[str, Any]:
        return {"sources": 0, "set_aside": {}, "gated": 0, "dropped": 0}

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:
        pass
