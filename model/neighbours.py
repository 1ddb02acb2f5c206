"""Nearest neighbours among the latest rows and a sample of every class."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Doubles, Floats, Ints, Records, resized
from redpso.model.batch import NEIGHBOURS, TEACH
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import TINY, ZERO, clear, f32, log
from redpso.model.memory import ARCHIVE_ROWS_PER_CLASS, Memory, Rows

RECENT = 1_024
OLDER = 1_024
COUNT = 12
LANES = 64
FAR = f32(1e30)
PLACE_BITS = 0xFFF
NOBODY = np.int32(2**31 - 1)


class Index(NamedTuple):
    """A ring of recent rows, then older ones. It can be rebuilt from the memory."""

    columns: Ints  # [width], a multiple of 4
    weights: Floats  # [width]
    points: Floats  # [width + 1, places], and then a handicap: FAR for an empty place
    labels: NDArray[np.uint8]  # [places]
    distances: Floats  # [places]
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
        (weights / (weights.sum() or 1)).astype(np.float32),
        np.zeros((width + 1, places), np.float32),
        np.zeros(places, np.uint8),
        np.zeros(places, np.float32),
        np.zeros(LANES, np.int32),
    )
    index.points[width] = FAR
    recent = np.arange(max(count - RECENT, 0), count)
    places_taken = np.concatenate([recent % RECENT, RECENT + np.arange(len(older))])
    enter_rows(index, memory.kept, np.concatenate([recent, older]), places_taken)
    return index


@kernel_part
def _enter(index: Index, kept: Rows, row: int, place: int) -> None:
    for k in range(len(index.columns)):
        index.points[k, place] = kept.scaled[row, index.columns[k]] * index.weights[k]
    index.points[len(index.columns), place] = ZERO
    index.labels[place] = kept.tags[row].label


@kernel_in_place
def enter_rows(index: Index, kept: Rows, rows: Ints, places: Ints) -> None:
    for at in range(len(rows)):
        _enter(index, kept, rows[at], places[at])


@kernel_part
def _measure(index: Index, row: Floats) -> None:
    """Fill in the weighted Manhattan distances, four columns to a pass."""
    columns, weights, points, distances = (
        index.columns,
        index.weights,
        index.points,
        index.distances,
    )
    handicaps = points[len(columns)]
    for place in range(len(distances)):
        distances[place] = handicaps[place]
    for k in range(0, len(columns), 4):
        a, b, c, d = points[k], points[k + 1], points[k + 2], points[k + 3]
        p, q = row[columns[k]] * weights[k], row[columns[k + 1]] * weights[k + 1]
        r, s = row[columns[k + 2]] * weights[k + 2], row[columns[k + 3]] * weights[k + 3]
        for at in range(len(distances)):
            distances[at] += abs(a[at] - p) + abs(b[at] - q) + abs(c[at] - r) + abs(d[at] - s)


@kernel_part
def _poll(index: Index, shares: Floats) -> None:
    # Positive floats sort as integers, so a distance's last bits can carry its place. Each lane
    # keeps only its nearest: two neighbours seldom share a lane, and no sort is needed.
    distances, lanes = index.distances, index.lanes
    bits = distances.view(np.int32)
    for lane in range(len(lanes)):
        lanes[lane] = NOBODY
    for start in range(0, len(distances), len(lanes)):
        part = bits[start : start + len(lanes)]
        for lane in range(len(lanes)):
            lanes[lane] = min(lanes[lane], np.int32((part[lane] & ~PLACE_BITS) | (start + lane)))
    clear(shares)
    nearest = ZERO
    for rank in range(COUNT):
        key = NOBODY
        for lane in range(len(lanes)):
            key = min(key, lanes[lane])
        place = key & PLACE_BITS
        if key == NOBODY or not distances[place] < FAR:
            break
        lanes[place % LANES] = NOBODY
        distance = distances[place] + f32(1e-4)
        nearest = nearest if rank else distance
        shares[index.labels[place]] += (nearest / distance) ** 3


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
                size = 160 + 16 * log(index.distances[row % RECENT] + TINY)
                step.jump = min(max(int(size), 1), 255)
                break
