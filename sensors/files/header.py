"""Which of a delimited file's first rows is its header. Titles are above it, and units below."""

from itertools import islice, takewhile

from redpso.sensors.files.layout import BODY_ROWS, TIME, WORD, Layout, Row, kind_of
from redpso.sensors.files.numbers import looks_numeric
from redpso.sensors.files.roles import is_time_name, words_of
from redpso.sensors.files.sheet import FileError, shown
from redpso.sensors.files.units import describes_column

TOP_ROWS = 50  # The most that may be above the data.
LABEL_NAMES = {"class", "label", "target", "state", "status"}


def find_header(layout: Layout) -> tuple[int | None, int]:
    """Return where the header is, if there is one, and where the data start."""
    rows = layout.rows
    first = _first_with_numbers(layout) if layout.numeric else _first_with_categories(layout)
    above = [at for at in islice(rows, TOP_ROWS) if first is None or at < first]
    headings = [at for at in above if _may_be_header(layout, rows[at])]
    later = [rows[at] for at in rows if at > (first or 0)]
    if first is not None and _names_are_numbers(rows[first], later, is_titled=bool(headings)):
        return first, first + 1
    if not headings:
        return None, first or 0
    while not _follows_a_title(layout, headings[-1]) and any(
        _is_under(layout, rows[headings[-1]], rows[at]) for at in headings[:-1]
    ):
        headings.pop()
    header_at = headings[-1]
    below = [at for at in above if at > header_at]
    units = [*takewhile(lambda at: _is_units(layout, rows[at]), below)]
    if below and not units and layout.is_all_names(rows[below[0]]):
        first_row, second_row = (shown(", ".join(rows[at])) for at in (header_at, below[0]))
        raise FileError(
            f"{second_row} may be the header under a title, {first_row}, or a row with words in "
            "place of its numbers: remove the one of them that is not the header"
        )
    return header_at, max(units, default=header_at) + 1


def names_the_label(layout: Layout, row: Row) -> bool:
    """Tell whether `row` has a name above the last column, where a row of units seldom has one."""
    last = row[layout.last].strip() if len(row) >= layout.width else ""
    return last[:1].isalpha() and not describes_column(last)


def _follows_a_title(layout: Layout, at: int) -> bool:
    """Units and records follow their header at once, but a title is often set apart."""
    is_apart = at - 1 not in layout.rows and at + 1 in layout.rows
    return (
        is_apart
        and layout.is_all_names(layout.rows[at])
        and names_the_label(layout, layout.rows[at])
    )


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


def _names_are_numbers(row: Row, below: list[Row], *, is_titled: bool) -> bool:
    """Tell a header such as 400,410,420,class from data: its last word is never seen again.

    Under a row of words, that may be a first record with a rare class, so it takes more.
    """
    if row == [str(number) for number in range(len(row))]:
        return not is_titled or len(row) > 4
    if is_titled and row[-1].strip().casefold() not in LABEL_NAMES:
        return False
    last_cells = {cells[-1] for cells in below}
    is_word = bool(row[-1].strip()) and not looks_numeric(row[-1])
    return is_word and row[-1] not in last_cells and 2 * len(last_cells) <= len(below)


def _names_in(row: Row) -> set[str]:
    return {cell.strip() for cell in row if not looks_numeric(cell)} - {""}


def _words_in(row: Row) -> set[str]:
    return {cell for cell in row if kind_of(cell) == WORD}
