"""Figures and names as people read them, in the terminal and in the report."""

from datetime import datetime, tzinfo
from typing import Any


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size_s in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size_s:
            return f"{seconds / size_s:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def local_time(time: float | str, zone: tzinfo | None = None) -> str:
    """Take seconds since the epoch or ISO 8601. The default zone is the machine's."""
    seconds = datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time
    return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M:%S}"


def listed(items: list[str], most: int = 3) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def cause(alarm: dict[str, Any]) -> str:
    """Return an alarm's cause, with the class or the fields behind it."""
    detail = alarm.get("class") or ", ".join(alarm.get("fields", ()))
    return f"{alarm['cause']}: {detail}" if detail else str(alarm["cause"])
