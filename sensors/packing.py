"""Fields without a category are packed once, and then cost little however many they are."""

import math
import struct
from array import array
from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import itemgetter
from typing import Any

from redpso.sensors.records import Alike, Fields, Packed

_double_at = struct.Struct("d").unpack_from


def packed(fields: Fields | Packed) -> Fields | Packed:
    """Return `fields` packed, or as they are if one is a category. NaN is missing."""
    if isinstance(fields, tuple) or not fields or str in map(type, fields.values()):
        return fields
    names, values, pack = _layout(tuple(fields))
    try:
        return names, pack(*values(fields))
    except struct.error:
        return names, pack(*filled(values(fields)))


def filled(numbers: Iterable[float | None]) -> list[float]:
    return [math.nan if number is None else number for number in numbers]


def unpacked(fields: Fields | Packed) -> Fields:
    if isinstance(fields, tuple):
        pairs = zip(fields[0], memoryview(fields[1]).cast("d").tolist(), strict=True)
        return {name: number if number == number else None for name, number in pairs}
    return fields


def columns_of(alike: Alike, names: Iterable[str]) -> dict[str, list[float]]:
    cells, width = array("d", b"".join(alike.doubles)), len(alike.names)
    return {name: cells[alike.names.index(name) :: width].tolist() for name in names}


def has_value(fields: Fields | Packed, name: str) -> bool:
    if isinstance(fields, dict):
        return fields.get(name) is not None
    names, doubles = fields
    return name in names and not math.isnan(_double_at(doubles, 8 * names.index(name))[0])


@lru_cache(maxsize=128)
def _layout(
    keys: tuple[str, ...],
) -> tuple[tuple[str, ...], Callable[..., Any], Callable[..., bytes]]:
    names = tuple(sorted(keys))
    values = itemgetter(*names) if len(names) > 1 else dict.values
    return names, values, struct.Struct(f"{len(keys)}d").pack
