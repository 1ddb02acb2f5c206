"""The messages of one input become readings."""

from datetime import tzinfo
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from redpso.sensors.clock import USUAL_NAMES, DeviceClock
from redpso.sensors.fields import FieldPicker
from redpso.sensors.formats import Unpack
from redpso.sensors.formats.documents import unpack_json
from redpso.sensors.formats.points import Point, TagSorter, by_moment
from redpso.sensors.formats.sparkplug import Death
from redpso.sensors.formats.turns import Key, Turns
from redpso.sensors.labels import Classes
from redpso.sensors.names import ending_matcher, entity_of, matcher
from redpso.sensors.notes import Notes
from redpso.sensors.paths import Item, find
from redpso.sensors.records import Alike, Decoded, Fields, Reading
from redpso.sensors.settings import InputSettings, LabelSettings, LimitSettings, Profile
from redpso.sensors.template import Match, Matches, Template, Templates
from redpso.sensors.topics import DEFAULT_SOURCE, TopicPattern, is_discovery
from redpso.sensors.values import canonical, is_prose, to_value

_DEPARTED = "the device has left, so its held values are dropped"
_UNIT_KEYS = ("unit", "units", "uom")
_BARE_KEYS = {"value", *_UNIT_KEYS}
_LABEL_ADVICE = 'Readings carry a "label". To learn from it, set field = "label" in [labels].'
_NO_FIELDS = "it holds only housekeeping, or fields that were not chosen"


class Origin(Struct, gc=False):
    """What a topic says about its readings."""

    topic: str
    source: str | None
    path: str  # The topic without its source.
    channel: str  # The path, if this source may have other topics too.
    is_keyed: bool
    is_availability: bool
    objects_lead: int = 0  # Messages with objects, less those with a bare value.
    template: Template | None = None  # For more objects like its last.


class Findings(Struct):
    """What an input's messages have shown about their names. It outlasts a restart."""

    measured: set[str]
    telling_tags: list[tuple[Key, set[str]]]


