"""Lines with a long run of plain numbers are read many at a time, and the rest one by one."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK_LINES = 32  # Few enough to stay in the CPU's cache. One odd line spoils them all.
CHUNK_BLOCKS = 16  # Enough that a call for each column costs little.

# A row of numbers for each line, and the columns before and after those.
Block = tuple[NDArray[np.float64], Sequence[Sequence[Any]]]


class Bulk:
    """Shares a file's lines with the reader of single rows, which iterates over it."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.lines_taken = 0
        self._lines = lines
        self._refused: deque[str] = deque()

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            yield line
            while self._refused:
                yield self._refused.popleft()

    def numbered(self) -> Iterator[tuple[int, str]]:
        return ((self.lines_taken + count, line) for count, line in enumerate(self, start=1))

    def chunks(
        self, span: range, read: Callable[[list[str]], Block]
    ) -> Iterator[list[Sequence[Any]]]:
        """Yield the next lines as columns, until `read` raises ValueError for a block of them."""
        while columns := _columns(list(islice(self._blocks(read), CHUNK_BLOCKS)), span):
            yield columns

    def _blocks(self, read: Callable[[list[str]], Block]) -> Iterator[Block]:
        while not self._refused and (lines := list(islice(self._lines, BLOCK_LINES))):
            try:
                block = read(lines)
            except ValueError:
                self._refused += lines
                return
            self.lines_taken += len(lines)
            yield block


def _columns(blocks: list[Block], span: range) -> list[Sequence[Any]]:
    if not blocks:
        return []
    runs, others = zip(*blocks, strict=True)
    columns: list[Any] = [list(chain(*parts)) for parts in zip(*others, strict=True)]
    columns[span.start : span.start] = np.concatenate(runs).T
    return columns
