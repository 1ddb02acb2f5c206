"""The labelled rows that are kept, and the scale of each column that they show.

Rows lie oldest first. The window of recent rows follows the archive: a class-balanced sample of
the rows that have left the window, so that a rare class is never lost.
"""

from typing import Any, NamedTuple

import numpy as np

from redpso.model.arrays import Floats, Ints, Plain, Records, dump, load, resized, whole, within
from redpso.model.batch import ECHO, TEACH, Batch
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import ZERO, f32
from redpso.model.schema import MAGNITUDE_MAX
from redpso.model.variants import BLOCK_ROWS

WINDOW_ROWS_MAX = 8_000
WINDOW_ROWS_MIN = 2_000
WINDOW_CELLS = 400_000
ARCHIVE_ROWS = 2_400
ARCHIVE_ROWS_PER_CLASS = 300
ROWS_MAX = ARCHIVE_ROWS + WINDOW_ROWS_MAX + 2 * BLOCK_ROWS  # A block may double with echoes.
SCALE_SAMPLE_ROWS = 256
SCALED_MAX = f32(6)

TAG = np.dtype([("label", "u1"), ("echo", "u1"), ("source", "<u2")])
CENTRE, SPREAD, GAIN, COUNTER = range(4)  # The rows of `scale`.


class Rows(NamedTuple):
    values: Floats  # [rows, columns]; NaN is missing
    scaled: Floats  # [rows, columns]
    tags: Records  # TAG[rows]
    scale: Floats  # [4, columns]


@kernel_part
def _scale_row(scale: Floats, values: Floats, scaled: Floats) -> None:
    centre, gain = scale[CENTRE], scale[GAIN]
    for column in range(len(values)):
        z = (values[column] - centre[column]) * gain[column]
        scaled[column] = min(max(z, -SCALED_MAX), SCALED_MAX) if z == z else ZERO


@kernel_in_place
def rescale(kept: Rows, count: int) -> None:
    for row in range(count):
        _scale_row(kept.scale, kept.values[row], kept.scaled[row])


@kernel_in_place
def take_in(kept: Rows, count: int, batch: Batch, steps: int) -> int:
    """Fill the batch's rows from its raw values, keep the labelled ones, and return the count."""
    counter = kept.scale[COUNTER]
    for at in range(steps):
        step, raw, row, scaled = batch.steps[at], batch.raw[at], batch.rows[at], batch.scaled[at]
        for column in range(len(row)):
            row[column] = raw[column] if abs(raw[column]) <= MAGNITUDE_MAX else np.nan
        _scale_row(kept.scale, row, scaled)
        step.remembered = count
        step.repeats = 0
        if step.role >= TEACH:
            values, kept_scaled, tag = kept.values[count], kept.scaled[count], kept.tags[count]
            before = batch.raw[max(at - 1, 0)]
            differences = 0
            for column in range(len(row)):
                values[column] = row[column]
                kept_scaled[column] = scaled[column]
                differences += raw[column] != before[column]
            step.repeats = at > 0 and differences == 0 and batch.steps[at - 1].role < TEACH
            tag.label, tag.echo, tag.source = step.label, step.role == ECHO, step.source
            count += 1
        for column in range(len(row)):
            row[column] = np.nan if counter[column] else row[column]
    return count


@kernel_in_place
def count_moves(kept: Rows, first: int, count: int, latest: Ints, moves: Floats) -> None:
    """Count in `moves` [2, columns] each column's rises and falls from row to row of a source."""
    rises, falls = moves[0], moves[1]
    for row in range(first, count):
        if kept.tags[row].echo:
            continue
        source = kept.tags[row].source % len(latest)
        if latest[source] >= 0:
            now, before = kept.values[row], kept.values[latest[source]]
            for column in range(len(now)):
                rises[column] += f32(now[column] > before[column])
                falls[column] += f32(now[column] < before[column])
        latest[source] = row


