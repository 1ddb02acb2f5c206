"""A file of history, read the way that a config reads live messages."""

import math
from collections.abc import Iterator
from typing import Any

from redpso.agent.config import Config
from redpso.agent.errors import UserError
from redpso.sensors.fields import FieldPicker
from redpso.sensors.files import Table
from redpso.sensors.labels import class_of
from redpso.sensors.names import matcher
from redpso.sensors.notes import Notes
from redpso.sensors.records import Decoded, Fields, Reading, Value
from redpso.sensors.settings import InputSettings, Profile
from redpso.sensors.topics import DEFAULT_SOURCE, SOURCE

SLICE_ROWS = 1_000
SLICE_CELLS = 50_000


def usual_choices(config: Config) -> dict[str, Any]:
    """Return what the config says about a file's columns, as arguments of `Choices`."""
    inputs, window = config.inputs, config.window
    named = [name for each in inputs for name in (*each.fields, *each.rename) if "*" not in name]
    source_fields = [each.source_field for each in inputs if each.source_field]
    source_fields += ["source" for each in inputs if SOURCE in each.topic]
    return {
        "zone": config.zone,
        "usual_label": config.labels.field or config.labels.value,
        "usual_classes": list(config.labels.rename),
        "usual_source": next(iter(source_fields), None),
        "usual_time": next((each.time for each in inputs if each.time), None),
        "usual_time_format": next((each.time_format for each in inputs if each.time_format), None),
        "usual_keep": [*named, *window.keep, *window.counters],
    }


def classes_of(table: Table, config: Config) -> list[str | None]:
    """Return each row's class, after the config's thresholds and renaming."""
    given = table.labels.categories or ()
    try:
        classes: dict[Value, str] = {raw: class_of(raw, config.labels) for raw in given}
    except ValueError as error:
        raise UserError(f"in column {table.labels.name!r}, {error}") from None
    return [classes.get(raw) for raw in table.labels.values()]


class History:
    """A table's rows as readings, with the field choices of the input that each column is from."""

    def __init__(self, table: Table, config: Config, source: str | None) -> None:
        self._table = table
        self.classes = classes_of(table, config)
        inputs = config.inputs or (InputSettings(topic="history"),)
        fixed = [name for name in (config.labels.source, *(i.source for i in inputs)) if name]
        usual = source or (fixed[0] if len(set(fixed)) == 1 else DEFAULT_SOURCE)
        names = table.sources.values() if table.sources and not source else [None] * len(table)
        self._sources = [str(name or usual) for name in names]
        ids = {each.id for each in inputs}
        columns = [column.name for column in table.features if column.name not in ids]
        owners = {name: _owner(name, inputs) for name in columns}
        self._pickers = [
            (
                FieldPicker(each, Profile(), config.labels.field, config.limits, Notes()),
                {name: _as_sent(name, each) for name in own},
            )
            for each in inputs
            if (own := [name for name in columns if owners[name] is each])
        ]
        picked = self._pick(dict.fromkeys(columns, 0.0))
        if not picked:
            raise UserError("the config's inputs choose none of the file's columns; see `fields`")
        expected = (
            each.rename.get(n, n) for each in inputs for n in (*each.fields, each.name) if n
        )
        self.fields = list(picked)
        self.absent = [name for name in expected if "*" not in name and name not in picked]

    def slices(self) -> Iterator[list[Reading]]:
        table = self._table
        size = min(SLICE_ROWS, math.ceil(SLICE_CELLS / len(table.features)))
        for start in range(0, len(table), size):
            span = slice(start, start + size)
            rows = table.fields(span.start, span.stop)
            times = [math.nan] * len(rows) if table.times is None else table.times[span].tolist()
            yield [
                Reading(source, None, time if time == time else None, self._pick(fields), label)
                for source, time, fields, label in zip(
                    self._sources[span], times, rows, self.classes[span], strict=True
                )
            ]

    def _pick(self, row: Fields) -> Fields:
        fields: Fields = {}
        try:
            for picker, names in self._pickers:
                own = {sent: row[name] for name, sent in names.items()}
                fields |= picker.pick(own, "", Decoded(), 0.0)
        except ValueError as error:
            raise UserError(f"a row of the file is too much for the config: {error}") from None
        return fields


def _owner(column: str, inputs: tuple[InputSettings, ...]) -> InputSettings:
    """Return the input that names `column`, or else one that takes any field."""
    for each in inputs:
        named = (*each.fields, *each.ignore, *each.rename, *each.rename.values(), *each.valid)
        if column == each.name or matcher(named)(column):
            return each
    return next((each for each in inputs if not each.fields), inputs[0])


def _as_sent(column: str, settings: InputSettings) -> str:
    """A column may already have the name that the input gives to a field."""
    olds = (old for old, new in settings.rename.items() if new == column)
    return column if column in settings.rename else next(olds, column)
