"""One JSON object a line. Nested names are joined with dots."""

import json
from collections.abc import Iterator
from typing import Any

from redpso.sensors.files.sheet import COLUMNS_MAX, FileError, Sheet

NESTING_MAX = 16
COMMENT_MARKS = ("#", "//", "```")


def read_json_lines(lines: Iterator[str]) -> Sheet:
    names: list[str] = []
    return Sheet(names, _rows(lines, names), grows=True)


def _rows(lines: Iterator[str], names: list[str]) -> Iterator[list[Any]]:
    for number, line in enumerate(lines, start=1):
        if not line.strip() or line.startswith(COMMENT_MARKS):
            continue
        try:
            record = json.loads(line)  # Unlike msgspec, it takes the NaN that Python writes.
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            if not {dict, list}.isdisjoint(map(type, record.values())):
                record = dict(_flat(record, "", 0))
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise FileError(f"line {number} must be one JSON object: {cause}") from None
        if list(record) == names:
            yield list(record.values())
            continue
        known = set(names)
        names += [name for name in record if name not in known]
        if len(names) > COLUMNS_MAX:
            raise FileError(f"line {number} brings the columns to over {COLUMNS_MAX:,}")
        yield [record.get(name) for name in names]


def _flat(nested: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > NESTING_MAX:
        raise ValueError(f"it is nested more than {NESTING_MAX} deep")
    for key, value in nested.items() if isinstance(nested, dict) else enumerate(nested):
        if isinstance(value, dict | list):
            yield from _flat(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", value
