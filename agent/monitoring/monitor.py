"""Everything that the pipeline says about its rows beyond their class."""

from typing import Any

import msgspec

from redpso.agent.monitoring.scoreboard import Round, Scoreboard
from redpso.agent.monitoring.settings import MonitorSettings
from redpso.agent.outputs import Notice, Prediction
from redpso.state.records import Lesson, WaitingRow


def warm_up() -> None:
    """Compile or load the kernels."""


class Monitor:
    """Does no I/O and reads no clock. So far it keeps the scoreboard only."""

    def __init__(self, settings: MonitorSettings, seed: int) -> None:
        self._scoreboard = Scoreboard(Round())

    def observe(self, rows: list[WaitingRow], predictions: list[Prediction]) -> list[Notice]:
        return []

    def score(self, lessons: list[Lesson], arrivals: list[float]) -> list[Notice]:
        self._scoreboard.score(lessons, arrivals)
        return []

    def close_blocks(self, blocks: list[Any], now: float) -> list[Notice]:
        return []

    def tick(self, now: float) -> list[Notice]:
        return []

    def due(self, now: float) -> bool:
        return False

    def started(self, now: float) -> None:
        pass

    def mark(self, kind: str, text: str, now: float) -> None:
        pass

    def reset_novelty(self, source: str | None, now: float) -> list[Notice]:
        return []

    def retained(self) -> list[Notice]:
        return []

    def status(self) -> dict[str, Any]:
        return self._scoreboard.status() | {"warnings": []}

    def history(self) -> dict[str, Any]:
        return {"confusion": self._scoreboard.confusion()}

    def snapshot(self) -> dict[str, Any]:
        return {"scoreboard": msgspec.to_builtins(self._scoreboard)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._scoreboard = msgspec.convert(snapshot["scoreboard"], Scoreboard)
