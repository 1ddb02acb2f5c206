"""Columns of a table become the same numbered rows that its rows would, one by one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Doubles, Ints, Records
from redpso.model.batch import ASK, ASK_UNSEEN, TEACH, TICKET_BYTES, TICKET_START
from redpso.model.schema import MAGNITUDE_MAX, Schema, interpret

PREDICT, UNLEARNABLE = -1, -2  # In place of a class.
_TICKET_ONLY = np.dtype([("head", f"V{TICKET_START}"), ("ticket", f"V{TICKET_BYTES}")])


def factorise(values: Any) -> tuple[list[Any], Ints]:
    """Return the distinct values in order of appearance, and each value's place among them."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    places = {value: place for place, value in enumerate(dict.fromkeys(items))}
    return list(places), np.fromiter(map(places.__getitem__, items), np.int64, len(items))


class Table:
    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        self._numbers: dict[str, Doubles] = {}
        self._codes: dict[str, Ints] = {}  # Per row, its category's place, or -1.
        self._categories: dict[str, dict[str, int]] = {}
        for name, column in columns.items():
            if column.dtype.kind in "fiub":
                self._numbers[name] = column.astype(np.float64, copy=False)
                continue
            distinct, places = factorise(column)
            values = [interpret(value) for value in distinct]
            known: dict[str, int] = {}
            codes = [known.setdefault(v, len(known)) if isinstance(v, str) else -1 for v in values]
            numbers = [value if isinstance(value, float) else np.nan for value in values]
            self._numbers[name] = np.array(numbers)[places]
            self._codes[name], self._categories[name] = np.array(codes, np.int64)[places], known

    def news(self, rows: Ints, schema: Schema) -> Iterator[tuple[int, dict[str, float | str]]]:
        """Yield the places in `rows`, in order, with the fields that may be new to the schema."""
        found: dict[int, dict[str, float | str]] = defaultdict(dict)
        for name, numbers in self._numbers.items():
            if name not in schema.numbers and len(rows):
                first = 0
                if not abs(numbers[rows[0]]) <= MAGNITUDE_MAX:
                    first = int(np.argmax(np.abs(numbers[rows]) <= MAGNITUDE_MAX))
                if abs(numbers[rows[first]]) <= MAGNITUDE_MAX:
                    found[first][name] = 0.0
        for name, codes in self._codes.items():
            if name in schema.set_aside:
                continue
            categories, own = list(self._categories[name]), codes[rows]
            order = np.argsort(own, kind="stable")
            ordered = own[order]
            early = ordered >= 0
            early[2:] &= ordered[2:] != ordered[:-2]  # A category is settled at its second sight.
            for place in order[early].tolist():
                found[place][name] = categories[own[place]]
        yield from sorted(found.items())

    def fill(self, raw: Doubles, rows: Ints, schema: Schema) -> None:
        """Write `rows` into `raw` [rows, columns], which may lack the schema's latest columns."""
        for column, (name, category) in enumerate(schema.columns[: raw.shape[1]]):
            if category is None and name in self._numbers:
                raw[:, column] = self._numbers[name][rows]
            elif category is not None and name in self._codes:
                codes, own = self._codes[name][rows], self._categories[name].get(category, -1)
                raw[:, column] = np.where(codes < 0, np.nan, codes == own)
            else:
                raw[:, column] = np.nan


