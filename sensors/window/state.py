"""What the window remembers. These records are also its snapshot, so the types are its checks."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Number = Annotated[float, Meta(ge=-1e60, le=1e60)]
Time = Annotated[float, Meta(ge=-1e12, le=1e12)]
Count = Annotated[int, Meta(ge=0)]
COUNTER_ENDS = (".rise", ".rate")  # Of the names that stand in for a counter.
# watched: nothing is known yet. presumed: a counter by its name, or by another window's word.
# kept and declared: a measurement and a counter by the config.
Kind = Literal["watched", "measurement", "counter", "presumed", "identifier", "kept", "declared"]
COUNTERS = ("counter", "presumed", "declared")


class Trend(Struct, gc=False):
    """How one source's field has been moving."""

    value: Number
    time: Time | None
    arrived: Time
    last_gap_s: Time = 0.0  # These two are of arrivals, for readings without a time.
    was_steady: bool = False
    rises: Count = 0  # Since it last fell.
    quick_falls: Count = 0  # In a row, each after few rises.


class Texts(Struct):
    """The different values of a text field, as checksums."""

    seen: Count = 0
    checksums: set[int] = set()


class Held(Struct, gc=False):
    value: Number | str | None
    time: Time | None  # The device's own.
    moment: Time  # By our clock.
    channel: str


class Clock(Struct, gc=False):
    """The clock behind one topic. Offsets are its time minus ours."""

    error_s: Time = 0.0  # The last offset that lasted.
    seen_offset_s: Time = 0.0
    seen_since: Time = 0.0


class Change(Struct, gc=False):
    value: Number | str
    time: Time


class Pace(Struct, gc=False):
    """How fast a window by time fills, if some of its times are those of arrival."""

    arrived: Time  # The last such time.
    usual_gap_s: Time | None = None
    rush_began: Time | None = None


class SavedSeries(Struct):
    positions: bytes  # Little-endian doubles, as are the values.
    values: bytes
    origin: tuple[Time, Number]
    sums: Annotated[
        list[Annotated[float, Meta(ge=-1e250, le=1e250)]], Meta(min_length=7, max_length=7)
    ]
    left: Count
    pace: Pace | None


class Source(Struct, omit_defaults=True):
    readings: Count = 0
    arrived: Time = 0.0
    newest_time: Time = 0.0  # These two tell whether a retained reading has been seen live.
    last_id: str | None = None
    trends: dict[str, Trend] = {}
    held: dict[str, Held] = {}
    clocks: dict[str, Clock] = {}  # By channel, once it has been far from ours.
    silence: tuple[Time, Time] = (0.0, 0.0)  # The start and end of the last long one.
    driven_to: Time = 0.0  # The newest moment that a reading has taken the timer to,
    lag_s: Time = 0.0  # and how long before its arrival that was.
    last_beat: Time | None = None  # The time of the last timer row.
    label: str | None = None  # For the next timer row.
    lags: dict[str, list[Number | str]] = {}
    changes: dict[str, Change] = {}


class State(Struct):
    sources: dict[str, Source] = {}
    kinds: dict[str, Kind] = {}
    texts: dict[str, Texts] = {}
    shared_names: list[str] = []  # Used by several topics of one source.
    gated: Count = 0
    dropped: Count = 0
    fields_dropped: Count = 0
    window_overflows: Count = 0


class Snapshot(Struct):
    state: State = field(default_factory=State)
    series: dict[str, dict[str, SavedSeries]] = {}
