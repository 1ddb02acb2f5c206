"""A file's times, however its dates are spelled."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from functools import partial

import numpy as np
from numpy.typing import NDArray

from redpso.sensors.files.sheet import FileError, shown
from redpso.sensors.times import occurrences, read_time

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_CLOCK = r"(\d{1,2}):(\d\d)(:\d\d(?:[.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d\d)?"
_DATE = rf"(\d{{1,4}}|{_MONTH})([-/. ])(\d{{1,2}}|{_MONTH}),?\2(\d{{1,4}})"
_SPELLED = re.compile(rf"{_DATE}(?:[ ,t_]+{_CLOCK})?", re.IGNORECASE)
_STARTS_AS_TIME = re.compile(rf"(?:\w{{3}},? )?{_DATE}(?![.\d])|{_CLOCK}$", re.IGNORECASE)
_SERIAL = re.compile(r"[3-6]\d{4}(?:[.,]\d+)?")  # A spreadsheet's days, for 1982 to 2091.
_SERIAL_ZERO = datetime(1899, 12, 30)

Moment = datetime | float


def looks_like_time(value: object) -> bool:
    return isinstance(value, str) and _STARTS_AS_TIME.match(value) is not None


def read_times(texts: Sequence[str], zone: tzinfo, pattern: str | None) -> NDArray[np.float64]:
    """Return seconds since the epoch, and NaN for an empty cell."""
    if pattern is not None:
        return _seconds(texts, zone, partial(read_time, pattern=pattern))
    if all(_SERIAL.fullmatch(text) for text in texts if text):
        return _seconds(texts, zone, _serial)
    return _seconds(texts, zone, partial(_moment, day_first=_is_day_first(texts)))


def _seconds(
    texts: Sequence[str], zone: tzinfo, read: Callable[[str], Moment]
) -> NDArray[np.float64]:
    seconds = np.full(len(texts), np.nan)
    latest = -np.inf
    for at, text in enumerate(texts):
        if not text:
            continue
        try:
            moment = read(text)
        except (ValueError, OverflowError):
            raise FileError(
                f"row {at + 1:,}: {shown(text)} is not a date and time; "
                "give its strptime pattern with --time-format, or --ignore the column"
            ) from None
        if isinstance(moment, float):
            latest = moment
        elif moment.tzinfo is not None:
            latest = moment.timestamp()
        else:
            # When the clocks go back, an hour comes twice: the second time, it follows the first.
            first, second = occurrences(moment, zone)
            latest = second if first < latest <= second else first
        seconds[at] = latest
    return seconds


def _is_day_first(texts: Iterable[str]) -> bool:
    doubtful = None
    for text in texts:
        if not (match := _SPELLED.fullmatch(text)):
            continue
        first, mark, second = match.group(1, 2, 3)
        if len(first) == 4 or not (first + second).isdigit():
            return True
        if mark == "." or max(int(first), int(second)) > 12:
            return int(second) <= 12
        if int(first) != int(second):
            doubtful = doubtful or text
    if doubtful:
        raise FileError(
            f"{shown(doubtful)} may have its day or its month first: "
            "say which with --time-format, such as '%d/%m/%Y %H:%M:%S'"
        )
    return True


def _serial(text: str) -> Moment:
    return _SERIAL_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400, 2))


def _moment(text: str, day_first: bool) -> Moment:
    with suppress(ValueError):
        return read_time(text.replace(",", "."))
    if not (match := _SPELLED.fullmatch(text)):
        raise ValueError(text)
    a, _, b, c, hour, minute, second, half, offset = match.groups("")
    if len(a) == 4 and a.isdigit():
        year, month, day = a, b, c
    else:
        year, month, day = (c, b, a) if b.isalpha() or (day_first and a.isdigit()) else (c, a, b)
    months = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0)
    year = year if len(year) == 4 else f"20{year}"
    offset = "Z" if offset.isalpha() else offset
    return datetime.fromisoformat(
        f"{year}-{months:02}-{int(day):02}T{hours:02}:{minute or '00'}{second}{offset}"
    )
