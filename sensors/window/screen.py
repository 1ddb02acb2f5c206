"""Keeps counters and identifiers from the model, which would learn the date from them.

A counter is replaced by its rise, and an identifier is set aside. The verdict on a name holds for
every source, since they share one model.
"""

from itertools import filterfalse
from zlib import crc32

from redpso.sensors.names import matcher, suggests_counter, suggests_measurement
from redpso.sensors.records import Fields
from redpso.sensors.settings import LimitSettings, WindowSettings
from redpso.sensors.values import LARGEST
from redpso.sensors.window.pace import is_steady
from redpso.sensors.window.state import Kind, Source, State, Texts, Trend

_COUNTER_RISES = 200  # This many rises without a fall make a counter.
_QUICK_RISES = 20
_MEASUREMENT_FALLS = 3  # This many falls, each after few rises, make a measurement.
_UNIQUE_TEXTS = 100  # This many texts without a repeat make an identifier.
_STRAY_TEXTS = 8  # A measurement may have this many words for its errors.


class Screen:
    def __init__(self, settings: WindowSettings, limits: LimitSettings, state: State) -> None:
        self._limits = limits
        self._state = state
        self._is_kept = matcher(settings.keep)
        self._is_declared = matcher(settings.counters)
        self.passing: set[str] = set()  # Names that need no more looking at.
        for name, kind in state.kinds.items():  # The config may have changed since they were met.
            first = self._first_kind(name)
            self._judge(name, first if {kind, first} & {"kept", "declared"} else kind)

    def apply(self, fields: Fields, source: Source, time: float | None) -> Fields:
        screened = dict(fields)
        kinds = self._state.kinds
        for name in filterfalse(self.passing.__contains__, fields):
            value = fields[name]
            kind = kinds.get(name) or self._meet(name)
            if kind is None or kind == "identifier":
                del screened[name]
            elif isinstance(value, str):
                if kind != "kept" and not self._is_category(name, value):
                    del screened[name]
            else:
                rise, elapsed_s = self._follow(name, value, source, time)
                if kinds[name] in ("counter", "declared"):
                    del screened[name]
                    screened[f"{name}.rise"] = rise
                    trend = source.trends.get(name)
                    if time is not None or (trend and trend.was_steady):
                        screened[f"{name}.rate"] = _rate(rise, elapsed_s)
        return screened

    def set_aside(self) -> dict[str, str]:
        """Return why each field that does not reach the model raw does not."""
        reasons = {
            "identifier": "an identifier: it has too many different values",
            "counter": "a counter: the model sees how fast it rises",
            "declared": "a counter: the model sees how fast it rises",
        }
        return {name: reasons[kind] for name, kind in self._state.kinds.items() if kind in reasons}

    def _meet(self, name: str) -> Kind | None:
        if len(self._state.kinds) >= self._limits.fields:
            self._state.fields_dropped += 1
            return None
        kind = self._first_kind(name)
        self._judge(name, kind)
        return kind

    def _first_kind(self, name: str) -> Kind:
        if self._is_kept(name):
            return "kept"
        if self._is_declared(name):
            return "declared"
        return "counter" if suggests_counter(name) and not suggests_measurement(name) else "watched"

    def _judge(self, name: str, kind: Kind) -> None:
        self._state.kinds[name] = kind
        if kind in ("measurement", "kept", "identifier"):
            self._state.texts.pop(name, None)
            for source in self._state.sources.values():
                source.trends.pop(name, None)
        if kind in ("measurement", "kept"):
            self.passing.add(name)

    def _is_category(self, name: str, text: str) -> bool:
        texts = self._state.texts.get(name) or self._state.texts.setdefault(name, Texts())
        texts.seen += 1
        texts.checksums.add(crc32(text.encode(errors="replace")))
        different = len(texts.checksums)
        if different > self._limits.categories or different == texts.seen == _UNIQUE_TEXTS:
            self._judge(name, "identifier")
            return False
        return True

    def _follow(
        self, name: str, value: float | None, source: Source, time: float | None
    ) -> tuple[float | None, float | None]:
        """Return the field's rise since its last value, and the seconds between the two."""
        trend = source.trends.get(name)
        if value is None or trend is None:
            if value is not None and name not in self.passing:
                source.trends[name] = Trend(value, time, source.arrived)
            return None, None
        before, rise = trend.value, value - trend.value
        if time is None:
            elapsed_s = _steady_gap_s(trend, source.arrived)
        else:
            elapsed_s = None if trend.time is None else time - trend.time
        trend.value, trend.time, trend.arrived = value, time, source.arrived
        if rise == 0:
            return 0.0, elapsed_s
        if elapsed_s is not None and elapsed_s < 0:  # Out of order, so a fall proves nothing.
            return None, None
        kind = self._state.kinds[name]
        if rise > 0:
            trend.rises += 1
            # Nothing counts in fractions of one: that is a share, or a scaled quantity.
            if kind == "watched" and trend.rises >= _COUNTER_RISES and value > 1:
                self._judge(name, "measurement" if suggests_measurement(name) else "counter")
            return rise if rise < LARGEST else None, elapsed_s
        was_reset = kind == "declared" or (kind == "counter" and 0 <= value < before / 2)
        if not was_reset:
            trend.quick_falls = trend.quick_falls + 1 if trend.rises < _QUICK_RISES else 1
            texts = self._state.texts.get(name)
            is_text = texts is not None and len(texts.checksums) > _STRAY_TEXTS
            if trend.quick_falls >= _MEASUREMENT_FALLS and not is_text:
                self._judge(name, "measurement")
        trend.rises = 0
        return None, None


def _steady_gap_s(trend: Trend, now: float) -> float | None:
    last_gap_s, trend.last_gap_s = trend.last_gap_s, now - trend.arrived
    if not is_steady(trend.last_gap_s, last_gap_s):
        return None
    trend.was_steady = True
    return trend.last_gap_s


def _rate(rise: float | None, elapsed_s: float | None) -> float | None:
    if not rise:
        return rise
    return rise / elapsed_s if elapsed_s and rise < LARGEST * elapsed_s else None
