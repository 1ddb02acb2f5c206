"""Columns of a table become the same numbered rows that its rows would, one by one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Doubles, Ints, Records
from redpso.model.batch import ASK, ASK_UNSEEN, STEP, STUB, TEACH, TICKET_BYTES
from redpso.model.jit import kernel_in_place
from redpso.model.schema import MAGNITUDE_MAX, NO_CATEGORY, Schema, interpret
from redpso.model.workers import Workers

ABSENT, NUMBERS = -1, -2
PREDICT, UNLEARNABLE = -1, -2  # In place of a class.
BLANK = bytes(TICKET_BYTES)


def factorise(values: Any) -> tuple[list[Any], Ints]:
    """Return the distinct values in order of appearance, and each value's place among them."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    places = {value: place for place, value in enumerate(dict.fromkeys(items))}
    return list(places), np.fromiter(map(places.__getitem__, items), np.int64, len(items))


class Table:
    """Holds a line of numbers for each column, and for one with text also a line of codes."""

    def __init__(self, columns: Mapping[str, NDArray[Any]], workers: Workers) -> None:
        self._workers = workers
        lines: list[NDArray[Any]] = []
        self._numbers: dict[str, int] = {}  # A field's line.
        self._codes: dict[str, int] = {}
        self._without_numbers: set[str] = set()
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
            if float not in map(type, values):
                self._without_numbers.add(name)
            self._codes[name], self._categories[name] = len(lines) + 1, known
            lines += [np.array(numbers)[places], np.array(codes)[places]]
        self._lines = np.empty((len(lines), len(lines[0]) if lines else 0))

        def copy(first: int, end: int) -> None:
            self._lines[first:end] = lines[first:end]

        workers.share(copy, len(lines), cells_each=self._lines.shape[1])
        self._sources = np.zeros((2, 0), np.int64)
        self._ahead = np.zeros((0, 0))  # The part of a batch that holds its next rows already.

    def check(self, rows: Ints) -> int:
        """Return the number of rows, which is as many as are asked for if there are no columns."""
        least, most = (int(rows.min()), int(rows.max())) if len(rows) else (0, -1)
        size = self._lines.shape[1] if self._numbers else most + 1
        if least < 0 or most >= size:
            raise ValueError(f"step_rows go from {least} to {most}, in {size} rows.")
        return size

    def news(self, rows: Ints, schema: Schema) -> dict[int, dict[str, float | str]]:
        """Return the places in `rows` that have fields which may be new to the schema."""
        found: dict[int, dict[str, float | str]] = defaultdict(dict)
        first = self._lines[:, rows[: min(1, self._lines.size)]]  # It may have no columns.
        in_first: Any = (np.abs(first) <= MAGNITUDE_MAX).any(axis=1).tolist()
        for name, line in self._numbers.items():
            if name in schema.numbers or name in self._without_numbers:
                continue
            if in_first[line]:
                found[0][name] = 0.0
            elif (present := np.abs(self._lines[line][rows]) <= MAGNITUDE_MAX).any():
                found[int(present.argmax())][name] = 0.0
        for name, line in self._codes.items():
            known = schema.categories.get(name, {}).keys()
            if name in schema.set_aside or self._categories[name].keys() <= known:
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
        done = len(self._ahead) if self._ahead.base is raw else 0
        self._ahead = raw[:0]
        gather(self._lines, self._sources, rows, raw, done, len(rows))

    def fill_ahead(self, raw: Doubles, rows: Ints) -> Iterator[Callable[[], None]]:
        """Yield tasks, all to be done, that begin a `fill` whose rows will start as these do."""
        self._ahead = raw[: len(rows)]
        work = partial(gather, self._lines, self._sources, rows, raw)
        yield from self._workers.parts(work, len(rows), cells_each=raw.shape[1], each=2)

    def _source(self, name: str, category: str | None) -> tuple[int, int]:
        if category is None:
            return self._numbers.get(name, ABSENT), NUMBERS
        return self._codes.get(name, ABSENT), self._categories.get(name, {}).get(category, ABSENT)


@kernel_in_place
def gather(lines: Doubles, sources: Ints, rows: Ints, raw: Doubles, first: int, end: int) -> None:
    """`sources` [2, columns] holds each column's line, and NUMBERS or the code that it flags."""
    width = raw.shape[1]
    for start in range(0, width, 8):  # A cache line of each row at a time, as this transposes.
        for at in range(np.uint64(first), np.uint64(end)):
            row, cells = np.uint64(rows[at]), raw[at]
            for column in range(np.uint64(start), np.uint64(min(start + 8, width))):
                line, code = sources[0, column], sources[1, column]
                value = np.nan if line == ABSENT else lines[np.uint64(line), row]
                flag = np.float64(value == code) if value == value else NO_CATEGORY
                cells[column] = value if code == NUMBERS else flag


