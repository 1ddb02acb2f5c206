"""Label messages: by id and by time range."""

from datetime import tzinfo
from typing import Any

from redpso.sensors.formats.documents import unpack_json, unpack_msgpack
from redpso.sensors.paths import Item, find
from redpso.sensors.records import Decoded, IdLabel, RangeLabel
from redpso.sensors.settings import LabelSettings, LimitSettings
from redpso.sensors.times import parse_range
from redpso.sensors.values import canonical, classify, to_value

_MOST_CACHED = 1000


def class_of(raw: object, settings: LabelSettings) -> str:
    """Return the class that a label stands for, or raise ValueError."""
    if settings.thresholds:
        number = to_value(raw)
        if isinstance(number, float):
            return classify(number, settings.thresholds, settings.classes)
        if raw not in (settings.classes or ("low", "high")):
            raise ValueError(f"the label {raw!r:.40} is neither a number nor one of the classes")
    name = canonical(raw.strip() if isinstance(raw, str) else raw, "label")
    return settings.rename.get(name, name)


class LabelReader:
    def __init__(
        self, settings: LabelSettings, source: str | None, limits: LimitSettings, zone: tzinfo
    ) -> None:
        self._settings = settings
        self._source = source
        self._limits = limits
        self._zone = zone
        self._unpack = unpack_msgpack if settings.format == "msgpack" else unpack_json
        self._classes: dict[object, str] = {}

    def read(self, named: str | None, payload: bytes, now: float) -> Decoded:
        """Read a message whose topic may have `named` its source."""
        if not payload:
            return Decoded(ignored="it only clears a retained label")
        body = self._unpack(payload)
        items: list[Any] = body if type(body) is list else [body]
        if len(items) > self._limits.items:
            raise ValueError(f"it holds more than {self._limits.items} labels (limits.items)")
        decoded = Decoded(is_array=items is body, ignored=None if items else "it holds no labels")
        add, classes = decoded.labels.append, self._classes
        id_key, value_key = self._settings.id, self._settings.value
        source = named or self._source
        for item in items:
            try:
                try:  # The usual label, of a class that has been seen.
                    raw = item[value_key]
                    if source and len(item) == 2 and type(raw) in (str, int):
                        add(IdLabel(source, canonical(item[id_key]), classes[raw]))
                        continue
                except (LookupError, TypeError, ValueError):
                    pass
                add(self._label(item, named))
            except ValueError as error:
                decoded.rejected.append(str(error))
        return decoded

    def _label(self, item: Item, named: str | None) -> IdLabel | RangeLabel:
        settings = self._settings
        raw = find(item, settings.value) if type(item) is dict else None
        if raw is None:
            raise ValueError(f'a label message needs an object with "{settings.value}"')
        label = class_of(raw, settings)
        if type(raw) in (str, int) and len(self._classes) < _MOST_CACHED:
            self._classes[raw] = label
        source = named or (
            canonical(item["source"], "source") if "source" in item else self._source
        )
        if source is None:
            raise ValueError('the label names no source; add "source", or {source} to its topic')
        if (raw_id := find(item, settings.id)) is not None:
            return IdLabel(source, canonical(raw_id, "id"), label)
        if "from" in item and "to" in item:
            return RangeLabel(source, *parse_range(item["from"], item["to"], self._zone), label)
        raise ValueError(f'a label needs "{settings.id}", or "from" and "to"')
