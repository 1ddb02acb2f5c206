"""Which of a delimited file's first rows is its header. Titles are above it, and units below."""

from itertools import islice, takewhile

from redpso.sensors.files.layout import BODY_ROWS, TIME, WORD, Layout, Row, kind_of
from redpso.sensors.files.numbers import looks_numeric
from redpso.sensors.files.roles import is_time_name, words_of
from redpso.sensors.files.units import describes_column

TOP_ROWS = 50  # The most that may be above the data.


def find_header(layout: Layout) -> tuple[int | None, int]:
    """Return where the header is, if there is one, and where the data start."""
    rows = layout.rows
    first = _first_with_numbers(layout) if layout.numeric else _first_with_categories(layout)
    above = [at for at in islice(rows, TOP_ROWS) if first is None or at < first]
    headings = [at for at in above if _may_be_header(layout, rows[at])]
    if not headings:
        later = [rows[at] for at in rows if at > (first or 0)]
        if first is not None and _names_are_numbers(rows[first], later):
            return first, first + 1
        return None, first or 0
    while any(_is_under(layout, rows[headings[-1]], rows[at]) for at in headings[:-1]):
        headings.pop()
    header_at = headings[-1]
    below = (at for at in above if at > header_at)
    units = takewhile(lambda at: _is_units(layout, rows[at]), below)
    return header_at, max(units, default=header_at) + 1


def _first_with_numbers(layout: Layout) -> int | None:
    first = None
    seen: list[Row] = []
    for at, row in layout.rows.items():
        fits = (kind_of(row[n]) in ("", layout.kinds[n]) for n in layout.numeric)
        if len(row) >= layout.width and 2 * sum(fits) > len(layout.numeric):
            first = at if first is None else first
            if len(seen) > TOP_ROWS or not layout.has_a_caption(row):
                break
        elif layout.is_all_names(row) and row not in seen:
            first = None  # The numbers so far were details of the export, such as `Limits,80`.
        seen.append(row)
    return first


def _first_with_categories(layout: Layout) -> int | None:
    rows, top = layout.rows, list(islice(layout.rows, TOP_ROWS))
    best = max(top, key=lambda at: len(_names_in(rows[at][: layout.width])), default=0)
    later = [at for at in top if at > best]
    repeating = (at for at in later if len(top) > BODY_ROWS and _repeats_a_word(layout, rows[at]))
    return next(repeating, min(later, default=None))


def _may_be_header(layout: Layout, row: Row) -> bool:
    names = _names_in(row)
    is_detail = row[0].endswith(":") and not all(name.endswith(":") for name in names)
    return not is_detail and not layout.has_a_time(row) and 2 * len(names) >= layout.width - 1


def _is_under(layout: Layout, row: Row, above: Row) -> bool:
    """Tell whether `above` is the header rather than a title, so that `row` is no header."""
    if any(above[layout.width :]) or len(_words_in(above)) < len(_words_in(row)):
        return False
    if layout.kinds[0] == TIME and is_time_name(words_of(above[0])):
        return True
    cells = [cell.strip() for cell in row if cell.strip()]
    names_the_last = len(row) < layout.width or kind_of(row[layout.last]) == WORD
    has_units = 2 * sum(map(describes_column, cells)) > len(cells)
    return has_units or not names_the_last or _repeats_a_word(layout, row)


def _is_units(layout: Layout, row: Row) -> bool:
    """A row of units has no time or class, but a word where the records have a number."""
    if len(row) < layout.width or layout.has_a_time(row):
        return False
    cells = [row[at].strip() for at in layout.numeric]
    has_class = row[layout.last] in [each[layout.last] for each in layout.body]
    return any(cells) and not has_class and not any(map(looks_numeric, cells))


def _repeats_a_word(layout: Layout, row: Row) -> bool:
    """Tell whether a word of `row` is also in later records, as a category is."""
    later = [*layout.rows.values()][len(layout.rows) // 4 :]
    others = [each for each in later if len(each) == layout.width and each != row]
    words = (at for at, cell in enumerate(row[: layout.width]) if kind_of(cell) == WORD)
    return any(row[at] == each[at] for at in words for each in others)


def _names_are_numbers(row: Row, below: list[Row]) -> bool:
    """Tell a header such as 400,410,420,class from data: its last word is never seen again."""
    if row == [str(number) for number in range(len(row))]:
        return True
    last_cells = {cells[-1] for cells in below}
    is_word = bool(row[-1].strip()) and not looks_numeric(row[-1])
    return is_word and row[-1] not in last_cells and 2 * len(last_cells) <= len(below)


def _names_in(row: Row) -> set[str]:
    return {cell.strip() for cell in row if not looks_numeric(cell)} - {""}


def _words_in(row: Row) -> set[str]:
    return {cell for cell in row if kind_of(cell) == WORD}
