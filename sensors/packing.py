"""Fields that are all numbers are packed once, and then cost little however many they are."""

import struct
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter

from redpso.sensors.records import Fields, Packed


def packed(fields: Fields | Packed) -> Fields | Packed:
    """Return `fields` packed, or as they are if one is a category or missing."""
    if isinstance(fields, tuple) or not fields:
        return fields
    try:
        return _packer(tuple(fields))(fields)
    except struct.error:
        return fields


def unpacked(fields: Fields | Packed) -> Fields:
    if isinstance(fields, tuple):
        names, doubles = fields
        return dict(zip(names, memoryview(doubles).cast("d").tolist(), strict=True))
    return fields


@lru_cache(maxsize=128)
def _packer(keys: tuple[str, ...]) -> Callable[[Fields], Packed]:
    names, pack = tuple(sorted(keys)), struct.Struct(f"{len(keys)}d").pack
    values = itemgetter(*names) if len(names) > 1 else dict.values
    return lambda fields: (names, pack(*values(fields)))
