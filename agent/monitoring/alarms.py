"""One alarm for each source, which is on while any of its three causes holds."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from redpso.agent.monitoring.records import SOURCES_MAX, Count, Seconds, iso
from redpso.agent.monitoring.settings import AlarmSettings
from redpso.agent.monitoring.silence import BEAT_MIN_S, Rhythm
from redpso.agent.outputs import Notice, Prediction
from redpso.sensors.packing import has_value
from redpso.sensors.values import class_key
from redpso.state.records import WaitingRow

OLD_AFTER_S = 3_600.0
LAG_STEADY_S = 600
CLOCK_STEP_S = 60  # Ticks come every second, so one that is this late means that the clock jumped.
MISSED_MAX_S = 86_400  # By then a field is taken to be gone.
SETTLING_ROWS = 30  # For smoothed novelty to forget the end of a replayed history.

Cause = Literal["silence", "class", "novelty"]
Change = tuple[float, str, dict[str, Any]]  # When, of which source, and to what.


@dataclass(slots=True)  # Quicker to assign to than a Struct.
class Latch:
    """A cause, and for how long the rows have spoken for changing it."""

    on: bool = False
    rows: Count = 0
    lasted_s: Seconds = 0.0
    time: Seconds = 0.0


@dataclass(slots=True)
class Watch:
    """All that is known about one source's alarm."""

    heard: Seconds = 0.0
    heard_without_row: Seconds = 0.0
    rhythm: Rhythm = field(default_factory=Rhythm)
    live: bool = False  # It has sent more than history.
    at_rest: bool = False  # A row can change nothing but its latches.
    lag_s: float = 0.0  # The age of its rows while they are old, and since when it has held.
    lag_since: Seconds = 0.0
    settling_rows: Count = 0
    silent: bool = False
    by_class: Latch = field(default_factory=Latch)
    by_novelty: Latch = field(default_factory=Latch)
    label: str | None = None
    overtaken_rows: Count = 0  # In which another alarming class has clearly led.
    fields: list[str] = field(default_factory=list)
    missed_since: Seconds = 0.0  # When rows began to lack the first of those.
    # As last published:
    on: bool = False
    cause: Cause | None = None
    since: Seconds | None = None

    def lags(self) -> bool:
        """Say whether its rows stay equally old, as with a slow clock. History catches up."""
        return self.lag_s > 0 and self.heard - self.lag_since >= LAG_STEADY_S

    def describe(self) -> dict[str, Any]:
        body: dict[str, Any] = {
            "state": "on" if self.on else "off",
            "cause": self.cause,
            "since": iso(self.since or 0),
        }
        if self.on and self.cause == "class":
            body["class"] = self.label
        if self.on and self.cause == "novelty":
            body["fields"] = self.fields
        return body


Watches = Annotated[dict[str, Watch], Meta(max_length=SOURCES_MAX)]


