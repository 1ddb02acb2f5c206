"""Hoeffding trees as flat arrays, and the kernel that runs them over a batch."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Floats, Records
from redpso.model.batch import TEACH
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import HALF, ONE, TINY, ZERO, add, clear, exp, f32, largest, log, total

LEAF = -1
DEPTH_MAX = 24
THRESHOLDS = 10
ROUTED_STEPS = 128
VECTOR_COLUMNS = 8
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


class Work(NamedTuple):
    """Scratch space for one thread."""

    lines: Floats  # [9, width * THRESHOLDS]
    values: Floats  # [steps, width]: rows as one tree sees them
    nodes: NDArray[np.uint32]  # [steps]: how far down the tree each step is known to go
    pending: NDArray[np.uint32]  # [steps]: those that have yet to reach a leaf, or to be observed


def new_work(width: int) -> Work:
    steps = ROUTED_STEPS + 1  # A step is never parted from the one that it repeats.
    return Work(
        np.empty((9, width * THRESHOLDS), np.float32),
        np.empty((steps, width), np.float32),
        np.empty(steps, np.uint32),
        np.empty(steps, np.uint32),
    )


@kernel_part
def _descend(node: Any, row: Floats) -> Any:
    """Return the child of a split that `row` takes: if its value is missing, the fuller one."""
    value = row[np.uint16(node.column)]
    right = (value > node.threshold) | ((value != value) & (node.missing_right != 0))
    return np.uint64(node.child) + np.uint64(right)


@kernel_part
def find_leaf(nodes: Records, row: Floats, start: int) -> int:
    """Return the node where `row` ends, going down from node `start`."""
    at = np.uint64(start)
    while nodes[at].column != LEAF:  # Ends, because children are stored after their parent.
        at = _descend(nodes[at], row)
    return np.int64(at)  # type: ignore[return-value]


@kernel_part
def _route(nodes: Records, steps: Records, rows: Floats, work: Work) -> None:
    """Take many rows down a level at a time: unlike the levels of one, these steps can overlap."""
    count = np.uint64(0)
    for at in range(len(steps)):
        work.nodes[at], work.pending[count] = 0, at
        count += np.uint64(not steps[at].repeats and nodes[0].column != LEAF)
    while count > 2:
        moving, count = count, np.uint64(0)
        for turn in range(moving):
            at = work.pending[turn]
            work.nodes[at] = node = _descend(nodes[work.nodes[at]], rows[at])
            work.pending[count] = at
            count += np.uint64(nodes[node].column != LEAF)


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
def _observe(moments: Floats, bounds: Floats, values: Floats) -> None:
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
def _cache_bayes(moments: Floats, floors: Floats) -> None:
    variances, precisions, logs = moments[VARIANCE], moments[PRECISION], moments[LOG_DEVIATION]
    for k in range(len(floors)):
        variance = variances[k] + floors[k]
        precisions[k] = HALF / variance
        logs[k] = HALF * log(variance)


@kernel_part
def _bayes(moments: Floats, counts: Floats, values: Floats, fallback: int) -> int:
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
def _try_split(trees: Trees, tree: int, at: int, rules: Rules, work: Floats) -> None:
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


@kernel_part
def _count(info: Any, counts: Floats, progress: Floats, label: Any, grace: Any) -> bool:
    """Count a lesson in a leaf, and return whether the leaf is due to try a split."""
    info.tested += 1
    counts[label] += ONE
    if counts[label] > WEIGHT_MAX:
        add(counts, counts, -HALF)
    if not info.grows:
        return False
    progress[WAITED] += ONE
    return progress[WAITED] >= grace  # type: ignore[no-any-return]


@kernel_part
def _vote_hard(
    trees: Trees,
    tree: int,
    rules: Rules,
    steps: Records,
    rows: Floats,
    ballots: Floats,
    variances_min: Floats,
    work: Work,
    start: int,
) -> int:
    """Run one of the paper's trees from step `start` until a leaf is due; return that step."""
    info, nodes, columns = trees.info[tree], trees.nodes[tree], trees.columns[tree]
    values, floors = work.lines[0, : info.width], work.lines[1, : info.width]
    for k in range(info.width):
        floors[k] = variances_min[columns[k]] + TINY
    node = majority = bayes = 0
    for at in range(start, len(steps)):
        step, row = steps[at], rows[at]
        learns = step.role >= TEACH
        if not step.repeats:
            node = find_leaf(nodes, row, work.nodes[at])
            for k in range(len(values)):
                values[k] = row[np.uint32(columns[k])]
        leaf, work.nodes[at] = nodes[node].child, node
        counts, progress = trees.counts[tree, leaf, 0], trees.progress[tree, leaf]
        moments = trees.moments[tree, leaf]
        if not step.repeats:
            majority = bayes = largest(counts)
        if progress[BAYES_LEAD] < 0 if step.repeats else learns or progress[BAYES_LEAD] >= 0:
            bayes = _bayes(moments, counts, values, majority)
        vote = bayes if progress[BAYES_LEAD] >= 0 else majority
        ballots[at, 0, min(vote, ballots.shape[2] - 1)] += info.weight
        if not learns:
            continue
        info.hits += vote == step.label
        progress[BAYES_LEAD] += f32(bayes == step.label) - f32(majority == step.label)
        _observe(moments[step.label], trees.bounds[tree, leaf], values)
        _cache_bayes(moments[step.label], floors)
        if _count(info, counts, progress, step.label, rules.grace):
            return at
    return len(steps)


