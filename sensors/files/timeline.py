"""A column of times becomes seconds since the epoch."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, tzinfo
from functools import partial

import numpy as np
from numpy.typing import NDArray

from redpso.sensors.files.dates import Moment, date_order, is_compact, latest, read_moment
from redpso.sensors.files.sheet import FileError, shown
from redpso.sensors.times import EARLIEST, occurrences, read_time

ELAPSED_MAX = 1e8  # Three years of seconds.
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:[.,]\d+)?")
_SERIAL = re.compile(r"[3-6]\d{4}(?:[.,](\d+))?")  # A spreadsheet's days, for 1982 to 2091.
_SERIAL_ZERO = datetime(1899, 12, 30)
_SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "seconds"), 1.0),
    **dict.fromkeys(("ms", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "microseconds"), 1e-6),
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
}
_DATE_WORDS = {"date", "datetime", "datum", "fecha"}
_WAYS = "give --time-format a strptime pattern, or seconds, milliseconds or days"

Reader = Callable[[str], Moment]


def read_times(
    name: str, texts: Sequence[str], zone: tzinfo, pattern: str | None, notes: list[str]
) -> NDArray[np.float64]:
    """Return seconds since the epoch, and NaN for an empty cell."""
    pattern = pattern or _counted_in(name, texts, notes)
    if pattern is None:
        seconds = _seconds(texts, zone, partial(read_moment, order=date_order(texts)))
        _check_years(texts, seconds)
        return seconds
    try:
        return _seconds(texts, zone, _reader(pattern), pattern)
    except re.error:  # strptime makes a regular expression with a group for each directive.
        raise FileError(
            f"--time-format {shown(pattern)} has a directive twice; %m is the month, %M the minute"
        ) from None


def _reader(pattern: str) -> Reader:
    if pattern == "days":
        return lambda text: _SERIAL_ZERO + timedelta(seconds=round(_number(text) * 86_400, 2))
    if pattern in _SECONDS_IN:
        return partial(_counted, seconds_each=_SECONDS_IN[pattern])
    return partial(read_time, pattern=pattern)


def _counted(text: str, seconds_each: float) -> float:
    if not abs(seconds := _number(text) * seconds_each) < 10 * EARLIEST:
        raise ValueError(text)
    return seconds


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _counted_in(name: str, texts: Sequence[str], notes: list[str]) -> str | None:
    """Return the unit of numbers too small for an epoch: a spreadsheet's days, or elapsed time."""
    small = []
    for text in filter(None, texts):
        if not _NUMBER.fullmatch(text) or abs(_number(text)) >= ELAPSED_MAX:
            return None
        small.append(text)
    if all(map(is_compact, small)):
        return None
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    unit = next((word for word in words if word in _SECONDS_IN), None)
    if unit is None:
        serials = [_SERIAL.fullmatch(text) for text in small]
        # A time of day is a fraction with many digits.
        has_clock = all(serials) and any(each and len(each[1] or "") > 3 for each in serials)
        seem_days = has_clock or not _DATE_WORDS.isdisjoint(words)
        first, last = ((end - _SERIAL_ZERO).days for end in (datetime(2000, 1, 1), latest()))
        are_recent = all(first <= _number(text) <= last for text in small)
        if seem_days and are_recent:
            return "days"
        if seem_days or are_recent:
            raise FileError(f"the time {shown(small[0])} may be a date or a duration: {_WAYS}")
    notes.append(f"Column {shown(name)} is taken for elapsed time in {unit or 's'}, from 1970.")
    return unit or "s"


def _check_years(texts: Sequence[str], seconds: NDArray[np.float64]) -> None:
    """An unlikely year that the file does not spell out is a sign of a misreading."""
    for at in np.flatnonzero((seconds < EARLIEST) | (seconds > latest().timestamp())).tolist():
        text = texts[at]
        is_spelled = re.search(r"(?<!\d)(?:19|20)\d\d(?!\d)", text) or is_compact(text[:8])
        if not is_spelled or (_NUMBER.fullmatch(text) and not is_compact(text)):
            year = 1970 + int(seconds[at] // 31_556_952)
            raise FileError(f"row {at + 1:,}: {shown(text)} would be in the year {year}: {_WAYS}")


def _seconds(
    texts: Sequence[str], zone: tzinfo, read: Reader, pattern: str | None = None
) -> NDArray[np.float64]:
    seconds = np.full(len(texts), np.nan)
    previous = -np.inf
    for at, text in enumerate(texts):
        if not text:
            continue
        try:
            moment = read(text)
        except ValueError, OverflowError:
            cause = (
                f"does not fit {shown(pattern)}; correct --time-format"
                if pattern
                else "is not a date and time; give its strptime pattern with --time-format"
            )
            raise FileError(
                f"row {at + 1:,}: {shown(text)} {cause}, or --ignore the column"
            ) from None
        if isinstance(moment, float):
            previous = moment
        elif moment.tzinfo is not None:
            previous = moment.timestamp()
        else:
            # When the clocks go back, an hour comes twice: the second time, it follows the first.
            first, second = occurrences(moment, zone)
            previous = second if first < previous <= second else first
        seconds[at] = previous
    return seconds
