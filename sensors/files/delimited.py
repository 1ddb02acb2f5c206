"""CSV and its kin: find the separator, the names and the decimal mark."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
lazy from _csv import Reader

from redpso.sensors.files.body import Body
from redpso.sensors.files.bulk import Bulk
from redpso.sensors.files.header import find_header, names_the_label
from redpso.sensors.files.layout import Layout, is_blank
from redpso.sensors.files.numbers import decimal_mark_of
from redpso.sensors.files.sheet import COLUMNS_MAX, FileError, Sheet, shown

SAMPLE_LINES = 400
SAMPLE_CELLS = 20_000
SEPARATORS = "\t;|,"  # The comma is last, because it may also be the decimal mark.


def read_delimited(lines: Iterator[str], notes: list[str]) -> Sheet:
    head = list(islice(lines, SAMPLE_LINES))
    longest = (line for line in head if len(line) > 2 * COLUMNS_MAX)
    if any(line.count(mark) > 2 * COLUMNS_MAX for line in longest for mark in SEPARATORS):
        raise FileError(f"it has more than {COLUMNS_MAX:,} columns")
    separator = _separator(head)
    sample, line_counts = _sample(head, separator)
    width = _usual_width(sample)[0]
    layout = Layout(sample, width)
    header_at, data_at = find_header(layout)
    if header_at is None:
        headings, names = [], [f"column{number}" for number in range(1, width + 1)]
        notes.append(f"There is no header, so the columns are column1 to column{width}.")
    else:
        headings = [row for row in sample[header_at:data_at] if not is_blank(row)]
        names = _names(headings[0], sample[data_at:], width)
        for row in headings[1:]:
            notes.append(f"Left out a row of units: {shown(separator.join(row))}.")
            if names_the_label(layout, row):
                notes[-1] += " It may also be the header: if so, remove the title above it."
    mark = decimal_mark_of(islice(chain.from_iterable(sample[data_at:]), SAMPLE_CELLS))
    if mark is None and separator == ";":
        commas = any("," in cell for row in sample[data_at:] for cell in row)
        mark = "," if commas else None
    above = line_counts[data_at]
    body = Body(layout, headings, sample[data_at:], notes)
    layout.rows.clear()  # They are megabytes in a wide file.
    bulk = Bulk(chain(iter(head[above:]), lines))  # An iterator lets its list go when it ends.
    rows = body.records(_reader(bulk, separator, strict=True), bulk, above)
    in_bulk = None if separator == " " else partial(body.in_bulk, bulk, separator)
    return Sheet(names, rows, mark, in_bulk=in_bulk)


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> Reader:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _sample(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and how many lines are above each. A title may misplace its quotes."""
    reader = _reader(lines, separator, strict=False)
    rows, line_counts = [], [0]
    with suppress(csv.Error):  # Reading the records reports it, with its line.
        for row in reader:
            rows.append(row)
            line_counts.append(reader.line_num)
    return rows, line_counts


def _usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """Return the commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and not is_blank(row))
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _separator(head: list[str]) -> str:
    def rows_agreeing(separator: str) -> int:
        is_used = any(separator in line for line in head[:100])
        return _usual_width(_sample(head[:100], separator)[0])[1] if is_used else 0

    agreeing = {separator: rows_agreeing(separator) for separator in SEPARATORS}
    most = max(agreeing.values())
    if most * 2 < rows_agreeing(" "):
        return " "
    if not most:
        raise FileError("it is not a table: no line has two columns")
    return next(separator for separator, rows in agreeing.items() if rows > 0.8 * most)


def _names(header: list[str], data: list[list[str]], width: int) -> list[str]:
    names = [name.strip() for name in header]
    names[0] = names[0].removeprefix("# ")
    if len(names) == width - 1:
        # R leaves its column of row names out of the header; others end rows with a separator.
        ends_empty = all(not row[-1].strip() for row in data if len(row) == width)
        names.insert(len(names) if ends_empty and names[-1] else 0, "")
    if any(names[width:]):
        raise FileError(f"the header has {len(names)} names, but the rows have {width} cells")
    return names[:width]
