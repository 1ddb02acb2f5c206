"""Hoeffding trees as flat arrays, their leaves' Gaussians, and how a leaf splits."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Floats, Records
from redpso.model.jit import kernel_part
from redpso.model.maths import HALF, ONE, TINY, ZERO, clear, exp, f32, largest, log, total

LEAF = -1
DEPTH_MAX = 24
THRESHOLDS = 10
BRANCH_SHARE_MIN = f32(0.01)
WEIGHT_MAX = f32(2**20)  # A float32 stops counting at 2^24.

TREE = np.dtype(
    [
        ("layer", "<i4"),
        ("type", "<i4"),
        ("width", "<i4"),  # How many columns it sees.
        ("leaves", "<i4"),
        ("awake", "<i4"),
        ("grows", "<i4"),  # Whether its leaves gather statistics and split.
        ("hits", "<i4"),  # In this block.
        ("tested", "<i4"),
        ("weight", "<f4"),
        ("loss", "<f4"),  # Running means of the squared error of its two votes.
        ("recent_loss", "<f4"),
    ]
)
NODE = np.dtype(
    [
        ("threshold", "<f4"),
        ("column", "<i2"),  # LEAF for a leaf.
        ("child", "<u2"),  # The left one, with the right one after it; for a leaf, its number.
        ("missing_right", "<u2"),
        ("depth", "<u2"),
    ]
)
WAITED, BAYES_LEAD = range(2)  # In `progress`.
WEIGHT, MEAN, VARIANCE, PRECISION, LOG_DEVIATION = range(5)  # In `moments`; the last two for Bayes.


class Trees(NamedTuple):
    """Split s makes nodes 2s - 1 and 2s. The left keeps its parent's leaf; the right is leaf s."""

    info: Records  # TREE[trees], by layer
    columns: NDArray[np.int32]  # [trees, width]
    nodes: Records  # NODE[trees, 2 * leaves]
    counts: Floats  # [trees, leaves, 2, classes]: all rows, and the latest ones
    progress: Floats  # [trees, leaves, 2]
    bounds: Floats  # [trees, leaves, 2, width]: the least and greatest value
    moments: Floats  # [trees, leaves, classes, 3 or 5, width]
    gains: Floats  # [trees, width]: the information that splits on each column have gained


class Rules(NamedTuple):
    grace: float  # Rows between attempts to split a leaf.
    log_inverse_delta: float
    tie: float
    fade: float  # What a leaf's latest counts keep at each row; 0 for the paper's hard votes.
    bits_min: float  # What a split must gain over all the leaf's rows.


@kernel_part
def descend(node: Any, row: Floats) -> Any:
    """Return the child of a split that `row` takes: if its value is missing, the fuller one."""
    value = row[np.uint16(node.column)]
    right = (value > node.threshold) | ((value != value) & (node.missing_right != 0))
    return np.uint64(node.child) + np.uint64(right)


@kernel_part
def find_leaf(nodes: Records, row: Floats, start: int) -> int:
    """Return the node where `row` ends, going down from node `start`."""
    at = np.uint64(start)
    while nodes[at].column != LEAF:  # Ends, because children are stored after their parent.
        at = descend(nodes[at], row)
    return np.int64(at)  # type: ignore[return-value]


@kernel_part
def split_leaf(trees: Trees, tree: int, at: int, column: int, threshold: Any, right: bool) -> int:
    """Turn node `at` into a split with two leaves, and return the new leaf's number."""
    nodes, fresh = trees.nodes[tree], trees.info[tree].leaves
    node = nodes[at]
    for side in range(2):
        child = nodes[2 * fresh - 1 + side]
        child.column, child.depth = LEAF, node.depth + 1
        child.child = fresh if side else node.child
    node.column, node.threshold, node.missing_right = column, threshold, right
    node.child = 2 * fresh - 1
    trees.info[tree].leaves += 1
    return fresh  # type: ignore[no-any-return]


@kernel_part
def observe(moments: Floats, bounds: Floats, values: Floats) -> None:
    """Add a row to one class's Gaussians in a leaf. Missing values add nothing."""
    weights, means, variances = moments[WEIGHT], moments[MEAN], moments[VARIANCE]
    lows, highs = bounds[0], bounds[1]
    for k in range(len(values)):
        value = values[k]
        if value == value:
            weight = weights[k] + f32(weights[k] < WEIGHT_MAX)
            share, gap = ONE / weight, value - means[k]
            weights[k] = weight
            means[k] += share * gap
            variances[k] = (ONE - share) * (variances[k] + share * gap * gap)
            lows[k] = value if value < lows[k] else lows[k]
            highs[k] = value if value > highs[k] else highs[k]


@kernel_part
def cache_bayes(moments: Floats, floors: Floats) -> None:
    variances, precisions, logs = moments[VARIANCE], moments[PRECISION], moments[LOG_DEVIATION]
    for k in range(len(floors)):
        variance = variances[k] + floors[k]
        precisions[k] = HALF / variance
        logs[k] = HALF * log(variance)


