"""A new tree's head start: it is grown greedily from remembered rows, then goes on as any other."""

from typing import Any, NamedTuple

import numpy as np

from redpso.model.arrays import Floats, Ints
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import ONE, TINY, ZERO, add, clear, f32, largest, pick, total
from redpso.model.memory import COUNTER, Rows
from redpso.model.trees import DEPTH_MAX, Trees, plogp, split_leaf

BINS = 16
CANDIDATES_MAX = 32  # Columns that are looked at for one split.
ROWS_PER_SPLIT = 400  # A larger node chooses its split from this many of its rows.
ROWS_PER_RANGE = 24  # The bins span the values of a few rows, which outliers seldom spoil.


class Bench(NamedTuple):
    """Scratch space for one thread."""

    spans: Ints  # [nodes, 2]: each node's part of the sample
    candidates: Ints  # [width]
    shares: Floats  # [nodes, classes]: the parent's classes, as a prior
    tally: Floats  # [classes]
    histogram: Floats  # [classes, BINS * CANDIDATES_MAX]
    work: Floats  # [6, BINS * CANDIDATES_MAX]


def new_bench(leaves: int, width: int, classes: int) -> Bench:
    return Bench(
        np.zeros((2 * leaves, 2), np.int64),
        np.zeros(width, np.int64),
        np.zeros((2 * leaves, classes), np.float32),
        np.zeros(classes, np.float32),
        np.zeros((classes, BINS * CANDIDATES_MAX), np.float32),
        np.zeros((6, BINS * CANDIDATES_MAX), np.float32),
    )


@kernel_part
def _choose_split(kept: Rows, rows: Ints, columns: Any, bench: Bench, seed: int) -> Any:
    """Return the best (candidate, threshold, gain in nats per row) among `bench.candidates`."""
    width = min(len(columns), CANDIDATES_MAX)
    size = BINS * width
    lows, scales, values = bench.work[0, :width], bench.work[1, :width], bench.work[2, :width]
    gains, lefts, rights = bench.work[3, :size], bench.work[4, :size], bench.work[5, :size]
    for k in range(width):
        lows[k], scales[k] = np.inf, -np.inf
    for turn in range(min(len(rows), ROWS_PER_RANGE)):
        row = kept.values[
            rows[turn if len(rows) <= ROWS_PER_RANGE else pick(seed, turn, len(rows))]
        ]
        for k in range(width):
            value = row[np.uint64(columns[k])]
            lows[k] = value if value < lows[k] else lows[k]
            scales[k] = value if value > scales[k] else scales[k]
    for k in range(width):
        span = scales[k] - lows[k]
        span = span if span > 0 else kept.scale[1, columns[k]] + TINY
        lows[k] -= span * f32(0.1)
        scales[k] = f32(BINS / 1.2) / span
    for at in range(size):
        gains[at] = lefts[at] = rights[at] = ZERO
    for label in range(len(bench.tally)):
        if bench.tally[label]:
            clear(bench.histogram[label, :size])
    looked_at = min(len(rows), ROWS_PER_SPLIT)
    stride = len(rows) / looked_at
    for turn in range(looked_at):
        index = rows[int(turn * stride)]
        row, histogram = kept.values[index], bench.histogram[kept.tags[index].label]
        for k in range(width):
            place = (row[np.uint64(columns[k])] - lows[k]) * scales[k]
            if place == place:
                histogram[np.uint64(int(min(max(place, ZERO), f32(BINS - 1))) * width + k)] += ONE
    for label in range(len(bench.tally)):
        if not bench.tally[label]:
            continue
        histogram, above = bench.histogram[label, :size], bench.work[2, :size]
        for at in range(size - width):
            histogram[np.uint64(at + width)] += histogram[at]
        for start in range(0, size, width):
            for k in range(width):
                above[np.uint64(start + k)] = histogram[np.uint64(size - width + k)]
        for at in range(size):
            left, right = histogram[at], above[at] - histogram[at]
            lefts[at] += left
            rights[at] += right
            gains[at] += plogp(left) + plogp(right) - plogp(above[at])
    for at in range(size):
        left, right = lefts[at], rights[at]
        gain = gains[at] - plogp(left) - plogp(right) + plogp(left + right)
        gains[at] = gain if min(left, right) >= ONE else ZERO
    best = last = largest(gains)
    while last + width < size and lefts[last + width] == lefts[best]:
        last += width  # Cut in the middle of a gap.
    k = best % width
    threshold = lows[k] + f32((best // width + last // width) / 2 + 1) / scales[k]
    return k, f32(threshold), gains[best] / f32(looked_at), rights[best] > lefts[best]


@kernel_in_place
def grow_sapling(
    trees: Trees,
    tree: int,
    leaves_max: int,
    kept: Rows,
    sample: Ints,
    bench: Bench,
    seed: int,
    knobs: Floats,
) -> None:
    """Grow an empty tree level by level from the remembered rows in `sample`, which is reordered."""
    info, spans, tally = trees.info[tree], bench.spans, bench.tally
    width = 0
    for k in range(info.width):
        bench.candidates[width] = trees.columns[tree, k]
        width += kept.scale[COUNTER, trees.columns[tree, k]] == 0
    columns = bench.candidates[:width]
    spans[0, 0], spans[0, 1] = 0, len(sample)
    clear(bench.shares[0])
    at = -1
    while at < 2 * info.leaves - 2:
        at += 1
        node, rows = trees.nodes[tree, at], sample[spans[at, 0] : spans[at, 1]]
        clear(tally)
        for row in rows:
            tally[kept.tags[row].label] += ONE
        counts = trees.counts[tree, node.child]
        for label in range(len(tally)):
            counts[0, label] = tally[label] + knobs[0] * bench.shares[at, label]
        mass = ONE / (total(counts[0]) + TINY)
        for label in range(len(tally)):
            counts[1, label] = counts[0, label] * mass
        mixed = tally[largest(tally)] < len(rows) >= knobs[1]
        if not (mixed and width and info.leaves < leaves_max and node.depth < DEPTH_MAX):
            continue
        tried = min(max(int(width * knobs[3]), 3), width, CANDIDATES_MAX)
        for k in range(tried):
            other = k + pick(seed, at * 64 + k, width - k)
            columns[k], columns[other] = columns[other], columns[k]
        k, threshold, gain, missing_right = _choose_split(
            kept, rows, columns[:tried], bench, seed + at
        )
        if gain * min(len(rows), ROWS_PER_SPLIT) < knobs[2]:
            continue
        column, middle = columns[k], 0
        for turn in range(len(rows)):
            row = rows[turn]
            value = kept.values[row, column]
            rows[turn] = rows[middle]
            rows[middle] = row
            middle += not (value > threshold or (missing_right and value != value))
        for k in range(info.width):
            if trees.columns[tree, k] == column:
                trees.gains[tree, k] += gain * len(rows)
        split_leaf(trees, tree, at, column, threshold, missing_right)
        left = node.child
        spans[left, 0], spans[left + 1, 1] = spans[at, 0], spans[at, 1]
        spans[left, 1] = spans[left + 1, 0] = spans[at, 0] + middle
        for label in range(len(tally)):
            bench.shares[left, label] = bench.shares[left + 1, label] = counts[1, label]
