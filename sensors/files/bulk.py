"""In a wide delimited file, a line's long run of plain numbers is read in one call, as JSON."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import json

from redpso.sensors.packing import filled

BULK_CELLS = 100_000

_decode = json.Decoder(list[float]).decode
_decode_gaps = json.Decoder(list[float | None]).decode


class Bulk:
    """Shares a file's lines with the csv reader, which iterates over it."""

    def __init__(self, lines: Iterator[str], separator: str, width: int) -> None:
        self.lines_taken = 0
        self._lines, self._separator, self._width = lines, separator, width
        self._refused: list[str] = []

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            yield line
            while self._refused:
                yield self._refused.pop()

    def take(
        self, span: range, decimal_mark: str | None, opens_record: Callable[[str], bool]
    ) -> list[Sequence[Any]]:
        """Return the next lines as columns, for as long as they have plain numbers in `span`."""
        separator, after = self._separator, self._width - span.stop
        pack = struct.Struct(f"{len(span)}d").pack
        numbers, texts = bytearray(), []
        for line in () if self._refused else self._lines:
            *head, rest = line.rstrip("\n").split(separator, span.start)
            middle, *tail = rest.rsplit(separator, after)
            cells = [cell.lstrip(" ") for cell in head + tail]
            try:
                if '"' in line or len(tail) < after or not opens_record(head[0]):
                    raise ValueError("the line needs a closer look")
                numbers += pack(*_numbers(middle, separator, decimal_mark))
            except (ValueError, IndexError, struct.error):
                self._refused.append(line)
                break
            texts.append(cells)
            if len(texts) * self._width >= BULK_CELLS:
                break
        self.lines_taken += len(texts)
        columns: list[Any] = list(zip(*texts, strict=True))
        if texts:
            columns[span.start : span.start] = np.frombuffer(numbers).reshape(len(texts), -1).T
        return columns


def _numbers(text: str, separator: str, decimal_mark: str | None) -> list[Any]:
    stranger = "." if decimal_mark == "," else ","  # It may group thousands.
    if stranger != separator and stranger in text:
        raise ValueError("a number has another mark")
    if separator != ",":
        text = text.replace(",", ".").replace(separator, ",")
    try:
        return _decode(f"[{text}]")
    except ValueError:  # Perhaps for its empty cells.
        text = f",{text},".replace(",,", ",null,").replace(",,", ",null,")
        return filled(_decode_gaps(f"[{text[1:-1]}]"))
