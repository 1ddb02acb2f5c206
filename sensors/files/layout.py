"""What a record of a delimited file is like, and so which rows are something else."""

import re
from collections import Counter

from redpso.sensors.files.dates import looks_like_time
from redpso.sensors.files.labels import is_failure
from redpso.sensors.files.numbers import looks_numeric
from redpso.sensors.files.units import split_suffix
from redpso.sensors.values import parse_value

BODY_ROWS = 20
TIME, WORD, GAP = "a time", "a word", "a gap"
_PLAIN_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?")

Row = list[str]


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def kind_of(cell: str) -> str:
    """Return TIME, WORD or GAP; or for a number, the letters that are joined to it, if any."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return ""
    number, suffix = split_suffix(cell)
    if looks_numeric(number):
        return suffix
    if looks_like_time(cell):
        return TIME
    is_gap = not isinstance(parse_value(cell), str) or is_failure(cell.strip())
    return GAP if is_gap else WORD


class Layout:
    """The kind of each column, as rows from the middle of `sample` show it."""

    def __init__(self, sample: list[Row], width: int) -> None:
        self.width = width
        self.rows = {  # Those that are about as wide as the table, by their place in `sample`.
            at: row for at, row in enumerate(sample) if len(row) >= width - 1 and not is_blank(row)
        }
        middle = [*self.rows.values()][len(self.rows) // 2 :][:BODY_ROWS]
        self.body = [row for row in middle if len(row) == width] or [[""] * width]
        columns = list(zip(*self.body, strict=True))
        self.kinds = [Counter(map(kind_of, cells)).most_common(1)[0][0] for cells in columns]
        self.numeric = [at for at, kind in enumerate(self.kinds) if kind not in (TIME, WORD, GAP)]
        self.last = max((at for at in range(width) if any(columns[at])), default=0)
        self._firsts = Counter(row[0] for row in self.rows.values())
        self._opens_with_ids = 2 * len(set(columns[0])) > len(self.body)

    def has_a_number(self, row: Row) -> bool:
        return any(kind_of(row[at]) == self.kinds[at] for at in self.numeric)

    def has_a_time(self, row: Row) -> bool:
        pairs = zip(self.kinds, row, strict=False)
        return any(kind == TIME and looks_like_time(cell) for kind, cell in pairs)

    def has_a_caption(self, row: Row) -> bool:
        """Tell whether `row` opens with words such as `Limits` or `Page 1`, as no record does."""
        if kind_of(row[0]) != WORD:
            return False
        is_an_id = self._opens_with_ids and any(map(str.isdigit, row[0]))
        return self.kinds[0] != WORD or not (is_an_id or self._firsts[row[0]] > 1)

    def is_a_remark(self, row: Row) -> bool:
        """Tell whether `row` is a line of text that a spreadsheet padded, or of bare totals."""
        if self.kinds[0] == TIME:
            return kind_of(row[0]) == WORD or not (row[0] + row[self.last]).strip()
        is_odd = row[0].endswith(":") or is_blank(row[1:]) or not self.has_a_number(row)
        return is_odd and self.has_a_caption(row)

    def is_all_names(self, row: Row) -> bool:
        """Tell whether `row` has a word of its own wherever a record has a number or a class."""
        if not self.numeric or len(row) < self.width or self.has_a_time(row):
            return False
        cells = [row[at] for at in {*self.numeric, self.last}]
        return all(kind_of(cell) == WORD for cell in cells) and len({*cells}) == len(cells)
