"""A decoder and a window, set up from config tables."""

import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import msgspec

from redpso.sensors.decoder import Decoder
from redpso.sensors.packing import unpacked
from redpso.sensors.settings import (
    InputSettings,
    LabelSettings,
    LimitSettings,
    Profile,
    WindowSettings,
)
from redpso.sensors.window import Window

BERLIN = ZoneInfo("Europe/Berlin")


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


NOW = utc("2026-05-04T10:00:00")


def window_with(limits=None, **settings):
    return Window(msgspec.convert(settings, WindowSettings), LimitSettings(**limits or {}), BERLIN)


class Site:
    """Each of `inputs` is a table of `[[inputs]]`."""

    def __init__(self, *inputs, labels=None, window=None, limits=None, profiles=None):
        self.decoder = Decoder(
            msgspec.convert(inputs, list[InputSettings]),
            msgspec.convert(labels or {}, LabelSettings),
            LimitSettings(**limits or {}),
            msgspec.convert(profiles or {}, dict[str, Profile]),
            BERLIN,
        )
        self.window = window_with(limits, **window or {})

    def decode(self, topic, payload, retain=False, now=NOW):
        if not isinstance(payload, bytes | str):
            payload = json.dumps(payload)
        data = payload.encode() if isinstance(payload, str) else payload
        return self.decoder.decode(topic, data, retain, now)

    def readings(self, topic, payload, **arrival):
        """Return each reading as (source, time, fields)."""
        decoded = self.decode(topic, payload, **arrival)
        assert not decoded.rejected
        return [(each.source, each.time, unpacked(each.fields)) for each in decoded.readings]

    def fields(self, topic, payload):
        [(_, _, fields)] = self.readings(topic, payload)
        return fields

    def rows(self, topic, payload, retain=False, now=NOW):
        readings = self.decode(topic, payload, retain, now).readings
        return [row for reading in readings for row in self.window.push(reading, now)]

    def refusal(self, topic, payload):
        decoded = self.decode(topic, payload)
        assert not decoded.readings and not decoded.labels
        [reason] = decoded.rejected
        return reason

    def restarted_as(self, other):
        """Hand this site's saved state to `other`."""
        if state := self.decoder.changes():
            other.decoder.restore(state)
        other.window.restore(msgspec.msgpack.decode(msgspec.msgpack.encode(self.window.snapshot())))
        return other


def site_for(name, **settings):
    return Site({"topic": "#", "format": name, **settings})