@kernel_part
def naive_bayes(moments: Floats, counts: Floats, values: Floats, fallback: int) -> int:
    """Return naive Bayes's class among those that the leaf has seen."""
    best, top = fallback, f32(-np.inf)
    for label in range(len(counts)):
        if moments[label, WEIGHT, 0] + moments[label, PRECISION, 0] == 0:
            continue
        means, precisions = moments[label, MEAN], moments[label, PRECISION]
        logs = moments[label, LOG_DEVIATION]
        score = log(counts[label] + TINY)
        for k in range(len(values)):
            gap = values[k] - means[k]
            score -= gap * gap * precisions[k] + logs[k] if gap == gap else ZERO
        if score > top:
            best, top = label, score
    return best


@kernel_part
def _share_below(mean: Any, variance: Any, threshold: Any) -> Any:
    """Return the share of a class at or under `threshold`; exactly, if its values are 0 or 1."""
    z = (threshold - mean) / np.sqrt(variance + TINY)
    size = min(abs(z), f32(6))
    tail = exp(-size * (f32(1.5976) + f32(0.070566) * size * size))  # Bowling's logistic fit.
    gaussian = (ONE if z >= 0 else tail) / (ONE + tail)
    binary = abs(mean * (ONE - mean) - variance) < f32(1e-3) * variance
    return ONE - mean if binary & (threshold > 0) & (threshold < 1) else gaussian


@kernel_part
def plogp(weight: Any) -> Any:
    return weight * log(weight + TINY)


@kernel_part
def _score_splits(moments: Floats, bounds: Floats, width: int, work: Floats) -> None:
    """Leave each candidate's threshold in work[2] and its gain, in bits, in work[3]."""
    thresholds, gains, lefts, rights = work[2], work[3], work[4], work[5]
    weights, means, variances = work[6], work[7], work[8]
    size = width * THRESHOLDS
    for k in range(width):
        low, high = bounds[0, k], bounds[1, k]
        for j in range(THRESHOLDS):
            thresholds[k * THRESHOLDS + j] = low + (high - low) * f32((j + 1) / (THRESHOLDS + 1))
    for at in range(size):
        gains[at] = lefts[at] = rights[at] = ZERO
    for label in range(len(moments)):
        if total(moments[label, WEIGHT]) == 0:
            continue
        for k in range(width):
            weight, mean = moments[label, WEIGHT, k], moments[label, MEAN, k]
            variance = moments[label, VARIANCE, k]
            for j in range(THRESHOLDS):
                slot = np.uint64(k * THRESHOLDS + j)
                weights[slot], means[slot], variances[slot] = weight, mean, variance
        for at in range(size):
            means[at] = weights[at] * _share_below(means[at], variances[at], thresholds[at])
        for at in range(size):
            left, right = means[at], max(weights[at] - means[at], ZERO)
            lefts[at] += left
            rights[at] += right
            gains[at] += plogp(left) + plogp(right) - plogp(weights[at])
    for at in range(size):
        left, right = lefts[at], rights[at]
        gain = (gains[at] - plogp(left) - plogp(right) + plogp(left + right)) / (left + right)
        balanced = min(left, right) > BRANCH_SHARE_MIN * (left + right)
        gains[at] = gain * f32(1 / math.log(2)) if balanced else ZERO


@kernel_part
def try_split(trees: Trees, tree: int, at: int, rules: Rules, work: Floats) -> None:
    """Split the leaf at node `at` if the Hoeffding bound tells its best column from the next."""
    leaf, width = trees.nodes[tree, at].child, trees.info[tree].width
    moments, bounds = trees.moments[tree, leaf], trees.bounds[tree, leaf]
    seen, classes = ZERO, 0
    for label in range(len(moments)):
        weight = moments[label, WEIGHT, largest(moments[label, WEIGHT])]
        seen += weight
        classes += weight > 0
    if classes < 2:
        return
    _score_splits(moments, bounds, width, work)
    best, gain, runner_up = 0, ZERO, ZERO
    for k in range(width):
        candidate = k * THRESHOLDS + largest(work[3, k * THRESHOLDS : (k + 1) * THRESHOLDS])
        if bounds[0, k] < bounds[1, k]:
            runner_up = max(runner_up, min(gain, work[3, candidate]))
            if work[3, candidate] > gain:
                best, gain = candidate, work[3, candidate]
    bound = log(classes) / math.log(2) * math.sqrt(rules.log_inverse_delta / (2 * seen))
    if gain * seen <= rules.bits_min or (gain - runner_up <= bound and bound >= rules.tie):
        return
    k, threshold = best // THRESHOLDS, work[2, best]
    trees.gains[tree, k] += gain * seen
    heavier_right = work[5, best] > work[4, best]
    fresh = split_leaf(trees, tree, at, trees.columns[tree, k], threshold, heavier_right)
    left, right = trees.counts[tree, leaf], trees.counts[tree, fresh]
    for label in range(len(moments)):
        weight = moments[label, WEIGHT, k]
        share = _share_below(moments[label, MEAN, k], moments[label, VARIANCE, k], threshold)
        left[0, label], right[0, label] = weight * share, weight * (ONE - share)
        right[1, label] = left[1, label] * (ONE - share)
        left[1, label] *= share
        for moment in range(moments.shape[1]):
            clear(moments[label, moment])
    clear(trees.progress[tree, leaf])
    for k in range(width):
        bounds[0, k] = trees.bounds[tree, fresh, 0, k]  # An unused leaf's are empty.
        bounds[1, k] = trees.bounds[tree, fresh, 1, k]