@kernel_in_place
def lay_out(
    rows: Ints, labels: Ints, latest: Ints, steps: Records, places: Ints, step_rows: Ints, end: int
) -> int:
    """Append to `steps[:end]`, note each one's row and the place of each given, and return the end.

    `latest` holds each row's latest prediction, or -1.
    """
    for at in range(len(rows)):
        row, label, origin = rows[at], labels[at], latest[rows[at]]
        places[at] = end
        # A row without a ticket becomes two steps: a prediction that nobody sees, and the lesson.
        if label == PREDICT or (label >= 0 and origin < 0):
            steps[end].role, steps[end].origin = ASK if label == PREDICT else ASK_UNSEEN, end
            latest[row] = end if label == PREDICT else origin
            step_rows[end], origin, end = row, end, end + 1
        if label >= 0:
            steps[end].role, steps[end].label, steps[end].origin = TEACH, label, origin
            step_rows[end], end = row, end + 1
    return end


@kernel_in_place
def fetch(
    planned: Records, start: int, stop: int, labels_max: int, source: int, steps: Records
) -> tuple[int, int, int]:
    """Copy steps to a batch, with their tickets; return the counts of steps, labels and answers."""
    count = labels = asked = 0
    while start + count < stop and labels < labels_max:
        own, step = planned[start + count], steps[count]
        steps[count] = planned[own.origin]
        step.role, step.label, step.source = own.role, own.label, source
        step.origin = own.origin - start if own.origin >= start else count
        count, labels, asked = count + 1, labels + (own.role == TEACH), asked + (own.role == ASK)
    return count, labels, asked


class Plan:
    """A table's steps as the kernels will see them. Making it lets the schema adopt what is new.

    The tickets that were brought lie before `start`, as if their steps had just been made.
    """

    def __init__(
        self, table: Table, rows: Ints, labels: Any, schema: Schema, tickets: Mapping[int, bytes]
    ) -> None:
        size = table.check(rows)
        labels, growth = _adopt(table, rows, labels, schema)
        self.start = len(tickets)
        room = self.start + len(rows) + np.count_nonzero(labels >= 0)
        self.steps, self.rows = np.zeros(room, STEP), np.empty(room, np.int64)
        latest, places = np.full(size, -1), np.empty(len(rows), np.int64)
        if tickets:
            owners = np.fromiter(tickets, np.int64, len(tickets))
            used = np.flatnonzero((owners >= 0) & (owners < size))
            latest[owners[used]] = used
            stubs = [stub if len(stub) == TICKET_BYTES else BLANK for stub in tickets.values()]
            brought = self.steps.view(STUB)["ticket"][: self.start]
            brought[:] = np.frombuffer(b"".join(stubs), brought.dtype)
        self.end = lay_out(rows, labels, latest, self.steps, places, self.rows, self.start)
        # At these steps, to (columns, classes).
        self.growth = {int(places[step]): sizes for step, sizes in growth.items()}
        self._bytes = self.steps.view(np.uint8).data
        self._stops = [*self.growth, self.end]

    def fetch(self, start: int, labels_max: int, source: int, steps: Records) -> tuple[int, ...]:
        """Fill `steps` from `start` on, up to the next growth or review, and count as `fetch`."""
        stop = min(start + len(steps), self._stops[bisect_right(self._stops, start)])
        return fetch(self.steps, start, stop, labels_max, source, steps)

    def keep(self, start: int, steps: Records) -> None:
        """Keep the tickets that a batch has made."""
        self._bytes[start * STEP.itemsize :][: steps.nbytes] = steps.tobytes()

    def answers(self) -> tuple[list[bytes], list[bool]]:
        """Return the ticket of each answer, and whether its row was blind."""
        made = self.steps[self.start : self.end].view(STUB)
        asked = np.flatnonzero(made["role"] == ASK)
        return made["ticket"][asked].tolist(), (made["cells"][asked] == 0).tolist()


def _adopt(
    table: Table, rows: Ints, labels: Any, schema: Schema
) -> tuple[Ints, dict[int, tuple[int, int]]]:
    """Return each step's class, and the schema's (columns, classes) at each step that grows it."""
    size = (len(schema.columns), len(schema.classes))
    distinct, places = factorise(labels)
    adopted = [PREDICT if label is None else schema.adopt_class(label) for label in distinct]
    numbers = np.array([UNLEARNABLE if n is None else n for n in adopted], np.int64)[places]
    if refused := adopted.count(None):  # Each was counted once already.
        schema.overflow["classes"] += int(np.count_nonzero(numbers == UNLEARNABLE)) - refused
    lessons = np.flatnonzero(numbers >= 0)
    news = table.news(rows[lessons], schema)
    if not news and size[1] == len(schema.classes):
        return numbers, {}
    classes = np.maximum.accumulate(np.maximum(numbers[lessons] + 1, size[1]))
    growth = {}
    for place in sorted({*news, *np.flatnonzero(np.diff(classes, prepend=size[1])).tolist()}):
        schema.adopt_fields(news.get(place, {}))
        if size != (len(schema.columns), classes[place]):
            size = growth[int(lessons[place])] = (len(schema.columns), int(classes[place]))
    return numbers, growth
