"""Adds features of each source's recent past to its rows."""

from datetime import datetime, tzinfo

from msgspec import Struct

from redpso.sensors.names import matcher
from redpso.sensors.packing import unpacked
from redpso.sensors.records import Fields, Row
from redpso.sensors.settings import FeatureSettings, LimitSettings, WindowSettings
from redpso.sensors.values import LARGEST
from redpso.sensors.window.pace import is_believable
from redpso.sensors.window.series import Series, Statistic
from redpso.sensors.window.state import Change, Pace, Source, State
lazy from redpso.sensors.spectrum import band_energies, octaves

_PER_SECOND = (Series.slope, Series.rate)


class _Span(Struct):
    """What is computed over one window of one field."""

    length: float
    by_time: bool
    statistics: dict[str, Statistic] = {}  # By the feature's name.
    bands: list[str] = []


class _Plan(Struct):
    """Everything that is computed from one field."""

    spans: dict[str, _Span] = {}
    lags: dict[str, int] = {}
    since_change: str | None = None


class Features:
    def __init__(
        self, settings: WindowSettings, limits: LimitSettings, zone: tzinfo, state: State
    ) -> None:
        for entry in settings.features:
            if (rows := max((entry.rows or 0, *entry.lags))) > limits.window_rows:
                raise ValueError(
                    f"window.features reaches back {rows} rows, but limits.window_rows is "
                    f"{limits.window_rows}. Shorten it, or raise the limit."
                )
        self.series: dict[str, dict[str, Series]] = {}  # By source, then by field and length.
        self._entries = [(matcher(entry.fields), entry) for entry in settings.features]
        self._calendar = settings.calendar
        self._most_rows = limits.window_rows
        self._zone = zone
        self._state = state
        self._plans: dict[str, _Plan] = {}

    def add(self, plain: Row, source: Source, time: float, by_arrival: bool) -> Fields:
        """Return the row's fields with their features. A field that is missing has none.

        `time` places the row in its windows. It is the row's own, less its clock's known error.
        """
        fields = unpacked(plain.fields)
        row = dict(fields)
        series = self.series.setdefault(plain.source, {})
        for field, value in fields.items():
            if value is None:
                continue
            plan = self._plans.get(field) or self._plan(field)
            if plan.lags:
                past = source.lags.setdefault(field, [])
                for feature, lag in plan.lags.items():
                    row[feature] = past[-lag] if lag <= len(past) else None
                past.append(value)
                if len(past) > 2 * (longest := max(plan.lags.values())):
                    del past[:-longest]
            if plan.since_change:
                change = source.changes.get(field)
                if change is None or change.value != value or time < change.time:
                    change = source.changes[field] = Change(value, time)
                row[plan.since_change] = time - change.time
            if not isinstance(value, str):
                for key, span in plan.spans.items():
                    self._slide(series, key, span, time, by_arrival, value, row)
        if self._calendar and any(value is not None for value in fields.values()):
            local = datetime.fromtimestamp(plain.time, self._zone)
            if "hour" in self._calendar:
                row["hour"] = local.hour + local.minute / 60
            if "weekday" in self._calendar:
                row["weekday"] = float(local.weekday())
        return row

    def follows(self, key: str) -> bool:
        """Tell whether the settings still ask for the window with this key."""
        field = key.rpartition("@")[0]
        return key in (self._plans.get(field) or self._plan(field)).spans

    def _slide(
        self,
        windows: dict[str, Series],
        key: str,
        span: _Span,
        time: float,
        by_arrival: bool,
        value: float,
        row: Fields,
    ) -> None:
        series = windows.get(key)
        if series is None or (span.by_time and time < series.last_position - span.length):
            series = windows[key] = Series()  # A clock that steps far back starts a new window.
        last = series.last_position
        position = max(time, last) if span.by_time else last + 1
        self._state.window_overflows += series.push(position, value, span.length, self._most_rows)
        is_rushed = span.by_time and _is_rushed(series, span.length, by_arrival)
        for feature, statistic in span.statistics.items():
            result = None if is_rushed and statistic in _PER_SECOND else statistic(series)
            row[feature] = result if result is not None and -LARGEST < result < LARGEST else None
        if span.bands:
            energies = band_energies(series.values(), octaves(len(span.bands)))
            for feature, energy in zip(span.bands, energies, strict=True):
                row[feature] = energy if energy < LARGEST else None

    def _plan(self, field: str) -> _Plan:
        plan = self._plans[field] = _Plan()
        for matches, entry in self._entries:
            if matches(field):
                _extend(plan, field, entry)
        return plan


def _is_rushed(series: Series, span_s: float, by_arrival: bool) -> bool:
    now = series.last_position
    if by_arrival:
        series.pace = series.pace or Pace(now)
        series.pace.arrived = now
    pace = series.pace
    if pace is None or now - pace.arrived >= span_s:
        return False
    return not is_believable(series, pace, span_s)


def _extend(plan: _Plan, field: str, entry: FeatureSettings) -> None:
    plan.lags.update({f"{field}.lag{lag}": lag for lag in entry.lags})
    if "since_change" in entry.stats:
        plan.since_change = f"{field}.since_change"
    stats = [stat for stat in entry.stats if stat != "since_change"]
    if not (stats or entry.bands):
        return
    length = entry.span_s or entry.rows
    assert length is not None
    suffix = f"{length:.12g}{'s' if entry.span_s else 'rows'}"
    span = plan.spans.setdefault(f"{field}@{suffix}", _Span(length, bool(entry.span_s)))
    span.statistics.update({f"{field}.{stat}_{suffix}": getattr(Series, stat) for stat in stats})
    if entry.bands:
        span.bands = [f"{field}.band{number}_{suffix}" for number in range(1, entry.bands + 1)]
