"""What the store keeps. Times are seconds since the epoch."""

from msgspec import Struct

# By name or, without a category, packed: the names and a double for each.
Fields = dict[str, float | str | None] | tuple[tuple[str, ...], bytes]


class WaitingRow(Struct, array_like=True, gc=False):
    """A row from its prediction until its label."""

    seq: int
    source: str
    id: str
    time: float
    arrived: float
    fields: Fields
    ticket: bytes | None = None  # The model's own record of its prediction.
    predicted: str | None = None
    held_at: float = 0.0  # On the store's own clock, which never steps.


class Lesson(Struct, array_like=True, gc=False):
    """A row with its label: all that the model needs to learn it."""

    row: WaitingRow
    label: str
    from_range: bool = False  # Ranges come as long runs of one class.