class Memory:
    def __init__(self, *, long: bool) -> None:
        self._long = long  # The paper's variants need only the block that has just closed.
        self.count = 0
        self.archived = 0  # Rows before this index are the archive.
        self.settled = 0  # The count at the last review.
        self.moves = np.zeros((2, 0), np.float32)
        self.kept = Rows(
            np.zeros((0, 0), np.float32),
            np.zeros((0, 0), np.float32),
            np.zeros(ROWS_MAX, TAG),
            np.zeros((4, 0), np.float32),
        )
        self.by_class: list[Ints] = []  # The settled rows of each class that has any, echoes aside.

    @property
    def labels(self) -> Any:
        return self.kept.tags["label"][: self.count]

    def widen(self, columns: int) -> None:
        kept = self.kept
        rows = max(self.count, self._window_rows(columns) + ARCHIVE_ROWS) + 2 * BLOCK_ROWS
        values, scaled = np.empty((2, rows, columns), np.float32)
        values[: self.count] = resized(kept.values[: self.count], (self.count, columns), np.nan)
        scaled[: self.count] = resized(kept.scaled[: self.count], (self.count, columns))
        self.kept = Rows(values, scaled, kept.tags, resized(kept.scale, (4, columns)))
        self.moves = resized(self.moves, (2, columns))

    def _window_rows(self, columns: int) -> int:
        if not self._long:
            return BLOCK_ROWS
        return min(max(WINDOW_CELLS // max(columns, 1), WINDOW_ROWS_MIN), WINDOW_ROWS_MAX)

    def review(self, rng: np.random.Generator, *, hide_counters: bool) -> None:
        """Move old rows to the archive, and measure the columns again."""
        if hide_counters:
            self._find_counters()
        self._retire(rng)
        self._measure(rng)
        self.settled = self.count
        self._index()

    def _find_counters(self) -> None:
        """Mark columns that only ever move one way: they tell the date, and never come back."""
        self.moves *= f32(0.9)
        count_moves(self.kept, self.settled, self.count, np.full(4_096, -1), self.moves)
        most, least = self.moves.max(axis=0), self.moves.min(axis=0)
        counters = (most >= 100) & (least * 500 <= most)
        self.kept.scale[COUNTER] = counters & ~counters.all()

    def _retire(self, rng: np.random.Generator) -> None:
        values, _, tags, _ = self.kept
        leaving = self.count - self._window_rows(values.shape[1])
        if leaving <= self.archived:
            return
        old = rng.permutation(np.flatnonzero(tags["echo"][:leaving] == 0))
        groups = _group(old, tags["label"][old])
        quota = min(ARCHIVE_ROWS_PER_CLASS, ARCHIVE_ROWS // max(len(groups), 1))
        archive = np.sort(np.concatenate([old[:0], *(rows[:quota] for rows in groups)]))
        self.archived = len(archive)
        for array in (values, tags.view(np.uint32)):
            array[: self.archived] = array[archive]
            array[self.archived : self.archived + self.count - leaving] = array[
                leaving : self.count
            ]
        self.count += self.archived - leaving

    def _measure(self, rng: np.random.Generator) -> None:
        """Move each column's centre and spread toward those of a sample without its extremes."""
        scale = self.kept.scale
        rows = rng.permutation(self.count)[:SCALE_SAMPLE_ROWS]
        sample = np.sort(self.kept.values[rows].T.astype(np.float64, order="C"))  # NaN goes last.
        present = np.count_nonzero(sample == sample, axis=1)
        columns, trim = np.arange(len(sample)), (present + 42) // 50
        low, high = sample[columns, trim], sample[columns, present - 1 - trim]
        rare = low == high  # Nearly constant: its extremes are all that there is to see.
        low = np.where(rare, sample[:, 0], low)
        high = np.where(rare, sample[columns, present - 1], high)
        sample = np.clip(sample, low[:, None], high[:, None])
        centre = np.nansum(sample, axis=1) / np.maximum(present, 1)
        spread = np.sqrt(np.nansum((sample - centre[:, None]) ** 2, axis=1) / (present + 1e-9))
        spread = np.where(high > low, np.maximum(spread, (high - low) / 6), 0)
        # A sample is noisy, so a settled scale moves slowly, unless it is plainly out of date.
        settled = (self.count > BLOCK_ROWS) & (spread < 4 * scale[SPREAD])
        settled &= scale[SPREAD] < 100 * spread
        pace = np.where(spread > 1e-30, np.where(settled, 0.2, 1.0), 0.0)
        scale[CENTRE] = (1 - pace) * scale[CENTRE] + pace * centre
        scale[SPREAD] = (1 - pace) * scale[SPREAD] + pace * spread
        usable = (scale[SPREAD] > 0) & (scale[COUNTER] == 0)
        scale[GAIN] = usable / np.maximum(scale[SPREAD], 1e-30)

    def _index(self) -> None:
        tags = self.kept.tags[: self.settled]
        rows = np.flatnonzero(tags["echo"] == 0)
        self.by_class = _group(rows, tags["label"][rows])
        rescale(self.kept, self.count)

    def echo(self, label: int, turn: int) -> int | None:
        """Return a remembered row of another class than `label`; the classes take turns."""
        labels = self.kept.tags["label"]
        others = [rows for rows in self.by_class if labels[rows[0]] != label]
        if not others:
            return None
        rows = others[turn % len(others)]
        return int(rows[turn * 2_654_435_761 % len(rows)])

    def _arrays(self) -> Plain:
        kept = self.kept
        return {"tags": kept.tags[: self.count], "scale": kept.scale, "moves": self.moves}

    def snapshot(self) -> Plain:
        sizes = {"count": self.count, "archived": self.archived, "settled": self.settled}
        return sizes | dump(self._arrays() | {"values": self.kept.values[: self.count].T})

    def restore(self, saved: Plain, columns: int, classes: int, rows_to_review: int) -> None:
        count = whole(saved["count"], 0, ROWS_MAX - 2 * rows_to_review, "the count of rows")
        self.settled = whole(saved["settled"], 0, count, "the settled rows")
        self.archived = whole(saved["archived"], 0, min(self.settled, ARCHIVE_ROWS), "the archive")
        self.count = count
        self.widen(columns)
        load(saved, self._arrays())
        load(saved, {"values": self.kept.values[:count].T}, finite=False)
        within(np.nan_to_num(self.kept.values[:count]), -2e18, 2e18, "a remembered value")
        within(self.labels, 0, classes - 1, "a remembered label")
        self._index()


def _group(rows: Ints, labels: Any) -> list[Ints]:
    """Split `rows` by label, keeping their order."""
    ends = np.cumsum(np.bincount(labels)).tolist()
    ordered = rows[np.argsort(labels, kind="stable")]
    return [ordered[start:end] for start, end in zip([0, *ends], ends, strict=False) if end > start]