class Plan:
    """A table's steps as the kernels will see them. Making it lets the schema adopt what is new."""

    def __init__(
        self,
        table: Table,
        rows: Ints,
        labels: Any,
        schema: Schema,
        tickets: Mapping[int, bytes] | None,
    ) -> None:
        labels, growth = _adopt(table, rows, labels, schema)
        steps = np.flatnonzero(labels != UNLEARNABLE)
        rows, labels = rows[steps], labels[steps]
        origins = _latest_predictions(rows, labels == PREDICT)
        unpredicted = np.flatnonzero((labels >= 0) & (origins < 0))
        brought = {}
        if tickets:
            pairs = zip(unpredicted.tolist(), rows[unpredicted].tolist(), strict=True)
            brought = {step: tickets[row] for step, row in pairs if row in tickets}
        afresh = np.zeros(len(rows), np.bool_)
        afresh[unpredicted] = True
        afresh[list(brought)] = False

        # A row without a ticket becomes two steps: a prediction that nobody sees, and the lesson.
        places = np.cumsum(1 + afresh) - 1
        self.rows = np.repeat(rows, 1 + afresh)
        self._labels = np.repeat(np.maximum(labels, 0), 1 + afresh)
        self._roles = np.full(len(self.rows), ASK_UNSEEN)
        self._roles[places] = np.where(labels == PREDICT, ASK, TEACH)
        self._origins = np.arange(len(self.rows))
        self._origins[places] = np.where(origins >= 0, places[origins], places - afresh)
        self._taught = np.cumsum(self._roles == TEACH)
        self._tickets = np.zeros(len(self.rows), _TICKET_ONLY["ticket"])
        for step, ticket in brought.items():
            if len(ticket) == TICKET_BYTES:
                self._tickets[places[step]] = ticket
        firsts = (places - afresh)[np.searchsorted(steps, list(growth))].tolist()
        self.growth = dict(zip(firsts, growth.values(), strict=True))  # To (columns, classes).
        self._stops = [*firsts, len(self.rows)]

    def cut(self, start: int, steps_max: int, labels_max: int) -> int:
        """Return where the batch that begins at `start` must end."""
        taught = self._taught[start - 1] if start else 0
        review = int(np.searchsorted(self._taught, taught + labels_max)) + 1
        return min(start + steps_max, review, self._stops[bisect_right(self._stops, start)])

    def write(self, steps: Records, start: int, source: int) -> None:
        span = slice(start, start + len(steps))
        origins = self._origins[span]
        steps["role"], steps["label"] = self._roles[span], self._labels[span]
        steps["source"] = source
        steps["origin"] = np.where(origins >= start, origins - start, np.arange(len(steps)))
        steps.view(_TICKET_ONLY)["ticket"] = self._tickets[origins]

    def keep_tickets(self, steps: Records, start: int) -> None:
        self._tickets[start : start + len(steps)] = steps.view(_TICKET_ONLY)["ticket"]


def _adopt(
    table: Table, rows: Ints, labels: Any, schema: Schema
) -> tuple[Ints, dict[int, tuple[int, int]]]:
    """Return each step's class, and the schema's (columns, classes) at each step that grows it."""
    size = (len(schema.columns), len(schema.classes))
    distinct, places = factorise(labels)
    adopted = [PREDICT if label is None else schema.adopt_class(label) for label in distinct]
    numbers = np.array([UNLEARNABLE if n is None else n for n in adopted], np.int64)[places]
    schema.overflow["classes"] += int(np.count_nonzero(numbers == UNLEARNABLE))
    schema.overflow["classes"] -= adopted.count(None)  # Those were counted once already.
    lessons = np.flatnonzero(numbers >= 0)
    classes = np.maximum.accumulate(np.maximum(numbers[lessons] + 1, size[1]))
    news = dict(table.news(rows[lessons], schema))
    growth = {}
    for place in sorted({*news, *np.flatnonzero(np.diff(classes, prepend=size[1])).tolist()}):
        schema.adopt_fields(news.get(place, {}))
        if size != (len(schema.columns), classes[place]):
            size = growth[int(lessons[place])] = (len(schema.columns), int(classes[place]))
    return numbers, growth


def _latest_predictions(rows: Ints, predicts: NDArray[np.bool_]) -> Ints:
    """Return, for each step, the latest step so far that predicted its row, or -1."""
    order = np.argsort(rows, kind="stable")
    latest = np.maximum.accumulate(np.where(predicts[order], np.arange(len(rows)), -1))
    found = (latest >= 0) & (rows[order[latest]] == rows[order])
    origins = np.empty(len(rows), np.int64)
    origins[order] = np.where(found, order[latest], -1)
    return origins
