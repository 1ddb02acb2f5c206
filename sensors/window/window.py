"""Readings become rows: screen, join, gate, then features."""

from datetime import UTC, tzinfo
from typing import Any

import msgspec

from redpso.sensors.conditions import Condition
from redpso.sensors.names import matcher
from redpso.sensors.packing import unpacked
from redpso.sensors.records import Alike, Reading, Row
from redpso.sensors.settings import LimitSettings, WindowSettings
from redpso.sensors.topics import DEFAULT_SOURCE
from redpso.sensors.window.clocks import FAR_S, moment_of
from redpso.sensors.window.features import Features
from redpso.sensors.window.join import Join
from redpso.sensors.window.screen import Screen
from redpso.sensors.window.series import Series
from redpso.sensors.window.state import COUNTER_ENDS, COUNTERS, Snapshot, Source, State
from redpso.sensors.window.timer import Timer

# At the cap, a source with fewer readings than this makes room once it has been silent for a day.
_ESTABLISHED_READINGS = 10
_PASSER_BY_S = 86_400.0
_SWEEP_EVERY = 100  # Refused readings.


class Window:
    """Every source's sliding window. It does no I/O and reads no clock."""

    def __init__(
        self, window: WindowSettings, limits: LimitSettings, timezone: tzinfo = UTC
    ) -> None:
        self.needs_ticks = window.every_s is not None
        self.swept: list[str] = []  # Sources that have made room. The caller empties this.
        self._settings = window
        self._limits = limits
        self._zone = timezone
        self._joins = bool(window.join or window.every_s or window.trigger)
        self._timer = Timer(window.every_s) if window.every_s else None
        self._triggers = matcher(window.trigger) if window.trigger else None
        self._gate = Condition(window.gate) if window.gate else None
        self._gated = self._gate.fields if self._gate else []
        self._has_features = bool(window.features or window.calendar)
        self._passes_through = not (self._joins or self._gate or self._has_features)
        self._first_channels: dict[str, str] = {}  # These two only serve a warning.
        self._unjoined: tuple[str, str] | None = None
        self._passed_names: tuple[str, ...] = ()  # The last that the screen had no need to see.
        self._take_up(State())

    def push(self, reading: Reading, now: float) -> list[Row]:
        source = self._sources.get(reading.source) or self._admit(reading, now)
        if source is None:
            return []
        if reading.gone:
            self._join.release(reading.channel, source)
            return []
        time = reading.time
        source.readings += 1
        if not reading.retained:
            is_news = True
            source.last_id = reading.id
            if time is not None:
                source.newest_time = time
        elif time is None:
            is_news = reading.id not in (None, source.last_id)
        else:
            is_news = time > source.newest_time

        arrived_before, source.arrived = source.arrived, now
        if reading.channel and not self._joins:
            first = self._first_channels.setdefault(reading.source, reading.channel)
            if first != reading.channel:
                self._unjoined = (first, reading.channel)
        fields, passing = reading.fields, self._screen.passing
        row = Row(reading.source, reading.id, now if time is None else time, fields, reading.label)
        names = fields[0] if self._passes_through and isinstance(fields, tuple) else None
        if names and (names is self._passed_names or passing.issuperset(names)):
            self._passed_names = names
            return [row] if is_news else []

        fields = unpacked(fields)
        if self._joins:
            fields = raw = self._join.qualify(fields, reading.channel, source)
        if not passing.issuperset(fields):
            fields = self._screen.apply(fields, source, time)
        moment = row.time
        if self._joins:
            if now - arrived_before > FAR_S:
                source.silence = (arrived_before, now)
            moment = moment_of(reading, source, now)
            rows = []
            if self._timer and is_news:  # Before the reading is held, as it follows the beat.
                beat = self._timer.hear(reading, source, moment, now, now == arrived_before)
                rows = self._timer_rows(reading.source, source, beat, now)
                source.label = reading.label or source.label
            self._join.hold(fields, reading, source, moment, now)
            if self._timer or (self._triggers and not any(map(self._triggers, (*raw, *fields)))):
                return rows
            fields = self._join.current(source, moment, now, fields)
        row.fields = fields
        return self._finish(row, source, moment, by_arrival=time is None) if is_news else []

    def passes(self, alike: Alike) -> bool:
        """Return whether each of these readings would be its own row, as it is."""
        return (
            self._passes_through
            and alike.source in self._sources
            and (alike.times[-1] is not None or not any(alike.times))
            and self._screen.leaves_alone(alike, self._sources[alike.source])
        )

    def push_alike(self, alike: Alike, now: float) -> None:
        """Push readings that pass. But for a count and trends, the last leaves all they would."""
        source, (last,) = self._sources[alike.source], alike.readings(-1)
        source.readings += len(alike.times) - 1
        last.fields = {}  # The screen must see them in order, and so gets them below.
        self.push(last, now)
        self._screen.watch(alike, source)

    def source_meant_by(self, name: str) -> str:
        """A label that names no source is for the only one, even if a device has named that."""
        is_only = name == DEFAULT_SOURCE and len(self._sources) == 1
        return next(iter(self._sources)) if is_only else name

    def joined_cells(self, readings: list[Reading]) -> int:
        """Return the most values that joining can put into the rows of `readings`."""
        if not self._joins or self.needs_ticks:
            return 0
        known = filter(None, map(self._sources.get, {reading.source for reading in readings}))
        held = max((source.held.keys() for source in known), key=len, default=())
        sent = [unpacked(reading.fields) for reading in readings]
        names, triggers = set(held).union(*sent), self._triggers
        rows = sum(not triggers or any(map(triggers, fields)) for fields in sent)
        return rows * min(len(names), self._limits.fields)

    def tick(self, now: float) -> list[Row]:
        """Return the timer rows that are due."""
        if not self._timer:
            return []
        return [
            row
            for name, source in self._sources.items()
            for row in self._timer_rows(name, source, self._timer.tick(source, now), now)
        ]

    def knows(self, source: str) -> bool:
        return source in self._sources

    def forget(self, source: str) -> None:
        for kept in (self._sources, self._features.series, self._first_channels):
            kept.pop(source, None)

    def adopt_verdicts(self, other: Window) -> None:
        """Take over what `other` has found fields to be, where this window has not found out."""
        self._screen.adopt(other._screen)

    def describe(self) -> dict[str, Any]:
        state = self._state
        return {
            "sources": len(state.sources),
            "fields": len(state.kinds),
            "set_aside": self._screen.set_aside(),
            "named_by_topic": list(state.shared_names),
            "gated": state.gated,
            "dropped": state.dropped,
            "fields_dropped": state.fields_dropped,
            "window_overflows": state.window_overflows,
            "warnings": self._warnings(),
        }

    def snapshot(self) -> dict[str, Any]:
        series = {
            name: {key: each.save() for key, each in windows.items()}
            for name, windows in self._features.series.items()
        }
        plain: dict[str, Any] = msgspec.to_builtins(
            Snapshot(self._state, series), builtin_types=(bytes,)
        )
        for texts in plain["state"]["texts"].values():
            texts["checksums"].sort()
        return plain

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Take up a snapshot, or as much of it as today's settings use."""
        try:
            saved = msgspec.convert(snapshot, Snapshot, builtin_types=(bytes,))
        except msgspec.ValidationError as error:
            raise ValueError(f"the saved window is damaged: {error}") from None
        series = {
            name: {k: Series.load(v) for k, v in windows.items() if self._features.follows(k)}
            for name, windows in saved.series.items()
            if name in saved.state.sources
        }
        for source in saved.state.sources.values():
            if not self._joins:
                source.held.clear()
            if not self._settings.features:
                source.lags.clear()
                source.changes.clear()
        self._take_up(saved.state)
        self._features.series = series

    def _take_up(self, state: State) -> None:
        self._state = state
        self._sources = state.sources
        self._screen = Screen(self._settings, self._limits, state, self._gated)
        self._passed_names = ()
        self._join = Join(self._settings, state)
        self._features = Features(self._settings, self._limits, self._zone, state)

    def _admit(self, reading: Reading, now: float) -> Source | None:
        if reading.gone:
            return None
        limit = self._limits.sources
        if len(self._sources) >= limit and self._state.dropped % _SWEEP_EVERY == 0:
            for name, source in list(self._sources.items()):
                if source.readings < _ESTABLISHED_READINGS and now - source.arrived > _PASSER_BY_S:
                    self.forget(name)
                    self.swept.append(name)
        if len(self._sources) >= limit:
            self._state.dropped += 1
            return None
        source = self._sources[reading.source] = Source()
        return source

    def _timer_rows(self, name: str, source: Source, time: float | None, now: float) -> list[Row]:
        if time is None:
            return []
        fields = self._join.current(source, time, now, {})
        label, source.label = source.label, None
        row = Row(name, f"t{time:.0f}", time, fields, label)
        return self._finish(row, source, time, by_arrival=False) if fields else []

    def _finish(self, row: Row, source: Source, moment: float, *, by_arrival: bool) -> list[Row]:
        if self._gate:
            if not self._gate.holds(fields := unpacked(row.fields)):
                self._state.gated += 1
                return []
            row.fields = self._screen.drop_gate_values(fields)
        if self._has_features:
            row.fields = self._features.add(row, source, moment, by_arrival)
        return [row]

    def _warnings(self) -> list[str]:
        """Name what the settings ask for and no reading has had, which is often a misspelling."""
        state = self._state
        if not state.kinds:
            return []
        aside = self._screen.set_aside()
        raw = [name for name in state.kinds if name not in state.shared_names]
        rises = [
            name + end for name in raw if state.kinds[name] in COUNTERS for end in COUNTER_ENDS
        ]
        features = [field for entry in self._settings.features for field in entry.fields]
        wanted = [
            ("gate", self._gated, [name + end for name in raw for end in ("", *COUNTER_ENDS)]),
            ("trigger", self._settings.trigger, raw + rises),
            ("features", features, [name for name in raw if name not in aside] + rises),
        ]
        warnings = [
            f"window.{setting} names {pattern!r}, but no reading has had such a field."
            for setting, patterns, names in wanted
            for pattern in dict.fromkeys(patterns)
            if not any(map(matcher([pattern]), names))
        ]
        if self._unjoined:
            warnings.append(
                "{!r} and {!r} are one source, but make separate rows. Set window.join = true, "
                "or tell machines apart with {{source}}.".format(*self._unjoined)
            )
        if state.dropped and len(state.sources) >= self._limits.sources:
            warnings.append(f"Sources beyond {self._limits.sources} are dropped (limits.sources).")
        if state.fields_dropped:
            warnings.append(f"Fields beyond {self._limits.fields} are dropped (limits.fields).")
        return warnings
