"""A new tree's head start: it is grown greedily from remembered rows, then goes on as any other."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Floats, Ints
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import ONE, TINY, ZERO, clamp, f32, largest, pick, total
from redpso.model.memory import Rows
from redpso.model.scaling import COUNTER, SPREAD
from redpso.model.trees import DEPTH_MAX, Trees, plogp, split_leaf

BINS = 16
CANDIDATES_MAX = 32  # Columns that are looked at for one split.
ROWS_PER_SPLIT = 400  # A larger node chooses its split from this many of its rows.
ROWS_PER_RANGE = 24  # The bins span the values of a few rows, which outliers seldom spoil.
ROWS_MIN = 4
GAIN_MIN = 2.0  # In nats, over the rows looked at.
LOW, SCALE, ALL, LEFT, RIGHT, GAIN = range(6)  # The rows of `Bench.work`.


class Bench(NamedTuple):
    """Scratch space for one tree."""

    spans: Ints  # [nodes, 2]: each node's part of the sample
    priors: Floats  # [nodes, classes]: the shares of the classes in its parent
    candidates: Ints  # [width]
    tallies: NDArray[np.int32]  # [nodes, classes]
    histogram: NDArray[np.int32]  # [classes * BINS * CANDIDATES_MAX], and one more cell for NaN
    places: NDArray[np.uint32]  # [3, ROWS_PER_SPLIT]: rows, their classes' first cells, and cells
    work: Floats  # [6, BINS * CANDIDATES_MAX]


def new_bench(leaves: int, width: int, classes: int) -> Bench:
    return Bench(
        np.zeros((2 * leaves, 2), np.int64),
        np.zeros((2 * leaves, classes), np.float32),
        np.zeros(width, np.int64),
        np.zeros((2 * leaves, classes), np.int32),
        np.empty(classes * BINS * CANDIDATES_MAX + 1, np.int32),
        np.empty((3, ROWS_PER_SPLIT), np.uint32),
        np.empty((6, BINS * CANDIDATES_MAX), np.float32),
    )


@kernel_part
def _lay_bins(kept: Rows, rows: Ints, columns: Ints, work: Floats, seed: int) -> None:
    lows, scales = work[LOW], work[SCALE]
    for k in range(len(columns)):
        lows[k], scales[k] = np.inf, -np.inf
    for turn in range(min(len(rows), ROWS_PER_RANGE)):
        row = kept.values[rows[pick(seed, turn, len(rows)) if len(rows) > ROWS_PER_RANGE else turn]]
        for k in range(len(columns)):
            value = row[np.uint64(columns[k])]
            lows[k] = value if value < lows[k] else lows[k]
            scales[k] = value if value > scales[k] else scales[k]
    for k in range(len(columns)):
        span = scales[k] - lows[k]
        span = span if span > TINY else kept.scale[SPREAD, columns[k]] + TINY
        lows[k] -= span * f32(0.1)
        scales[k] = f32(BINS / 1.2) / span


@kernel_part
def _fill_bins(kept: Rows, rows: Ints, columns: Ints, bench: Bench) -> None:
    """Count rows by class, bin and column. The arithmetic has a loop of its own, to vectorise."""
    width, count, work = len(columns), min(len(rows), ROWS_PER_SPLIT), bench.work
    chosen, starts, cells = bench.places[0], bench.places[1], bench.places[2]
    values, missing = work[ALL], np.uint32(len(bench.histogram) - 1)
    stride = len(rows) / count
    for turn in range(count):
        chosen[turn] = (turn + (turn * 40_503 & 0xFFFF) / 0x10000) * stride  # Uneven steps.
    for turn in range(count):
        chosen[turn] = row = np.uint64(rows[chosen[turn]])
        starts[turn] = kept.tags[row].label * BINS * width
    for k in range(width):
        column, low, scale = np.uint64(columns[k]), work[LOW, k], work[SCALE, k]
        for turn in range(count):
            values[turn] = kept.values[chosen[turn], column]
        for turn in range(count):
            place = (values[turn] - low) * scale
            cell = starts[turn] + np.int32(clamp(place, ZERO, f32(BINS - 1))) * width + k
            cells[turn] = np.uint32(cell) if place == place else missing
        for turn in range(count):
            bench.histogram[cells[turn]] += 1


@kernel_part
def score_cuts(kept: Rows, rows: Ints, columns: Ints, bench: Bench, node: int, seed: int) -> None:
    """Leave in `bench.work[GAIN]` the nats gained by a cut after each bin of each column.

    The tally of `node` must be that of `rows`. Missing values count for neither side.
    """
    width, size, work, tally = len(columns), BINS * len(columns), bench.work, bench.tallies[node]
    lefts, rights, gains, everyone = work[LEFT], work[RIGHT], work[GAIN], work[ALL]
    _lay_bins(kept, rows, columns, work, seed)
    for at in range(size):
        gains[at] = lefts[at] = rights[at] = ZERO
    for label in range(len(tally)):
        below = bench.histogram[label * size :]
        for at in range(size if tally[label] else 0):
            below[at] = 0
    _fill_bins(kept, rows, columns, bench)
    for label in range(len(tally)):
        if not tally[label]:
            continue
        below = bench.histogram[label * size :]
        for at in range(size - width):
            below[np.uint64(at + width)] += below[at]
        for start in range(0, size, width):
            for k in range(width):
                everyone[np.uint64(start + k)] = below[np.uint64(size - width + k)]
        for at in range(size):
            left, right = f32(below[at]), everyone[at] - f32(below[at])
            lefts[at] += left
            rights[at] += right
            gains[at] += plogp(left) + plogp(right) - plogp(everyone[at])
    for at in range(size):
        left, right = lefts[at], rights[at]
        gain = gains[at] - plogp(left) - plogp(right) + plogp(left + right)
        gains[at] = gain if min(left, right) >= ONE else ZERO


@kernel_part
def _choose_cut(work: Floats, width: int, chance: float, seed: int) -> Any:
    """Return (candidate, threshold, gain, whether most go right), skipping cuts by `chance`."""
    gains, lefts = work[GAIN, : BINS * width], work[LEFT]
    best = 0
    for at in range(len(gains)):
        if gains[at] > gains[best] and pick(seed, ROWS_PER_RANGE + at, 100) >= 100 * chance:
            best = at
    last = best
    while last + width < len(gains) and lefts[last + width] == lefts[best]:
        last += width  # Cut in the middle of a gap.
    k = best % width
    threshold = work[LOW, k] + f32((best // width + last // width) / 2 + 1) / work[SCALE, k]
    return k, f32(threshold), gains[best], work[RIGHT, best] > lefts[best]


@kernel_part
def _partition(kept: Rows, rows: Ints, split: Any, tallies: NDArray[np.int32]) -> int:
    """Put the rows that go left first, and return how many they are. Tally each child's classes."""
    column, threshold = np.uint16(split.column), split.threshold
    missing_right = split.missing_right != 0
    middle, children = np.uint64(0), tallies[split.child :]
    for turn in range(len(rows)):
        row = np.uint64(rows[turn])
        value = kept.values[row, column]
        right = np.uint64((value > threshold) | (missing_right & (value != value)))
        rows[turn], rows[middle] = rows[middle], row
        middle += np.uint64(1) - right
        children[right, kept.tags[row].label] += 1
    return np.int64(middle)  # type: ignore[return-value]


