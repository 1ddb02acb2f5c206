"""Making, regrouping, saving and checking the arrays that hold the trees."""

import numpy as np

from redpso.model.arrays import Plain, dump, load, require, unset, whole, within
from redpso.model.schema import COLUMNS_MAX
from redpso.model.trees import DEPTH_MAX, LEAF, NODE, TREE, Trees
from redpso.model.variants import LAYERS

LEAVES_MAX = 1_024
NODE_BYTES = np.dtype((np.void, NODE.itemsize))  # Copied whole, not field by field.
PER_LEAF = ("counts", "progress", "bounds", "moments")


def _class_room(classes: int) -> int:
    """Leave spare room once there are many classes, or each new one would copy every tree."""
    return classes if classes <= 8 else -(-classes // 8) * 8


def leaf_bytes(width: int, classes: int, *, bayes: bool) -> int:
    classes = _class_room(classes)
    return 2 * NODE.itemsize + 4 * (2 + 2 * classes + width * (2 + classes * (5 if bayes else 3)))


def new_trees(count: int, leaves: int, width: int, classes: int, *, bayes: bool) -> Trees:
    """Return `count` trees of one empty leaf each, with room for `leaves`."""
    trees = bare_trees(count, leaves, width, classes, bayes=bayes)
    lay_gaussians(trees, trees, [])
    return trees


def bare_trees(count: int, leaves: int, width: int, classes: int, *, bayes: bool) -> Trees:
    """Return such trees with their Gaussians, which are most of their bytes, yet to be laid."""
    classes = _class_room(classes)
    trees = Trees(
        np.zeros(count, TREE),
        np.zeros((count, width), np.int32),
        np.zeros((count, 2 * leaves), NODE),
        np.zeros((count, leaves, 2, classes), np.float32),
        np.zeros((count, leaves, 2), np.float32),
        unset((count, leaves, 2, width)),
        unset((count, leaves, classes, 5 if bayes else 3, width)),
        np.zeros((count, width), np.float32),
    )
    trees.info["leaves"] = trees.info["awake"] = trees.info["grows"] = 1
    trees.nodes["column"][:, 0] = LEAF
    return trees


def transplant(old: Trees, chosen: list[int], new: Trees) -> None:
    """Copy the `chosen` trees to the first places, undoing their latest splits if room is short."""
    classes, width = old.counts.shape[3], min(old.columns.shape[1], new.columns.shape[1])
    old_nodes, new_nodes = old.nodes.view(NODE_BYTES), new.nodes.view(NODE_BYTES)
    sizes = old.info["leaves"].tolist()
    for place, tree in enumerate(chosen):
        leaves = min(sizes[tree], new.counts.shape[1])
        if leaves < sizes[tree]:
            _prune(old, tree, leaves)
        new.info[place] = old.info[tree]
        new.columns[place, :width] = old.columns[tree, :width]
        new.gains[place, :width] = old.gains[tree, :width]
        new_nodes[place, : 2 * leaves] = old_nodes[tree, : 2 * leaves]
        new.counts[place, :leaves, :, :classes] = old.counts[tree, :leaves]


def lay_gaussians(new: Trees, old: Trees, chosen: list[int]) -> None:
    """Empty all Gaussians, but give transplanted trees theirs if they were growing."""
    classes, width = old.counts.shape[3], min(old.columns.shape[1], new.columns.shape[1])
    new.moments.fill(0)
    new.bounds[:, :, 0], new.bounds[:, :, 1] = 1e30, -1e30
    sizes, growing = old.info["leaves"].tolist(), old.info["grows"].tolist()
    for place, tree in enumerate(chosen):
        if not growing[tree]:
            continue
        leaves = sizes[tree]
        new.progress[place, :leaves] = old.progress[tree, :leaves]
        new.bounds[place, :leaves, :, :width] = old.bounds[tree, :leaves, :, :width]
        new.moments[place, :leaves, :classes, :, :width] = old.moments[tree, :leaves, ..., :width]


def _prune(trees: Trees, tree: int, leaves: int) -> None:
    nodes = trees.nodes[tree, : 2 * trees.info["leaves"][tree] - 1]
    splits = np.flatnonzero(nodes["column"] != LEAF)
    for parent in splits[np.argsort(nodes["child"][splits])][leaves - 1 :][::-1]:
        left, right = nodes["child"][nodes["child"][parent] :][:2]
        trees.counts[tree, left] += trees.counts[tree, right]
        trees.moments[tree, left] = 0
        nodes["column"][parent], nodes["child"][parent] = LEAF, left
    trees.info["leaves"][tree] = leaves


def _used(trees: Trees) -> dict[str, np.ndarray]:
    """Return, for each array that has spare room, a mask of the part in use."""
    leaves = trees.info["leaves"][:, None]
    masks = dict.fromkeys(PER_LEAF, np.arange(trees.counts.shape[1]) < leaves)
    return masks | {"nodes": np.arange(trees.nodes.shape[1]) < 2 * leaves - 1}


def dump_trees(trees: Trees) -> Plain:
    arrays = trees._asdict()
    arrays |= {name: arrays[name][mask] for name, mask in _used(trees).items()}
    count, leaves, _, width = trees.bounds.shape
    return {"count": count, "room": leaves, "width": width} | dump(arrays)


def load_trees(saved: Plain, columns: int, classes: int, bytes_max: int, *, bayes: bool) -> Trees:
    count = whole(saved["count"], 0, 2**16, "the number of trees")
    leaves = whole(saved["room"], 1, LEAVES_MAX, "the room for leaves")
    width = whole(saved["width"], 1, COLUMNS_MAX, "the width of trees")
    size = count * leaves * leaf_bytes(width, classes, bayes=bayes)
    require(size <= bytes_max, "the trees exceed the memory limit")
    trees = new_trees(count, leaves, width, classes, bayes=bayes)
    load(saved, {"info": trees.info, "columns": trees.columns, "gains": trees.gains})
    info = trees.info
    within(info["leaves"], 1, leaves, "a tree's size")
    within(info["layer"], 0, LAYERS - 1, "a tree's layer")
    within(info["width"], 1, width, "a tree's width")
    within(info["grows"], bayes, 1, "whether a tree grows")
    within(info["tested"], 0, 2**30, "a tree's count of rows")
    within(info["hits"], 0, info["tested"], "a tree's count of hits")
    for name in ("weight", "loss", "recent_loss"):
        within(info[name], 0, 100, f"a tree's {name}")
    within(trees.columns, 0, columns - 1, "a tree's column")
    within(trees.gains, 0, 1e30, "a gain")
    for name, mask in _used(trees).items():
        used = getattr(trees, name)[mask]
        load(saved, {name: used}, finite=name != "moments")
        getattr(trees, name)[mask] = used
    within(trees.counts, 0, 1e12, "a leaf's count")
    for nodes, size in zip(trees.nodes, info["leaves"].tolist(), strict=True):
        _check_nodes(nodes[: 2 * size - 1], columns)
    return trees


def _check_nodes(nodes: np.ndarray, columns: int) -> None:
    """Require a binary tree whose children follow their parents, with each leaf used once."""
    within(nodes["column"], LEAF, columns - 1, "a split's column")
    within(nodes["depth"], 0, DEPTH_MAX, "a node's depth")
    splits = np.flatnonzero(nodes["column"] != LEAF)
    children = nodes["child"][splits]
    require(np.array_equal(np.sort(children), np.arange(1, len(nodes), 2)), "a tree's shape")
    require((children > splits).all(), "a tree loops")
    numbers = np.zeros(len(nodes), np.int64)
    numbers[2::2] = np.arange(1, len(splits) + 1)
    for parent, child in zip(splits.tolist(), children.tolist(), strict=True):
        numbers[child] = numbers[parent]
    require(((nodes["child"] == numbers) | (nodes["column"] != LEAF)).all(), "a leaf's number")
