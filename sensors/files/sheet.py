"""What each file format hands on: names, and rows of cells that are not yet values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

COLUMNS_MAX = 10_000


class FileError(ValueError):
    """A file that cannot be read as a table. Its text is one line that names the cause."""


@dataclass
class Sheet:
    names: list[str]
    rows: Iterator[Sequence[Any]]
    decimal_mark: str | None = "."  # None: the file does not show what 1,234 means.
    grows: bool = False  # Names are added as rows are read, so that later rows are longer.
    # Given columns of plain numbers and the decimal mark, it yields chunks while lines fit.
    in_bulk: Callable[[range, str | None], Iterator[list[Sequence[Any]]]] | None = None
    span_min: int = 16  # With fewer such columns, single rows are as quick.


def shown(text: object) -> str:
    """Quote a file's text for a one-line message."""
    return repr(str(text)[:60])