@kernel_in_place
def grow_sapling(
    trees: Trees,
    tree: int,
    leaves_max: int,
    kept: Rows,
    sample: Ints,
    bench: Bench,
    chance: float,
    least_share: float,
    seed: int,
) -> None:
    """Grow an empty tree, level by level, from the remembered rows in `sample` (and reorder it).

    For variety, each split overlooks about the share `chance` of the cuts, and some columns.
    It must gain at least `least_share` of what the first split did.
    """
    info, spans, columns = trees.info[tree], bench.spans, bench.candidates
    width: Any = np.int64(0)
    for k in range(info.width):
        columns[width] = trees.columns[tree, k]
        width += kept.scale[COUNTER, columns[width]] == 0
    tried = min(max(int(width * (1 - 0.6 * chance)), 3), width, CANDIDATES_MAX)
    spans[0, 1] = len(sample)
    for row in sample:
        bench.tallies[0, kept.tags[row].label] += 1
    at: Any = np.int64(-1)
    least_gain = 0.0
    while at < 2 * info.leaves - 2:
        at += 1
        node, rows = trees.nodes[tree, at], sample[spans[at, 0] : spans[at, 1]]
        tally = bench.tallies[at]
        counts, latest = trees.counts[tree, node.child, 0], trees.counts[tree, node.child, 1]
        for label in range(len(tally)):
            counts[label] = f32(tally[label]) + bench.priors[at, label]
        mass = total(counts) + TINY
        for label in range(len(tally)):
            latest[label] = counts[label] / mass
        mixed = tally[largest(tally)] < len(rows) and len(rows) >= ROWS_MIN
        if not (mixed and tried and info.leaves < leaves_max and node.depth < DEPTH_MAX):
            continue
        for k in range(tried):
            other = k + pick(seed, at * CANDIDATES_MAX + k, width - k)
            columns[k], columns[other] = columns[other], columns[k]
        score_cuts(kept, rows, columns[:tried], bench, at, seed + at + 1)
        k, threshold, gain, missing_right = _choose_cut(bench.work, tried, chance, seed + at + 1)
        whole_gain = gain * max(len(rows) / ROWS_PER_SPLIT, 1.0)
        least_gain = least_gain if at else least_share * whole_gain
        if not (gain >= GAIN_MIN and whole_gain >= least_gain and abs(threshold) < np.inf):
            continue
        column = columns[k]
        for k in range(info.width):
            if trees.columns[tree, k] == column:
                trees.gains[tree, k] += whole_gain * max(1 - (6 + len(tally)) / gain, 0.0)
        split_leaf(trees, tree, at, column, threshold, missing_right)
        middle = spans[at, 0] + _partition(kept, rows, node, bench.tallies)
        left, right = node.child, node.child + 1
        spans[left, 0], spans[left, 1] = spans[at, 0], middle
        spans[right, 0], spans[right, 1] = middle, spans[at, 1]
        for label in range(len(tally)):
            bench.priors[left, label] = bench.priors[right, label] = latest[label]
