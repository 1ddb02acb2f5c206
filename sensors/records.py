"""What the sensors hand on. Times are seconds since the epoch."""

from msgspec import Struct

Value = float | str | None  # A finite number, a category, or missing.
Fields = dict[str, Value]


class Reading(Struct, array_like=True, omit_defaults=True, gc=False):
    """What one device said at one moment. It is journalled, so it stands on its own."""

    source: str
    id: str | None
    time: float | None  # None: the time of arrival stands in.
    fields: Fields
    label: str | None = None  # Set when it carried its own label.
    channel: str = ""  # Its topic without the source, where fields of topics could be confused.
    retained: bool = False  # The broker kept it, so it may have been seen before.


class Row(Struct, gc=False):
    """What the model sees."""

    source: str
    id: str | None
    time: float
    fields: Fields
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


class Decoded(Struct, gc=False):
    """What one message became."""

    readings: list[Reading] = []
    labels: list[IdLabel | RangeLabel] = []
    is_array: bool = False  # Its rows are answered with one array.
    ignored: str | None = None  # Why it is no news.
    rejected: list[str] = []  # Why it, or each bad item of an array, is unusable.
    bad_clocks: int = 0
