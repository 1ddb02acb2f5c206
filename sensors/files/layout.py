"""What the first rows of a delimited file show: where its header is, and what a record is like."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from redpso.sensors.files.dates import looks_like_time
from redpso.sensors.files.labels import is_failure
from redpso.sensors.files.numbers import looks_numeric
from redpso.sensors.files.roles import is_time_name, words_of
from redpso.sensors.files.units import describes_column, split_suffix
from redpso.sensors.values import parse_value

TOP_ROWS = 50  # The most that may be above the data.
BODY_ROWS = 20
_TIME, _WORD, _GAP = "a time", "a word", "a gap"  # Any other kind is a number's suffix, if any.

Row = list[str]


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def _kind(cell: str) -> str:
    number, suffix = split_suffix(cell)
    if looks_numeric(number):
        return suffix
    if looks_like_time(cell):
        return _TIME
    is_gap = not isinstance(parse_value(cell), str) or is_failure(cell.strip())
    return _GAP if is_gap else _WORD


def _words_in(row: Row) -> set[str]:
    return {cell for cell in row if _kind(cell) == _WORD}


def _names_in(row: Row) -> set[str]:
    return {cell.strip() for cell in row if not looks_numeric(cell)} - {""}


class Layout:
    """Rows from the middle of `sample` show the kind of each column, and so what is no record."""

    def __init__(self, sample: list[Row], width: int) -> None:
        self.width = width
        self._sample = sample
        self._full = [
            at for at, row in enumerate(sample) if len(row) >= width - 1 and not is_blank(row)
        ]
        middle = (sample[at] for at in self._full[len(self._full) // 2 :][:BODY_ROWS])
        self._body = [row for row in middle if len(row) == width] or [[""] * width]
        columns = list(zip(*self._body, strict=True))
        self._kinds = [Counter(map(_kind, cells)).most_common(1)[0][0] for cells in columns]
        self._numeric = [
            at for at, kind in enumerate(self._kinds) if kind not in (_TIME, _WORD, _GAP)
        ]
        self._last = max((at for at in range(width) if any(columns[at])), default=0)
        self._firsts = Counter(sample[at][0] for at in self._full)
        self.header_at, self.data_at = self._find_header()
        self._classes: set[str] = set()
        for row in sample[self.data_at :]:
            if len(row) == width and not self.has_a_class(row) and self._has_a_number(row):
                self._classes.add(row[self._last])
        self._classes = {cell for cell in self._classes if cell.strip()}
        records = (row for row in sample[self.data_at :] if self.has_a_class(row))
        firsts = Counter(row[0] for row in records if row[0][:1].isalpha())
        self.usual_firsts = {cell for cell, count in firsts.items() if count > 1}

    def has_a_class(self, row: Row) -> bool:
        """Tell whether `row` ends as one of the first records did."""
        return len(row) >= self.width and row[self._last] in self._classes

    def has_a_caption(self, row: Row) -> bool:
        """Tell whether `row` opens with words such as `Limits` or `Page 1`, as no record does."""
        if _kind(row[0]) != _WORD:
            return False
        if self._kinds[0] != _WORD:
            return True
        usual = {each[0] for each in self._body}
        is_an_id = 2 * len(usual) > len(self._body) and any(map(str.isdigit, row[0]))
        return not is_an_id and self._firsts[row[0]] <= 1

    def is_a_remark(self, row: Row) -> bool:
        """Tell whether `row` is a line of text that a spreadsheet padded, or of bare totals."""
        if self._kinds[0] == _TIME:
            return _kind(row[0]) == _WORD or not (row[0] + row[self._last]).strip()
        is_odd = row[0].endswith(":") or is_blank(row[1:])
        return (is_odd or not self._has_a_number(row)) and self.has_a_caption(row)

    def is_all_names(self, row: Row) -> bool:
        """Tell whether `row` has a word of its own wherever a record has a number or a time."""
        if not self._numeric or len(row) < self.width or self._has_a_time(row):
            return False
        cells = [row[at] for at in {*self._numeric, self._last}]
        return all(_kind(cell) == _WORD for cell in cells) and len({*cells}) == len(cells)

    def _has_a_number(self, row: Row) -> bool:
        return any(_kind(row[at]) == self._kinds[at] for at in self._numeric)

    def _has_a_time(self, row: Row) -> bool:
        pairs = zip(self._kinds, row, strict=False)
        return any(kind == _TIME and looks_like_time(cell) for kind, cell in pairs)

    def _is_numeric(self, row: Row) -> bool:
        fits = (_kind(row[at]) in ("", self._kinds[at]) for at in self._numeric)
        return len(row) >= self.width and 2 * sum(fits) > len(self._numeric)

    def _repeats_a_text(self, row: Row) -> bool:
        """Tell whether a word of `row` is also in the later records, as a category is."""
        later = (self._sample[at] for at in self._full[len(self._full) // 4 :])
        others = [each for each in later if len(each) == self.width and each != row]
        texts = (at for at, cell in enumerate(row[: self.width]) if _kind(cell) == _WORD)
        return any(row[at] == each[at] for at in texts for each in others)

    def _find_header(self) -> tuple[int | None, int]:
        """Return where the header is, if there is one, and where the data start."""
        sample, first = self._sample, self._first_record()
        above = [at for at in self._full if at < first][:TOP_ROWS]
        headings = [at for at in above if self._may_be_header(sample[at])]
        if not headings:
            below = [sample[at] for at in self._full if at > first]
            if first < len(sample) and _names_are_numbers(sample[first], below):
                return first, first + 1
            return None, first if first < len(sample) else 0
        # Titles are above the header and units below it, so it is the last that holds no units.
        while any(self._is_under(sample[headings[-1]], sample[at]) for at in headings[:-1]):
            headings.pop()
        header_at = headings[-1]
        below = (at for at in above if at > header_at)
        units = takewhile(lambda at: self._is_no_record(sample[at]), below)
        return header_at, max(units, default=header_at) + 1

    def _first_record(self) -> int:
        sample, top = self._sample, self._full[:TOP_ROWS]
        if not self._numeric:
            best = max(top, key=lambda at: len(_names_in(sample[at][: self.width])), default=0)
            repeats = (at for at in top if at > best and self._repeats_a_text(sample[at]))
            return next(repeats, best + 1) if len(top) > BODY_ROWS else best + 1
        first = None
        for count, at in enumerate(self._full):
            if self._is_numeric(sample[at]):
                first = at if first is None else first
                if count > TOP_ROWS or not self.has_a_caption(sample[at]):
                    break
            elif self.is_all_names(sample[at]) and sample[at] not in sample[:at]:
                first = None  # The numbers so far were details of the export, such as `Limits,80`.
        return len(sample) if first is None else first

    def _may_be_header(self, row: Row) -> bool:
        is_detail = row[0].endswith(":") and not all(name[-1] == ":" for name in _names_in(row))
        if is_detail or self._has_a_time(row):
            return False
        return 2 * len(_names_in(row)) >= self.width - 1

    def _is_under(self, row: Row, above: Row) -> bool:
        """Tell whether `row` says more about the columns that `above` names."""
        if not is_blank(above[self.width :]) or len(_words_in(above)) < len(_words_in(row)):
            return False
        if self._kinds[0] == _TIME and is_time_name(words_of(above[0])):
            return True
        cells = [cell.strip() for cell in row if cell.strip()]
        names_last = len(row) < self.width or _kind(row[self._last]) == _WORD
        is_units = 2 * sum(map(describes_column, cells)) > len(cells)
        return is_units or not names_last or self._repeats_a_text(row)

    def _is_no_record(self, row: Row) -> bool:
        """A row of units has no time or class, but a word where the records have a number."""
        if len(row) < self.width or self._has_a_time(row):
            return False
        cells = [row[at].strip() for at in self._numeric]
        has_class = row[self._last] in [each[self._last] for each in self._body]
        return any(cells) and not has_class and not any(map(looks_numeric, cells))


def _names_are_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Tell a header such as 400,410,420,class from data: its last word is never seen again."""
    if row == [str(number) for number in range(len(row))]:
        return True
    last_cells = {cells[-1] for cells in below}
    is_word = bool(row[-1].strip()) and not looks_numeric(row[-1])
    return is_word and row[-1] not in last_cells and 2 * len(last_cells) <= len(below)
