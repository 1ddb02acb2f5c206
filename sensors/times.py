"""Times as devices and people write them. The result is seconds since the epoch."""

import re
from datetime import UTC, datetime, tzinfo

EARLIEST = 946_684_800.0  # 2000-01-01: a clock that says less was never set.
AHEAD_S = 86_400.0
_LATEST = 1e11  # The year 5138 in seconds, and 1973 in milliseconds.
_PER_SECOND = (1, 10**3, 10**6, 10**9)
_EPOCH_START = datetime(1970, 1, 1)
_EPOCH = re.compile(r"\d{9,}(?:\.\d*)?|\d{1,7}|\d{1,8}\.\d*", re.ASCII)  # 8 digits are a date.
_YEAR_DIRECTIVE = re.compile(r"%[-_0^#EO]*[YyGcxDF]")
_COLON_BEFORE_FRACTION = re.compile(r"(\d\d:\d\d:\d\d):")


def parse_time(
    raw: object, zone: tzinfo, near: float | None = None, pattern: str | None = None
) -> float:
    """Read ISO 8601, an epoch in s, ms, us or ns, or `pattern`; raise ValueError for all else.

    A time without a zone is in `zone`. Where the clocks go back it happens twice: take the one
    nearer to `near`, or else the first.
    """
    first, second = meanings(raw, zone, pattern)
    return second if near is not None and abs(second - near) < abs(first - near) else first


def parse_range(start: object, end: object, zone: tzinfo, now: float) -> tuple[float, float]:
    """Read both ends of a range. In the hour that repeats, each is the first that fits."""
    first = parse_time(start, zone)
    if first < EARLIEST:  # An unset clock would label every earlier row.
        raise ValueError(f"the range starts at {start!r:.40}, which is read as before 2000")
    for last in meanings(end, zone):
        if last > now + AHEAD_S:  # A slip in the year would label every later row.
            raise ValueError(f"the range ends at {end!r:.40}, which is over a day ahead")
        if last > first:
            return first, last
    raise ValueError(f"the range from {start!r:.40} to {end!r:.40} must end after it starts")


def meanings(raw: object, zone: tzinfo, pattern: str | None = None) -> tuple[float, float]:
    """Return the first and last moment that `raw` can mean. They differ when clocks go back."""
    moment = read_time(raw, pattern)
    if isinstance(moment, float):
        return moment, moment
    if moment.tzinfo is not None:
        time = moment.timestamp()
        return time, time
    return occurrences(moment, zone)


def occurrences(local: datetime, zone: tzinfo) -> tuple[float, float]:
    """Return the first and last moment at which the clocks in `zone` show `local`."""
    wall = local - _EPOCH_START
    before, after = zone.utcoffset(local), zone.utcoffset(local.replace(fold=1))
    assert before is not None and after is not None
    return (wall - before).total_seconds(), (wall - min(before, after)).total_seconds()


def read_time(raw: object, pattern: str | None = None) -> datetime | float:
    """Return a date and time as it was written, or an epoch in seconds."""
    if isinstance(raw, datetime):
        return raw
    if pattern is not None:
        text = str(raw).strip()
        if not _YEAR_DIRECTIVE.search(pattern):  # strptime takes no day without a year.
            text, pattern = f"1900 {text}", f"%Y {pattern}"
        return datetime.strptime(text, pattern)
    if isinstance(raw, str):
        text = raw.strip()
        if not _EPOCH.fullmatch(text):
            if text.count(":") > 2:
                text = _COLON_BEFORE_FRACTION.sub(r"\1.", text)
            try:
                return datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
            except ValueError:
                raise ValueError(f"{raw!r:.40} is not a time such as 2026-03-10T08:15") from None
        raw = float(text)
    if isinstance(raw, (int, float)) and not isinstance(raw, bool):
        return raw / units_per_second(raw)
    raise ValueError(f"{raw!r:.40} is not a time")


def units_per_second(epoch: float) -> int:
    for per_second in _PER_SECOND:
        if 0 <= epoch < _LATEST * per_second:
            return per_second
    raise ValueError(f"{epoch!r:.40} is not a time")


def is_epoch(number: float, earliest: float, latest: float) -> bool:
    """Tell whether `number` is a time between the two, in any of the units."""
    return number >= EARLIEST and any(earliest <= number / n <= latest for n in _PER_SECOND)


def format_time(time: float) -> str:
    """Return ISO 8601 in UTC, to the millisecond."""
    moment = datetime.fromtimestamp(time, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
