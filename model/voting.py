"""The kernel that runs the trees over a batch: they vote on its rows, and learn its lessons."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Floats, Records
from redpso.model.batch import TEACH
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import HALF, ONE, TINY, ZERO, add, f32, largest, total
from redpso.model.trees import (
    BAYES_LEAD,
    DEPTH_MAX,
    LEAF,
    THRESHOLDS,
    VARIANCE,
    WAITED,
    WEIGHT_MAX,
    Rules,
    Trees,
    cache_bayes,
    descend,
    find_leaf,
    naive_bayes,
    observe,
    try_split,
)

ROUTED_STEPS = 128
VECTOR_COLUMNS = 8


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
            work.nodes[at] = node = descend(nodes[work.nodes[at]], rows[at])
            work.pending[count] = at
            count += np.uint64(nodes[node].column != LEAF)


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
        work.nodes[at], leaf = node, nodes[node].child
        counts, progress = trees.counts[tree, leaf, 0], trees.progress[tree, leaf]
        moments = trees.moments[tree, leaf]
        if not step.repeats:
            majority = bayes = largest(counts)
        leads = progress[BAYES_LEAD] >= 0
        known = step.repeats and leads  # From the prediction before.
        if (learns or leads) and not known:
            bayes = naive_bayes(moments, counts, values, majority)
        vote = bayes if leads else majority
        ballots[at, 0, min(vote, ballots.shape[2] - 1)] += info.weight
        if not learns:
            continue
        info.hits += vote == step.label
        progress[BAYES_LEAD] += f32(bayes == step.label) - f32(majority == step.label)
        observe(moments[step.label], trees.bounds[tree, leaf], values)
        cache_bayes(moments[step.label], floors)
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
    node: Any = np.uint64(0)
    for at in range(np.uint64(start), np.uint64(len(steps))):
        step = steps[at]
        if not step.repeats:
            node = np.uint64(find_leaf(nodes, rows[at], work.nodes[at]))
        work.nodes[at], leaf = node, nodes[node].child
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
            for edge in (np.uint64(0), np.uint64(width - 1)):
                for line in range(VARIANCE + 1):
                    touched += moments[leaf, label, line, edge]
                touched += bounds[leaf, 0, edge] + bounds[leaf, 1, edge]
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
        observe(moments[leaf, label], bounds[leaf], work.values[turn, :width])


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
    """Run a tree over a few steps, stopping at each that may split a leaf."""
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
                try_split(trees, tree, node, rules, work.lines)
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
