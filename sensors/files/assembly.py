"""A sheet of cells becomes a table of features, labels, sources and times."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import groupby, islice, zip_longest
from typing import Any

import numpy as np

from redpso.sensors.files.columns import Column, ColumnBuilder, NamesBuilder
from redpso.sensors.files.labels import to_classes
from redpso.sensors.files.roles import Role, role_of, words_of
from redpso.sensors.files.sheet import COLUMNS_MAX, FileError, Sheet, shown
from redpso.sensors.files.table import Choices, Table
from redpso.sensors.files.time_columns import choose_times, joined
from redpso.sensors.files.timeline import read_times
from redpso.sensors.times import read_time

CELLS_MAX = 500_000_000  # Each takes 8 bytes.
FIRST_ROWS = 200
CHUNK_CELLS = 4_000  # Few enough to stay in the CPU's cache.
CHUNK_ROWS_MIN = 96
NO_SOURCE = {"?", "nan", "null", "n/a", "#n/a"}
JSON_LABEL = "label"  # The keys of an object have no dependable order.


class Assembly:
    """Deals a sheet's cells out to columns. The first rows show which column is which."""

    def __init__(self, sheet: Sheet, choices: Choices, notes: list[str]) -> None:
        self._sheet, self._choices, self._notes = sheet, choices, notes
        self._mark = choices.decimal_mark or sheet.decimal_mark
        if len(sheet.names) > COLUMNS_MAX:
            raise FileError(f"it has more than {COLUMNS_MAX:,} columns")
        self._first = self._take(FIRST_ROWS)
        if not self._first:
            raise FileError("it has no rows of data")
        self._names = _distinct(sheet.names)

    def _take(self, rows: int) -> list[tuple[Any, ...]]:
        return list(zip_longest(*islice(self._sheet.rows, rows)))

    def _chunks(
        self, builders: dict[int, ColumnBuilder | None]
    ) -> Iterator[Sequence[Sequence[Any]]]:
        """Yield all rows as columns. `builders` show what the ones before have held."""
        sheet, chunk = self._sheet, self._first
        self._first = []  # They are megabytes in a wide file.
        while chunk:
            yield chunk
            if sheet.in_bulk and len(span := _plain_span(builders)) >= sheet.span_min:
                yield from sheet.in_bulk(span, self._mark)
            chunk = self._take(max(CHUNK_CELLS // len(sheet.names), CHUNK_ROWS_MIN))

    def table(self) -> Table:
        choices = self._choices
        source_at = self._chosen(choices.source, choices.usual_source)
        label_at = self._label_at(source_at)
        time_ats = self._time_ats({label_at, source_at}) if choices.zone else []
        labels = NamesBuilder(self._names[label_at], self._mark)
        named = {label_at: labels}
        if source_at is not None:
            named[source_at] = NamesBuilder(self._names[source_at], self._mark, NO_SOURCE)
        time_texts: list[Any] = []
        builders: dict[int, ColumnBuilder | None] = dict.fromkeys([*named, *time_ats])
        rows, first_width = 0, len(self._first)
        for chunk in self._chunks(builders):
            if len(chunk) > len(self._names):
                self._names = _distinct(self._sheet.names)
            for at, cells in enumerate(chunk):
                if at not in builders:
                    wanted = not _matches(self._names[at], choices.ignore)
                    name = self._names[at]
                    builders[at] = ColumnBuilder(name, self._mark, rows) if wanted else None
                if builder := named.get(at) or builders[at]:
                    _add(builder, cells)
            if time_ats:
                time_texts.append(joined([chunk[at] for at in time_ats]))
            rows += len(chunk[0])
            if rows * len(chunk) > CELLS_MAX:
                raise FileError(f"it has more than {CELLS_MAX:,} cells: split it")
        late = {choices.usual_label, JSON_LABEL} & {*self._names[first_width:]}
        if late and choices.label is None:
            raise FileError(f"its first rows have no {shown(late.pop())}: name it with --label")
        self._check_patterns([*choices.ignore, *choices.keep])
        features = self._measurements([builder for builder in builders.values() if builder])
        times = None
        if choices.zone and time_ats:
            texts: Any = np.concatenate(time_texts)
            name, pattern = self._names[time_ats[0]], self._time_format(texts[0])
            times = read_times(name, texts, choices.zone, pattern, self._notes)
        sources = None if source_at is None else named[source_at].finish()
        classes = to_classes(
            labels.finish(), choices.usual_classes, choices.exact_labels, self._notes
        )
        uses: dict[str, Sequence[int | None]] = {
            "label": [label_at],
            "source": [source_at],
            "time": time_ats,
        }
        used = [
            f"{use} {shown(self._names[at])}" for use in uses for at in uses[use] if at is not None
        ]
        notes = [f"Columns: {len(features):,} features, {', '.join(used)}.", *self._notes]
        return Table(features, classes, sources, times, notes)

    def _check_patterns(self, patterns: list[str]) -> None:
        for pattern in patterns:
            for part in [pattern] if self._index(pattern) is not None else pattern.split(","):
                if not any(_matches(name, [part]) for name in self._names):
                    raise self._no_column(part)

    def _no_column(self, name: str) -> FileError:
        near = difflib.get_close_matches(name, self._names, n=5, cutoff=0)
        return FileError(f"it has no column {shown(name)}; it has {', '.join(map(shown, near))}")

    def _index(self, name: str | None) -> int | None:
        if name is None:
            return None
        for spell in (str, str.casefold, words_of):
            spelled = [spell(known) for known in self._names]
            if spell(name.strip()) in spelled:
                return spelled.index(spell(name.strip()))
        return None

    def _chosen(self, name: str | None, usual: str | None) -> int | None:
        at = self._index(usual if name is None else name)
        if at is None and name is not None:
            raise self._no_column(name)
        return at

    def _is_wanted(self, at: int) -> bool:
        is_padding = not self._sheet.names[at] and not any(self._first[at])
        return not is_padding and not _matches(self._names[at], self._choices.ignore)

    def _label_at(self, source_at: int | None) -> int:
        label = self._choices.label
        if self._sheet.grows and label is not None and self._index(label) is None:
            self._sheet.names.append(label)  # The first rows may be unlabelled.
            self._first.append((None,) * len(self._first[0]))
            self._names = _distinct(self._sheet.names)
        at = self._chosen(label, self._choices.usual_label)
        if at is None and self._sheet.grows:
            at = self._index(JSON_LABEL)
        if at is None:
            others = (at for at in range(len(self._names)) if at != source_at)
            if (at := max(filter(self._is_wanted, others), default=None)) is None:
                raise FileError("no column is left to be the label")
            if self._early_role(at) in (Role.TIME, Role.ROW_NUMBER):
                raise FileError(
                    f"its last column, {shown(self._names[at])}, is {self._early_role(at)}: "
                    "name the column of classes with --label"
                )
            if self._index(JSON_LABEL) not in (None, at):
                self._notes.append("The last column is the label; for another, use --label label.")
        if at == source_at:
            raise FileError(f"column {shown(self._names[at])} cannot be both label and source")
        return at

    def _early_role(self, at: int) -> Role | None:
        builder = ColumnBuilder(self._names[at], self._mark or ".")
        builder.add(self._first[at])
        return role_of(builder.finish([]))

    def _time_ats(self, taken: set[int | None]) -> list[int]:
        """Return the column of times, or one of dates and one of times of day."""
        choices = self._choices
        chosen = self._chosen(choices.time, choices.usual_time)
        free = (at for at in range(len(self._names)) if at not in taken and self._is_wanted(at))
        found = [at for at in free if self._early_role(at) is Role.TIME]
        found = [at for at in found if not _matches(self._names[at], choices.keep)]
        columns = {
            at: (self._names[at], self._first[at]) for at in (*found, chosen) if at is not None
        }
        return choose_times(columns, chosen, choices.time_format)

    def _time_format(self, example: str) -> str | None:
        given, usual = self._choices.time_format, self._choices.usual_time_format
        if given is None and usual is not None:
            with suppress(ValueError):
                read_time(example, usual)
                return usual
        return given

    def _measurements(self, builders: list[ColumnBuilder]) -> list[Column]:
        features, set_aside = [], []
        keep = (*self._choices.keep, *self._choices.usual_keep)
        for builder in builders:
            notes: list[str] = []
            column = builder.finish(notes)
            role = None if _matches(column.name, keep) else role_of(column)
            if role is None:
                features.append(column)
                self._notes += notes
            elif role is not Role.EMPTY or column.name in self._sheet.names:
                set_aside.append(f"{shown(column.name)} ({role})")
        listed = ", ".join(set_aside[:20]) + (", …" if len(set_aside) > 20 else "")
        if not features:
            way_out = f": {listed}; bring one back with --keep" if set_aside else ""
            raise FileError(f"no column of measurements is left beside the label{way_out}")
        if set_aside:
            self._notes.append(f"Set aside: {listed}. Use --keep to bring one back.")
        return features


def _plain_span(builders: dict[int, ColumnBuilder | None]) -> range:
    """Return the longest run of plain columns. The first shows what a row is, so it stays text."""
    plain = sorted(at for at, builder in builders.items() if at and builder and builder.is_plain)
    runs = ([at for _, at in run] for _, run in groupby(enumerate(plain), lambda n: n[1] - n[0]))
    longest = max(runs, key=len, default=[])
    return range(longest[0], longest[-1] + 1) if longest else range(0)


def _add(builder: ColumnBuilder | NamesBuilder, cells: Sequence[Any]) -> None:
    try:
        builder.add(cells)
    except ValueError as error:
        raise FileError(f"in column {shown(builder.name)}, {error}") from None


def _matches(name: str, patterns: Sequence[str]) -> bool:
    folded = name.casefold()
    listed = (*patterns, *(part for pattern in patterns for part in pattern.split(",")))
    escaped = (pattern.strip().casefold().replace("[", "[[]") for pattern in listed)
    return any(fnmatchcase(folded, pattern) for pattern in escaped)


def _distinct(names: list[str]) -> list[str]:
    """Give each nameless or repeated column a name of its own."""
    seen: dict[str, None] = {}
    for number, name in enumerate(names, start=1):
        name = name or f"unnamed {number - 1}"
        while name in seen:
            name = f"{name} {number}"
        seen[name] = None
    return list(seen)