class Input:
    def __init__(
        self,
        settings: InputSettings,
        profile: Profile,
        unpack: Unpack,
        labels: LabelSettings,
        classes: Classes,
        limits: LimitSettings,
        zone: tzinfo,
        notes: Notes,
        is_alone: bool,
    ) -> None:
        self.pattern = TopicPattern(settings.topic)
        self._settings = settings
        self._profile = profile
        self._unpack = unpack
        self._labels = labels
        self._classes = classes
        is_decided = matcher((*settings.fields, *settings.ignore, *settings.rename))
        self._overlooks_label = not (labels.field or is_decided("label"))
        self._limits = limits
        self._notes = notes
        self._has_one_channel = is_alone and not self.pattern.has_wildcard
        self._topic_names_value = self.pattern.has_wildcard or bool(settings.name)
        self._clock = DeviceClock(zone, settings.time_format)
        self._picker = FieldPicker(_naming_value(settings), profile, labels.field, limits, notes)
        self._is_data = matcher(profile.topics or ("*",))
        self._is_noise = matcher(profile.ignore_topics)
        self._is_housekeeping = ending_matcher(() if settings.name else profile.ignore_entities)
        self._is_keyed = matcher(profile.keyed_topics)
        self._is_availability = matcher(profile.availability_topics)
        self._is_wanted = matcher(settings.devices or ("*",))
        self._time_paths = profile.time if settings.time is None else (settings.time,)
        self._first_time_key = (self._time_paths or USUAL_NAMES)[0] or None
        self._source_paths = [path.split("+") for path in profile.source]
        if settings.source_field:
            self._source_paths = [[settings.source_field], [f"tags.{settings.source_field}"]]
        self._turns, self._tags = Turns(), None
        if profile.tags:
            self._tags = TagSorter(profile, settings, labels.field, self._device, self._turns)
        self._is_flat = profile.values == (".",) and not (
            profile.prefix or profile.tags or self._source_paths or labels.field
        )
        is_plain_json = self._is_flat and settings.format == "json" and profile == Profile()
        is_timed_by_id = settings.id in (self._time_paths or USUAL_NAMES)
        self._templates = Templates(settings.id) if is_plain_json and not is_timed_by_id else None
        self._skips_empty = bool(profile.ignore or settings.fields or settings.ignore)
        self._last: dict[str, tuple[float, Fields]] = {}  # For dropping repeats.

    @property
    def discoveries(self) -> int:
        """A count that rises whenever the findings change."""
        return len(self._picker.measured) + self._turns.discoveries

    def warnings(self) -> list[str]:
        return [
            f"{self._settings.topic} names {name!r}, but has had no such field since the start."
            for name in self._picker.unmet()
        ]

    def findings(self) -> Findings:
        return Findings(self._picker.measured, self._turns.findings())

    def restore(self, findings: Findings) -> None:
        self._picker.measured = findings.measured
        self._turns.restore(findings.telling_tags)

    def origin(self, topic: str) -> Origin | str:
        """Return what a matching topic says, or why it holds no readings."""
        if is_discovery(topic) and not is_discovery(self.pattern.filter):
            return "it only describes a device"
        is_availability = bool(self._is_availability(topic))
        if not is_availability and (self._is_noise(topic) or not self._is_data(topic)):
            return f"{self._settings.format} sends no readings on this topic"
        source, path = self.pattern.split(topic)
        if (entity := entity_of(topic)) and self._is_housekeeping(entity):
            return "it is named like housekeeping; to take it, give it an input with a name"
        channel = "" if self._has_one_channel else path
        source = self._settings.source if source is None else source
        return Origin(topic, source, path, channel, bool(self._is_keyed(topic)), is_availability)

    def read(self, origin: Origin, payload: bytes, now: float) -> Decoded:
        if origin.is_availability:
            return self._availability(origin, payload)
        if not payload:  # How a device that has left clears its topic.
            return self._cleared(origin, now)
        if origin.template and (usual := origin.template.read(payload)):
            return self._usual(usual, origin.template.names, origin, now)
        body: Any = self._unpack(origin.topic, payload, now)
        if type(body) is dict:
            if self._topic_names_value and "value" in body and body.keys() <= _BARE_KEYS:
                return self._bare(origin, body["value"], now)
            if origin.is_keyed:
                return self._keyed(origin, body, now)
            batch = self._profile.items and find(body, self._profile.items)
            if type(batch) is list:
                body = batch
        elif isinstance(body, ValueError):
            raise body
        elif type(body) is not list or (body and not any(map(_is_item, body))):
            self._check_bare(origin, body)
            return self._bare(origin, body, now)
        origin.objects_lead += 1
        decoded = Decoded(is_array=type(body) is list)
        items = body if decoded.is_array else [body]
        if self._tags and len(items) <= self._limits.items:
            self._add_points(self._tags.sort(items, origin.source), origin, decoded, now)
            return decoded
        keys = tuple(items[-1]) if self._templates and items and type(items[-1]) is dict else ()
        self._add_all(items, origin, None, decoded, now)
        # Only a plain object, less its id and time, is itself a reading's fields.
        is_plain = keys and decoded.readings and decoded.readings[-1].fields is items[-1]
        origin.template = None
        is_numbers = is_plain and not self._picker.had_word
        if self._templates and is_numbers and not items[-1].keys() <= _BARE_KEYS:
            origin.template = self._templates.get(keys, items[-1], self._picker.timelike)
        return decoded

    def _usual(
        self, usual: Match | Matches, names: tuple[str, ...], origin: Origin, now: float
    ) -> Decoded:
        source, channel, decoded = origin.source or DEFAULT_SOURCE, origin.channel, Decoded()
        if isinstance(usual, Match):
            time, fields = self._time(usual.stamp, source, decoded, now), (names, usual.doubles)
            decoded.readings.append(Reading(source, usual.id, time, fields, None, channel))
        else:
            self._check_count(len(usual.stamps))
            each = (self._time(stamp, source, decoded, now) for stamp in usual.stamps)
            times = self._clock.read_alike(usual.stamps, now) or tuple(each)
            decoded.alike = Alike(source, channel, names, usual.ids, times, usual.doubles)
            decoded.is_array = True
        origin.objects_lead += 1
        return decoded

    def _check_count(self, readings: int) -> None:
        if readings > self._limits.items:
            raise ValueError(f"it holds more than {self._limits.items} readings (limits.items)")

    def _add_points(self, points: list[Any], origin: Origin, decoded: Decoded, now: float) -> None:
        self._add_all(points, origin, None, decoded, now)
        if len(decoded.readings) > 1 and not decoded.bursts:  # Bursts know readings by place.
            decoded.readings = by_moment(decoded.readings, self._limits.fields)
        if self._settings.format == "senml":
            decoded.base_names = {p.device: p.item["base"] for p in points if type(p) is Point}

    def _add_all(
        self, items: list[Any], origin: Origin, device: str | None, decoded: Decoded, now: float
    ) -> None:
        self._check_count(len(items) + len(decoded.readings))
        for item in items:
            try:
                if type(item) is dict:
                    self._add(item, origin, device, "", decoded, now)
                elif isinstance(item, Point):
                    self._add(item.item, origin, item.device, item.prefix(), decoded, now)
                elif isinstance(item, Death):
                    source, channel = self._place(origin, item.source)
                    gone = Reading(source, None, None, {}, None, channel, gone=True)
                    decoded.readings.append(gone)
                    decoded.ignored = _DEPARTED
                else:
                    why = item if isinstance(item, ValueError) else f"{item!r:.40} is not an object"
                    decoded.rejected.append(str(why))
            except ValueError as error:
                decoded.rejected.append(str(error))
        if decoded.rejected or (decoded.readings and not decoded.readings[0].gone):
            decoded.ignored = None
        elif decoded.ignored is None:
            decoded.ignored = "it holds no readings"

    def _add(
        self,
        item: Item,
        origin: Origin,
        device: str | None,
        prefix: str,
        decoded: Decoded,
        now: float,
    ) -> None:
        values, label = item, None
        if not self._is_flat:
            device = device or self._device(item)
            values, prefix = self._values(item, prefix)
            label = self._label(item, values)
        if device is None:
            source, channel = origin.source or DEFAULT_SOURCE, origin.channel
        elif self._is_wanted(device):
            source, channel = self._place(origin, device)
        else:
            decoded.ignored = f"{device!r} is not among the input's devices"
            return

        stamp = item.pop(self._first_time_key, None)
        if stamp is None:
            stamp = self._stamp(item)
        reading_id = None
        if key := self._settings.id:
            raw_id = item.pop(key, None)
            if raw_id is None:
                raw_id = self._nested_id(key, item, values, stamp)
            if raw_id is not None and raw_id != "":
                reading_id = canonical(raw_id, "id")
        elif "id" in item and self._labels.topic and self._is_flat and not self._profile.ignore:
            advice = f'{self._settings.topic} has an "id". Set id = "id" to label readings by it.'
            self._notes.add("id", advice, now)
        if "label" in values and self._overlooks_label:
            self._notes.add("label", _LABEL_ADVICE, now)

        fields = self._picker.pick(values, prefix, decoded, now)
        if fields is not values and self._picker.left_out:
            decoded.left_out = decoded.left_out or []
            decoded.left_out += self._picker.left_out
        if not fields and reading_id is None and self._skips_empty:
            decoded.ignored = _NO_FIELDS
            return
        if stamp is None and not self._time_paths:
            stamp = self._picker.own_time
            if stamp is None and (name := self._picker.other_time):
                advice = (
                    f'{source!r} is timed by arrival. To use its {name!r}, set time = "{name}".'
                )
                self._notes.add("time", advice, now)
        time = self._time(stamp, source, decoded, now)
        if self._profile.drop_repeats and time and self._repeats(device or source, time, fields):
            decoded.ignored = "it repeats the last reading, time included"
            return
        decoded.readings.append(Reading(source, reading_id, time, fields, label, channel))

    def _time(self, stamp: object, source: str, decoded: Decoded, now: float) -> float | None:
        if stamp is None:
            if name := self._settings.time:
                self._notes.add(
                    "time", f"{source!r} is timed by arrival: it sent no {name!r}.", now
                )
            return None
        try:
            return self._clock.read(stamp, source, now)
        except ValueError as error:
            decoded.bad_clocks += 1
            advice = f"{source!r} is timed by arrival: {error}. Check its clock or time_format."
            self._notes.add("clock", advice, now)
            return None

    def _place(self, origin: Origin, device: str) -> tuple[str, str]:
        """Return the source and the channel of a device that names itself."""
        return origin.source or device, device if self._settings.source else ""

    def _device(self, item: Item) -> str | None:
        for paths in self._source_paths:
            parts = [part for path in paths if (part := find(item, path, remove=True)) is not None]
            if parts:
                names = (canonical(part, "source") for part in parts if part != "")
                return canonical("/".join(names), "source")
        if self._settings.source_field:
            raise ValueError(f"it has no {self._settings.source_field!r} to name its source")
        return None

    def _values(self, item: Item, sensor: str) -> tuple[Item, str]:
        name = self._profile.prefix and find(item, self._profile.prefix, remove=True)
        for path in self._profile.values:
            values = item if path == "." else find(item, path)
            if type(values) is dict:
                return values, f"{name}.{sensor}" if name else sensor
        raise ValueError(self._profile.missing_values or f"no {self._profile.values[0]}")

    def _label(self, item: Item, values: Item) -> str | None:
        if not (key := self._labels.field):
            return None
        raw = find(values, key, remove=True)
        if raw is None:
            raw = find(item, key, remove=True)
        if raw is None:
            names = [old for old, new in self._settings.rename.items() if new == key]
            raw = find(values, names[0]) if names else None
        value = to_value(raw, self._settings.decimal)
        if value is None:
            return None
        return self._classes.of(value if self._labels.thresholds else raw)

    def _stamp(self, item: Item) -> object:
        if not self._time_paths:
            for key in USUAL_NAMES:
                if key in item:
                    return item.pop(key)
            date = item.get("date")  # Also the name of a day, or of a number.
            return item.pop("date") if type(date) is str and ":" in date else None
        for path in self._time_paths:
            if path and (stamp := find(item, path, remove=True)) is not None:
                return stamp
        return None

    def _nested_id(self, key: str, item: Item, values: Item, stamp: object) -> object:
        for place in (item, values):
            if (raw := find(place, key, remove=True)) is not None:
                return raw
        return stamp if key in (self._time_paths or USUAL_NAMES) else None

    def _repeats(self, device: str, time: float, fields: Fields) -> bool:
        previous = self._last.pop(device, None)
        self._last[device] = (time, fields)
        if len(self._last) > self._limits.sources:
            del self._last[next(iter(self._last))]
        return previous == (time, fields)

    def _keyed(self, origin: Origin, body: Item, now: float) -> Decoded:
        decoded = Decoded(is_array=True)
        for device, items in body.items():
            batch = items if type(items) is list else [items]
            self._add_all(batch, origin, canonical(device, "source"), decoded, now)
        return decoded if body else Decoded(ignored="it holds no readings")

    def _takes_bare(self, origin: Origin) -> bool:
        settings = self._settings
        needs_objects = (
            settings.id or settings.time or settings.source_field or self._profile.source
        )
        return bool(settings.name) or not (needs_objects or origin.objects_lead > 0)

    def _check_bare(self, origin: Origin, value: object) -> None:
        """Refuse stray text on a topic of objects, which would otherwise pass for a value."""
        is_stray = is_prose(value) and self._settings.format == "json" and not self._settings.name
        if is_stray or not self._takes_bare(origin):
            raise ValueError(f"{value!r:.40} is no object; for bare values, set the input's name")
        origin.objects_lead -= 1

    def _cleared(self, origin: Origin, now: float) -> Decoded:
        if not self._takes_bare(origin):
            return _departure(origin, origin.channel)
        decoded = self._bare(origin, None, now)
        for reading in decoded.readings:
            reading.gone = True
        return decoded

    def _bare(self, origin: Origin, value: object, now: float) -> Decoded:
        name = self._settings.name or origin.path or "value"
        decoded = Decoded(named_by_topic=not self._settings.name)
        fields = self._picker.pick({name: value}, "", decoded, now)
        if not fields:
            return Decoded(ignored=_NO_FIELDS, left_out=self._picker.left_out)
        source = origin.source or DEFAULT_SOURCE
        decoded.readings.append(Reading(source, None, None, fields, None, origin.channel))
        return decoded

    def _availability(self, origin: Origin, payload: bytes) -> Decoded:
        state = unpack_json(payload)
        if type(state) is dict:
            state = state.get("state")
        if str(state).lower() not in ("offline", "false"):
            return Decoded(ignored="it only says that the device is there")
        return _departure(origin, origin.path.rpartition("/")[0])


def _naming_value(settings: InputSettings) -> InputSettings:
    """Let the input's `name` also name the `value` of an object, which may bring a time."""
    if not (name := settings.name):
        return settings
    rename = {"value": settings.rename.get(name, name), **settings.rename}
    return replace(settings, rename=rename, ignore=(*settings.ignore, *_UNIT_KEYS))


def _departure(origin: Origin, channel: str) -> Decoded:
    gone = Reading(origin.source or DEFAULT_SOURCE, None, None, {}, None, channel, gone=True)
    return Decoded([gone], ignored=_DEPARTED)


def _is_item(element: object) -> bool:
    return isinstance(element, (dict, ValueError, Death))
