"""Labels: the class that one stands for, and messages by id and by time range."""

from datetime import tzinfo
from typing import Any

from redpso.sensors.formats.documents import unpack_json, unpack_msgpack
from redpso.sensors.paths import Item, find
from redpso.sensors.records import Decoded, IdLabel, RangeLabel
from redpso.sensors.settings import LabelSettings, LimitSettings
from redpso.sensors.times import parse_range
from redpso.sensors.values import NO_ANSWER, canonical, classify, to_value

_SWITCH = {"on": "1", "true": "1", "1": "1", "off": "0", "false": "0", "0": "0"}
_MOST_REMEMBERED = 1000


def class_of(raw: object, settings: LabelSettings) -> str:
    """Return the class that a label stands for, or raise ValueError."""
    if settings.thresholds:
        number = to_value(raw)
        if isinstance(number, float):
            return classify(number, settings.thresholds, settings.classes)
        if raw not in (settings.classes or ("low", "high")):
            raise ValueError(f"the label {raw!r:.40} is neither a number nor one of the classes")
    name = canonical(raw.strip() if isinstance(raw, str) else raw, "label")
    if name in settings.rename:
        return settings.rename[name]
    if name.lower() in NO_ANSWER:
        raise ValueError(
            f"the label {name!r} means no answer; leave it out, or make it a class in labels.rename"
        )
    if state := _SWITCH.get(name.lower()):  # A new name for one spelling is a name for all.
        renamed = (new for old, new in settings.rename.items() if _SWITCH.get(old.lower()) == state)
        return next(renamed, state if settings.state_topic else name)
    return name


class Classes:
    """Names the classes of live labels."""

    def __init__(self, settings: LabelSettings) -> None:
        self.known: dict[object, str] = {}  # By the label as it is sent, if text or whole.
        self._settings = settings

    def of(self, raw: object) -> str:
        name = class_of(raw, self._settings)
        if type(raw) in (str, int) and len(self.known) < _MOST_REMEMBERED:
            self.known[raw] = name
        return name


class LabelReader:
    def __init__(
        self,
        settings: LabelSettings,
        classes: Classes,
        source: str | None,
        source_fields: list[str],
        limits: LimitSettings,
        zone: tzinfo,
    ) -> None:
        self._source_keys = ["source", *source_fields]
        self._settings = settings
        self._source = source
        self._limits = limits
        self._zone = zone
        self._unpack = unpack_msgpack if settings.format == "msgpack" else unpack_json
        self._classes = classes

    def read(self, named: str | None, payload: bytes, now: float) -> Decoded:
        """Read a message whose topic may have `named` its source."""
        if not payload:
            return Decoded(ignored="it only clears a retained label")
        body = self._unpack(payload)
        items: list[Any] = body if type(body) is list else [body]
        if len(items) > self._limits.items:
            raise ValueError(f"it holds more than {self._limits.items} labels (limits.items)")
        decoded = Decoded(is_array=items is body, ignored=None if items else "it holds no labels")
        add, classes = decoded.labels.append, self._classes.known
        id_key, value_key = self._settings.id, self._settings.value
        source = named or self._source
        for item in items:
            try:
                try:  # The usual label, of a class that has been seen.
                    raw = item[value_key]
                    if source and len(item) == 2 and type(raw) in (str, int):
                        add(IdLabel(source, canonical(item[id_key]), classes[raw]))
                        continue
                except LookupError, TypeError, ValueError:
                    pass
                add(self._label(item, named, now))
            except ValueError as error:
                decoded.rejected.append(str(error))
        return decoded

    def _label(self, item: Item, named: str | None, now: float) -> IdLabel | RangeLabel:
        settings = self._settings
        if type(item) is not dict:
            raise ValueError(f'a label message needs an object with "{settings.value}"')
        if (raw := find(item, settings.value)) is None:
            raise ValueError(f'its "{settings.value}" is null or absent, so it teaches nothing')
        label = self._classes.of(raw)
        names = (canonical(item[key], "source") for key in self._source_keys if key in item)
        source = named or next(names, self._source)
        if source is None:
            raise ValueError('the label names no source; add "source", or {source} to its topic')
        start, end = item.get("from"), item.get("to")
        if start is not None and end is not None:  # An id beside them is the label's own.
            return RangeLabel(source, *parse_range(start, end, self._zone, now), label)
        if (raw_id := find(item, settings.id)) is not None:
            return IdLabel(source, canonical(raw_id, "id"), label)
        raise ValueError(f'a label needs "{settings.id}", or "from" and "to"')