class Alarms:
    def __init__(self, settings: AlarmSettings, *, announce: bool, timer: bool) -> None:
        """With `announce`, a new source's alarm is published as off.

        With a `timer`, rows go on coming from held values, so only readings are signs of life.
        """
        self._settings = settings
        self._announce, self._timer = announce, timer
        self.classes = {class_key(str(name)): str(name) for name in settings.classes}
        self._learned: list[str] = []  # The model's classes, and the chosen ones among them.
        self._alarming: list[str] = []
        self._on_novelty = settings.on_novelty if settings.novelty else math.inf
        self.watches: dict[str, Watch] = {}
        self.unwatched = 0  # Rows of sources beyond SOURCES_MAX.

    def restore(self, watches: dict[str, Watch], unwatched: int) -> None:
        self.watches, self.unwatched = watches, unwatched
        for watch in watches.values():
            watch.at_rest = False  # The settings may have changed.

    def observe(
        self, rows: list[WaitingRow], predictions: list[Prediction], classes: list[str]
    ) -> list[Change]:
        if classes is not self._learned:  # A model makes a new list when it gains a class.
            self._learned = classes
            self._alarming = [name for name in classes if class_key(name) in self.classes]
        changes, at = [], -1
        for row in rows:
            at += 1
            watch = self.watches.get(row.source) or self._add(row.source)
            if watch is None:
                self.unwatched += 1
                continue
            now = watch.heard = row.arrived
            if now - row.time > OLD_AFTER_S:
                self._note_old_row(watch, row, predictions[at])
            else:
                if abs(now - watch.rhythm.beat) >= BEAT_MIN_S and not self._timer:
                    watch.rhythm.add_beat(now)
                if stirred := not watch.at_rest:
                    _note_live_row(watch)
                latch = watch.by_class
                if self._alarming or latch.on or latch.rows:
                    stirred = self._weigh_class(watch, row, predictions[at]) or stirred
                latch = watch.by_novelty
                # Most rows only confirm the latch, which is not worth a call.
                is_high = predictions[at].novelty >= self._on_novelty
                if latch.on is not is_high or latch.rows or watch.missed_since:
                    stirred = self._weigh_novelty(watch, row, predictions[at], is_high) or stirred
                if not stirred:
                    continue
            watch.silent = watch.silent and self._timer
            changes += self._publish(row.source, watch, now)
        return changes

    def hear(self, source: str, now: float) -> None:
        if watch := self.watches.get(source) or self._add(source):
            watch.heard_without_row = now
            if self._timer and abs(now - watch.rhythm.beat) >= BEAT_MIN_S:
                watch.rhythm.add_beat(now)

    def _add(self, source: str) -> Watch | None:
        if len(self.watches) >= SOURCES_MAX:
            return None
        return self.watches.setdefault(source, Watch())

    def _note_old_row(self, watch: Watch, row: WaitingRow, prediction: Prediction) -> None:
        age_s = row.arrived - row.time
        if abs(age_s - watch.lag_s) > LAG_STEADY_S / 2:
            watch.lag_s, watch.lag_since = age_s, row.arrived
        is_novel = prediction.novelty > self._settings.off_novelty
        watch.settling_rows, watch.at_rest = SETTLING_ROWS if is_novel else 0, False

    def _weigh_class(self, watch: Watch, row: WaitingRow, prediction: Prediction) -> bool:
        """Let the row speak for or against the latch, and return whether there is news."""
        if prediction.label is None:
            return False
        settings, latch = self._settings, watch.by_class
        total, most, leader = 0.0, 0.0, None
        for name in self._alarming:
            chance = prediction.probabilities.get(name, 0.0)
            total += chance
            if chance > most:
                most, leader = chance, name
        turns = total <= settings.off_probability if latch.on else total >= settings.on_probability
        if not (
            turns or latch.rows or watch.overtaken_rows or (latch.on and leader != watch.label)
        ):
            return False
        renamed = False
        if leader != watch.label or watch.overtaken_rows:
            renamed = self._rename(watch, leader, most)
        return self._weigh(latch, turns, row.time) or renamed

    def _rename(self, watch: Watch, leader: str | None, chance: float) -> bool:
        """Return whether an alarm that is on now names another class."""
        if not watch.by_class.on:
            watch.label = leader
        is_overtaken = leader != watch.label and chance >= self._settings.on_probability
        watch.overtaken_rows = watch.overtaken_rows + 1 if is_overtaken else 0
        if renamed := watch.overtaken_rows >= self._settings.off_delay_rows:
            watch.label, watch.overtaken_rows = leader, 0
            if watch.cause == "class":
                watch.cause = None  # So that it is published again, with the new class.
        return renamed

    def _weigh_novelty(
        self, watch: Watch, row: WaitingRow, prediction: Prediction, is_high: bool
    ) -> bool:
        settings, latch = self._settings, watch.by_novelty
        novelty = prediction.novelty if settings.novelty else 0.0
        if (latch.on or latch.rows) and not is_high and self._misses(watch, row):
            watch.missed_since = watch.missed_since or row.arrived
            if row.arrived - watch.missed_since < MISSED_MAX_S:
                return False
        else:
            watch.missed_since = 0.0
        turns = novelty <= settings.off_novelty if latch.on else is_high and not watch.settling_rows
        if turns and not latch.on:
            watch.fields = prediction.novel_fields or []
        return self._weigh(latch, turns, row.time)

    def _misses(self, watch: Watch, row: WaitingRow) -> bool:
        """A row without the field that is farthest out says nothing about it."""
        if not (self._settings.novelty and watch.fields) or has_value(row.fields, watch.fields[0]):
            return False
        names = row.fields[0] if isinstance(row.fields, tuple) else row.fields
        return f"{watch.fields[0]}.rise" not in names  # It may be a counter now.

    def _weigh(self, latch: Latch, for_change: bool, time: float) -> bool:
        """Return whether `latch` has changed."""
        if not for_change:
            if latch.rows:
                latch.rows, latch.lasted_s = 0, 0.0
            return False
        if latch.rows and time > latch.time:
            latch.lasted_s += time - latch.time
        latch.rows += 1
        latch.time = time
        if flips := self._wait_s(latch) <= 0:
            _flip(latch)
        return flips

    def _wait_s(self, latch: Latch) -> float:
        """Return how long after its last row `latch` changes, if no other row comes."""
        settings = self._settings
        if latch.rows < (settings.off_delay_rows if latch.on else settings.on_delay_rows):
            return math.inf
        return (settings.off_delay_s if latch.on else settings.on_delay_s) - latch.lasted_s

    def _publish(self, source: str, watch: Watch, now: float) -> list[Change]:
        cause: Cause | None = None
        if watch.silent:
            cause = "silence"
        elif watch.by_class.on:
            cause = "class"
        elif watch.by_novelty.on:
            cause = "novelty"
        unchanged = cause == (watch.cause if watch.on else None)
        if unchanged and not (self._announce and watch.since is None):
            return []
        if watch.since is None or watch.on != bool(cause):
            watch.since = now
        watch.on, watch.cause = bool(cause), cause or watch.cause
        return [(now, source, watch.describe())]

    def _silent_at(self, watch: Watch) -> float:
        if not (self._settings.silence and watch.live):
            return math.inf
        limit_s = self._settings.silent_after_s or watch.rhythm.limit_s()
        return max(0 if self._timer else watch.heard, watch.heard_without_row) + limit_s

    def _is_due(self, watch: Watch, now: float) -> bool:
        if watch.silent:
            return watch.heard_without_row > 0 or not self._settings.silence
        if now >= self._silent_at(watch) or now < watch.heard - CLOCK_STEP_S:
            return True
        if not (watch.by_class.rows or watch.by_novelty.rows):
            return False
        wait_s = min(self._wait_s(watch.by_class), self._wait_s(watch.by_novelty))
        return now >= watch.heard + wait_s

    def due(self, now: float) -> bool:
        return any(self._is_due(watch, now) for watch in self.watches.values())

    def tick(self, now: float) -> list[Change]:
        changes = []
        for source, watch in sorted(self.watches.items()):
            if not self._is_due(watch, now):
                continue
            overdue_s, watch.at_rest = now - self._silent_at(watch), False
            if watch.silent or overdue_s > CLOCK_STEP_S or now < watch.heard:
                watch.silent = False
                _wait_anew(watch, now)
            elif overdue_s >= 0:
                watch.silent = True
                watch.heard_without_row = 0.0
            for latch in (watch.by_class, watch.by_novelty):
                if now >= watch.heard + self._wait_s(latch):
                    _flip(latch)
            changes += self._publish(source, watch, now)
        return changes

    def started(self, now: float, listened_at: float) -> None:
        for watch in self.watches.values():
            _wait_anew(watch, now, listened_at)

    def forget(self, source: str, now: float) -> list[Notice]:
        """Turn the source's alarm off, and then take it from the broker."""
        if self.watches.pop(source, None) is None:
            return []
        return [notice(source, Watch(since=now).describe()), notice(source, {})]

    def reset_novelty(self, only: str | None, now: float) -> list[Change]:
        changes = []
        for source, watch in sorted(self.watches.items()):
            if only in (None, source):
                watch.by_novelty = Latch()
                changes += self._publish(source, watch, now)
        return changes

    def retained(self) -> list[Notice]:
        watches = sorted(self.watches.items())
        return [
            notice(name, watch.describe()) for name, watch in watches if watch.since is not None
        ]


def _note_live_row(watch: Watch) -> None:
    watch.live, watch.lag_s = True, 0.0
    watch.settling_rows = max(0, watch.settling_rows - 1)
    watch.at_rest = not (watch.settling_rows or watch.silent)


def _flip(latch: Latch) -> None:
    latch.on, latch.rows, latch.lasted_s = not latch.on, 0, 0.0


def _wait_anew(watch: Watch, now: float, listened_at: float = 0.0) -> None:
    """Go on from `now`, with the silence that had been counted when we last listened."""

    def moved(time: float) -> float:
        return now - max(0.0, listened_at - time)

    watch.heard, watch.rhythm.beat = moved(watch.heard), moved(watch.rhythm.beat)
    watch.heard_without_row = 0.0 if watch.silent else moved(watch.heard_without_row)


def notice(source: str, alarm: dict[str, Any]) -> Notice:
    return Notice("alarm", source, alarm, True)
