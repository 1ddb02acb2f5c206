"""How unlike its source's past each row is, without labels."""

import math
import struct
from array import array
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated, Any, Protocol

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from redpso.model.jit import undispatched
from redpso.model.monitoring.bands import (
    NO_FIELD,
    RESULT,
    SERIES,
    TREND,
    VALUE_MAX,
    score_rows,
    unpack_result,
)
from redpso.model.steps import Fields, Named

FIELDS_MAX = 100_000  # Over all sources; about 300 bytes each.
CATEGORIES_MAX = 32
_RESULT_BYTES = RESULT.itemsize


class Row(Protocol):
    @property
    def source(self) -> str: ...
    @property
    def time(self) -> float: ...
    @property
    def fields(self) -> Fields: ...


class Answer(Protocol):
    novelty: float
    novel_fields: list[str] | None


class Categories(Struct):
    """Turns a field's categories into numbers, so that a new one is a far-off value."""

    rows: int = 0
    numbers: Annotated[dict[str, float], Meta(max_length=CATEGORIES_MAX)] = {}

    def number(self, category: str, warm_up_rows: int) -> float:
        self.rows += 1
        if len(self.numbers) == CATEGORIES_MAX:
            return math.nan  # Free text: being new is no news.
        if category not in self.numbers:
            farthest = max(self.numbers.values(), default=0.0)
            self.numbers[category] = 0.0 if self.rows <= warm_up_rows else 100 * (farthest + 1)
        return self.numbers[category]


class _Source:
    """A source's fields, and how to pack a row that has the same ones as its last."""

    __slots__ = ("categories", "header", "indices", "names", "pack_into", "size", "unscored")

    def __init__(self) -> None:
        self.indices: dict[str, int] = {}
        self.categories: dict[str, Categories] = {}
        self.lay_out((), [], 0)

    def lay_out(self, names: tuple[str, ...], indices: list[int], unscored: int) -> None:
        self.names, self.unscored = names, unscored
        self.header = struct.pack(f"{len(names) + 1}d", len(names), *indices)
        row = struct.Struct(f"{len(self.header)}sd{8 * len(names)}s")
        self.pack_into, self.size = row.pack_into, row.size


