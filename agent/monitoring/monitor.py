"""Everything that the pipeline says about its rows beyond their class."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Struct

from redpso.agent.monitoring import advice, wording
from redpso.agent.monitoring.alarms import OLD_AFTER_S, Alarms, Change, Watches, notice
from redpso.agent.monitoring.history import Event, History, Log
from redpso.agent.monitoring.records import Count, iso
from redpso.agent.monitoring.scoreboard import Scoreboard
from redpso.agent.monitoring.settings import MonitorSettings
from redpso.agent.outputs import Notice, Prediction
from redpso.model.monitoring.budget import Budget
from redpso.model.monitoring.drift import ROUND_LABELS, ErrorDrift
from redpso.model.monitoring.novelty import Novelty
from redpso.model.steps import BlockReport
from redpso.state.records import Lesson, WaitingRow

LISTED_ALARMS_MAX = 20
LISTED_DRIFTS_MAX = 5


class _Saved(Struct):
    scoreboard: Scoreboard
    history: History
    error_drift: ErrorDrift
    watches: Watches
    unwatched: Count
    asked: Count
    novelty: dict[str, Any]
    budget: dict[str, Any]


def warm_up() -> None:
    """Compile or load the kernels."""
    _novelty(MonitorSettings()).score([], [])


def _novelty(settings: MonitorSettings) -> Novelty:
    return Novelty(
        warm_up_rows=settings.novelty.warm_up_rows,
        accept_after_s=settings.novelty.accept_after_s,
        accept_after_visits=settings.novelty.accept_after_visits,
        ignore=settings.novelty.ignore,
    )


class Monitor:
    """Does no I/O and reads no clock.

    Rows, labels and blocks are three streams that never touch each other's state, so results do
    not depend on where batches were cut.
    """

    def __init__(self, settings: MonitorSettings, seed: int, *, timer: bool = False) -> None:
        self._settings = settings
        self._scores_novelty, self._asks = settings.novelty.enabled, settings.ask.budget > 0
        self._novelty = _novelty(settings)
        self._alarms = Alarms(settings.alarms, announce=settings.homeassistant.enabled, timer=timer)
        self._budget = Budget(settings.ask.budget, seed)
        self._asked = 0
        self._scoreboard = Scoreboard()
        self._lessons: list[Lesson] = []  # Not scored yet: too few to complete a round.
        self._arrivals: list[float] = []
        self._error_drift = ErrorDrift()
        self._history = History()

    def observe(
        self, rows: list[WaitingRow], predictions: list[Prediction], classes: list[str]
    ) -> list[Notice]:
        """Set each prediction's novelty; return input drift, alarms and requests for labels."""
        notices = []
        if self._scores_novelty and (moved := self._novelty.score(rows, predictions)):
            notices = self._input_drifts(rows, moved)
        if changes := self._alarms.observe(rows, predictions, classes):
            notices += self._log_alarms(changes)
        if self._asks:
            at = -1
            for row in rows:
                at += 1  # For a lone row, `enumerate` would cost more than the rest.
                is_live = row.arrived - row.time <= OLD_AFTER_S
                if is_live and self._budget.asks(predictions[at].confidence, row.source):
                    notices.append(Notice("ask", row.source, predictions[at]))
                    self._asked += 1
        return notices

    def hear(self, source: str, now: float) -> None:
        """Note a reading with no row of its own, such as a stopped pump's: it is not silent."""
        self._alarms.hear(source, now)

    def _input_drifts(
        self, rows: list[WaitingRow], moved: list[tuple[int, list[str]]]
    ) -> list[Notice]:
        notices = []
        for at, fields in moved:
            row = rows[at]
            if self._settings.drift.inputs and row.arrived - row.time <= OLD_AFTER_S:
                text = f"{', '.join(fields)} moved to a new level"
                event = Event(row.arrived, "drift", row.source, text)
                notices.append(self._drift("input_drifts", event, signal="inputs", fields=fields))
        return notices

    def score(self, lessons: list[Lesson], arrivals: list[float]) -> list[Notice]:
        """Compare labels with the predictions made at the time; return drift of the errors."""
        self._lessons += lessons
        self._arrivals += arrivals
        due = len(self._lessons) + len(self._scoreboard.pairs) >= ROUND_LABELS
        return self._settle() if due else []

    def _settle(self) -> list[Notice]:
        lessons, arrivals, notices = self._lessons, self._arrivals, []
        self._lessons, self._arrivals = [], []
        for tally in self._scoreboard.score(lessons, arrivals):
            self._history.add_round(tally)
            rise = self._error_drift.add(tally.labels - tally.right)
            if rise and self._settings.drift.errors:
                text = f"errors rose from {rise.before:.1%} to {rise.after:.1%}"
                event = Event(tally.time, "drift", None, text)
                details = rise._asdict()
                notices.append(self._drift("error_drifts", event, signal="errors", **details))
        return notices

    def _drift(self, log: Log, event: Event, **details: Any) -> Notice:
        self._history.add_event(log, event)
        body = {"time": iso(event.time), "text": event.text, **details}
        return Notice("drift", event.source, body)

    def close_blocks(self, blocks: list[BlockReport]) -> list[Notice]:
        for block in blocks:
            self._history.add_block([sum(layer) for layer in block.type_sizes])
        return []

    def due(self, now: float) -> bool:
        """Say whether `tick` would change anything."""
        return self._alarms.due(now)

    def tick(self, now: float) -> list[Notice]:
        """Return the alarms that time alone changes: silence, and delays that ran out."""
        return self._log_alarms(self._alarms.tick(now))

    def _log_alarms(self, changes: list[Change]) -> list[Notice]:
        notices = []
        for time, source, alarm in changes:
            notices.append(notice(source, alarm))
            if alarm["cause"]:
                kind = "alarm" if alarm["state"] == "on" else "cleared"
                self._history.add_event("alarms", Event(time, kind, source, wording.cause(alarm)))
        return notices

    def started(self, now: float, listened_at: float = 0.0) -> None:
        """The agent was not listening between these times, which is not the sensors' silence."""
        self._alarms.started(now, listened_at)

    def forget(self, source: str, now: float) -> list[Notice]:
        self._settle()
        self._scoreboard.streaks.pop(source, None)
        self._novelty.reset(source)
        return self._alarms.forget(source, now)

    def mark(self, kind: str, text: str, now: float) -> None:
        self._history.add_event("marks", Event(now, kind, None, text))

    def reset_novelty(self, source: str | None, now: float) -> list[Notice]:
        """Learn what is normal afresh, for one source or for all."""
        self._novelty.reset(source)
        self._history.add_event("marks", Event(now, "reset", source, "novelty was reset"))
        return self._log_alarms(self._alarms.reset_novelty(source, now))

    @property
    def sources(self) -> Collection[str]:
        return self._alarms.watches

    def retained(self) -> list[Notice]:
        return self._alarms.retained()

    def status(self) -> dict[str, Any]:
        self._settle()
        scores = self._scoreboard.status()
        raised = [(watch.since, name) for name, watch in self._alarms.watches.items() if watch.on]
        drifts = self._history.events("input_drifts", "error_drifts")[-LISTED_DRIFTS_MAX:]
        warnings = [
            *advice.about_labels(self._scoreboard, scores["recent"]),
            *advice.about_alarms(self._alarms, list(scores["recall"])),
        ]
        if unscored := self._novelty.unscored:
            warnings.append(f"{unscored:,} values were of more fields than novelty can follow")
        return scores | {
            "alarms": {
                "on": len(raised),
                "raised": self._history.totals.get("alarm", 0),
                "newest": [
                    {"source": name, **self._alarms.watches[name].describe()}
                    for _, name in sorted(raised, reverse=True)[:LISTED_ALARMS_MAX]
                ],
            },
            "drift": {
                "events": self._history.totals.get("drift", 0),
                "newest": [
                    {"time": iso(event.time), "source": event.source, "text": event.text}
                    for event in reversed(drifts)
                ],
            },
            "labels_asked": self._asked,
            "warnings": warnings,
        }

    def history(self) -> dict[str, Any]:
        self._settle()
        events = self._history.events("alarms", "input_drifts", "error_drifts", "marks")
        return {
            "accuracy": self._history.curve(),
            "confusion": self._scoreboard.confusion(),
            "sizes": msgspec.to_builtins(self._history.sizes),
            "events": msgspec.to_builtins(events),
        }

    def snapshot(self) -> dict[str, Any]:
        self._settle()
        saved = _Saved(
            scoreboard=self._scoreboard,
            history=self._history,
            error_drift=self._error_drift,
            watches=self._alarms.watches,
            unwatched=self._alarms.unwatched,
            asked=self._asked,
            novelty=self._novelty.snapshot(),
            budget=self._budget.snapshot(),
        )
        snapshot: dict[str, Any] = msgspec.to_builtins(saved, builtin_types=[bytes])
        return snapshot

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Raise ValueError, and change nothing, if `snapshot` is not sound."""
        saved = msgspec.convert(snapshot, _Saved)
        novelty, budget = _novelty(self._settings), Budget(self._settings.ask.budget, 0)
        novelty.restore(saved.novelty)
        budget.restore(saved.budget)
        self._novelty, self._budget, self._asked = novelty, budget, saved.asked
        self._scoreboard, self._history = saved.scoreboard, saved.history
        self._error_drift, self._lessons, self._arrivals = saved.error_drift, [], []
        self._alarms.restore(saved.watches, saved.unwatched)
