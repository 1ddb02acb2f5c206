"""Holds each source's last values, so that separate topics make one row."""

from redpso.sensors.records import Fields, Reading
from redpso.sensors.settings import WindowSettings
from redpso.sensors.window.clocks import FAR_S, JITTER_S
from redpso.sensors.window.state import COUNTER_ENDS, Held, Source, State


class Join:
    def __init__(self, settings: WindowSettings, state: State) -> None:
        self._stale_after_s = settings.stale_after_s
        self._stale_fields_s = settings.stale_fields_s
        self._state = state
        self._shared = set(state.shared_names)

    def qualify(self, fields: Fields, channel: str, source: Source) -> Fields:
        """Put the topic before each name that several topics of one source use."""
        if not channel:
            return fields
        for name in fields:
            held = source.held.get(name) or source.held.get(f"{name}.rise")
            if held and held.channel not in ("", channel) and name not in self._shared:
                self._share(name)
        if self._shared.isdisjoint(fields):
            return fields
        return {
            f"{channel}.{name}" if name in self._shared else name: value
            for name, value in fields.items()
        }

    def hold(
        self, fields: Fields, reading: Reading, source: Source, moment: float, now: float
    ) -> None:
        """Keep the newest of each value. That it is missing is news too."""
        time = reading.time
        for name, value in fields.items():
            if held := source.held.get(name):
                if reading.retained and held.value == value:  # A repeat is no fresher.
                    continue
                if moment < held.moment and _is_newer(held, time, now):
                    continue
            source.held[name] = Held(value, time, moment, reading.channel)

    def release(self, channel: str, source: Source) -> None:
        """Forget the values that came from `channel`, or from a topic below it."""
        source.held = {
            name: held
            for name, held in source.held.items()
            if channel and held.channel and not f"{held.channel}/".startswith(f"{channel}/")
        }

    def current(self, source: Source, moment: float, now: float, own: Fields) -> Fields:
        """Return `own`, and the other values that are neither stale at `moment` nor far ahead."""
        fields: Fields = {}
        for name, held in source.held.items():
            age_s = moment - held.moment
            if name in own:
                value = own[name]
            elif age_s > self._stale_fields_s.get(name, self._stale_after_s):
                continue
            elif age_s >= -FAR_S or _may_be_as_old(held, source, moment, now):
                value = held.value
            else:
                continue
            if value is not None:
                fields[name] = value
        return fields

    def _share(self, name: str) -> None:
        self._shared.add(name)
        self._state.shared_names.append(name)
        for source in self._state.sources.values():
            source.trends.pop(name, None)
            for old in (name, *(name + end for end in COUNTER_ENDS)):
                if (held := source.held.pop(old, None)) and held.channel:
                    source.held[f"{held.channel}.{old}"] = held


def _is_newer(held: Held, time: float | None, now: float) -> bool:
    """Tell whether a value with a later moment stays. Not if a clock was wrong at the time."""
    if time is None or held.moment > now + JITTER_S:
        return False
    return held.time is None or time < held.time


def _may_be_as_old(held: Held, source: Source, moment: float, now: float) -> bool:
    """Tell whether a value without a time may be from `moment`, though it arrived far later."""
    if held.time is not None:
        return False
    start, end = source.silence
    is_from_one_backlog = start - FAR_S <= moment and end <= held.moment <= end + FAR_S
    return is_from_one_backlog or held.moment > now  # Our own clock has stepped back.
