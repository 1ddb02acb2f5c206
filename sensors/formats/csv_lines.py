"""Lines of separated values."""

import csv

from redpso.sensors.formats.documents import text_of
from redpso.sensors.settings import InputSettings
from redpso.sensors.values import parse_value


def unpack_csv(payload: bytes, settings: InputSettings) -> object:
    reader = csv.reader(
        text_of(payload).splitlines(), delimiter=settings.delimiter, skipinitialspace=True
    )
    try:
        lines = [cells for cells in reader if any(cells)]
    except csv.Error as error:
        raise ValueError(f"it is not valid CSV: {error}") from None
    columns = list(settings.columns)
    if not columns and lines:
        columns = [name.strip() for name in lines.pop(0)]
        numbers = any(isinstance(parse_value(name, settings.decimal), float) for name in columns)
        if numbers or not lines or len(set(columns)) < len(columns):
            raise ValueError("it has no header line above its values; set the input's columns")
    items = [_item(columns, cells) for cells in lines if cells != columns]
    return items[0] if len(items) == 1 else items


def _item(columns: list[str], cells: list[str]) -> dict[str, str] | ValueError:
    if len(cells) == len(columns) + 1 and not cells[-1]:  # A separator at the end of the line.
        cells.pop()
    if len(cells) != len(columns):
        return ValueError(f"a line has {len(cells)} values, but there are {len(columns)} columns")
    return dict(zip(columns, cells, strict=True))
