"""Which columns are no measurements: times, row numbers and identifiers."""

import re
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from redpso.sensors.files.columns import TEXTS_MAX, Column
from redpso.sensors.files.dates import is_compact, looks_like_time
from redpso.sensors.times import EARLIEST

ROWS_TO_TELL = 10  # In fewer rows, a measurement may look like a counter by chance.
_TIME_WORDS = {
    *("time", "timestamp", "date", "datetime", "ts", "epoch", "unixtime", "utc"),
    *("zeit", "zeitstempel", "datum", "uhrzeit", "fecha", "horodatage"),
}
_TIME_COMPANIONS = {"stamp", "unix", "local", "s", "ms", "us", "ns"}
_ID_WORDS = {"id", "uid", "udi", "uuid", "guid", "serial", "seq"}
_ROW_NAMES = {"", "index", "idx", "row", "no", "nr", "row number", "row no", "rownum", "unnamed 0"}


class Role(StrEnum):
    TIME = "a time"
    ROW_NUMBER = "a row number"
    IDENTIFIER = "an identifier"
    EMPTY = "empty"


def words_of(name: str) -> list[str]:
    """Split a name such as `sampleTime [s]` into words, leaving out a unit in brackets."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"[(\[][^()\[\]]*[)\]]", "", name))
    return re.findall(r"[^\W_]+", spaced.lower())


def role_of(column: Column) -> Role | None:
    """Return why `column` is no measurement, or None if it is one."""
    present = column.numbers[~np.isnan(column.numbers)]
    words = words_of(column.name)
    if not len(present):
        return Role.EMPTY
    if column.categories is None:
        return _role_of_numbers(words, present)
    distinct = len(column.categories)
    texts = column.categories[:: max(distinct // 20, 1)]
    if is_time_name(words) or 2 * sum(map(looks_like_time, texts)) > len(texts):
        return Role.TIME
    unique = len(present) >= 2 * ROWS_TO_TELL and distinct > 0.9 * len(present)
    return Role.IDENTIFIER if _is_id_name(words) or unique or distinct > TEXTS_MAX else None


def _role_of_numbers(words: list[str], numbers: NDArray[np.float64]) -> Role | None:
    if words == ["date"] and numbers.min() >= 0 and numbers.max() <= 1:
        return None  # Scaled by a data set's author, and a feature in all published results.
    steps = np.diff(numbers)
    enough = len(numbers) >= ROWS_TO_TELL
    rises = enough and numbers[-1] != numbers[0] and _is_ordered(steps)
    is_epoch = numbers.max() >= EARLIEST and any(
        _are_between(numbers / 1000**n, EARLIEST, 4 * EARLIEST) for n in range(4)
    )
    is_epoch = is_epoch or all(is_compact(f"{end:.0f}") for end in (numbers.min(), numbers.max()))
    hints_time = is_epoch or words == ["t"] or not _TIME_WORDS.isdisjoint(words)
    if is_time_name(words) or (hints_time and rises) or (is_epoch and words[-1:] == ["at"]):
        return Role.TIME
    whole = bool((numbers == np.floor(numbers)).all())
    if (whole and " ".join(words) in _ROW_NAMES) or (enough and _counts_rows(steps)):
        return Role.ROW_NUMBER
    return Role.IDENTIFIER if whole and _is_id_name(words) else None


def is_time_name(words: list[str]) -> bool:
    return not _TIME_WORDS.isdisjoint(words) and set(words) <= _TIME_WORDS | _TIME_COMPANIONS


def _is_id_name(words: list[str]) -> bool:
    return not _ID_WORDS.isdisjoint([*words[:1], *words[-1:]])


def _are_between(numbers: NDArray[np.float64], low: float, high: float) -> bool:
    return bool(((low <= numbers) & (numbers <= high)).mean() > 0.9)


def _is_ordered(steps: NDArray[np.float64]) -> bool:
    """Tell whether nearly every step goes one way. Files that were joined step back a few times."""
    ups, downs = int((steps > 0).sum()), int((steps < 0).sum())
    return min(ups, downs) <= 0.005 * max(ups, downs) + (max(ups, downs) > 20)


def _counts_rows(steps: NDArray[np.float64]) -> bool:
    usual = _is_ordered(steps) and np.median(steps)
    return bool(usual and np.isclose(steps, usual, 1e-6, 0).mean() > 0.9)
