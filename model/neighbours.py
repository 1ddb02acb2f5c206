"""Nearest neighbours among the latest rows and a sample of every class."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Doubles, Floats, Ints, Records, aligned, resized
from redpso.model.batch import NEIGHBOURS, TEACH
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import HALF, ZERO, clamp, clear, f32, log
from redpso.model.memory import ARCHIVE_ROWS_PER_CLASS, Memory, Rows

RECENT = 1_024
OLDER = 1_024
COUNT = 12
LANES = 64
UNITS = 4_000  # To a distance of 1. Small integers are compared twice as fast as floats.
SCALED_MAX = f32(8)  # So that no distance overflows 16 bits.
PLACE_BITS = 12
NOBODY = np.int32(2**31 - 1)


class Index(NamedTuple):
    """A ring of recent rows, then older ones. It can be rebuilt from the memory."""

    columns: Ints  # [width], a multiple of 4
    weights: Floats  # [width], which add up to UNITS
    points: NDArray[np.int16]  # [width, places and some padding]
    numbers: NDArray[np.int32]  # [places]: each one's own, or NOBODY while it is empty
    labels: NDArray[np.uint8]  # [places]
    distances: NDArray[np.uint16]  # [places]
    lanes: NDArray[np.int32]  # [LANES]


def build_index(memory: Memory, count: int, columns: Ints, relevance: Doubles) -> Index:
    """Return the index as it was when the memory held `count` rows."""
    width = -(-len(columns) // 4) * 4
    weights = resized(relevance[columns] ** 0.75, (width,))
    quota = min(OLDER // max(len(memory.by_class), 1), ARCHIVE_ROWS_PER_CLASS)
    older = np.concatenate([columns[:0], *memory.before(memory.settled - RECENT, quota)])
    places = RECENT + -(-len(older) // LANES) * LANES
    index = Index(
        resized(columns, (width,)),
        (UNITS * weights / (weights.sum() or 1)).astype(np.float32),
        aligned((width, places + 32), np.int16),  # Lines of 2^n bytes would share a cache set.
        np.full(places, NOBODY),
        np.zeros(places, np.uint8),
        aligned((places,), np.uint16),
        np.zeros(LANES, np.int32),
    )
    enter_rows(index, memory.kept, int(count), older)
    return index


@kernel_part
def _coordinate(index: Index, row: Floats, k: int) -> Any:
    value = row[np.uint64(index.columns[k])]
    return np.int16(clamp(value, -SCALED_MAX, SCALED_MAX) * index.weights[k])


@kernel_part
def _gap(a: Any, b: Any) -> Any:
    return np.uint16(max(a, b) - min(a, b))


@kernel_part
def _enter(index: Index, kept: Rows, row: int, place: int) -> None:
    for k in range(len(index.columns)):
        index.points[k, place] = _coordinate(index, kept.scaled[row], k)
    index.numbers[place] = place
    index.labels[place] = kept.tags[row].label


@kernel_in_place
def enter_rows(index: Index, kept: Rows, count: int, older: Ints) -> None:
    for at in range(-min(count, RECENT), len(older)):
        row = count + at if at < 0 else older[at]
        _enter(index, kept, row, row % RECENT if at < 0 else RECENT + at)


@kernel_part
def _measure(index: Index, row: Floats) -> None:
    """Fill in the weighted Manhattan distances, four columns to a pass."""
    points, distances = index.points, index.distances
    for place in range(len(distances)):
        distances[place] = 0
    for k in range(0, len(points), 4):
        a, b, c, d = points[k], points[k + 1], points[k + 2], points[k + 3]
        p, q = _coordinate(index, row, k), _coordinate(index, row, k + 1)
        r, s = _coordinate(index, row, k + 2), _coordinate(index, row, k + 3)
        for at in range(len(distances)):
            distances[at] += _gap(a[at], p) + _gap(b[at], q) + _gap(c[at], r) + _gap(d[at], s)


@kernel_part
def _poll(index: Index, shares: Floats) -> None:
    # A key is a distance followed by its place. Each lane keeps only its least: two neighbours
    # seldom share a lane, and no sort is needed.
    distances, numbers, lanes = index.distances, index.numbers, index.lanes
    for lane in range(len(lanes)):
        lanes[lane] = NOBODY
    for start in range(0, len(distances), LANES):
        for lane in range(LANES):
            at = np.uint64(start + lane)
            lanes[lane] = min(lanes[lane], np.int32(distances[at] << PLACE_BITS | numbers[at]))
    clear(shares)
    nearest, least = ZERO, np.uint32(0)
    for rank in range(COUNT):
        gap = np.uint32(NOBODY - least)
        for lane in range(len(lanes)):
            gap = min(gap, np.uint32(lanes[lane] - least))  # Keys below the least wrap around.
        key = np.uint32(least + gap)
        if key == NOBODY:
            break
        least = np.uint32(key + 1)
        distance = f32(key >> PLACE_BITS) + HALF
        nearest = nearest if rank else distance
        shares[index.labels[key % 2**PLACE_BITS]] += (nearest / distance) ** 3


@kernel_in_place
def run_neighbours(
    index: Index, kept: Rows, steps: Records, scaled: Floats, opinions: Floats, count: int
) -> None:
    """Give each row its neighbours' opinion, in which the very nearest count most.

    Its `jump` is the log of its distance from its source's latest labelled row, or 0 if unknown.
    """
    for at in range(count):
        step = steps[at]
        if step.role >= TEACH:
            _enter(index, kept, step.remembered, step.remembered % RECENT)
            continue
        _measure(index, scaled[at])
        _poll(index, opinions[NEIGHBOURS, at])
        step.jump = 0
        for row in range(step.remembered - 1, max(step.remembered - RECENT // 4, 0) - 1, -1):
            if kept.tags[row].source == np.uint16(step.source):
                size = 48 + 16 * log(index.distances[row % RECENT] + HALF)
                step.jump = int(size)
                break
