"""A state topic as the truth: each state labels the time until the sensor speaks again.

Only closed intervals become labels, so a sensor that is taken away labels nothing more.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo

from msgspec import Struct

from redpso.sensors.clock import USUAL_NAMES, DeviceClock
from redpso.sensors.formats.documents import unpack_json
from redpso.sensors.labels import Classes
from redpso.sensors.paths import Item, find
from redpso.sensors.records import Decoded, RangeLabel
from redpso.sensors.settings import LabelSettings, LimitSettings
from redpso.sensors.values import to_value

_TIME_NAMES = (*USUAL_NAMES, "last_seen", "last_changed")
_MOST_WARNINGS = 5
_BACKLOG_S = 60.0

Moment = tuple[float, float]  # When something arrived, and its own time.


class Interval(Struct):
    """A state that has not ended yet."""

    label: str
    start: float  # Time before this has been labelled.
    changed: float  # When the state began, by the sensor's clock.
    change_arrived: float
    arrived: float  # The message that set `start`.


class StateReader:
    def __init__(
        self,
        settings: LabelSettings,
        classes: Classes,
        source: str | None,
        limits: LimitSettings,
        zone: tzinfo,
    ) -> None:
        self.open: dict[str, Interval] = {}
        self.changed = False
        self.connected_at = -math.inf
        self.newest_row: Callable[[str], Moment | None] = lambda source: None
        self._settings = settings
        self._source = source
        self._limits = limits
        self._clock = DeviceClock(zone)
        self._classes = classes

    def read(self, named: str | None, payload: bytes, retained: bool, now: float) -> Decoded:
        source = named or self._source
        assert source is not None
        state = unpack_json(payload)
        decoded, time = Decoded(), None
        if type(state) is dict:
            stamp = next((state.pop(key) for key in _TIME_NAMES if key in state), None)
            with suppress(ValueError):
                time = None if stamp is None else self._clock.read(stamp, source, now)
            decoded.bad_clocks = int(stamp is not None and time is None)
            key = self._settings.state_field or _state_key(state)
            if key not in state and find(state, key) is None:
                return Decoded(ignored=f"it says nothing of {key!r}")
            state = find(state, key)
        label = self._class(state)
        current = self.open.get(source)
        if current is None and len(self.open) >= self._limits.sources:
            raise ValueError(f"{self._limits.sources} sources have a state (limits.sources)")
        if current and retained and label == current.label:
            return Decoded(ignored="it is the retained state, which is known")
        if current and time is not None and time < current.start:
            return Decoded(ignored="it is older than the state that is known")

        # A retained state says nothing of how long it has held, or of when the last one ended.
        changed = now if time is None or retained else time
        time = self._by_order(source, now) if time is None and not retained else changed
        if current and not retained:
            end = min(time, current.changed + self._settings.state_max_s)
            if end > current.start:
                decoded.labels.append(RangeLabel(source, current.start, end, current.label))
        if label is None:
            self.open.pop(source, None)
        elif current and label == current.label and time >= current.start:
            current.start, current.arrived = time, now
        else:
            self.open[source] = Interval(label, time, changed, now, now)
        self.changed = True
        if not decoded.labels:
            decoded.ignored = f"the state is {label!r}; rows are labelled when it is next reported"
        return decoded

    def warnings(self, now: float) -> list[str]:
        limit_s = self._settings.state_max_s
        ages_s = {
            source: max(now - state.change_arrived, state.start - state.changed)
            for source, state in self.open.items()
        }
        return [
            f"The state of {source!r} has been {self.open[source].label!r} for {age_s / 3600:.0f} "
            f"hours: is its sensor stuck or gone? Only the first {limit_s / 3600:g} can be learned."
            for source, age_s in ages_s.items()
            if age_s > limit_s
        ][:_MOST_WARNINGS]

    def _by_order(self, source: str, now: float) -> float:
        """Time a state that has no time. In a backlog, it came just after the row before it."""
        current = self.open.get(source)
        before = self.newest_row(source), (current.arrived, current.start) if current else None
        arrived, time = max(filter(None, before), default=(now, now))
        is_late = now - arrived < _BACKLOG_S < arrived - time
        if is_late or now - self.connected_at < _BACKLOG_S:
            return min(now, math.nextafter(time, math.inf))
        return now

    def _class(self, state: object) -> str | None:
        if isinstance(state, (list, dict)):
            raise ValueError("the state is not a single value; check labels.state_field")
        return None if to_value(state) is None else self._classes.of(state)


def _state_key(message: Item) -> str:
    keys = [key for key in ("state", "value") if key in message] or list(message)
    if len(keys) != 1:
        raise ValueError("it is unclear which field holds the state; set labels.state_field")
    return str(keys[0])
