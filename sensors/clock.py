"""Reading the clocks of devices, which may be unset, zoneless or behind."""

from datetime import UTC, datetime, tzinfo
from typing import Any

from redpso.sensors.times import AHEAD_S, EARLIEST, format_time, meanings, units_per_second

USUAL_NAMES = (
    *("time", "timestamp", "ts", "datetime", "Time", "Timestamp", "TimeStamp", "DateTime"),
    *("TIME", "TIMESTAMP", "timeStamp", "dateTime", "date_time", "_time", "@timestamp", "epoch"),
)
_from_iso = datetime.fromisoformat
_EPOCH = datetime.fromtimestamp(0, UTC)
_LIVE_S = 600.0
_MOST_SOURCES = 10_000


class DeviceClock:
    """Turns the times that one input's devices send into seconds since the epoch."""

    def __init__(self, zone: tzinfo, pattern: str | None = None) -> None:
        self._zone = zone
        self._pattern = pattern
        self._in_repeated_hour: dict[str, float] = {}  # Each source's last time there.

    def read(self, raw: object, source: str, now: float) -> float:
        """Return the time, or raise ValueError if it cannot be read or believed."""
        moment = raw
        if type(raw) is str and "-" in raw and self._pattern is None:
            try:  # noqa: SIM105 - the usual spelling, by the shortest way
                moment = _from_iso(raw)
            except ValueError:
                pass
        if type(moment) is datetime and moment.tzinfo is not None:
            time = moment.timestamp()
        else:
            time, later = meanings(moment, self._zone, self._pattern)
            if later != time:
                time = self._choose(time, later, source, now)
        if not EARLIEST <= time <= now + AHEAD_S:
            raise ValueError(f"{raw!r:.40} is before 2000, or over a day after {format_time(now)}")
        return time

    def read_alike(self, raws: list[Any], now: float) -> list[float] | None:
        """Return what `read` would, if all are sound: epochs in one unit, or texts with a zone."""
        if self._pattern is not None:
            return None
        try:
            if type(raws[0]) is str:
                times = [(moment - _EPOCH).total_seconds() for moment in map(_from_iso, raws)]
            else:
                per_second = units_per_second(max(raws))
                times = [raw / per_second for raw in raws]
        except TypeError, ValueError, OverflowError:
            return None
        return times if min(times) >= EARLIEST and max(times) <= now + AHEAD_S else None

    def _choose(self, first: float, second: float, source: str, now: float) -> float:
        """Place a local time in the hour that repeats: by arrival, or in a backlog by order."""
        nearest = first if abs(first - now) <= abs(second - now) else second
        previous = self._in_repeated_hour.get(source, 0.0)
        if abs(nearest - now) < _LIVE_S:
            time = nearest
        elif abs(previous - first) < 2 * (second - first):
            time = first if first > previous - _LIVE_S else second
        else:
            time = nearest if now - second < second - first else first
        if len(self._in_repeated_hour) >= _MOST_SOURCES:
            self._in_repeated_hour.clear()
        self._in_repeated_hour[source] = time
        return time
