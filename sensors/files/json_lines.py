"""One JSON object a line. Nested names are joined with dots."""

import json
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from redpso.sensors.files.bulk import Block, Bulk
from redpso.sensors.files.sheet import COLUMNS_MAX, FileError, Sheet
from redpso.sensors.packing import filled

NESTING_MAX = 16
_TOO_DEEP = f"it is nested more than {NESTING_MAX} deep"
COMMENT_MARKS = ("#", "//", "```")


def read_json_lines(lines: Iterator[str]) -> Sheet:
    names: list[str] = []
    bulk = Bulk(lines)
    reader = lru_cache(maxsize=1)(_block_reader)

    def in_bulk(span: range, _decimal_mark: str | None) -> Iterator[list[Sequence[Any]]]:
        if read := reader(tuple(names), span):
            yield from bulk.chunks(span, read)

    return Sheet(names, _rows(bulk.numbered(), names), grows=True, in_bulk=in_bulk, span_min=1)


def _block_reader(names: tuple[str, ...], span: range) -> Callable[[list[str]], Block] | None:
    """Return a reader of flat objects that have no other keys, and numbers in `span`."""
    keys = {f"n{at}": name for at, name in enumerate(names)}
    number, other = (float | bool | None, np.nan), (str | int | float | bool | None, None)
    fields: Any = [(key, *(number if at in span else other)) for at, key in enumerate(keys)]
    try:
        kind = msgspec.defstruct("Row", fields, rename=keys, forbid_unknown_fields=True, gc=False)
    except ValueError:  # msgspec takes no key that JSON must escape.
        return None
    decode, pack = msgspec.json.Decoder(kind).decode, struct.Struct(f"{len(span)}d").pack

    def read(lines: list[str]) -> Block:
        runs, others = [], []
        for row in map(msgspec.structs.astuple, map(decode, lines)):
            run = row[span.start : span.stop]
            try:
                runs.append(pack(*run))
            except struct.error:
                runs.append(pack(*filled(run)))
            others.append(row[: span.start] + row[span.stop :])
        numbers = np.frombuffer(b"".join(runs)).reshape(len(lines), -1)
        return numbers, [*zip(*others, strict=True)]

    return read


def _rows(lines: Iterator[tuple[int, str]], names: list[str]) -> Iterator[list[Any]]:
    for number, line in lines:
        if not line.strip() or line.startswith(COMMENT_MARKS):
            continue
        try:
            record = _decoded(line)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            if not {dict, list}.isdisjoint(map(type, record.values())):
                record = dict(_flat(record, "", 0))
        except (ValueError, RecursionError) as error:
            cause = _TOO_DEEP if isinstance(error, RecursionError) else getattr(error, "msg", error)
            raise FileError(f"line {number} must be one JSON object: {cause}") from None
        if list(record) == names:
            yield list(record.values())
            continue
        known = set(names)
        names += [name for name in record if name not in known]
        if len(names) > COLUMNS_MAX:
            raise FileError(f"line {number} brings the columns to over {COLUMNS_MAX:,}")
        yield [record.get(name) for name in names]


def _decoded(line: str) -> Any:
    try:
        return msgspec.json.decode(line)
    except ValueError, RecursionError:
        return json.loads(line)  # It is slower, but takes the NaN that Python writes.


def _flat(nested: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > NESTING_MAX:
        raise ValueError(_TOO_DEEP)
    for key, value in nested.items() if isinstance(nested, dict) else enumerate(nested):
        if isinstance(value, dict | list):
            yield from _flat(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", value
