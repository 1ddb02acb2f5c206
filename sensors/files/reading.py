"""Opens a file, and tells its format from its first lines."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from redpso.sensors.files.arff import read_arff
from redpso.sensors.files.assembly import Assembly
from redpso.sensors.files.delimited import read_delimited
from redpso.sensors.files.json_lines import COMMENT_MARKS, read_json_lines
from redpso.sensors.files.sheet import FileError, Sheet
from redpso.sensors.files.table import Choices, Table

LINE_MAX = 4_000_000  # Characters.


def read_table(path: Path, choices: Choices | None = None) -> Table:
    """Read CSV, TSV, JSON Lines or ARFF, plain or gzipped; raise FileError if that cannot be."""
    choices = choices or Choices()
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    notes: list[str] = []
    try:
        with opener(path, "rt", encoding=choices.encoding) as file:
            return Assembly(_sheet(_lines(file), notes), choices, notes).table()
    except UnicodeError:
        cause = "it is not UTF-8 text: save it as CSV UTF-8, or name its --encoding, such as cp1252"
    except OSError as error:
        cause = error.strerror or str(error)
    except (FileError, EOFError, zlib.error) as error:
        cause = str(error)
    raise FileError(f"cannot read {path}: {cause}")


def _lines(file: Any) -> Iterator[str]:
    while line := file.readline(LINE_MAX):
        if len(line) == LINE_MAX:
            raise FileError(f"a line is longer than {LINE_MAX:,} characters")
        yield line


def _sheet(lines: Iterator[str], notes: list[str]) -> Sheet:
    head = list(islice(lines, 200))
    starts = [line.lstrip()[:10].lower() for line in head if line.strip()]
    if not starts:
        raise FileError("it is empty")
    first = next((start for start in starts if not start.startswith(COMMENT_MARKS)), "")
    if first.startswith("[{") or first.strip() == "[":
        raise FileError("it is one JSON array: save it as JSON Lines, one object a line")
    if first.startswith("{"):
        return read_json_lines(chain(head, lines))
    if next((start for start in starts if start[0] != "%"), "@rel").startswith(("@rel", "@att")):
        return read_arff(chain(head, lines))
    return read_delimited(chain(head, lines), notes)
