"""The records of a delimited file, without its footers and the headers of joined exports."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any
lazy from _csv import Reader

from redpso.sensors.files.bulk import Block, Bulk
from redpso.sensors.files.layout import Layout, Row, is_blank
from redpso.sensors.files.runs import RunReader
from redpso.sensors.files.sheet import FileError, shown

HELD_MAX = 50  # The most rows in a footer and the title that follows it.
_COMMENT_MARKS = ("# ", "```")
_WHOLE_CELL = re.compile(r'[^"]*|"[^"]*"')
_SUMMARY = re.compile(
    r"(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|average|avg|mean|mittelwert|median|count"
    r"|(?:min|max)(?:imum)?|std?\.? ?(?:dev)?)\W*",
    re.IGNORECASE,
)


class Body:
    """Holds a doubtful row back: it is a record if one follows, and otherwise a footer or title."""

    def __init__(
        self, layout: Layout, headings: list[Row], first: list[Row], notes: list[str]
    ) -> None:
        """`headings` are the header, if there is one, and its units; `first` are the rows below."""
        self._layout, self._notes = layout, notes
        self._headings = [_folded(row) for row in headings]
        self._names = {name for row in self._headings for name in row}
        self._held: list[tuple[int, Row]] = []
        self._classes: set[str] = set()  # What the first records end in.
        for row in first:
            is_new = len(row) == layout.width and not self._has_a_class(row) and row[layout.last]
            if is_new and layout.has_a_number(row) and not layout.has_a_caption(row):
                self._classes.add(row[layout.last])
        firsts = Counter(row[0] for row in first if self._has_a_class(row) and row[0][:1].isalpha())
        self._categories = {cell for cell, count in firsts.items() if count > 1}

    def records(self, reader: Reader, bulk: Bulk, lines_above: int) -> Iterator[Row]:
        width, held, read = self._layout.width, self._held, 0
        try:
            for row in reader:
                read = reader.line_num
                line = lines_above + bulk.lines_taken + read
                is_plain = len(row) == width and self._opens_record(row[0])
                if is_plain or self._is_record(row, line):
                    if held:
                        yield from self._release()
                    yield row if is_plain else self._fitted(row, line)
        except csv.Error as error:
            line = lines_above + bulk.lines_taken + read
            raise FileError(
                f"a quote is left open or misplaced after line {line}: {error}"
            ) from None
        self._leave_out()

    def in_bulk(
        self, bulk: Bulk, separator: str, span: range, decimal_mark: str | None
    ) -> Iterator[list[Sequence[Any]]]:
        width, last = self._layout.width, self._layout.last
        runs = RunReader(separator, width, span, decimal_mark)

        def read(lines: list[str]) -> Block:
            if max(map(len, lines)) > csv.field_size_limit():
                raise ValueError("the csv reader may refuse a cell")
            bare = [line.rstrip("\n") for line in lines]
            numbers, others = runs.read(bare)
            others = list(map(_unquoted, others))
            labels = others[last - width] if last >= span.stop else repeat("")
            if not all(map(self._is_surely_record, others[0], labels, strict=False)):
                raise ValueError("a line needs a closer look")
            return numbers, others

        if not self._held:
            yield from bulk.chunks(span, read)

    def _opens_record(self, cell: str) -> bool:
        """Most records open with a number, a time or a category, and need no closer look."""
        return ("-" <= cell < ":" or cell in self._categories) and cell not in self._names

    def _is_surely_record(self, first: str, label: str) -> bool:
        """Judge a row of full width by two cells, for when the others are not at hand."""
        return self._opens_record(first) or (
            label in self._classes
            and not (first.startswith(_COMMENT_MARKS) or _SUMMARY.fullmatch(first))
        )

    def _is_record(self, row: Row, line: int) -> bool:
        layout = self._layout
        if not row or row[0].startswith(_COMMENT_MARKS):
            return False
        is_summary = _SUMMARY.fullmatch(row[0]) is not None and layout.has_a_caption(row)
        if not is_summary and self._has_a_class(row):
            return True
        if is_blank(row) or self._is_heading(row, line):
            return False
        is_odd = is_summary or len(row) < layout.width or layout.is_a_remark(row)
        if (is_odd or self._is_other_header(row)) and len(self._held) < HELD_MAX:
            self._held.append((line, row))
            return False
        return True

    def _has_a_class(self, row: Row) -> bool:
        return len(row) >= self._layout.width and row[self._layout.last] in self._classes

    def _is_heading(self, row: Row, line: int) -> bool:
        if _fold(row[-1]) not in self._names and row[-1].strip():
            return False
        folded = _folded(row)
        if folded in self._headings:
            self._leave_out()
            return True
        if self._headings and sorted(folded) == sorted(self._headings[0]):
            raise FileError(
                f"line {line} repeats the header with its columns in another order: "
                "put them in one order, or split the file there"
            )
        return False

    def _is_other_header(self, row: Row) -> bool:
        return self._layout.width > 2 and self._layout.is_all_names(row)  # Two words are no sign.

    def _release(self) -> Iterator[Row]:
        for line, row in self._held:
            if self._is_other_header(row):
                raise FileError(
                    f"line {line} looks like a header with other names, {shown(', '.join(row))}: "
                    "remove it, or split the file there"
                )
            yield self._fitted(row, line)
        self._held.clear()

    def _leave_out(self) -> None:
        short = [(line, row) for line, row in self._held if 1 < len(row) < self._layout.width]
        cut_off = [(line, row) for line, row in short if not self._layout.has_a_caption(row)]
        if len(cut_off) > 1:
            raise self._misfit(*cut_off[0])
        if self._held:
            (first, row), last = self._held[0], self._held[-1][0]
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            self._notes.append(f"Left out {lines}, a footer or a cut-off row: {shown(row[0])}.")
        self._held.clear()

    def _fitted(self, row: Row, line: int) -> Row:
        width = self._layout.width
        if len(row) != width and (len(row) < width or not is_blank(row[width:])):
            raise self._misfit(line, row)
        return row[:width]

    def _misfit(self, line: int, row: Row) -> FileError:
        width = self._layout.width
        return FileError(f"line {line} has {len(row)} cells, but the table has {width} columns")


def _unquoted(cells: Sequence[str]) -> Sequence[str]:
    """Return what the csv reader makes of texts between two separators, if that is certain."""
    joined = "".join(cells)
    if " " in joined:
        cells = [cell.lstrip(" ") for cell in cells]
    if '"' not in joined:
        return cells
    if not all(map(_WHOLE_CELL.fullmatch, cells)):
        raise ValueError("quotes may hold a separator")
    return [cell.strip('"') for cell in cells]


def _fold(cell: str) -> str:
    return cell.strip('\ufeff"# \t').casefold()  # A joined file keeps its byte-order mark.


def _folded(row: Row) -> Row:
    return [name for name in map(_fold, row) if name]
