"""Points with tags, which name either a machine or one of its sensors."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from redpso.sensors.formats.turns import Tags, Turns
from redpso.sensors.names import matcher
from redpso.sensors.packing import unpacked
from redpso.sensors.paths import Item, find
from redpso.sensors.records import Reading
from redpso.sensors.settings import InputSettings, Profile
from redpso.sensors.values import LONGEST_TEXT, canonical

Role = Literal["ignored", "part", "sensor", "other"]


class Point(Struct, gc=False):
    """An item, and what its tags say."""

    item: Item
    device: str | None
    parts: Tags
    others: Tags
    telling: set[str] | None = None  # Those of `others` that name a sensor too.

    def prefix(self) -> str:
        """Return what goes before the names of its fields."""
        parts = self.parts
        if self.telling:
            parts = parts | {key: tag for key, tag in self.others.items() if key in self.telling}
        return "".join(f"{parts[key]}." for key in sorted(parts)) if parts else ""


class TagSorter:
    def __init__(
        self,
        profile: Profile,
        settings: InputSettings,
        label_field: str | None,
        device_of: Callable[[Item], str | None],
        turns: Turns,
    ) -> None:
        self._profile = profile
        self._device_of = device_of
        self._time_path = settings.time or next(iter(profile.time), "")
        self._taken = (label_field, settings.id, settings.time)  # These name nothing.
        self._is_wanted = matcher(settings.devices or ("*",))
        self._is_declared = matcher(settings.tags or ())
        self._is_ignored = matcher(profile.ignore_tags)
        self._is_part = matcher(profile.part_tags)
        self._is_sensor = matcher(profile.sensor_tags)
        self._guesses = settings.tags is None
        self._role_of = lru_cache(maxsize=4096)(self._find_role)
        self._turns = turns

    def sort(self, items: list[Any], source: str | None) -> list[Any]:
        """Return each object as a `Point` or a ValueError. `source` is the input's, if any."""
        message = object()  # The time of points without one.
        points = []
        for item in items:
            try:
                points.append(self._point(item, source, message) if type(item) is dict else item)
            except ValueError as error:
                points.append(error)
        return points

    def _point(self, item: Item, source: str | None, message: object) -> Point:
        profile = self._profile
        device = self._device_of(item)
        point, machine = Point(item, device, {}, {}), source or device
        tags = find(item, profile.tags or "")
        for sent in tags.items() if type(tags) is dict else ():
            key, tag = str(sent[0])[:LONGEST_TEXT], str(sent[1])[:LONGEST_TEXT]
            role = "ignored" if sent[1] in (None, "") else self._role_of(key, tag)
            if role == "part" or (role == "sensor" and machine):
                point.parts[key] = tag
            elif role != "ignored":
                point.others[key] = tag
        others = point.others
        if device is None and others:
            names = (canonical(others[key]) for key in sorted(others))
            point.device = canonical("/".join(names), "source")
        elif device and source:  # Devices under one source are its sensors.
            others[""] = device
        if others and machine and self._guesses and self._is_wanted(point.device or ""):
            fields = find(item, profile.values[0])
            parts = tuple(sorted(point.parts.items()))
            series = machine, str(find(item, profile.prefix or "")), parts
            time = find(item, self._time_path) or message
            if type(fields) is dict:
                point.telling = self._turns.watch(series, others, fields, time)
        return point

    def _find_role(self, key: str, tag: str) -> Role:
        if f"{self._profile.tags}.{key}" in self._taken:
            return "ignored"
        if self._is_declared(key):
            return "part"
        key = key.lower()
        if self._is_ignored(key) or self._is_ignored(f"{key}={tag}"):
            return "ignored"
        if self._guesses and self._is_part(key):
            return "part"
        return "sensor" if self._guesses and self._is_sensor(key) else "other"


def by_moment(readings: list[Reading], most_fields: int) -> list[Reading]:
    """Make one reading of a machine's sensors at one time, as long as no value is lost by it."""
    merged: list[Reading] = []
    latest: dict[object, Reading] = {}
    for reading in readings:
        moment = (reading.source, reading.time, reading.id, reading.label, reading.channel)
        if first := latest.get(moment):
            held, fields = unpacked(first.fields), unpacked(reading.fields)
            agrees = all(held.get(name, value) == value for name, value in fields.items())
            is_news = not fields.keys() <= held.keys()
            if agrees and is_news and len(held) + len(fields) <= most_fields:
                held.update(fields)
                continue
        latest[moment] = reading
        merged.append(reading)
    return merged
