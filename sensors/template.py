"""Most devices send the same keys every time. Once those are known, msgspec does the reading."""

import struct
from collections.abc import Container
from itertools import starmap
from operator import attrgetter
from typing import Annotated, Any

from msgspec import Meta, Struct, defstruct, json

from redpso.sensors.packing import filled
from redpso.sensors.times import EARLIEST
from redpso.sensors.values import LARGEST, canonical, canonical_ids

_NUMBER = Annotated[float, Meta(gt=-LARGEST, lt=LARGEST)] | bool | None
_NO_EPOCH = Annotated[float, Meta(gt=-LARGEST, lt=EARLIEST)] | bool | None
_KEYS_MAX = 20_000  # In all of an input's templates.
_KEYS_PER_TEMPLATE = 20  # What one costs in memory, beyond its keys.


class Match(Struct, gc=False):
    id: str | None
    stamp: object  # The time as it was sent.
    doubles: bytes


class Matches(Struct, gc=False):
    """The objects of an array, by column."""

    ids: list[str] | None
    stamps: list[Any]
    doubles: list[bytes]


class Template:
    """Reads JSON objects with just these keys. All but the id and time are numbers or bools."""

    def __init__(
        self,
        keys: tuple[str, ...],
        id_key: str | None,
        time_key: str | None,
        timelike: frozenset[str],
    ) -> None:
        """A number under a `timelike` key fits only if it is too small for an epoch."""
        roles = {id_key: "id", time_key: "time"}
        types = dict.fromkeys(timelike, _NO_EPOCH) | dict.fromkeys(roles, str | int | float)
        attributes = {key: roles.get(key, f"n{at}") for at, key in enumerate(keys)}
        kind: Any = defstruct(
            "Usual",
            # msgspec is quickest if the fields are in the order in which they come.
            [(attributes[key], types.get(key, _NUMBER)) for key in keys],
            namespace={"time": None} if time_key is None else {},
            rename={attribute: key for key, attribute in attributes.items()},
            forbid_unknown_fields=True,
            gc=False,
        )
        self._decode = json.Decoder(kind | Annotated[list[kind], Meta(min_length=1)]).decode
        self._has_id = id_key is not None
        self.names = tuple(sorted(key for key in keys if key not in roles))
        numbers: Any = attrgetter(*map(attributes.__getitem__, self.names))
        self._numbers = numbers if len(self.names) > 1 else lambda item: [numbers(item)]
        self._pack = struct.Struct(f"{len(self.names)}d").pack

    def read(self, payload: bytes) -> Match | Matches | None:
        """Return None unless all of the objects fit."""
        try:
            body = self._decode(payload)
            if type(body) is not list:
                reading_id = canonical(body.id) if self._has_id else None
                return Match(reading_id, body.time, self._doubles(body))
            ids = canonical_ids([item.id for item in body]) if self._has_id else None
        except ValueError:
            return None
        try:
            doubles = list(starmap(self._pack, map(self._numbers, body)))
        except struct.error:
            doubles = list(map(self._doubles, body))
        return Matches(ids, [item.time for item in body], doubles)

    def _doubles(self, item: Any) -> bytes:
        try:
            return self._pack(*self._numbers(item))
        except struct.error:
            return self._pack(*filled(self._numbers(item)))


class Templates:
    """Making one takes as long as reading a hundred objects, so a full store takes no more."""

    def __init__(self, id_key: str | None) -> None:
        self._id_key = id_key
        self._known: dict[object, Template | None] = {}
        self._room = _KEYS_MAX

    def get(
        self, keys: tuple[str, ...], fields: Container[str], timelike: set[str]
    ) -> Template | None:
        """Return one for objects with these `keys`, which are `fields` but for an id and a time."""
        times = [key for key in keys if key not in fields and key != self._id_key]
        if len(times) > 1:
            return None
        id_key, time_key = self._id_key if self._id_key in keys else None, next(iter(times), None)
        shape = keys, id_key, time_key, frozenset(timelike.intersection(keys))
        if shape not in self._known and self._room > 0:
            self._room -= len(keys) + _KEYS_PER_TEMPLATE
            try:
                self._known[shape] = Template(*shape)
            except ValueError:  # msgspec takes no key that JSON must escape.
                self._known[shape] = None
        return self._known.get(shape)
