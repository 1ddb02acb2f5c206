"""The labelled rows that are kept.

Rows lie oldest first. The window of recent rows follows the archive: a class-balanced sample of
the rows that have left the window, so that a rare class is never lost.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from redpso.model.arrays import (
    Floats,
    Ints,
    Plain,
    Records,
    dump,
    load,
    require,
    resized,
    whole,
    within,
)
from redpso.model.batch import ECHO, TEACH, Batch
from redpso.model.jit import kernel_in_place
from redpso.model.maths import clear, copy, f32, pick, total
from redpso.model.scaling import COUNTER, SCALE_ROWS, adjust, scale_row
from redpso.model.schema import MAGNITUDE_MAX, NO_CATEGORY
from redpso.model.variants import BLOCK_ROWS, CLASSES_MAX
from redpso.model.workers import Workers

WINDOW_ROWS_MAX = 8_000
WINDOW_ROWS_MIN = 2_000
WINDOW_CELLS = 400_000
ARCHIVE_ROWS = 2_400
ARCHIVE_ROWS_PER_CLASS = 300
ROWS_MAX = 32_000  # More than the archive, the window and all that comes between two reviews.
ABSENT_ROWS = 2_000
RARE_SHARE = 0.1
RUNS_BELOW = 0.7
BALANCED_ROWS = 2_048
SCALE_SAMPLE_ROWS = 256
SOURCE_PLACES = 4_096


TAG = np.dtype([("label", "u1"), ("echo", "u1"), ("source", "<u2")])


class Rows(NamedTuple):
    values: Floats  # [rows, columns]; NaN is missing
    scaled: Floats  # [rows, columns]
    tags: Records  # TAG[rows]
    scale: Floats  # [SCALE_ROWS, columns]


@kernel_in_place
def rescale(kept: Rows, first: int, end: int) -> None:
    for row in range(first, end):
        scale_row(kept.scale, kept.values[row], kept.scaled[row])


@kernel_in_place
def take_in(kept: Rows, batch: Batch, count: int, first: int, end: int) -> int:
    """Fill some steps' rows from their raw values, and keep the labelled ones.

    `count` is the memory's before the batch; return what it is after these steps.
    """
    counter = kept.scale[COUNTER]
    for at in range(first):
        count += batch.steps[at].role >= TEACH
    for at in range(first, end):
        step, raw, row, scaled = batch.steps[at], batch.raw[at], batch.rows[at], batch.scaled[at]
        before = batch.raw[max(at - 1, 0)]
        cells = differences = 0
        for column in range(len(row)):
            present = abs(raw[column]) <= MAGNITUDE_MAX
            row[column] = raw[column] if present else np.nan
            cells += present & (raw[column] != NO_CATEGORY)
            differences += raw[column] != before[column]
        learns = step.role >= TEACH
        step.repeats = (
            learns and at > first and differences == 0 and batch.steps[at - 1].role < TEACH
        )
        step.remembered, step.cells = count, cells
        if step.repeats:
            copy(scaled, batch.scaled[at - 1])
        else:
            scale_row(kept.scale, row, scaled)
        if learns:
            copy(kept.values[count], row)
            copy(kept.scaled[count], scaled)
            tag = kept.tags[count]
            tag.label, tag.echo, tag.source = step.label, step.role == ECHO, step.source
            count += 1
        for column in range(len(row)):
            row[column] = np.nan if counter[column] else row[column]
    return count


@kernel_in_place
def find_counters(kept: Rows, first: int, count: int, latest: Ints, moves: Floats) -> None:
    """Mark columns that only ever move one way: they tell the date, and never come back.

    `moves` [2, columns] counts their rises and falls from row to row of a source.
    `latest` comes as zeros, for one more than each source's latest row.
    """
    rises, falls, marks = moves[0], moves[1], kept.scale[COUNTER]
    for column in range(len(marks)):
        rises[column] *= f32(0.9)
        falls[column] *= f32(0.9)
    for row in range(first, count):
        if kept.tags[row].echo:
            continue
        source = kept.tags[row].source % SOURCE_PLACES
        if latest[source]:
            now, before = kept.values[row], kept.values[latest[source] - 1]
            for column in range(len(now)):
                rises[column] += f32(now[column] > before[column])
                falls[column] += f32(now[column] < before[column])
        latest[source] = row + 1
    for column in range(len(marks)):
        most, least = max(rises[column], falls[column]), min(rises[column], falls[column])
        marks[column] = most >= 100 and least * f32(500) <= most
    if total(marks) == len(marks):
        clear(marks)


@kernel_in_place
def sort_by_class(tags: Records, rows: Ints, ends: Ints, ordered: Ints) -> int:
    """Put `rows` but for echoes in `ordered`, and each class's end in `ends`, which comes as zeros.

    Return the number of classes up to the last that has rows.
    """
    for row in rows:
        ends[tags[row].label] += not tags[row].echo
    start = classes = 0
    for label in range(len(ends)):
        classes = label + 1 if ends[label] else classes
        ends[label], start = start, start + ends[label]
    for row in rows:
        if not tags[row].echo:
            ordered[ends[tags[row].label]] = row
            ends[tags[row].label] += 1
    return classes


@kernel_in_place
def count_changes(tags: Records, rows: Ints) -> int:
    """Return how often the label changes along `rows`, echoes aside."""
    changes, label = -1, -1
    for row in rows:
        if not tags[row].echo:
            changes, label = changes + (tags[row].label != label), tags[row].label
    return max(changes, 0)


@kernel_in_place
def draw_rows(
    kept: Rows, start: int, count: int, size: int, least: int, seed: int, tally: Ints, rows: Ints
) -> int:
    """Put up to `size` rows from `start` on in `rows`, and return how many it then holds.

    Older rows, taken in a scattered order, bring each class up to `least` if they can.
    `tally` [classes] comes as 0 for the classes that there are, and as `least` for the others.
    """
    found = count - start
    end = min(found, size)
    for at in range(end):
        rows[at] = start + (pick(seed, at, found) if found > size else at)
        tally[kept.tags[rows[at]].label] += 1
    lacking = 0
    for label in range(len(tally)):
        lacking += max(least - tally[label], 0)
    row, stride = pick(seed, size, start), 104_729 % max(start, 1)  # A prime, so all get a turn.
    for _ in range(start):
        if not lacking:
            break
        tag = kept.tags[row]
        if tally[tag.label] < least and not tag.echo:
            tally[tag.label] += 1
            rows[end], end, lacking = row, end + 1, lacking - 1
        row += stride if row + stride < start else stride - start
    return end


class Memory:
    def __init__(self, workers: Workers, *, long: bool, archive: bool) -> None:
        self._workers = workers
        self._archive_rows = ARCHIVE_ROWS if archive else 0
        self._long = long  # The paper's variants need only the block that has just closed.
        self._cut = False
        self.count = 0
        self.archived = 0  # Rows before this index are the archive.
        self.settled = 0  # The count at the last review.
        self.frequencies = np.zeros(CLASSES_MAX)  # Of the classes, over the last 50 blocks or so.
        self.moves = np.zeros((2, 0), np.float32)
        self.kept = Rows(
            np.zeros((1, 0), np.float32),
            np.zeros((1, 0), np.float32),
            np.zeros(1, TAG),
            np.zeros((SCALE_ROWS, 0), np.float32),
        )
        # Of the settled rows, echoes aside: each class's, and a list in which all count the same.
        self.by_class: dict[int, Ints] = {}
        self.in_runs = True  # Whether a source's label changes much less often than by chance.
        self.dormant: Ints = np.zeros(0, np.int64)
        self.balanced: Ints = np.zeros(0, np.int64)

    @property
    def labels(self) -> Any:
        return self.kept.tags["label"][: self.count]

    def make_room(self, columns: int, more_rows: int) -> None:
        kept, count = self.kept, self.count
        if columns == kept.values.shape[1] and count + more_rows <= len(kept.values):
            return
        # Room for a full memory spares copying it later, and takes no pages until it is used.
        full = self._window_rows(columns) + self._archive_rows
        rows = max(count + more_rows, full) + 2 * BLOCK_ROWS
        values, scaled = np.empty((2, rows, columns), np.float32)
        values[:count] = resized(kept.values[:count], (count, columns), np.nan)
        scaled[:count] = resized(kept.scaled[:count], (count, columns))
        tags = resized(kept.tags.view(np.uint32), (rows,)).view(TAG)
        self.kept = Rows(values, scaled, tags, resized(kept.scale, (SCALE_ROWS, columns)))
        self.moves = resized(self.moves, (2, columns))

    def _window_rows(self, columns: int) -> int:
        if not self._long:
            return BLOCK_ROWS
        return min(max(WINDOW_CELLS // max(columns, 1), WINDOW_ROWS_MIN), WINDOW_ROWS_MAX)

    def review(self, rng: np.random.Generator, *, measure: bool, hide_counters: bool) -> None:
        """Move old rows to the archive and, if asked, measure the columns again."""
        if hide_counters:
            latest = np.zeros(SOURCE_PLACES, np.int64)
            find_counters(self.kept, self.settled, self.count, latest, self.moves)
        tags = self.kept.tags[self.settled : self.count]
        self.frequencies *= 0.98
        self.frequencies += np.bincount(tags["label"], tags["echo"] == 0, CLASSES_MAX)
        self._retire(rng)
        self.settled = self.count
        self._index()
        if measure:
            self._measure(rng)
            self._rescale()

    def cut_window(self, rows: int) -> None:
        """End the window `rows` back. A review must follow."""
        self.archived, self._cut = max(self.count - rows, self.archived), True

    def _retire(self, rng: np.random.Generator) -> None:
        values, scaled, tags, _ = self.kept
        leaving = self.count - self._window_rows(values.shape[1])
        if leaving <= self.archived and not self._cut:
            return
        leaving = max(leaving, self.archived)
        old = (tags["echo"][:leaving] == 0).nonzero()[0]
        rng.shuffle(old)
        groups = _group(tags, old)
        quota = min(ARCHIVE_ROWS_PER_CLASS, self._archive_rows // max(len(groups), 1))
        if self._cut:  # The old rows mislead, so keep them only for classes that have no new ones.
            counts = np.bincount(tags["label"][leaving : self.count], minlength=256)
            groups = {label: rows for label, rows in groups.items() if counts[label] < 5}
            self._cut = False
        archive = np.sort(np.concatenate([old[:0], *(rows[:quota] for rows in groups.values())]))
        self.archived = len(archive)

        def close_up(first: int, end: int) -> None:
            for array in (values, tags.view(np.uint32), scaled)[first:end]:
                array[: self.archived] = array.take(archive, axis=0)
                cells, width = array.reshape(-1), array[0].size  # Flat, so that it moves in place.
                window = cells[leaving * width : self.count * width]
                cells[self.archived * width :][: len(window)] = window

        self._workers.share(close_up, 3, cells_each=self.count * values.shape[1] // 8)
        self.count += self.archived - leaving

    def _measure(self, rng: np.random.Generator) -> None:
        rows = np.arange(self.count)
        if self.count > SCALE_SAMPLE_ROWS:
            rows = rng.integers(self.count, size=SCALE_SAMPLE_ROWS)
            part = len(rows) // 4  # A column may vary in a rare class alone.
            rows[:part] = self.balanced[rng.integers(len(self.balanced), size=part)]
        values = self.kept.values
        sample = np.empty((values.shape[1], len(rows)), np.float32)

        def draw(first: int, end: int) -> None:
            sample[first:end] = values[rows, first:end].T
            sample[first:end].sort()  # NaN goes last.

        self._workers.share(draw, len(sample), cells_each=2 * len(rows))
        adjust(self.kept.scale, sample, gently=self.count > BLOCK_ROWS, floors=not self._long)

    def _rescale(self) -> None:
        columns = self.kept.values.shape[1]
        self._workers.share(partial(rescale, self.kept), self.count, cells_each=columns)

    def _index(self) -> None:
        tags = self.kept.tags[: self.settled]
        rows = np.arange(self.settled)
        self.by_class = _group(tags, rows)
        sizes = [len(own) for own in self.by_class.values()]
        by_chance = sum(sizes) - sum(size**2 for size in sizes) / max(sum(sizes), 1)
        changes = count_changes(tags, tags["source"].argsort(kind="stable"))
        self.in_runs = changes <= RUNS_BELOW * by_chance
        self.dormant = np.array(list(filter(self._is_dormant, self.by_class)), np.int64)
        each = np.arange(BALANCED_ROWS // max(len(self.by_class), 1))
        # A class of a few rows, which may be a slip of the pen, is repeated only so often.
        parts = [
            own[each * len(own) // len(each)] if 20 * len(own) > len(each) else own.repeat(20)
            for own in self.by_class.values()
        ]
        self.balanced = np.concatenate([rows[:0], *parts])

    def _is_dormant(self, label: int) -> bool:
        """Return whether a class is rare, and is absent or only just back from a long absence."""
        own, end = self.by_class[label], self.settled
        marks = [self.archived, end - ABSENT_ROWS - BLOCK_ROWS, end - ABSENT_ROWS, end - BLOCK_ROWS]
        window, early, middle, late = own.searchsorted(marks).tolist()
        rare = window == len(own) or self.frequencies[label] < RARE_SHARE * self.frequencies.sum()
        return bool(rare) and (middle == len(own) or 0 < early == late)

    def sample(self, reach: int, size: int, per_class: int, seed: int) -> Ints:
        """Return rows from the last `reach`, topped up with older ones of classes that it lacks."""
        start, least = (
            max(self.count - reach, self.archived),
            min(per_class, size // len(self.by_class)),
        )
        tally = np.full(CLASSES_MAX, least)
        tally[list(self.by_class)] = 0
        rows = np.empty(2 * size, np.int64)
        return rows[: draw_rows(self.kept, start, self.count, size, least, seed, tally, rows)]

    def before(self, end: int, most: int) -> list[Ints]:
        """Return, for each class, up to `most` of its rows before `end`, evenly spread."""
        return [
            own[np.arange(size) * found // size]
            for own in self.by_class.values()
            if (size := min(most, found := int(own.searchsorted(end))))
        ]

    def _arrays(self) -> Plain:
        kept = self.kept
        return {
            "tags": kept.tags[: self.count],
            "scale": kept.scale,
            "moves": self.moves,
            "frequencies": self.frequencies,
        }

    def snapshot(self) -> Plain:
        sizes = {"count": self.count, "archived": self.archived, "settled": self.settled}
        return sizes | dump(self._arrays() | {"values": self.kept.values[: self.count].T})

    def restore(self, saved: Plain, columns: int, classes: int) -> None:
        count = whole(saved["count"], 0, ROWS_MAX, "the count of rows")
        self.settled = whole(saved["settled"], 0, count, "the settled rows")
        self.archived = whole(saved["archived"], 0, min(self.settled, ARCHIVE_ROWS), "the archive")
        require(len(saved["values"]) == 4 * count * columns, "the rows have the wrong size")
        self.make_room(columns, count)
        self.count = count
        load(saved, self._arrays())
        load(saved, {"values": self.kept.values[:count].T}, finite=False)
        within(np.nan_to_num(self.kept.values[:count]), -2e18, 2e18, "a remembered value")
        within(self.frequencies, 0, 1e12, "a class's frequency")
        within(self.labels, 0, classes - 1, "a remembered label")
        self._index()
        require(bool(self.by_class) == bool(classes), "no row is remembered")
        self._rescale()


def thinned(start: int, end: int, most: int) -> Ints:
    """Return up to `most` rows, at uneven steps: even ones could keep time with a pattern."""
    stride = 1 + (end - start) // most
    rows = np.arange(start, end - stride + 1, stride)
    return rows + (rows * 2_654_435_761 >> 16) % stride


def _group(tags: Records, rows: Ints) -> dict[int, Ints]:
    """Split `rows` by label, keeping their order and leaving out echoes."""
    ends, ordered = np.zeros(CLASSES_MAX, np.int64), np.empty_like(rows)
    classes = sort_by_class(tags, rows, ends, ordered)
    spans = enumerate(pairwise([0, *ends[:classes].tolist()]))
    return {label: ordered[start:end] for label, (start, end) in spans if end > start}
