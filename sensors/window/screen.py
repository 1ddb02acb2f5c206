"""Keeps counters and identifiers from the model, which would learn the date from them.

A counter is replaced by its rise, and an identifier is set aside. The verdict on a name holds for
every source, since they share one model.
"""

from collections.abc import Iterable, Sequence
from itertools import filterfalse
from operator import ne
from zlib import crc32

from redpso.sensors.names import matcher, suggests_counter, suggests_measurement
from redpso.sensors.packing import columns_of
from redpso.sensors.records import Alike, Fields
from redpso.sensors.settings import LimitSettings, WindowSettings
from redpso.sensors.values import LARGEST
from redpso.sensors.window.pace import is_steady
from redpso.sensors.window.state import COUNTER_ENDS, COUNTERS, Kind, Source, State, Texts, Trend

_COUNTER_RISES = 200  # This many rises without a fall make a counter.
_QUICK_RISES = 20
_RISES_TO_RESET = 3
_MEASUREMENT_FALLS = 3  # This many falls, each after few rises, make a measurement.
_UNIQUE_TEXTS = 100  # This many texts without a repeat make an identifier.
_STRAY_TEXTS = 8  # A measurement may have this many words for its errors.
_MEASUREMENTS = ("measurement", "kept")
_SET_ASIDE = {
    "identifier": "an identifier: it has too many different values",
    **dict.fromkeys(COUNTERS, "a counter: the model sees how fast it rises"),
}
_ADOPTED: dict[Kind, Kind] = {
    "counter": "presumed",
    "presumed": "presumed",
    "identifier": "identifier",
    "measurement": "measurement",
}


