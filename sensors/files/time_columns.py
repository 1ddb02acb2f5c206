"""Which column holds the times, or which two: one of days and one of times of day."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from redpso.sensors.files.dates import is_compact, looks_like_time
from redpso.sensors.files.roles import words_of

# A spreadsheet pads a day with midnight, and a time of day with its day zero.
_MIDNIGHT = re.compile(r"[ T]+(?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? ?AM)$", re.IGNORECASE)
_DAY_ZERO = re.compile(r"^(?:1899-12-3[01]|1900-01-0[01]|12/3[01]/1899|3[01][./]12[./]1899)[ T]")
_HOUR_DIRECTIVE = re.compile(r"%[HIXc]")


def choose_times(
    columns: Mapping[int, tuple[str, Sequence[Any]]], chosen: int | None, pattern: str | None
) -> list[int]:
    """Choose among `columns`, each a name and its first cells. `chosen` must be part of it."""
    texts = {at: list(filter(None, _texts(cells))) for at, (_, cells) in columns.items()}
    clocks = [at for at in columns if texts[at] and ":" in _DAY_ZERO.sub("", texts[at][0])[:3]]
    dated = [at for at in columns if at not in clocks]
    days = [at for at in dated if texts[at] and all(map(_is_day, texts[at]))]
    if chosen in clocks:
        return [*days[:1], chosen]
    first = next(iter(dated), None) if chosen is None else chosen
    if first is None:
        return []
    if first not in days or (pattern and not _HOUR_DIRECTIVE.search(pattern)):
        return [first]
    if clocks or chosen is not None:
        return [first, *clocks[:1]]
    # The days alone would put every row at midnight.
    finer = [at for at in dated if at not in days and words_of(columns[at][0]) == ["time"]]
    is_whole = finer and (looks_like_time(text := texts[finer[0]][0]) or len(text) > 8)
    return finer[:1] if is_whole else [first, *finer[:1]]


def joined(columns: list[Sequence[Any]]) -> NDArray[Any]:
    """Return the times in one column, or in one of days and one of times of day, as texts."""
    texts, *clocks = map(_texts, columns)
    if clocks:
        days = {text: _MIDNIGHT.sub("", text) for text in set(texts)}
        pairs = zip(texts, clocks[0], strict=True)
        texts = [f"{days[day]} {_DAY_ZERO.sub('', clock)}".strip() for day, clock in pairs]
    return np.array(texts, np.dtypes.StringDType())


def _texts(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _is_day(text: str) -> bool:
    day = _MIDNIGHT.sub("", text)
    if day.isdigit():
        return len(day) == 5 or (len(day) == 8 and is_compact(day))
    return ":" not in day and looks_like_time(day)
