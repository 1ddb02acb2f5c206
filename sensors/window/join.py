"""Holds each source's last values, so that separate topics make one row."""

from redpso.sensors.records import Fields, Reading
from redpso.sensors.settings import WindowSettings
from redpso.sensors.window.state import COUNTER_ENDS, Held, Source, State


class Join:
    def __init__(self, settings: WindowSettings, state: State) -> None:
        self._stale_after_s = settings.stale_after_s
        self._stale_fields_s = settings.stale_fields_s
        self._state = state
        self._shared = set(state.shared_names)

    def qualify(self, reading: Reading, source: Source) -> Fields:
        """Put the topic before each name that several topics of one source use."""
        channel = reading.channel
        if not channel:
            return reading.fields
        for name in reading.fields:
            held = source.held.get(name) or source.held.get(f"{name}.rise")
            if held and held.channel not in ("", channel) and name not in self._shared:
                self._share(name)
        if self._shared.isdisjoint(reading.fields):
            return reading.fields
        return {
            f"{channel}.{name}" if name in self._shared else name: value
            for name, value in reading.fields.items()
        }

    def hold(self, fields: Fields, reading: Reading, source: Source, now: float) -> None:
        for name, value in fields.items():
            held = source.held.get(name)
            if value is None:
                source.held.pop(name, None)
            elif not (reading.retained and held and held.value == value):  # A repeat is no fresher.
                source.held[name] = Held(value, reading.time, now, reading.channel)

    def release(self, channel: str, source: Source) -> None:
        """Forget the values that came from `channel`, or from a topic below it."""
        source.held = {
            name: held
            for name, held in source.held.items()
            if channel and held.channel and not f"{held.channel}/".startswith(f"{channel}/")
        }

    def current(self, source: Source, time: float, now: float) -> Fields:
        """Return the values that are still fresh at `time`. One without a time ages by arrival."""
        fields: Fields = {}
        for name, held in source.held.items():
            age_s = now - held.arrived if held.time is None else time - held.time
            if age_s <= self._stale_fields_s.get(name, self._stale_after_s):
                fields[name] = held.value
        return fields

    def _share(self, name: str) -> None:
        self._shared.add(name)
        self._state.shared_names.append(name)
        for source in self._state.sources.values():
            source.trends.pop(name, None)
            for old in (name, *(name + end for end in COUNTER_ENDS)):
                if (held := source.held.pop(old, None)) and held.channel:
                    source.held[f"{held.channel}.{old}"] = held
