"""What the sensors hand on. Times are seconds since the epoch."""

from collections.abc import Sequence
from itertools import repeat

from msgspec import Struct

Value = float | str | None  # A finite number, a category, or missing.
Fields = dict[str, Value]
Packed = tuple[tuple[str, ...], bytes]  # Sorted names, and a double for each. NaN is missing.


class Reading(Struct, array_like=True, omit_defaults=True, gc=False):
    """What one device said at one moment. It is journalled, so it stands on its own."""

    source: str
    id: str | None
    time: float | None  # None: the time of arrival stands in.
    fields: Fields | Packed
    label: str | None = None  # Set when it carried its own label.
    channel: str = ""  # Its topic without the source, where fields of topics could be confused.
    retained: bool = False  # The broker kept it, so it may have been seen before.
    gone: bool = False  # No row: the values held from `channel` and below it are void.


class Alike(Struct, array_like=True, gc=False):
    """The readings of an array, by column, if all have the same numbers. It is journalled."""

    source: str
    channel: str
    names: tuple[str, ...]
    ids: list[str] | None
    times: Sequence[float | None]
    doubles: list[bytes]

    def readings(self, first: int = 0) -> list[Reading]:
        ids = repeat(None) if self.ids is None else self.ids[first:]
        columns = zip(ids, self.times[first:], self.doubles[first:], strict=False)
        return [
            Reading(self.source, reading_id, time, (self.names, doubles), None, self.channel)
            for reading_id, time, doubles in columns
        ]


class Row(Struct, gc=False):
    """What the model sees."""

    source: str
    id: str | None
    time: float
    fields: Fields | Packed
    label: str | None = None  # Set when the reading carried its own label.


class IdLabel(Struct, gc=False):
    source: str
    id: str
    label: str


class RangeLabel(Struct, gc=False):
    source: str
    start: float  # Inclusive.
    end: float  # Exclusive.
    label: str


class Burst(Struct, gc=False):
    """Samples that were reduced to some fields of a reading."""

    reading: int  # Its place among the message's readings.
    name: str
    samples: Sequence[object]
    rate_hz: float | None


class Decoded(Struct, gc=False):
    """What one message became."""

    readings: list[Reading] = []
    alike: Alike | None = None  # In place of those, if that was asked for.
    labels: list[IdLabel | RangeLabel] = []
    is_array: bool = False  # Its rows are answered with one array.
    ignored: str | None = None  # Why it makes no row. It may still hold readings that are `gone`.
    rejected: list[str] = []  # Why it, or each bad item of an array, is unusable.
    bad_clocks: int = 0
    # The rest is only there to be shown.
    named_by_topic: bool = False  # A bare value.
    bursts: list[Burst] = []
    left_out: list[str] | None = None  # Names that are taken for bookkeeping or housekeeping.
    base_names: dict[str | None, str] | None = None  # What SenML sources put before their names.
