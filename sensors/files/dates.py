"""Dates and times of day, however they are spelled."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from typing import Literal

from redpso.sensors.files.sheet import FileError, shown
from redpso.sensors.times import read_time

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_CLOCK = r"(\d{1,2}):(\d\d)(:\d\d(?:[.,]\d+)?)?\s?([ap]m)? ?(z|utc|[-+]\d\d:?\d\d)?"
_DATE = rf"(\d{{1,4}}|{_MONTH})([-/. ])(\d{{1,2}}|{_MONTH}),?\2(\d{{1,4}})"
_SPELLED = re.compile(rf"{_DATE}(?:[ ,t_]+{_CLOCK})?", re.IGNORECASE)
_STARTS_AS_TIME = re.compile(rf"(?:\w{{3}},? )?{_DATE}(?![.\d])|{_CLOCK}$", re.IGNORECASE)
_SHORT = re.compile(r"(\d\d)([-/.])(\d\d?)\2(\d\d?)(?!\d)")
_COMPACT = re.compile(r"((?:19|2[01])\d\d(?:0[1-9]|1[0-2])[0-3]\d)(\d{4}|\d{6}(?:\.\d+)?)?")

Order = Literal["dmy", "mdy", "ymd"]
Moment = datetime | float


def looks_like_time(value: object) -> bool:
    return isinstance(value, str) and _STARTS_AS_TIME.match(value) is not None


def is_compact(text: str) -> bool:
    """Tell whether `text` is a date in digits alone, such as 20260314 or 20260314080000."""
    return _COMPACT.fullmatch(text) is not None


@cache
def latest() -> datetime:
    """Return a time beyond which history was misread. This machine's clock may not be set."""
    return max(datetime.now(), datetime(2027, 1, 1)) + timedelta(days=366)


def date_order(texts: Sequence[str]) -> Order:
    """Return the order that the dates show, or raise FileError if they may have another."""
    if _is_year_first(texts):
        return "ymd"
    doubtful = None
    for text in texts:
        if not (match := _SPELLED.fullmatch(text)):
            continue
        first, mark, second = match.group(1, 2, 3)
        if len(first) == 4 or not (first + second).isdigit():
            return "dmy"
        if mark == "." or max(int(first), int(second)) > 12:
            return "dmy" if int(second) <= 12 else "mdy"
        if int(first) != int(second):
            doubtful = doubtful or text
    if doubtful:
        raise _ambiguous(doubtful, "day or its month", "%d/%m/%Y")
    return "dmy"


def _is_year_first(texts: Sequence[str]) -> bool:
    """In dates such as 26-03-14, the day is the end that changes more often."""
    example = ""
    days: list[tuple[int, int, int]] = []
    for text in filter(None, texts):
        if not (match := _SHORT.match(text)):
            return False
        first, month, last = map(int, match.group(1, 3, 4))
        if month > 12 or not 1 <= last <= 31 or 2000 + first > latest().year:
            return False
        if days[-1:] != [(first, month, last)]:
            days.append((first, month, last))
        example = example or text
    firsts, months, lasts = (sum(a[n] != b[n] for a, b in pairwise(days)) for n in range(3))
    if lasts > firsts and lasts >= months and ":" in example:  # Bare dates may be a year apart.
        return True
    if firsts > lasts or "." in example[:3] or all(day[0] == day[2] for day in days):
        return False
    raise _ambiguous(example, "day or its year", "%y-%m-%d")


def _ambiguous(text: str, parts: str, pattern: str) -> FileError:
    return FileError(
        f"{shown(text)} may have its {parts} first: "
        f"say which with --time-format, such as '{pattern} %H:%M:%S'"
    )


def read_moment(text: str, order: Order) -> Moment:
    if compact := _COMPACT.fullmatch(text):  # As an epoch, it would be decades off.
        return datetime.fromisoformat("T".join(filter(None, compact.groups())))
    with suppress(ValueError):
        return read_time(text.replace(",", "."))
    if not (match := _SPELLED.fullmatch(text)):
        raise ValueError(text)
    a, _, b, c, hour, minute, second, half, offset = match.groups("")
    if order == "ymd" or (len(a) == 4 and a.isdigit()):
        year, month, day = a, b, c
    else:
        day_first = b.isalpha() or (order == "dmy" and a.isdigit())
        year, month, day = (c, b, a) if day_first else (c, a, b)
    months = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0)
    if len(year) < 4:
        year = f"20{year}" if int(year) < 69 else f"19{year}"  # As strptime has it.
    offset = "Z" if offset.isalpha() else offset
    return datetime.fromisoformat(
        f"{year}-{months:02}-{int(day):02}T{hours:02}:{minute or '00'}{second}{offset}"
    )
