"""Lines of separated values."""

import csv

from redpso.sensors.formats.documents import text_of
from redpso.sensors.settings import InputSettings
from redpso.sensors.values import parse_value


def unpack_csv(payload: bytes, settings: InputSettings) -> object:
    lines = lines_of(payload, settings.delimiter)
    columns = list(settings.columns)
    if not columns and lines:
        columns = [name.strip() for name in lines.pop(0)]
        if not (lines and is_header(columns, settings.decimal)):
            raise ValueError("it has no header line above its values; set the input's columns")
    items = [_item(columns, cells) for cells in lines if cells != columns]
    return items[0] if len(items) == 1 else items


def lines_of(payload: bytes, delimiter: str) -> list[list[str]]:
    reader = csv.reader(text_of(payload).splitlines(), delimiter=delimiter, skipinitialspace=True)
    try:
        return [cells for cells in reader if any(cells)]
    except csv.Error as error:
        raise ValueError(f"it is not valid CSV: {error}") from None


def is_header(cells: list[str], decimal: str) -> bool:
    numbers = any(isinstance(parse_value(cell, decimal), float) for cell in cells)
    return not numbers and len(set(cells)) == len(cells)


def _item(columns: list[str], cells: list[str]) -> dict[str, str] | ValueError:
    if len(cells) == len(columns) + 1 and not cells[-1]:  # A separator at the end of the line.
        cells.pop()
    if len(cells) != len(columns):
        return ValueError(f"a line has {len(cells)} values, but there are {len(columns)} columns")
    return dict(zip(columns, cells, strict=True))
