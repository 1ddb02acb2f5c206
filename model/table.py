"""Columns of a table become the same numbered rows that its rows would, one by one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Doubles, Ints, Records
from redpso.model.batch import ASK, ASK_UNSEEN, TEACH, TICKET_BYTES, TICKET_START
from redpso.model.jit import kernel_in_place
from redpso.model.schema import MAGNITUDE_MAX, Schema, interpret

ABSENT, NUMBERS = -1, -2
PREDICT, UNLEARNABLE = -1, -2  # In place of a class.
_TICKET_ONLY = np.dtype([("head", f"V{TICKET_START}"), ("ticket", f"V{TICKET_BYTES}")])


def factorise(values: Any) -> tuple[list[Any], Ints]:
    """Return the distinct values in order of appearance, and each value's place among them."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    places = {value: place for place, value in enumerate(dict.fromkeys(items))}
    return list(places), np.fromiter(map(places.__getitem__, items), np.int64, len(items))


class Table:
    """Holds a line of numbers for each column, and for one with text also a line of codes."""

    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        lines: list[NDArray[Any]] = []
        self._numbers: dict[str, int] = {}  # A field's line.
        self._codes: dict[str, int] = {}
        self._categories: dict[str, dict[str, int]] = {}
        for name, column in columns.items():
            self._numbers[name] = len(lines)
            if column.dtype.kind in "fiub":
                lines.append(column)
                continue
            distinct, places = factorise(column)
            values = [interpret(value) for value in distinct]
            known: dict[str, int] = {}
            codes = [known.setdefault(v, len(known)) if type(v) is str else np.nan for v in values]
            numbers = [value if type(value) is float else np.nan for value in values]
            self._codes[name], self._categories[name] = len(lines) + 1, known
            lines += [np.array(numbers)[places], np.array(codes)[places]]
        self._lines = np.array(lines, np.float64, ndmin=2)
        self._sources = np.zeros((2, 0), np.int64)

    def check(self, rows: Ints) -> None:
        size = self._lines.shape[1]
        if self._numbers and len(rows) and not 0 <= rows.min() <= rows.max() < size:
            raise ValueError(f"step_rows go from {rows.min()} to {rows.max()}, in {size} rows.")

    def news(self, rows: Ints, schema: Schema) -> dict[int, dict[str, float | str]]:
        """Return the places in `rows` that have fields which may be new to the schema."""
        found: dict[int, dict[str, float | str]] = defaultdict(dict)
        for name, line in self._numbers.items():
            if name in schema.numbers:
                continue
            for searched in (rows[:1], rows):
                present = np.abs(self._lines[line][searched]) <= MAGNITUDE_MAX
                if present.any():
                    found[int(present.argmax())][name] = 0.0
                    break
        for name, line in self._codes.items():
            if name in schema.set_aside:
                continue
            categories, codes = list(self._categories[name]), self._lines[line][rows]
            order = np.argsort(codes, kind="stable")
            ordered = codes[order]
            early = ordered >= 0
            early[2:] &= ordered[2:] != ordered[:-2]  # A category is settled at its second sight.
            for place in order[early].tolist():
                found[place][name] = categories[int(codes[place])]
        return found

    def fill(self, raw: Doubles, rows: Ints, schema: Schema) -> None:
        """Write `rows` into `raw` [steps, columns], which may lack the schema's latest columns."""
        if self._sources.shape[1] != len(schema.columns):
            sources = [self._source(name, category) for name, category in schema.columns]
            self._sources = np.ascontiguousarray(np.array(sources).T)
        gather(self._lines, self._sources, rows, raw)

    def _source(self, name: str, category: str | None) -> tuple[int, int]:
        if category is None:
            return self._numbers.get(name, ABSENT), NUMBERS
        return self._codes.get(name, ABSENT), self._categories.get(name, {}).get(category, ABSENT)


@kernel_in_place
def gather(lines: Doubles, sources: Ints, rows: Ints, raw: Doubles) -> None:
    """`sources` [2, columns] holds each column's line, and NUMBERS or the code that it flags."""
    for start in range(0, len(rows), 32):  # In tiles, since this transposes.
        for column in range(raw.shape[1]):
            line, code = sources[0, column], sources[1, column]
            for at in range(start, min(start + 32, len(rows))):
                value = np.nan if line == ABSENT else lines[line, np.uint64(rows[at])]
                flag = code != NUMBERS and value == value
                raw[np.uint64(at), column] = np.float64(value == code) if flag else value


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
        table.check(rows)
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
        steps.view(_TICKET_ONLY)["ticket"] = self._tickets.take(origins)

    def count(self, start: int, end: int) -> tuple[int, int]:
        """Return how many of these steps teach, and how many want an answer."""
        counts = np.bincount(self._roles[start:end], minlength=TEACH + 1).tolist()
        return counts[TEACH], counts[ASK]

    def take_tickets(self, steps: Records, start: int) -> list[bytes]:
        """Keep the tickets that a batch has made, and return those of its answers."""
        span = slice(start, start + len(steps))
        self._tickets[span] = steps.view(_TICKET_ONLY)["ticket"]
        return list(self._tickets[span][self._roles[span] == ASK].tolist())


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
    news = table.news(rows[lessons], schema)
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
