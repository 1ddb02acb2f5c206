"""CSV and its kin: find the separator and the header, and pass over what surrounds the table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from redpso.sensors.files.numbers import decimal_mark_of, looks_numeric
from redpso.sensors.files.sheet import COLUMNS_MAX, FileError, Sheet, shown

SAMPLE_LINES = 400
SAMPLE_CELLS = 20_000
SEPARATORS = "\t;|,"  # The comma is last, because it may also be the decimal mark.
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def read_delimited(lines: Iterator[str], notes: list[str]) -> Sheet:
    head = list(islice(lines, SAMPLE_LINES))
    if any(line.count(mark) > 2 * COLUMNS_MAX for line in head for mark in SEPARATORS):
        raise FileError(f"it has more than {COLUMNS_MAX:,} columns")
    separator = _separator(head)
    sample = list(_split(head, separator))
    width = _usual_width(sample)[0]
    header_at, data_at = _find_header(sample, width)
    if header_at is None:
        header, names = [], [f"column{number}" for number in range(1, width + 1)]
        notes.append(f"There is no header, so the columns are column1 to column{width}.")
    else:
        header = sample[header_at]
        names = _names(header, sample[data_at:], width)
        if data_at > header_at + 1:
            notes.append(f"Left out a row of units: {shown(separator.join(sample[data_at - 1]))}.")
    mark = decimal_mark_of(islice(chain.from_iterable(sample[data_at:]), SAMPLE_CELLS))
    if mark is None and separator == ";":
        commas = any("," in cell for row in sample[data_at:] for cell in row)
        mark = "," if commas else None
    rows = _data_rows(chain(head, lines), separator, data_at, header, len(names), notes)
    return Sheet(names, rows, mark)


def _split(lines: list[str], separator: str) -> Iterator[list[str]]:
    with suppress(csv.Error):  # Reading the rows reports it, with its line.
        yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).strip()


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith(("# ", "```"))


def _usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """Return the commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and not _is_blank(row))
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _separator(head: list[str]) -> str:
    head = head[:100]
    agreeing = {separator: _usual_width(_split(head, separator))[1] for separator in SEPARATORS}
    most = max(agreeing.values())
    if most * 2 < _usual_width(_split(head, " "))[1]:
        return " "
    if not most:
        raise FileError("it is not a table: no line has two columns")
    return next(separator for separator, rows in agreeing.items() if rows > 0.8 * most)


def _find_header(sample: list[list[str]], width: int) -> tuple[int | None, int]:
    """Return where the header is, if there is one, and where the data start."""
    full = [at for at, row in enumerate(sample) if len(row) >= width - 1 and not _is_blank(row)]
    body = [sample[at] for at in full[len(full) // 2 :][:20] if len(sample[at]) == width]
    numeric = [at for at in range(width) if 2 * sum(looks_numeric(r[at]) for r in body) > len(body)]

    def numbers_in(row: list[str]) -> int:
        return sum(looks_numeric(row[at]) for at in numeric if len(row) >= width)

    def words_in(at: int) -> int:
        return len({cell for cell in sample[at] if cell.strip() and not looks_numeric(cell)})

    first_data = next((at for at in full if 2 * numbers_in(sample[at]) > len(numeric)), None)
    above = [at for at in full if first_data is None or at < first_data][:50]
    header_at = max(above, key=words_in, default=None)
    if first_data is not None and (header_at is None or 2 * words_in(header_at) < width - 1):
        if _names_are_numbers(sample[first_data], [sample[at] for at in full if at > first_data]):
            return first_data, first_data + 1
        return None, first_data
    assert header_at is not None
    below = sample[header_at + 1] if header_at + 1 < len(sample) else []
    # A row of units has no number, but a word where the other rows have a number.
    has_words = any(below[at].strip() for at in numeric if at < len(below))
    is_units = has_words and not any(map(looks_numeric, below))
    is_units = is_units and below[-1] not in [row[-1] for row in body]
    return header_at, header_at + 1 + is_units


def _names_are_numbers(row: list[str], below: list[list[str]]) -> bool:
    """Tell a header such as 400,410,420,class from data: its last word is never seen again."""
    if row == [str(number) for number in range(len(row))]:
        return True
    last_cells = {cells[-1] for cells in below}
    is_word = bool(row[-1].strip()) and not looks_numeric(row[-1])
    return is_word and row[-1] not in last_cells and 2 * len(last_cells) <= len(below)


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


def _data_rows(
    lines: Iterator[str],
    separator: str,
    start: int,
    header: list[str],
    width: int,
    notes: list[str],
) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    previous: list[str] = []  # Held back, because only the last row may be short or a total.
    line = 0
    try:
        for row in islice(reader, start, None):
            is_plain = len(row) == width and row[0] >= "$"  # Neither blank nor a comment.
            if row == header or (not is_plain and (_is_blank(row) or _is_comment(row))):
                continue
            if previous:
                yield previous if len(previous) == width else _fitted(previous, width, line)
            previous, line = row, reader.line_num
    except csv.Error as error:
        raise FileError(f"a quote is left open or misplaced after line {line}: {error}") from None
    if previous and (len(previous) < width or _TOTAL.fullmatch(previous[0].strip())):
        notes.append(f"Left out line {line}, a total or a cut-off row: {shown(previous[0])}.")
    elif previous:
        yield _fitted(previous, width, line)


def _fitted(row: list[str], width: int, line: int) -> list[str]:
    if len(row) < width or not _is_blank(row[width:]):
        raise FileError(f"line {line} has {len(row)} cells, but the table has {width} columns")
    return row[:width]