class _Room:
    """The kernel's arrays, and views of them: for one row, numpy's calls cost too much."""

    def __init__(self, size: int, rows: int, old: _Room | None = None) -> None:
        self.size, self.rows = size, rows
        self._doubles, self.results = np.empty(size // 8), np.zeros(rows, RESULT)
        self.packed, self.bytes = (
            self._doubles.view(np.uint8).data,
            self.results.view(np.uint8).data,
        )
        self.scores: Any = self.results["score"].data
        self.score: partial[int] | None = None
        if old:
            self.packed[: old.size] = old.packed

    def bind(self, series: Any, trends: Any, rules: tuple[int, float, int]) -> partial[int]:
        call = partial(score_rows, series, trends, rules, self._doubles, self.results)
        call(0)
        self.score = undispatched(call)
        return self.score


class _Saved(Struct):
    fields: dict[str, list[str]]
    categories: dict[str, dict[str, Categories]]
    series: dict[str, bytes]
    trends: dict[str, bytes]
    unscored: int


class Novelty:
    """Scores rows from 0 to 1, and notices fields that move for good."""

    def __init__(
        self,
        *,
        warm_up_rows: int,
        accept_after_s: float,
        accept_after_visits: int,
        ignore: Sequence[str] = (),
    ) -> None:
        self._rules = (warm_up_rows, float(accept_after_s), accept_after_visits)
        self._ignore = ignore
        self._clear()

    def _clear(self) -> None:
        self._sources: dict[str, _Source] = {}
        self._names: list[str] = []
        self._series = np.zeros((16, 2), SERIES)
        self._trends = np.zeros(16, TREND)
        self._room = _Room(0, 0)
        self.unscored = 0  # Values of fields beyond FIELDS_MAX.

    def score(self, rows: Sequence[Row], answers: Sequence[Answer]) -> list[tuple[int, list[str]]]:
        """Note in each row's answer how novel it is, and learn from it.

        Return the places of the rows at which fields have moved for good, with those fields.
        """
        room, end, count = self._room, 0, len(rows)
        for row in rows:
            source = self._sources.get(row.source) or self._add_source(row.source)
            fields: Any = row.fields
            names, doubles = fields if type(fields) is tuple else self._pack(source, fields)
            if names is not source.names:
                self._lay_out(source, names)
            if source.unscored:
                self.unscored += source.unscored
            start, end = end, end + source.size
            if end > room.size or count > room.rows:
                room = self._room = _Room(max(2 * end, room.size), max(count, room.rows), room)
            source.pack_into(room.packed, start, source.header, row.time, doubles)
        noteworthy = (room.score or room.bind(self._series, self._trends, self._rules))(count)
        at = 0
        for answer in answers:
            answer.novelty = room.scores[at]
            at += 1  # noqa: SIM113 - for a lone row, `enumerate` costs more than the rest
        return self._name_fields(answers) if noteworthy else []

    def _name_fields(self, answers: Sequence[Answer]) -> list[tuple[int, list[str]]]:
        moved, names, room = [], self._names, self._room
        for at, answer in enumerate(answers):
            novel, shifted, a, b, c = unpack_result(room.bytes, at * _RESULT_BYTES)
            if novel:
                answer.novel_fields = [names[a], names[b], names[c]][:novel]
            if shifted:
                moved.append((at, [names[field] for field in room.results["moved"][at, :shifted]]))
        return moved

    def _pack(self, source: _Source, fields: Named) -> tuple[tuple[str, ...], bytes]:
        self._lay_out(source, tuple(fields))
        numbers = [
            value if type(value) is float else self._number(source, name, value)
            for name, value in fields.items()
        ]
        return source.names, array("d", numbers).tobytes()

    def _number(self, source: _Source, name: str, value: float | str | None) -> float:
        if value is None or name not in source.indices:
            return math.nan
        if not isinstance(value, str):
            return value
        if name not in source.categories:
            source.categories[name] = Categories()
        return source.categories[name].number(value, self._rules[0])

    def _add_source(self, name: str) -> _Source:
        source = _Source()
        if len(self._sources) < FIELDS_MAX and len(self._names) < FIELDS_MAX:
            self._sources[name] = source
        return source

    def _lay_out(self, source: _Source, names: tuple[str, ...]) -> None:
        if names == source.names:
            source.names = names  # The next row will have this very tuple.
            return
        unscored = 0
        for name in names:
            if name in source.indices or self._ignores(name):
                continue
            if len(self._names) < FIELDS_MAX:
                self._add_field(source, name)
            else:
                unscored += 1
        source.lay_out(names, [source.indices.get(name, NO_FIELD) for name in names], unscored)

    def _ignores(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._ignore)

    def _add_field(self, source: _Source, name: str) -> None:
        if len(self._names) == len(self._trends):
            self._series = np.concatenate([self._series, np.zeros_like(self._series)])
            self._trends = np.concatenate([self._trends, np.zeros_like(self._trends)])
            self._room.score = None
        source.indices[name] = len(self._names)
        self._names.append(name)

    def reset(self, source: str | None) -> None:
        """Forget the past of one source, or of all."""
        if source is None:
            self._clear()
        elif known := self._sources.get(source):
            indices = list(known.indices.values())
            self._series[indices] = 0
            self._trends[indices] = 0
            known.categories.clear()

    def snapshot(self) -> dict[str, Any]:
        sources = self._sources.items()
        order = [at for _, source in sources for at in source.indices.values()]
        saved = _Saved(
            fields={name: list(source.indices) for name, source in sources},
            categories={name: source.categories for name, source in sources if source.categories},
            series=_columns(self._series[order]),
            trends=_columns(self._trends[order]),
            unscored=self.unscored,
        )
        snapshot: dict[str, Any] = msgspec.to_builtins(saved, builtin_types=[bytes])
        return snapshot

    def restore(self, snapshot: dict[str, Any]) -> None:
        saved = msgspec.convert(snapshot, _Saved)
        count = sum(map(len, saved.fields.values()))
        if max(count, len(saved.fields)) > FIELDS_MAX:
            raise ValueError(f"novelty has more than {FIELDS_MAX} fields")
        series = _records(saved.series, SERIES, 2 * count).reshape(count, 2)
        trends = _records(saved.trends, TREND, count)
        self._clear()
        self.unscored = saved.unscored
        kept = []
        positions = iter(range(count))
        for source_name, names in saved.fields.items():
            source = self._sources[source_name] = _Source()
            source.categories = saved.categories.get(source_name, {})
            for name, at in zip(names, positions, strict=False):
                if not self._ignores(name):
                    self._add_field(source, name)
                    kept.append(at)
        self._series[: len(kept)], self._trends[: len(kept)] = series[kept], trends[kept]


def _columns(records: NDArray[np.void]) -> dict[str, bytes]:
    return {name: records[name].tobytes() for name in records.dtype.names or ()}


def _records(columns: dict[str, bytes], dtype: np.dtype[np.void], count: int) -> NDArray[np.void]:
    names = dtype.names or ()
    if any(name not in columns or len(columns[name]) != 8 * count for name in names):
        raise ValueError("novelty's columns do not match its fields")
    records = np.zeros(count, dtype)
    for name in names:
        column = np.frombuffer(columns[name], "<f8")
        least = 0 if name.endswith(("rows", "stretches")) else -1e6 * VALUE_MAX
        if not np.all((column >= least) & (column <= 1e6 * VALUE_MAX)):
            raise ValueError(f"novelty's {name} is out of range")
        records[name] = column
    return records
