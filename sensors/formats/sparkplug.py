"""Sparkplug B. A birth declares the names, aliases and types that later data leaves out."""

import struct
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from redpso.sensors.settings import LimitSettings
from redpso.sensors.values import LONGEST_TEXT
lazy from redpso.sensors.formats.sparkplug_schema import parse  # Protobuf is slow to import.

Birth = dict[str, tuple[str, int]]  # From "#alias" or "=name" to the name and the data type.

_SESSION = "bdSeq"  # A birth also holds this metric's value, in the place of a data type.
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_NO_MEASUREMENT = {13, 15, 16, 17, 18, 32, 33, 34}  # Times, UUIDs, tables, files, other arrays.
_ARRAY_CODES = dict(zip(range(22, 32), "bhiqBHIQfd", strict=True))
_GOOD_QUALITY = 192


class Death(Struct):
    """A device has left."""

    source: str


class Sparkplug:
    def __init__(self, limits: LimitSettings) -> None:
        self.births: dict[str, Birth] = {}
        self.changed = False
        self._limits = limits

    def unpack(self, topic: str, payload: bytes) -> object:
        levels = topic.split("/")
        if len(levels) not in (4, 5):
            raise ValueError("the topic is not spBv1.0/GROUP/TYPE/NODE or .../NODE/DEVICE")
        kind = levels[2]
        device = "/".join((levels[1], *levels[3:]))
        if kind == "NDEATH" and self._ends_an_older_session(device, payload):
            return []
        if kind.endswith("DEATH"):  # A node takes its devices with it.
            below = [name for name in self.births if name.startswith(device + "/")]
            return [Death(name) for name in (device, *below)]
        message = parse(payload)
        if message.uuid == b"SPBV1.0_COMPRESSED":
            raise ValueError("the payload is compressed; turn compression off at the edge node")
        is_birth = kind.endswith("BIRTH")
        if is_birth:
            self._remember(device, message)

        birth = self.births.get(device, {})
        moments: dict[int, dict[str, object]] = {}
        for name, datatype, metric, time in self._walk(message.metrics, birth, "", 0):
            if datatype not in _NO_MEASUREMENT:
                # A birth is one picture, though each metric says when it last changed.
                time = (not is_birth and time) or message.timestamp
                moments.setdefault(time, {})[name] = _value(name, datatype, metric)
        items = [
            {"source": device, "time": time or None, "values": values}
            for time, values in moments.items()
        ]
        return items[0] if len(items) == 1 else items

    def _ends_an_older_session(self, node: str, payload: bytes) -> bool:
        """The broker may publish a node's will after the node is back."""
        born = self.births.get(node, {}).get(_SESSION)
        return born is not None and _session(parse(payload)) not in (None, born[1])

    def _remember(self, device: str, message: Any) -> None:
        session = _session(message)
        birth: Birth = {} if session is None else {_SESSION: ("", session)}
        for name, datatype, metric, _ in self._walk(message.metrics, {}, "", 0, templates=True):
            birth[f"={name}"] = (name, datatype)
            if metric.HasField("alias"):
                birth[f"#{metric.alias}"] = (name, datatype)
        if len(birth) > 10 * self._limits.fields:
            raise ValueError("the birth declares too many metrics (limits.fields)")
        if device not in self.births and len(self.births) >= self._limits.sources:
            raise ValueError(f"{self._limits.sources} devices are known already (limits.sources)")
        if birth != self.births.get(device):
            self.births[device] = birth
            self.changed = True

    def _walk(
        self, metrics: Any, birth: Birth, prefix: str, time: int, templates: bool = False
    ) -> Iterator[tuple[str, int, Any, int]]:
        """Yield each metric with its full name, type and time, those inside templates too."""
        for metric in metrics:
            if metric.name:
                name = prefix + metric.name.decode(errors="replace")
                datatype = metric.datatype or birth.get(f"={name}", ("", 0))[1]
            elif metric.HasField("alias") and f"#{metric.alias}" in birth:
                name, datatype = birth[f"#{metric.alias}"]
            else:
                raise _unborn(f"alias {metric.alias}")
            if len(name) > LONGEST_TEXT:
                raise ValueError(f"a metric's name is over {LONGEST_TEXT} characters long")
            is_template = metric.HasField("template_value")
            if templates or not is_template:
                yield name, datatype, metric, metric.timestamp or time
            if is_template and not metric.template_value.is_definition:
                members = metric.template_value.metrics
                yield from self._walk(
                    members, birth, name + "/", metric.timestamp or time, templates
                )


def _session(message: Any) -> int | None:
    own = (metric for metric in message.metrics if metric.name == _SESSION.encode())
    return next((metric.long_value or metric.int_value for metric in own), None)


def _value(name: str, datatype: int, metric: Any) -> object:
    slot = metric.WhichOneof("value")
    if slot is None or metric.is_null or (metric.HasField("properties") and _is_bad(metric)):
        return None
    value = getattr(metric, slot)
    if slot in ("int_value", "long_value"):
        if not datatype:
            raise _unborn(f"the type of {name!r:.40}")
        if bits := _SIGNED_BITS.get(datatype):  # Two's complement, in an unsigned slot.
            half = 1 << bits - 1
            return (value + half) % (2 * half) - half
    elif slot == "string_value":
        return value.decode(errors="replace")
    elif slot == "bytes_value" and (code := _ARRAY_CODES.get(datatype)):
        return list(struct.unpack_from(f"<{len(value) // struct.calcsize(code)}{code}", value))
    return value


def _is_bad(metric: Any) -> bool:
    properties = zip(metric.properties.keys, metric.properties.values, strict=False)
    return any(key == b"Quality" and code.int_value != _GOOD_QUALITY for key, code in properties)


def _unborn(what: str) -> ValueError:
    return ValueError(f"no birth message has declared {what}; ask the edge node for a rebirth")
