"""Guesses a message's format from its topic and payload."""

import re
from contextlib import suppress
from typing import Any

from msgspec import Struct

from redpso.sensors.formats.csv_lines import lines_of
from redpso.sensors.formats.documents import text_of, unpack_json, unpack_msgpack
from redpso.sensors.formats.influx import unpack_influx
from redpso.sensors.names import is_lookalike_value
from redpso.sensors.topics import is_discovery
from redpso.sensors.values import is_prose, to_value

_COMPONENTS = "sensor|binary_sensor|switch|text_sensor|number|select|light|cover|fan|climate|lock"
_BY_TOPIC = [  # What to look for, the format, and the filter that covers its kin.
    (r"spBv1\.0/.*", "sparkplug", "spBv1.0/#"),
    (r"(zigbee2mqtt[^/]*)/.*", "zigbee2mqtt", r"\1/#"),
    (r"(?:tele|stat|cmnd)/[^/]+/[A-Z]+\d*", "tasmota", "tele/{source}/+"),
    (r"[^/]+/(?:tele|stat|cmnd)/[A-Z]+\d*", "tasmota", "{source}/tele/+"),
    (r"shellies/.*", "shelly", "shellies/#"),
    (r"(.+)/(?:status/[a-z\d]+:\d+|events/rpc)", "shelly", r"\1/#"),
    (r"(rtl_433/[^/]+)/.*", "rtl_433", r"\1/events"),
    (r"(v3/[^/]+/devices)/.*", "ttn", r"\1/+/up"),
    (r"(application/[^/]+/device)/.*", "chirpstack", r"\1/+/event/up"),
    (r"v1/(?:devices/me|gateway)/telemetry|v2/t", "thingsboard", r"\g<0>"),
    (r"(ha|hass|homeassistant|[^/]*statestream)(?:/[^/]+){3}", "homeassistant", r"\1/+/+/state"),
    (rf"(.+)/(?:{_COMPONENTS})/[^/]+/state", "esphome", r"\1/#"),
    (r"(.+)/climate/[^/]+/(?:current|target)_\w+/state", "esphome", r"\1/#"),
]  # fmt: skip
_BY_KEYS = [
    ({"end_device_ids", "uplink_message"}, "ttn"),
    ({"deviceInfo", "deduplicationId"}, "chirpstack"),
    ({"fields", "name", "timestamp"}, "telegraf"),
    ({"model", "time", "id"}, "rtl_433"),
    ({"linkquality"}, "zigbee2mqtt"),
    ({"ts", "values"}, "thingsboard"),
    ({"n", "v"}, "senml"),
    ({"bn"}, "senml"),
]
is_id_key = re.compile(r"(?i)(msg|message|reading|sample|event|record)?_?(id|uuid)").fullmatch
is_source_key = re.compile(
    r"(?i)source|(device|dev|sensor|machine|asset|node|station)_?(id|name)?"
).fullmatch
_LABEL_KEYS = {"label", "from", "to"}
_MOST_ITEMS = 50
_NOT_READINGS = {
    *("set", "get", "cmd", "command", "config", "availability", "online", "log", "debug"),
    *("discover", "discovery", "announce"),
}


class Guess(Struct, frozen=True):
    format: str  # Or "labels".
    topic: str
    keys: frozenset[str] = frozenset()  # None of these: it is a bare value.
    is_family: bool = False  # `topic` is a filter that covers a whole kind of device.
    columns: int = 0
    delimiter: str = ","
    decimal: str = "."
    names: tuple[tuple[str, str], ...] = ()  # Keys that may hold an id or a source, and values.
    measured: frozenset[str] = frozenset()  # Those among them that held a measurement.


def recognise(topic: str, payload: bytes) -> Guess | None:
    if is_discovery(topic):
        return None
    for pattern, name, family in _BY_TOPIC:
        if found := re.fullmatch(pattern, topic):
            return Guess(name, found.expand(family), is_family=True)
    if not payload or topic.rpartition("/")[2].lower() in _NOT_READINGS:
        return None
    for attempt in (_influx, _json, _msgpack, _csv):
        with suppress(ValueError, RecursionError):
            if guess := attempt(topic, payload):
                return guess
    return None


def _influx(topic: str, payload: bytes) -> Guess | None:
    points = unpack_influx(payload)
    first = points[0] if isinstance(points, list) and points else points
    return Guess("influx", topic, frozenset(first["fields"])) if isinstance(first, dict) else None


def _json(topic: str, payload: bytes) -> Guess | None:
    body = unpack_json(payload)
    is_chatter = is_prose(body) or str(body).lower() in ("online", "offline")
    return None if is_chatter else _document("json", topic, body)


def _msgpack(topic: str, payload: bytes) -> Guess | None:
    guess = _document("msgpack", topic, unpack_msgpack(payload))
    return guess if guess.keys else None


def _document(name: str, topic: str, body: Any) -> Guess:
    if isinstance(body, dict) and isinstance(body.get("metrics"), list):
        body = body["metrics"]
    first = body[0] if isinstance(body, list) and body else body
    if not isinstance(first, dict):
        return Guess(name, topic)
    keys = frozenset(map(str, first))
    naming = sorted(key for key in keys if is_id_key(key) or is_source_key(key))
    if name == "json":
        if "label" in keys and keys <= {*_LABEL_KEYS, *naming}:
            return Guess("labels", topic, keys)
        name = next((known for marks, known in _BY_KEYS if marks <= keys), name)
    items = body[:_MOST_ITEMS] if isinstance(body, list) else [body]
    held = [(key, each.get(key)) for each in items if type(each) is dict for key in naming]
    measured = frozenset(key for key, raw in held if is_lookalike_value(to_value(raw)))
    names = tuple((key, repr(raw)) for key, raw in held)
    return Guess(name, topic, keys, names=names, measured=measured)


def _csv(topic: str, payload: bytes) -> Guess | None:
    text = text_of(payload)
    line = text.rpartition("\n")[2]
    delimiter = next((mark for mark in ";\t," if mark in line), None)
    if delimiter is None or not re.search(r"\d", line) or re.search(r"[{}]|^-?\d+,\d+$", text):
        return None  # Broken JSON is not CSV, and `1,250` may be one number.
    decimal = "," if delimiter != "," and "," in line else "."
    columns = max(map(len, lines_of(line.encode(), delimiter)), default=0)
    keys = frozenset({f"{columns} columns"})
    return Guess("csv", topic, keys, columns=columns, delimiter=delimiter, decimal=decimal)
