"""Finds the prediction that a label belongs to, given only the row's values."""

import math
import struct
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from redpso.model.schema import getter, interpret

KEPT = 25_000  # Predictions; there are up to twice as many.
_LOOK_BACK = 256  # For rows that were passed over, so that one stray label soon does no harm.
_LOOK_AHEAD = 500  # A label from further on is taken to be out of order.
_LABELLED = -1  # In the place of a key.
_PACE = 0.02
_NEARLY_ALWAYS = 0.9


class Predicted:
    """The keys and tickets of the latest predictions, in order.

    Rows may repeat. Labels are then taken to keep the order of the predictions, unless they have
    shown that they skip rows and each follow their own at once.
    """

    def __init__(self) -> None:
        self.keys: list[int] = []
        self._tickets: list[bytes] = []
        self._newest: dict[int, int] = {}  # The last place of each key.
        self._next = 0  # The place after the one that was last labelled.
        self._in_turn = self._at_once = 1.0  # The shares of recent labels that came so.

    def add(self, key: int, ticket: bytes) -> None:
        self._newest[key] = len(self.keys)
        self.keys.append(key)
        self._tickets.append(ticket)
        if len(self.keys) > 2 * KEPT:
            self._forget(KEPT)

    def extend(self, keys: list[int], tickets: list[bytes]) -> None:
        if len(self.keys) > 2 * KEPT:
            self._forget(len(self.keys) - KEPT)
        self._newest.update(zip(keys, range(len(self.keys), 2**62), strict=False))
        self.keys += keys
        self._tickets += tickets

    def ticket_for(self, key: int) -> bytes | None:
        if (newest := self._newest.get(key)) is None:
            return None
        at, keys, start = newest, self.keys, max(0, self._next - _LOOK_BACK)
        if self._next < newest and keys[self._next] == key:
            at = self._next
        elif start < newest != self._next and len(self._newest) < len(keys):
            with suppress(ValueError):
                at = keys.index(key, start, min(newest, self._next + _LOOK_AHEAD))
        keys[at] = _LABELLED
        self._in_turn += _PACE * ((at == self._next) - self._in_turn)
        self._at_once += _PACE * ((newest + 1 == len(keys)) - self._at_once)
        if not start <= at < self._next:
            self._next = at + 1
        is_prompt = self._at_once > self._in_turn and self._at_once > _NEARLY_ALWAYS
        return self._tickets[newest if is_prompt else at]

    def tickets_for(self, keys: list[int]) -> dict[int, bytes]:
        """Return the tickets that are found, by their place in `keys`."""
        start, stop = self._next, self._next + len(keys)
        if self.keys[start:stop] == keys:
            self._next, self.keys[start:stop] = stop, [_LABELLED] * len(keys)
            return dict(enumerate(self._tickets[start:stop]))
        return {at: ticket for at, key in enumerate(keys) if (ticket := self.ticket_for(key))}

    def _forget(self, count: int) -> None:
        del self.keys[:count], self._tickets[:count]
        self._newest = dict(zip(self.keys, range(len(self.keys)), strict=True))
        self._next = max(0, self._next - count)


def key_reader(row: Mapping[str, Any]) -> Callable[[Any], Collection[Any]]:
    """Return what gives `key_of` the values of rows like this one."""
    in_order = getter(sorted(row))
    return partial(_with_numbered_text, in_order) if str in map(type, row.values()) else in_order


def _with_numbered_text(in_order: Callable[[Any], Collection[Any]], row: Any) -> list[Any]:
    return [_as_number(value) if type(value) is str else value for value in in_order(row)]


def key_of(values: Collection[Any]) -> int:
    """Return the key of a row's values in the order of their names. It outlasts a pickle."""
    try:
        return crc32(struct.pack(f"{len(values)}d", *values))
    except struct.error:
        numbers = [value if type(value) is float else _as_number(value) for value in values]
        return crc32(struct.pack(f"{len(values)}d", *numbers))


def keys_of(columns: Mapping[str, NDArray[Any]], rows: int) -> list[int]:
    """Return what `key_of` would for each row."""
    if not columns:
        return [key_of(())] * rows
    numbers = [
        list(map(_as_number, values)) if values.dtype.hasobject else values
        for values in map(columns.__getitem__, sorted(columns))
    ]
    table = np.array(numbers, np.float64).T.copy()
    return list(map(crc32, table.view(f"V{8 * len(columns)}").ravel().tolist()))


@lru_cache(maxsize=1_024)
def _as_number(raw: Any) -> float:
    value = interpret(raw)
    if isinstance(value, str):
        return crc32(value.encode(errors="replace"))
    return math.nan if value is None else value
