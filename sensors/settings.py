"""What the config says about inputs, labels, the window and their limits."""

import math
import re
from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from redpso.sensors.conditions import Condition
from redpso.sensors.times import read_time
from redpso.sensors.topics import TopicPattern
from redpso.sensors.values import canonical

Statistic = Literal[
    "mean", "std", "min", "max", "slope", "rate", "rms", "peak", "crest", "kurtosis", "since_change"
]


class Profile(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Where a kind of device puts things in its JSON. A path joins keys with dots."""

    topics: Annotated[
        tuple[str, ...],
        Meta(description="Topics that hold readings, as patterns with `*`. Default: all."),
    ] = ()
    ignore_topics: Annotated[
        tuple[str, ...], Meta(description="Topics that hold commands, logs or settings.")
    ] = ()
    ignore_entities: Annotated[
        tuple[str, ...],
        Meta(description="The last words of housekeeping in topics such as `.../ENTITY/state`."),
    ] = ()
    availability_topics: Annotated[
        tuple[str, ...],
        Meta(description="Topics whose `offline` makes the device's held values stale."),
    ] = ()
    items: Annotated[
        str | None, Meta(description="The path of the list of readings in a batch.")
    ] = None
    keyed_topics: Annotated[
        tuple[str, ...],
        Meta(description="Topics whose payload maps each source's name to a list of its readings."),
    ] = ()
    values: Annotated[
        tuple[str, ...],
        Meta(description="Paths that may hold the values; the first found wins. `.` is the top."),
    ] = (".",)
    missing_values: Annotated[
        str | None, Meta(description="What to tell the user when none of `values` is there.")
    ] = None
    prefix: Annotated[
        str | None, Meta(description="The path of a name to put before each field's name.")
    ] = None
    time: Annotated[
        tuple[str, ...], Meta(description="Paths that may hold the time. Default: the usual names.")
    ] = ()
    source: Annotated[
        tuple[str, ...],
        Meta(description="Paths that may name the source; the first found wins. `a+b` joins two."),
    ] = ()
    tags: Annotated[
        str | None,
        Meta(description="The path of tags. Where no `source` is found, together they name it."),
    ] = None
    part_tags: Annotated[
        tuple[str, ...], Meta(description="Tags whose values go into field names, such as `axis`.")
    ] = ()
    sensor_tags: Annotated[
        tuple[str, ...], Meta(description="Tags that do so only where the source is known.")
    ] = ()
    ignore_tags: Annotated[
        tuple[str, ...], Meta(description="Tags that name nothing, as `key` or `key=value`.")
    ] = ()
    ignore: Annotated[
        tuple[str, ...], Meta(description="Housekeeping fields, as patterns with `*`.")
    ] = ()
    ignore_beside: Annotated[
        dict[str, tuple[str, ...]],
        Meta(description="Fields that are housekeeping only beside one of the listed fields."),
    ] = {}
    drop_repeats: Annotated[
        bool, Meta(description="Ignore a reading that repeats the last one, time included.")
    ] = False


class InputSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A topic that carries readings."""

    topic: Annotated[
        str,
        Meta(description="`{source}` matches one level and names the machine; `+` and `#` work."),
    ]
    format: Annotated[
        str, Meta(description="The payload's format, or the name of one of your `[profiles]`.")
    ] = "json"
    id: Annotated[
        str | None, Meta(description="The field that identifies a reading, for labels by id.")
    ] = None
    time: Annotated[
        str | None,
        Meta(description="The field with the time. Default: a usual name. Empty: use arrival."),
    ] = None
    time_format: Annotated[
        str | None,
        Meta(description="A `strptime` pattern, for times that are neither ISO 8601 nor epoch."),
    ] = None
    source: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        Meta(description="A fixed source for all of these readings."),
    ] = None
    source_field: Annotated[
        str | None, Meta(description="The field or tag that names the source.")
    ] = None
    devices: Annotated[
        tuple[str, ...],
        Meta(description="Take only these of the sources that payloads name. Default: all."),
    ] = ()
    tags: Annotated[
        tuple[str, ...] | None,
        Meta(description="The tags whose values go into field names. Default: those of sensors."),
    ] = None
    name: Annotated[
        str | None, Meta(description="The field name of a bare value. Default: its topic.")
    ] = None
    fields: Annotated[
        tuple[str, ...],
        Meta(description="Take only these fields; `*` matches anything. Default: all."),
    ] = ()
    ignore: Annotated[
        tuple[str, ...], Meta(description="Leave out these fields; `*` matches anything.")
    ] = ()
    rename: Annotated[dict[str, str], Meta(description="New names for fields.")] = {}
    valid: Annotated[
        dict[str, tuple[float, float]],
        Meta(description="Each field's lowest and highest true value. Others are missing."),
    ] = {}
    columns: Annotated[
        tuple[str, ...], Meta(description="The names of CSV columns. Default: a header line.")
    ] = ()
    delimiter: Annotated[
        str, Meta(description="What separates CSV columns.", min_length=1, max_length=1)
    ] = ","
    decimal: Annotated[
        Literal[".", ","], Meta(description="The decimal mark of numbers sent as text.")
    ] = "."
    samples: Annotated[
        tuple[str, ...] | None,
        Meta(description="Fields that hold a burst of samples. Default: lists of 64 or more."),
    ] = None
    rate_field: Annotated[
        str | None, Meta(description="The field with a burst's samples per second.")
    ] = None
    rate_hz: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        Meta(description="A burst's samples per second, where no field gives it."),
    ] = None
    bands_hz: Annotated[
        tuple[tuple[float, float], ...],
        Meta(description="Frequency bands to measure in a burst. Default: four octaves."),
    ] = ()

    def __post_init__(self) -> None:
        if TopicPattern(self.topic).names_source and (self.source or self.source_field):
            raise ValueError(
                f"topic {self.topic!r} already names the source. Remove source and source_field."
            )
        if self.source:
            force_setattr(self, "source", canonical(self.source, "source"))
        if self.time_format is not None:
            _check_time_format(self.time_format)
        for name, (low, high) in self.valid.items():
            if not low <= high:
                raise ValueError(f"valid.{name} is [{low:g}, {high:g}]. Put the lowest first.")
        if self.format == "csv" and self.delimiter == self.decimal:
            raise ValueError(f'delimiter and decimal are both "{self.decimal}". Try delimiter ";".')
        if self.delimiter in '"\r\n':
            raise ValueError(f'delimiter is {self.delimiter!r}. Use one such as "," or ";".')
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("columns holds a name twice. Give each column its own.")
        if self.bands_hz and not (self.rate_field or self.rate_hz):
            raise ValueError("bands_hz needs the sample rate. Set rate_field or rate_hz.")
        for low, high in self.bands_hz:
            if not 0 <= low < high:
                raise ValueError(f"bands_hz holds [{low:g}, {high:g}]. Put the lowest first.")


