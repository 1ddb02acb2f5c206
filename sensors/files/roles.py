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
    is_missing = np.isnan(column.numbers)
    present = column.numbers[~is_missing] if is_missing.any() else column.numbers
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
    low, high = numbers.min(), numbers.max()
    if words == ["date"] and low >= 0 and high <= 1:
        return None  # Scaled by a data set's author, and a feature in all published results.
    is_ordered = len(numbers) >= ROWS_TO_TELL and _is_ordered(numbers)
    rises = is_ordered and numbers[-1] != numbers[0]
    is_epoch = high >= EARLIEST and any(
        _are_between(numbers / 1000**n, EARLIEST, 4 * EARLIEST) for n in range(4)
    )
    is_epoch = is_epoch or all(is_compact(f"{end:.0f}") for end in (low, high))
    hints_time = is_epoch or words == ["t"] or not _TIME_WORDS.isdisjoint(words)
    if is_time_name(words) or (hints_time and rises) or (is_epoch and words[-1:] == ["at"]):
        return Role.TIME
    is_row_name = " ".join(words) in _ROW_NAMES
    if (is_row_name and _are_whole(numbers)) or (is_ordered and _has_equal_steps(numbers)):
        return Role.ROW_NUMBER
    return Role.IDENTIFIER if _is_id_name(words) and _are_whole(numbers) else None


def is_time_name(words: list[str]) -> bool:
    return not _TIME_WORDS.isdisjoint(words) and set(words) <= _TIME_WORDS | _TIME_COMPANIONS


def _is_id_name(words: list[str]) -> bool:
    return not _ID_WORDS.isdisjoint([*words[:1], *words[-1:]])


def _are_between(numbers: NDArray[np.float64], low: float, high: float) -> bool:
    return bool(((low <= numbers) & (numbers <= high)).mean() > 0.9)


def _are_whole(numbers: NDArray[np.float64]) -> bool:
    return bool((numbers == np.floor(numbers)).all())


def _is_ordered(numbers: NDArray[np.float64]) -> bool:
    """Tell whether nearly every step goes one way. Files that were joined step back a few times."""
    earlier, later = numbers[:-1], numbers[1:]
    ups, downs = int(np.count_nonzero(later > earlier)), int(np.count_nonzero(later < earlier))
    return min(ups, downs) <= 0.005 * max(ups, downs) + (max(ups, downs) > 20)


def _has_equal_steps(numbers: NDArray[np.float64]) -> bool:
    usual = np.median(steps := np.diff(numbers))
    return bool(usual and np.isclose(steps, usual, 1e-6, 0).mean() > 0.9)
