"""The messages that a table becomes under a config, in order."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec

from redpso.agent.config import Config
from redpso.agent.errors import UserError
from redpso.sensors.files import Table
from redpso.sensors.times import format_time
from redpso.sensors.topics import SOURCE

ENCODERS: dict[str, Callable[[Any], bytes]] = {
    "json": msgspec.json.encode,
    "msgpack": msgspec.msgpack.encode,
}
DEFAULT_SOURCE = "replay"
SLICE_ROWS = 1_000
LAST_LABEL_MESSAGES_MAX = 1_000  # What mosquitto queues by default.


class Message(NamedTuple):
    topic: str
    payload: bytes
    rows: list[int]  # The readings in it; none in a message of labels.


class Script:
    """Row t is published after the label of row t - max(delay, 1)."""

    def __init__(
        self, config: Config, table: Table, *, delay: int, batch: int, source: str | None
    ) -> None:
        found = next((each for each in config.inputs if each.format in ENCODERS), None)
        if found is None:
            raise UserError("replay needs an [[inputs]] entry whose format is json or msgpack")
        self._input, self._labels, self._zone = found, config.labels, config.zone
        self._table, self._lag, self._batch = table, max(delay, 1), batch
        self._prefix = f"{uuid4().hex[:6]}-"  # New ids, or a second replay would be duplicates.
        self._classes = table.labels.values()
        self._sources = (
            [str(name or DEFAULT_SOURCE) for name in table.sources.values()]
            if table.sources and not source
            else [source or found.source or config.labels.source or DEFAULT_SOURCE] * len(table)
        )
        self.has_ids = found.id is not None
        self._by_topic = self.has_ids and self._labels.topic is not None
        self._in_readings = not self._by_topic and self._labels.field is not None
        self.has_labels = self._by_topic or self._in_readings
        self.labels = (len(table) - self._classes.count(None)) * self.has_labels
        self._names_source = SOURCE in found.topic or found.source_field is not None
        self._check(delay)

    def __len__(self) -> int:
        return len(self._table)

    def _check(self, delay: int) -> None:
        sources = set(self._sources)
        if self._labels.topic and not self.has_labels:
            raise UserError('labels find their readings by id; add id = "id" to [[inputs]]')
        if self._in_readings and delay:
            raise UserError("labels.field cannot be late; --delay needs labels.topic and an id")
        if len(sources) > 1 and not self._names_source:
            raise UserError(f"the file has several sources; put {SOURCE} in the input's topic")
        for source in sources if SOURCE in self._input.topic + (self._labels.topic or "") else ():
            if {*source} & {*"/+#"} or not source.isprintable():
                raise UserError(f"source {source!r} cannot be a level of a topic; rename it")

    def row_of(self, reading_id: object) -> int | None:
        """Return the row that has this id, or None if it is somebody else's."""
        prefix, _, number = str(reading_id).partition(self._prefix)
        is_ours = not prefix and number.isdecimal() and int(number[:18]) < len(self._table)
        return int(number) if is_ours else None

    def messages(self) -> Iterator[Message]:
        """Yield the readings, and among them the labels that fall due."""
        rows, batch, labelled = len(self._table), self._batch, 0
        size = math.ceil(SLICE_ROWS / batch) * batch
        for first in range(0, rows, size):
            readings = self._readings(first, min(first + size, rows))
            for start in range(first, first + len(readings), batch):
                due = max(start - self._lag + 1, 0)
                yield from self._label_messages(range(labelled, due), batch > 1)
                labelled = due
                for source, own in self._by_source(range(start, min(start + batch, rows))):
                    body = [readings[row - first] for row in own]
                    payload = ENCODERS[self._input.format](body if batch > 1 else body[0])
                    yield Message(_topic(self._input.topic, source), payload, own)

    def last_labels(self) -> Iterator[Message]:
        """Yield the labels that are not yet due when the readings end."""
        rows = len(self._table)
        first = max((rows - 1) // self._batch * self._batch - self._lag + 1, 0)
        as_arrays = self._batch > 1 or rows - first > LAST_LABEL_MESSAGES_MAX
        size = SLICE_ROWS if as_arrays else 1
        for start in range(first, rows, size):
            yield from self._label_messages(range(start, min(start + size, rows)), as_arrays)

    def _readings(self, start: int, stop: int) -> list[dict[str, Any]]:
        settings, times = self._input, self._table.times
        readings: list[dict[str, Any]] = list(self._table.fields(start, stop))
        for row, reading in enumerate(readings, start):
            if settings.id is not None:
                reading[settings.id] = f"{self._prefix}{row}"
            if times is not None and settings.time != "" and not math.isnan(times[row]):
                reading[settings.time or "time"] = self._time(float(times[row]))
            if settings.source_field is not None:
                reading[settings.source_field] = self._sources[row]
            if self._in_readings and self._classes[row] is not None:
                reading[str(self._labels.field)] = self._classes[row]
        return readings

    def _time(self, time: float) -> str:
        pattern = self._input.time_format
        if pattern is None:
            return format_time(time)
        return datetime.fromtimestamp(time, self._zone).strftime(pattern)

    def _label_messages(self, rows: range, as_array: bool) -> Iterator[Message]:
        settings = self._labels
        if not self._by_topic or settings.topic is None:
            return
        for source, own in self._by_source(row for row in rows if self._classes[row] is not None):
            named = (
                {"source": source} if self._names_source and SOURCE not in settings.topic else {}
            )
            body = [
                {settings.id: f"{self._prefix}{row}", settings.value: self._classes[row], **named}
                for row in own
            ]
            payload = msgspec.json.encode(body if as_array else body[0])
            yield Message(_topic(settings.topic, source), payload, [])

    def _by_source(self, rows: Iterable[int]) -> Iterable[tuple[str, list[int]]]:
        groups = defaultdict(list)
        for row in rows:
            groups[self._sources[row]].append(row)
        return groups.items()


def _topic(pattern: str, source: str) -> str:
    return pattern.replace("+", "replay").replace("#", "replay").replace(SOURCE, source)
