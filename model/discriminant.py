"""Linear discriminant analysis: one Gaussian per class, with a shared covariance.

It needs few rows, and it sees through what moves many columns at once, such as a drifting sensor.
"""

from typing import NamedTuple

import numpy as np

from redpso.model.arrays import Floats, Ints, Records, resized
from redpso.model.batch import STEP, TEACH
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import HALF, ONE, ZERO, add, dot, f32, log, softmax
from redpso.model.memory import Memory, thinned

REACH_ROWS = 4_000
SAMPLE_ROWS = 1_500
OLDER_ROWS_PER_CLASS = 100
MEAN_ROWS = f32(200)  # A class's mean follows about this many of its latest rows.
RIDGE = f32(0.002)
TEMPER = f32(0.5)  # Real classes are not Gaussian, so it would be too sure.


class Discriminant(NamedTuple):
    """It can be rebuilt from the memory, so no snapshot holds it."""

    columns: Ints  # [width]
    scatter: Floats  # [width, width]: the lower triangle
    factor: Floats  # [width + 1, width]: scratch for the Cholesky factor, and for a row
    means: Floats  # [classes, width + 1], each followed by the class's count
    weights: Floats  # [classes, width + 1], each followed by a constant


def build_discriminant(memory: Memory, count: int, columns: Ints, classes: int) -> Discriminant:
    """Return the model as it was when the memory held `count` rows."""
    width = len(columns)
    shapes = [(width, width), (width + 1, width), (classes, width + 1), (classes, width + 1)]
    model = Discriminant(columns, *(np.zeros(shape, np.float32) for shape in shapes))
    start = max(memory.settled - REACH_ROWS, 0)
    latest = thinned(start, memory.settled, SAMPLE_ROWS)
    settled = np.concatenate([*memory.before(start, OLDER_ROWS_PER_CLASS), latest])
    for rows, at_once in ((settled, True), (np.arange(memory.settled, count), False)):
        steps = np.zeros(len(rows), STEP)
        steps["role"], steps["label"], steps["remembered"] = TEACH, memory.labels[rows], rows
        scaled = memory.kept.scaled
        run_discriminant(model, scaled, steps, scaled, model.weights, at_once, len(steps))
    return model


def with_classes(model: Discriminant, classes: int) -> Discriminant:
    shape = (classes, len(model.columns) + 1)
    return model._replace(means=resized(model.means, shape), weights=resized(model.weights, shape))


@kernel_part
def _observe(model: Discriminant, row: Floats, mean: Floats) -> None:
    width = len(model.columns)
    gap = model.factor[width]
    for k in range(width):
        gap[k] = row[np.uint64(model.columns[k])] - mean[k]
    mean[width] += ONE
    share = ONE / min(mean[width], MEAN_ROWS)
    add(mean[:width], gap, share)
    for k in range(width):
        # Running past the diagonal to a whole number of vectors is faster than stopping there.
        add(model.scatter[k, : min((k | 31) + 1, width)], gap, gap[k] * (ONE - share))


@kernel_part
def _solve(model: Discriminant) -> None:
    width, factor = len(model.columns), model.factor
    rows = ONE
    for label in range(len(model.means)):
        rows += model.means[label, width]
    ridge = RIDGE + f32(0.02 * width) / rows
    for i in range(width):
        for j in range(i + 1):
            rest = model.scatter[i, j] / rows - dot(factor[i, :j], factor[j])
            factor[i, j] = rest / factor[j, j] if j < i else np.sqrt(max(rest, ZERO) + ridge)
    for label in range(len(model.means)):
        weights, mean = model.weights[label], model.means[label]
        if not mean[width]:
            continue
        for i in range(width):
            weights[i] = (mean[i] - dot(factor[i, :i], weights)) / factor[i, i]
        weights[width] = log(mean[width]) - HALF * dot(weights[:width], weights)
        for i in range(width - 1, -1, -1):
            weights[i] /= factor[i, i]
            add(weights[:i], factor[i], -weights[i])


@kernel_in_place
def run_discriminant(
    model: Discriminant,
    remembered: Floats,
    steps: Records,
    scaled: Floats,
    opinions: Floats,
    at_once: bool,
    count: int,
) -> None:
    """Solve now and then as rows come or, if they come `at_once`, after the last."""
    width = len(model.columns)
    values = model.factor[width]
    for at in range(count):
        step = steps[at]
        if step.role >= TEACH:
            _observe(model, remembered[step.remembered], model.means[step.label])
            due = step.remembered % (32 + 2 * width) == 0 or model.means[step.label, width] == 3
            if at == count - 1 if at_once else due:
                _solve(model)
            continue
        row, shares = scaled[at], opinions[at]
        for k in range(width):
            values[k] = row[np.uint64(model.columns[k])]
        for label in range(len(shares)):
            weights = model.weights[label]
            score = TEMPER * (dot(values, weights) + weights[width])
            shares[label] = score if weights[width] else f32(-1e9)
        softmax(shares)
