"""What a user says about a file, and the table that comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray

from redpso.sensors.files.columns import Column
from redpso.sensors.records import Fields


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What the user says about a file. Columns are named in any letter case."""

    label: str | None = None  # None: `usual_label` if there is one, or else the last column.
    source: str | None = None
    time: str | None = None
    ignore: Sequence[str] = ()  # Names, or patterns with `*`.
    keep: Sequence[str] = ()  # Never set aside.
    exact_labels: bool | None = None  # True: as written. False: tidied even where in doubt.
    zone: tzinfo | None = None  # Of times without one. None: times are not needed.
    time_format: str | None = None
    decimal_mark: str | None = None
    encoding: str = "utf-8-sig"
    # What a config says of live messages. It holds where the file agrees.
    usual_label: str | None = None
    usual_classes: Sequence[str] = ()  # Labels that are classes, whatever they look like.
    usual_source: str | None = None
    usual_time: str | None = None
    usual_time_format: str | None = None
    usual_keep: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    features: list[Column]
    labels: Column
    sources: Column | None
    times: NDArray[np.float64] | None  # NaN where a row has none.
    notes: list[str]  # What the user should know about how the file was read.

    def __len__(self) -> int:
        return len(self.labels.numbers)

    def fields(self, start: int, stop: int) -> list[Fields]:
        names = [column.name for column in self.features]
        rows = zip(*(column.values(start, stop) for column in self.features), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def oldest_first(self) -> Table:
        """Turn round a table that was exported with its newest row first."""
        if self.times is None or (np.diff(self.times) < 0).sum() <= (np.diff(self.times) > 0).sum():
            return self

        def turned(column: Column) -> Column:
            return replace(column, numbers=column.numbers[::-1])

        return Table(
            features=[turned(column) for column in self.features],
            labels=turned(self.labels),
            sources=self.sources and turned(self.sources),
            times=self.times[::-1],
            notes=[*self.notes, "The newest row is first, so the rows are taken from the last."],
        )