def _check_time_format(pattern: str) -> None:
    try:
        read_time(datetime(2026, 3, 10, tzinfo=UTC).strftime(pattern), pattern)
    except re.error:
        raise ValueError(
            f"time_format is {pattern!r}, which has a directive twice. "
            "The month is %m, and the minute %M."
        ) from None
    except ValueError as error:
        raise ValueError(f"time_format is {pattern!r}, which reads no time: {error}.") from None


class LabelSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Where the truth comes from, and how long rows wait for it."""

    topic: Annotated[
        str | None, Meta(description="The topic of labels by id and by time range.")
    ] = None
    format: Annotated[
        Literal["json", "msgpack"], Meta(description="The format of label messages.")
    ] = "json"
    id: Annotated[str, Meta(description="The key of a label message that holds the id.")] = "id"
    value: Annotated[
        str, Meta(description="The key of a label message that holds the class or the number.")
    ] = "label"
    field: Annotated[
        str | None, Meta(description="A field of the readings that holds their own label.")
    ] = None
    state_topic: Annotated[
        str | None, Meta(description="A topic whose state is the label until it changes.")
    ] = None
    state_field: Annotated[
        str | None, Meta(description="The field with the state, where that topic carries JSON.")
    ] = None
    state_max_s: Annotated[
        float,
        Meta(description="An unchanged state labels rows this long, then counts as stuck.", gt=0),
    ] = 86_400
    source: Annotated[
        str | None,
        Meta(description="The source of labels that name none. Default: the inputs' one source."),
    ] = None
    thresholds: Annotated[
        tuple[float, ...],
        Meta(description="Rising limits that make a number a class. A limit belongs above itself."),
    ] = ()
    classes: Annotated[
        tuple[str, ...],
        Meta(description="The classes around `thresholds`, lowest first. Default: low, high."),
    ] = ()
    rename: Annotated[
        dict[str, str], Meta(description='New names for classes, such as `{ on = "occupied" }`.')
    ] = {}
    keep_days: Annotated[
        float, Meta(description="How long a row waits for its label, from its arrival.", gt=0)
    ] = 30
    keep_mb: Annotated[
        float,
        Meta(description="Disk space for waiting rows. Beyond it, old ones are thinned.", gt=0),
    ] = 2048
    default_class: Annotated[
        str | None, Meta(description="The class of rows that nobody labels. Default: none.")
    ] = None
    default_after_days: Annotated[
        float, Meta(description="How long a row waits before it gets `default_class`.", gt=0)
    ] = 14
    default_margin_s: Annotated[
        float, Meta(description="No row this near a labelled fault gets `default_class`.", ge=0)
    ] = 86_400

    def __post_init__(self) -> None:
        for topic in (self.topic, self.state_topic):
            if topic is not None:
                TopicPattern(topic)
        if self.source:
            force_setattr(self, "source", canonical(self.source, "source"))
        if self.state_field and not self.state_topic:
            raise ValueError("state_field is set without state_topic. Set both, or neither.")
        if not all(a < b for a, b in pairwise((-math.inf, *self.thresholds, math.inf))):
            raise ValueError(f"thresholds is {list(self.thresholds)}. Make each exceed the last.")
        if self.classes and not self.thresholds:
            raise ValueError("classes names the ranges between thresholds. Set thresholds too.")
        if self.thresholds and (len(self.classes) or 2) != len(self.thresholds) + 1:
            raise ValueError(
                f"classes has {len(self.classes)} names, but the thresholds make "
                f"{len(self.thresholds) + 1} classes. Name each, lowest first."
            )
        if self.default_class is not None and self.default_after_days >= self.keep_days:
            raise ValueError(
                f"default_after_days is {self.default_after_days:g}, but rows are kept for only "
                f"{self.keep_days:g} days. Lower it, or raise keep_days."
            )


class FeatureSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Features of the recent past of some fields."""

    fields: Annotated[
        tuple[str, ...], Meta(description="The fields to follow; `*` matches anything.")
    ] = ("*",)
    stats: Annotated[tuple[Statistic, ...], Meta(description="What to compute.")] = ()
    rows: Annotated[
        Annotated[int, Meta(ge=2)] | None, Meta(description="The window's length in rows.")
    ] = None
    span_s: Annotated[
        Annotated[float, Meta(gt=0)] | None, Meta(description="The window's length in time.")
    ] = None
    lags: Annotated[
        tuple[Annotated[int, Meta(ge=1)], ...],
        Meta(description="Add the values of this many rows ago."),
    ] = ()
    bands: Annotated[
        int, Meta(description="Add the FFT energy in this many octaves.", ge=0, le=16)
    ] = 0

    def __post_init__(self) -> None:
        if not (self.stats or self.lags or self.bands):
            raise ValueError("this entry computes nothing. Set stats, lags or bands.")
        if self.rows and self.span_s:
            raise ValueError("rows and span_s are both set. Keep one.")
        if (self.bands or set(self.stats) - {"since_change"}) and not (self.rows or self.span_s):
            raise ValueError("stats and bands need a length. Set rows or span_s.")


class WindowSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """How readings become rows."""

    join: Annotated[
        bool, Meta(description="Fill each row with the source's last value of every field.")
    ] = False
    every_s: Annotated[
        Annotated[float, Meta(ge=1)] | None,
        Meta(description="Make a joined row this often, instead of one per reading."),
    ] = None
    trigger: Annotated[
        tuple[str, ...],
        Meta(description="Make a joined row only when one of these fields arrives."),
    ] = ()
    stale_after_s: Annotated[float, Meta(description="How long a last value is held.", gt=0)] = (
        86_400
    )
    stale_fields_s: Annotated[
        dict[str, Annotated[float, Meta(gt=0)]],
        Meta(description="How long particular fields are held."),
    ] = {}
    gate: Annotated[
        str | None, Meta(description="Make rows only while this holds, such as `current > 1`.")
    ] = None
    calendar: Annotated[
        tuple[Literal["hour", "weekday"], ...],
        Meta(description="Add the local hour, or the weekday (Monday is 0)."),
    ] = ()
    counters: Annotated[
        tuple[str, ...], Meta(description="Fields that only count up. The model sees their rise.")
    ] = ()
    keep: Annotated[
        tuple[str, ...], Meta(description="Fields never to take for counters or identifiers.")
    ] = ()
    features: Annotated[
        tuple[FeatureSettings, ...], Meta(description="Features of the recent past.")
    ] = ()

    def __post_init__(self) -> None:
        if self.gate is not None:
            Condition(self.gate)
        if self.every_s and self.trigger:
            raise ValueError("every_s and trigger both say when to make a row. Keep one.")


class LimitSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Bounds on what senders can make the agent hold."""

    payload_bytes: Annotated[int, Meta(description="A larger message is rejected.", ge=1)] = (
        2_097_152
    )
    nesting: Annotated[
        int, Meta(description="A reading nested more deeply is rejected.", ge=1, le=100)
    ] = 16
    fields: Annotated[
        int,
        Meta(description="A reading with more is rejected; further names are set aside.", ge=1),
    ] = 2000
    items: Annotated[
        int, Meta(description="A message with more readings or labels is rejected.", ge=1)
    ] = 50_000
    sources: Annotated[
        int, Meta(description="Readings of further sources are dropped and counted.", ge=1)
    ] = 2000
    categories: Annotated[
        int, Meta(description="A text field with more different values is set aside.", ge=2)
    ] = 256
    window_rows: Annotated[
        int, Meta(description="The most rows in one window. Older ones leave early.", ge=2)
    ] = 10_000
