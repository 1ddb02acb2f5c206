"""A labelled stream, held as columns."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int32]
NONE = -1  # In codes: no label, or no answer.


@dataclass(frozen=True)
class Stream:
    name: str
    features: list[str]
    values: NDArray[np.float64]  # [rows, features]. NaN is missing; a category is its index.
    labels: Codes  # Indexes into `classes`.
    classes: list[str]
    categories: dict[int, list[str]] = field(default_factory=dict)  # Of each nominal feature.
    sources: Codes | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def source_codes(self) -> Codes:
        return np.zeros(len(self), np.int32) if self.sources is None else self.sources

    def source(self, row: int) -> str:
        return "default" if self.sources is None else str(self.sources[row])

    def row(self, row: int) -> dict[str, float | str | None]:
        values = self.values[row].tolist()
        for at, names in self.categories.items():
            values[at] = None if math.isnan(values[at]) else names[int(values[at])]
        return dict(zip(self.features, values, strict=True))

    def columns(self, rows: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
        columns: list[NDArray[Any]] = list(np.ascontiguousarray(self.values[rows].T))
        for at, names in self.categories.items():
            codes = np.nan_to_num(columns[at], nan=NONE).astype(np.intp)
            columns[at] = np.array([*names, None], object)[codes]
        return dict(zip(self.features, columns, strict=True))


def collect(name: str, pairs: Iterable[tuple[Mapping[Any, Any], Any]]) -> Stream:
    """Return river's (x, y) pairs as a stream. The first row names the features."""
    codes: dict[int, dict[str, int]] = {}
    classes: dict[str, int] = {}
    keys: list[Any] = []
    rows, labels = [], []
    for x, y in pairs:
        keys = keys or [key for key, value in x.items() if isinstance(value, int | float | str)]
        row = [x.get(key) for key in keys]
        for at, value in enumerate(row):
            if isinstance(value, str):
                known = codes.setdefault(at, {})
                row[at] = known.setdefault(value, len(known))
        rows.append(np.array(row, np.float64))
        labels.append(classes.setdefault(str(y), len(classes)))
    categories = {at: list(known) for at, known in codes.items()}
    features = [str(key) for key in keys]
    return Stream(
        name, features, np.array(rows), np.array(labels, np.int32), list(classes), categories
    )
