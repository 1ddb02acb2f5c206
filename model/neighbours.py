"""Nearest neighbours among the latest rows and a sample of every class."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Doubles, Floats, Ints
from redpso.model.batch import NEAREST, NEIGHBOURS, TEACH, Batch
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.knobs import K, arr
from redpso.model.maths import ONE, TINY, ZERO, clear, f32, log
from redpso.model.memory import Memory, Rows

RECENT = 1_024
OLDER = 1_024
LANES = 64
FAR = f32(1e30)
INDEX_BITS = 0xFFF


class Index(NamedTuple):
    """The recent rows are a ring, followed by older ones. It can be rebuilt from the memory."""

    columns: Ints  # [width]
    weights: Floats  # [width]
    points: Floats  # [width, places]
    handicaps: Floats  # [places]: FAR for an empty place
    labels: NDArray[np.uint8]  # [places]
    distances: Floats  # [places]
    lanes: NDArray[np.int32]  # [LANES]
    query: Floats  # [width]
    knobs: Floats


def build_index(memory: Memory, relevance: Doubles) -> Index:
    relevance = relevance + K["kfloor"] / max(len(relevance), 1)
    columns = np.sort(np.argsort(-relevance, kind="stable")[: K["kcols"]])
    width = -(-len(columns) // 4) * 4
    weights = np.zeros(width, np.float32)
    weights[: len(columns)] = relevance[columns] ** K["kpow"]
    weights /= weights.sum() or 1
    columns = np.resize(columns, width)
    start = max(memory.settled - RECENT, 0)
    quota = K.get("older", OLDER) // max(len(memory.by_class), 1)
    parts = [own[: np.searchsorted(own, start)] for own in memory.by_class]
    parts = [own[np.arange(n) * len(own) // n] for own in parts if (n := min(len(own), quota, 300))]
    older = np.concatenate([np.zeros(0, np.int64), *parts])
    places = RECENT + -(-len(older) // LANES) * LANES
    index = Index(
        columns,
        weights,
        np.zeros((width, places), np.float32),
        np.full(places, FAR),
        np.zeros(places, np.uint8),
        np.zeros(places, np.float32),
        np.zeros(LANES, np.int32),
        np.zeros(width, np.float32),
        arr("k", "kage", "sharp", "a"),
    )
    recent = np.arange(max(memory.count - RECENT, 0), memory.count)
    places = np.concatenate([recent % RECENT, RECENT + np.arange(len(older))])
    enter_rows(index, memory.kept, np.concatenate([recent, older]), places)
    return index


@kernel_part
def _enter(index: Index, kept: Rows, row: int, place: int) -> None:
    for k in range(len(index.columns)):
        index.points[k, place] = kept.scaled[row, index.columns[k]] * index.weights[k]
    index.labels[place], index.handicaps[place] = kept.tags[row].label, ZERO


@kernel_in_place
def enter_rows(index: Index, kept: Rows, rows: Ints, places: Ints) -> None:
    for at in range(len(rows)):
        _enter(index, kept, rows[at], places[at])


@kernel_in_place
def run_neighbours(index: Index, kept: Rows, batch: Batch, count: int) -> None:
    """Give two opinions on each row: of its neighbourhood, and mostly of the very nearest."""
    distances, lanes, query = index.distances, index.lanes, index.query
    bits = distances.view(np.int32)
    for at in range(count):
        step = batch.steps[at]
        if step.role >= TEACH:
            _enter(index, kept, step.remembered, step.remembered % RECENT)
            continue
        for k in range(len(query)):
            query[k] = batch.scaled[at, index.columns[k]] * index.weights[k]
        for place in range(len(distances)):
            distances[place] = index.handicaps[place]
        for k in range(0, len(query), 4):
            a, b, c, d = (
                index.points[k],
                index.points[k + 1],
                index.points[k + 2],
                index.points[k + 3],
            )
            qa, qb, qc, qd = query[k], query[k + 1], query[k + 2], query[k + 3]
            for place in range(len(distances)):
                distances[place] += (
                    abs(a[place] - qa)
                    + abs(b[place] - qb)
                    + abs(c[place] - qc)
                    + abs(d[place] - qd)
                )
        # The distance to the source's latest labelled row says whether "no change" is likely.
        step.nearness = 0
        for row in range(step.remembered - 1, max(step.remembered - RECENT, 0) - 1, -1):
            if kept.tags[row].source == np.uint16(step.source):
                step.nearness = min(
                    max(int(160 + f32(16) * log(distances[row % RECENT] + TINY)), 1), 255
                )
                break
        # Positive floats sort as integers, so a distance's last bits can carry its place. Each lane
        # keeps its nearest; two neighbours seldom share a lane.
        for lane in range(len(lanes)):
            lanes[lane] = 0x7FFFFFFF
        for start in range(0, len(distances), len(lanes)):
            part = bits[start : start + len(lanes)]
            for lane in range(len(lanes)):
                key = np.int32((part[lane] & ~INDEX_BITS) | (start + lane))
                lanes[lane] = min(lanes[lane], key)
        broad, sharp = batch.opinions[NEIGHBOURS, at], batch.opinions[NEAREST, at]
        clear(broad)
        clear(sharp)
        nearest = ZERO
        for rank in range(int(index.knobs[0])):
            key = np.int32(0x7FFFFFFF)
            for lane in range(len(lanes)):
                key = min(key, lanes[lane])
            place = key & INDEX_BITS
            lanes[place % LANES] = 0x7FFFFFFF
            if not distances[place] < FAR:
                break
            distance = distances[place] + f32(1e-4)
            nearest = nearest if rank else distance
            closeness = nearest / distance
            broad[index.labels[place]] += (
                closeness if place < RECENT else closeness * index.knobs[3]
            )
            sharp[index.labels[place]] += closeness**8