@kernel_part
def _vote_softly(
    trees: Trees,
    tree: int,
    rules: Rules,
    steps: Records,
    rows: Floats,
    ballots: Floats,
    work: Work,
    start: int,
) -> int:
    """Do the same with one of the hybrid's, but leave its leaves' Gaussians as they are."""
    info, nodes, fade = trees.info[tree], trees.nodes[tree], f32(rules.fade)
    node = np.uint64(0)
    for at in range(np.uint64(start), np.uint64(len(steps))):
        step = steps[at]
        if not step.repeats:
            node = np.uint64(find_leaf(nodes, rows[at], work.nodes[at]))
        leaf, work.nodes[at] = nodes[node].child, node
        counts, latest = trees.counts[tree, leaf, 0], trees.counts[tree, leaf, 1]
        mass, latest_mass = ONE / (total(counts) + TINY), ONE / (total(latest) + TINY)
        if step.role < TEACH:
            add(ballots[at, 0], counts, mass / (info.loss + f32(0.01)) ** 2)
            add(ballots[at, 1], latest, latest_mass / (info.recent_loss + f32(0.01)) ** 2)
            continue
        label = np.uint32(step.label)
        miss = ONE - counts[label] * mass
        info.loss += f32(0.002) * (miss * miss - info.loss)
        info.hits += miss < HALF or (len(counts) > 2 and largest(counts) == label)
        miss = ONE - latest[label] * latest_mass
        info.recent_loss += f32(0.05) * (miss * miss - info.recent_loss)
        for other in range(ballots.shape[2]):
            latest[other] = latest[other] * fade if latest[other] > 1e-6 else ZERO
        latest[label] += ONE
        if _count(info, counts, trees.progress[tree, leaf], label, rules.grace):
            return np.int64(at)  # type: ignore[return-value]
    return len(steps)


@kernel_part
def _observe_lessons(
    trees: Trees, tree: int, steps: Records, rows: Floats, work: Work, start: int
) -> None:
    """Add the lessons from step `start` on to the Gaussians of the leaves that they reached."""
    own, columns = trees.info[tree].width, trees.columns[tree]
    moments, bounds = trees.moments[tree], trees.bounds[tree]
    width = min(-(-own // VECTOR_COLUMNS) * VECTOR_COLUMNS, len(columns))  # Padded with NaN.
    lessons, touched = np.uint64(0), ZERO
    for at in range(np.uint64(start), np.uint64(len(steps))):
        if steps[at].role >= TEACH:
            leaf, label = trees.nodes[tree, work.nodes[at]].child, np.uint32(steps[at].label)
            for k in (np.uint64(0), np.uint64(width - 1)):
                for line in range(VARIANCE + 1):
                    touched += moments[leaf, label, line, k]
                touched += bounds[leaf, 0, k] + bounds[leaf, 1, k]
            work.pending[lessons] = at
            lessons += np.uint64(1)
    work.lines[0, 0] = touched  # Of no use, but it fetched those leaves with overlapping waits.
    # All values come first: a vector is slow to read cells that were only just written.
    for k in range(width):
        column = np.uint32(columns[k])
        for turn in range(lessons):
            work.values[turn, k] = rows[work.pending[turn], column] if k < own else np.nan
    for turn in range(lessons):
        at = work.pending[turn]
        leaf, label = trees.nodes[tree, work.nodes[at]].child, np.uint32(steps[at].label)
        _observe(moments[leaf, label], bounds[leaf], work.values[turn, :width])


@kernel_part
def _run_tree(
    trees: Trees,
    tree: int,
    rules: Rules,
    steps: Records,
    rows: Floats,
    ballots: Floats,
    variances_min: Floats,
    work: Work,
) -> None:
    info, nodes = trees.info[tree], trees.nodes[tree]
    _route(nodes, steps, rows, work)
    start: Any = np.int64(0)
    while start < len(steps):
        if not rules.fade:
            due = _vote_hard(trees, tree, rules, steps, rows, ballots, variances_min, work, start)
        elif trees.counts.shape[3] == 2 and ballots.shape[2] == 2:
            # The same call, which is compiled here without its loops over the classes.
            due = _vote_softly(trees, tree, rules, steps, rows, ballots, work, start)
        else:
            due = _vote_softly(trees, tree, rules, steps, rows, ballots, work, start)
        if rules.fade and info.grows:
            _observe_lessons(trees, tree, steps[: due + 1], rows, work, start)
        if due < len(steps):
            node = work.nodes[due]
            trees.progress[tree, nodes[node].child, WAITED] = ZERO
            if info.leaves < trees.counts.shape[1] and nodes[node].depth < DEPTH_MAX:
                _try_split(trees, tree, node, rules, work.lines)
        start = due + 1


@kernel_in_place
def run_trees(
    trees: Trees,
    first: int,
    last: int,
    rules: Rules,
    steps: Records,
    rows: Floats,
    votes: Floats,
    variances_min: Floats,
    work: Work,
    count: int,
) -> None:
    """Run the trees of layers `first` to `last` over `count` steps, one tree at a time.

    Their votes are summed per layer in `votes` [layers, steps, 2, classes]. The paper's trees cast
    one hard vote at every step; the hybrid's cast two soft ones, at predictions only.
    """
    for layer in range(first, last + 1):
        cells = votes[layer].flat
        for cell in range(count * votes[layer, 0].size):
            cells[cell] = ZERO
    for tree in range(len(trees.info)):
        info, start = trees.info[tree], 0
        while start < count and info.awake and first <= info.layer <= last:
            end = min(start + ROUTED_STEPS, count)
            end += end < count and steps[end].repeats != 0
            part, ballots = steps[start:end], votes[info.layer, start:]
            _run_tree(trees, tree, rules, part, rows[start:], ballots, variances_min, work)
            start = end
