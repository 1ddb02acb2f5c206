"""What one commit writes to the journal. These are stored: names and order are a format."""

from collections.abc import Iterator
from itertools import repeat

from msgspec import Struct, msgpack

from redpso.agent.config import ModeChoice
from redpso.agent.core.events import Cited, Event
from redpso.sensors.records import Alike, Reading


class Ledger(Struct, kw_only=True, omit_defaults=True):
    """The little that is not rebuilt by replaying events. The newest copy holds."""

    totals: dict[str, int] = {}
    clock: float = 0  # Seconds that never step, by which rows age.
    wall_time: float | None = None
    listened_at: float = 0.0  # When input last flowed, on the wall clock.
    paused: bool = False
    range_at_pause: int = 0  # The newest that was remembered then.
    pinned: tuple[ModeChoice, ModeChoice] | None = None  # The config's mode, and its override.
    filters: list[str] = []  # What the broker's session is subscribed to.


class Record[Entry](Struct, array_like=True):
    first_seq: int  # Of the first row that the events make.
    events: list[Entry]  # Events, or ones that are already packed.
    released: list[int]
    receipts: list[int]
    ledger: Ledger


record_decoder = msgpack.Decoder(Record[Event | Cited])
_in_order = msgpack.Encoder(order="sorted").encode


def contents_of(readings: list[Reading]) -> list[int]:
    """Return what tells a duplicate from a new reading with the same id, within this process."""
    return [
        hash((each.time, each.label, _in_order(f) if type(f := each.fields) is dict else f))
        if each.id is not None
        else 0
        for each in readings
    ]


def contents_of_alike(alike: Alike) -> Iterator[int]:
    """Return what `contents_of` would for its readings."""
    return map(hash, zip(alike.times, repeat(None), zip(repeat(alike.names), alike.doubles)))
