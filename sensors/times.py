"""Times as devices and people write them. The result is seconds since the epoch."""

import re
from datetime import UTC, datetime, tzinfo

EARLIEST = 946_684_800.0  # 2000-01-01: a clock that says less was never set.
AHEAD_S = 86_400.0
_LATEST = 1e11  # The year 5138 in seconds, and 1973 in milliseconds.
_EPOCH = re.compile(r"\d{9,}(?:\.\d*)?|\d{1,7}|\d{1,8}\.\d*", re.ASCII)  # 8 digits are a date.


def parse_time(
    raw: object, zone: tzinfo, near: float | None = None, pattern: str | None = None
) -> float:
    """Read ISO 8601, an epoch in s, ms, us or ns, or `pattern`; raise ValueError for all else.

    A time without a zone is in `zone`. Where the clocks go back it happens twice: take the one
    nearer to `near`, or else the first.
    """
    moment = read_time(raw, pattern)
    if isinstance(moment, float):
        return moment
    if moment.tzinfo is not None:
        return moment.timestamp()
    first, second = occurrences(moment, zone)
    return second if near is not None and abs(second - near) < abs(first - near) else first


def read_time(raw: object, pattern: str | None = None) -> datetime | float:
    """Return a date and time as it was written, or an epoch in seconds."""
    if isinstance(raw, datetime):
        return raw
    if pattern is not None:
        return datetime.strptime(str(raw).strip(), pattern)
    if isinstance(raw, str):
        text = raw.strip()
        if not _EPOCH.fullmatch(text):
            return datetime.fromisoformat(text.upper().removesuffix(" UTC") + "Z" * ("UTC" in text))
        raw = float(text)
    if isinstance(raw, (int, float)) and not isinstance(raw, bool):
        for per_second in (1, 10**3, 10**6, 10**9):
            if 0 <= raw < _LATEST * per_second:
                return raw / per_second
    raise ValueError(f"{raw!r:.40} is not a time")


def occurrences(local: datetime, zone: tzinfo) -> tuple[float, float]:
    """Return the two moments that a local time can mean. They differ when the clocks change."""
    return local.replace(tzinfo=zone).timestamp(), local.replace(tzinfo=zone, fold=1).timestamp()


def is_plausible(time: float, now: float) -> bool:
    """Tell whether a device's clock can be believed."""
    return EARLIEST <= time <= now + AHEAD_S


def format_time(time: float) -> str:
    """Return ISO 8601 in UTC, to the millisecond."""
    moment = datetime.fromtimestamp(time, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