class Screen:
    def __init__(
        self, settings: WindowSettings, limits: LimitSettings, state: State, gated: Sequence[str]
    ) -> None:
        """The names in `gated` come through whatever the verdict, until `drop_gate_values`."""
        self._limits = limits
        self._state = state
        self._is_kept = matcher(settings.keep)
        self._is_declared = matcher(settings.counters)
        self._gated = set(gated)
        self._gated_rises = {
            name.rpartition(".")[0] for name in gated if name.endswith(COUNTER_ENDS)
        }
        self._edition = object()  # Replaced at each verdict.
        self._adopted_edition: object = None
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
            if kind is None:
                del screened[name]
                continue
            if kind == "identifier":
                is_hidden = True
            elif isinstance(value, str):
                is_hidden = kind not in _MEASUREMENTS and not self._is_category(name, value)
            else:
                rise, elapsed_s = self._follow(name, value, source, time)
                is_hidden = kinds[name] in COUNTERS
                if is_hidden or name in self._gated_rises:
                    screened.setdefault(f"{name}.rise", rise)
                    trend = source.trends.get(name)
                    if time is not None or (trend and trend.was_steady):
                        screened.setdefault(f"{name}.rate", _rate(rise, elapsed_s))
            if is_hidden and name not in self._gated:
                del screened[name]
        return screened

    def leaves_alone(self, alike: Alike, source: Source) -> bool:
        """Return whether no field of these readings is a counter, or can prove to be one."""
        for name, values in self._open_columns(alike):
            if self._state.kinds.get(name) != "watched":
                return False
            trend = source.trends.get(name)
            changes = sum(map(ne, values, values[1:], strict=False))
            rises_max = (trend.rises if trend else 0) + 1 + changes
            if rises_max >= _COUNTER_RISES and any(map(_may_count, values)):
                return False
        return True

    def watch(self, alike: Alike, source: Source) -> None:
        """Do what `apply` would to each of the readings, which it leaves alone."""
        is_evenly_timed = all(alike.times) or not any(alike.times)
        for name, values in self._open_columns(alike):
            # If a field stands still, its first and last values leave all that the others would.
            is_still = is_evenly_timed and values.count(values[0]) == len(values) > 2
            for at in (0, -1) if is_still else range(len(values)):
                if values[at] == values[at] and name not in self.passing:
                    self._follow(name, values[at], source, alike.times[at])

    def _open_columns(self, alike: Alike) -> Iterable[tuple[str, list[float]]]:
        names = list(filterfalse(self.passing.__contains__, alike.names))
        return columns_of(alike, names).items() if names else ()

    def drop_gate_values(self, fields: Fields) -> Fields:
        """Return `fields` without what came through for the gate alone."""
        kinds = self._state.kinds
        hidden = [name for name in self._gated if kinds.get(name) in _SET_ASIDE]
        for stem in self._gated_rises:
            if kinds.get(stem) not in COUNTERS:
                hidden += self._rise_names(stem)
        return {k: v for k, v in fields.items() if k not in hidden} if hidden else fields

    def adopt(self, other: Screen) -> None:
        """Take over the verdicts of `other` on the names that are still open here."""
        if self._adopted_edition is other._edition:
            return
        self._adopted_edition = other._edition
        kinds = self._state.kinds
        for name, theirs in other._state.kinds.items():
            is_open = (kinds.get(name) or self._first_kind(name)) in ("watched", "presumed")
            has_room = name in kinds or len(kinds) < self._limits.fields
            if is_open and has_room and (kind := _ADOPTED.get(theirs)) and kind != kinds.get(name):
                self._judge(name, kind)

    def set_aside(self) -> dict[str, str]:
        """Return why each field that does not reach the model raw does not."""
        kinds = self._state.kinds
        return {name: _SET_ASIDE[kind] for name, kind in kinds.items() if kind in _SET_ASIDE}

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
        is_counter = suggests_counter(name) and not suggests_measurement(name)
        return "presumed" if is_counter else "watched"

    def _judge(self, name: str, kind: Kind) -> None:
        self._state.kinds[name] = kind
        self._edition = object()
        if kind in _MEASUREMENTS and name not in self._gated_rises:
            self.passing.add(name)
        if kind in (*_MEASUREMENTS, "identifier"):
            self._state.texts.pop(name, None)
        # A join must not go on serving a form of the field that readings no longer bring.
        outdated = [name] if kind in _SET_ASIDE and name not in self._gated else []
        if kind not in COUNTERS and name not in self._gated_rises:
            outdated += self._rise_names(name)
        for source in self._state.sources.values():
            if name in self.passing or kind == "identifier":
                source.trends.pop(name, None)
            for old in outdated:
                held = source.held.get(old)
                # A counter's word for an error is still a category.
                if held and not (kind in COUNTERS and isinstance(held.value, str)):
                    del source.held[old]

    def _rise_names(self, name: str) -> list[str]:
        """Return the names of a field's rise and rate, unless readings have such fields."""
        return [name + end for end in COUNTER_ENDS if name + end not in self._state.kinds]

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
            is_open = kind in ("watched", "presumed")
            if is_open and trend.rises >= _COUNTER_RISES and _may_count(value):
                self._judge(name, "measurement" if suggests_measurement(name) else "counter")
            return rise if rise < LARGEST else None, elapsed_s
        # A flag, or an amount per interval, also falls to 0 under a counter's name.
        has_counted = kind == "counter" or (kind == "presumed" and trend.rises >= _RISES_TO_RESET)
        was_reset = kind == "declared" or (has_counted and 0 <= value < before / 2)
        if not was_reset and kind != "kept":
            trend.quick_falls = trend.quick_falls + 1 if trend.rises < _QUICK_RISES else 1
            texts = self._state.texts.get(name)
            is_text = texts is not None and len(texts.checksums) > _STRAY_TEXTS
            if trend.quick_falls >= _MEASUREMENT_FALLS and not is_text:
                self._judge(name, "measurement")
        trend.rises = 0
        return None, None


def _may_count(value: float) -> bool:
    """Nothing counts in fractions of one: that is a share, or a scaled quantity."""
    return value > 1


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
