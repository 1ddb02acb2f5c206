"""Weka's ARFF, dense or sparse. Values decide a column's kind, as they do in every format."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from redpso.sensors.files.bulk import Block, Bulk
from redpso.sensors.files.runs import RunReader
from redpso.sensors.files.sheet import FileError, Sheet, shown

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*" """.strip()
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|[,\t])\s*({_QUOTED}|[^,\t]*)")
_SPARSE_CELL = re.compile(rf"[{{,]\s*(\d+)\s+({_QUOTED}|[^,}}]*)")

Lines = Iterator[tuple[int, str]]


def read_arff(lines: Iterator[str]) -> Sheet:
    bulk = Bulk(map(str.strip, lines))
    content = ((number, line) for number, line in bulk.numbered() if line and line[0] != "%")
    names: list[str] = []
    zeros: list[str] = []  # What a sparse row leaves out.
    for number, line in content:
        if line.lower() == "@data":
            return Sheet(names, _rows(content, zeros), in_bulk=partial(_in_bulk, bulk, len(names)))
        if attribute := _ATTRIBUTE.fullmatch(line):
            name, kind = attribute.groups()
            names.append(_unquoted(name))
            zeros.append(_cells(kind.strip("{}"))[0] if kind.startswith("{") else "0")
        elif not line.lower().startswith("@relation"):
            raise FileError(f"line {number}: {shown(line)} is neither @attribute nor @data")
    raise FileError("it has no @data line")


def _rows(lines: Lines, zeros: list[str]) -> Iterator[list[str]]:
    for number, line in lines:
        row = _sparse(line, zeros, number) if line[0] == "{" else _cells(line.removesuffix(","))
        if len(row) != len(zeros):
            raise FileError(f"line {number} has {len(row)} values, not {len(zeros)}")
        yield row


def _in_bulk(
    bulk: Bulk, width: int, span: range, decimal_mark: str | None
) -> Iterator[list[Sequence[Any]]]:
    runs = RunReader(",", width, span, decimal_mark)

    def read(lines: list[str]) -> Block:
        if any(line.startswith(("%", "{")) or "\t" in line for line in lines):
            raise ValueError("a line is no plain row")
        bare = [line.removesuffix(",") for line in lines]
        numbers, others = runs.read(bare)
        return numbers, [list(map(_whole_cell, cells)) for cells in others]

    return bulk.chunks(span, read)


def _whole_cell(text: str) -> str:
    if "'" not in text and '"' not in text:
        return text
    if not re.fullmatch(_QUOTED, text.strip()):
        raise ValueError("its quotes may hold a comma")
    return _unquoted(text)


def _cells(line: str) -> list[str]:
    if "'" in line or '"' in line or "\t" in line:
        return [_unquoted(cell) for cell in _CELL.findall(line)]
    return line.split(",")


def _sparse(line: str, zeros: list[str], number: int) -> list[str]:
    row = zeros.copy()
    for index, cell in _SPARSE_CELL.findall(line):
        if int(index[:9]) >= len(row):
            raise FileError(f"line {number} names attribute {index[:9]}, which is not declared")
        row[int(index)] = _unquoted(cell)
    return row


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if re.fullmatch(_QUOTED, cell) else cell
