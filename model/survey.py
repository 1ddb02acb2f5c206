"""A thorough search for the columns that matter, for streams where few among many seem to.

Besides each column alone it tries sets of up to four, by the parity of their sides. A word holds
the sides of 64 rows of one class, so a hundred thousand sets take under a millisecond.
"""

import math
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Floats, Ints
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import ONE, ZERO, clear, f32
from redpso.model.memory import Memory, Rows

SHIFTED_MAX = 8  # With more columns that tell alone, sets are not worth their cost.
SET_COLUMNS_MAX = 48
ROWS = 2_048
ROWS_FOR_FOUR = 256
BEST, BIAS, ODD, ALL, SQUARES = range(5)  # The lines of `score_parities`' work.

Words = NDArray[np.uint64]


class Findings(NamedTuple):
    shifted: Ints  # Columns whose mean or spread differs by class, however slightly.
    entangled: Ints  # Others, which are in a set whose parity follows the class.


def survey(memory: Memory, columns: Ints, *, sets: bool = True) -> Findings:
    """Look at every column alone and, unless many tell so, at sets among the first `columns`."""
    sizes = np.bincount(memory.labels)[:, None]
    sums = np.zeros((len(sizes) + 1, 2, memory.kept.scaled.shape[1]), np.float32)
    sum_by_class(memory.kept, memory.count, sums)
    means = sums[:-1].sum(axis=0) / f32(memory.count)
    between = ((sums[:-1] - sizes[:, None] * means) ** 2 / np.maximum(sizes, 1)[:, None]).sum(0)
    # Rounding must not make a constant look as if it differed.
    variances = f32(1.001) * sums[-1, 0] / memory.count - means**2
    limit = _beyond_chance(int(np.count_nonzero(sizes)), max(between.size, 100))
    shifted = np.flatnonzero((between > limit * variances).any(axis=0))
    if not sets or len(shifted) > SHIFTED_MAX:
        return Findings(shifted, shifted[:0])
    columns = columns[:SET_COLUMNS_MAX]
    cuts, width = means[:, columns].ravel(), len(columns)
    sides = _sides(memory, columns, cuts, ROWS)
    lines = np.concatenate([_telling(*sides, 2 * width, 2), _telling(*sides, width, 3)])
    if not (len(lines) or len(shifted)):
        lines = _telling(*_sides(memory, columns, cuts, ROWS_FOR_FOUR), width, 4)
    return Findings(shifted, np.setdiff1d(columns[lines % width], shifted))


def _beyond_chance(classes: int, tests: int) -> float:
    """Return a chi-squared that noise reaches in about one of fifty searches of so many tests."""
    return (math.sqrt(max(classes - 1, 1)) + math.sqrt(2 * math.log(100 * tests)) - 1.5) ** 2


def _sides(memory: Memory, columns: Ints, cuts: Floats, rows: int) -> tuple[Words, Ints]:
    """Return the packed sides of each class's latest rows, and how many those are."""
    each = rows // len(memory.by_class)
    groups = [own[own.searchsorted(memory.archived) :][-each:] for own in memory.by_class.values()]
    sizes = np.array([len(own) for own in groups if len(own)], np.int64)
    sides = np.zeros((np.sum(-(-sizes // 64)), 1 + len(cuts)), np.uint64)
    scratch = np.empty(len(columns), np.float32)
    pack_sides(memory.kept, np.concatenate(groups), sizes, columns, cuts, scratch, sides)
    return sides, sizes


def _telling(sides: Words, sizes: Ints, lines: int, order: int) -> Ints:
    """Return those of the first `lines` that follow the class in a set of `order`, or one less."""
    work = np.zeros((5, 1 + lines), np.float32)
    score_parities(sides, sizes, _heads(lines, order - 1), work)
    scores = np.sqrt(work[BEST, 1:])
    limit = math.sqrt(_beyond_chance(len(sizes), math.comb(1 + lines, order)))
    # A line that is lopsided, or like another, passes on that much of the best set's score.
    return np.flatnonzero(scores > limit + work[BIAS, 1:] * scores.max())


@cache
def _heads(lines: int, size: int) -> NDArray[np.uint8]:
    return np.array(list(combinations(range(1, 1 + lines), size)), np.uint8)


@kernel_in_place
def sum_by_class(kept: Rows, count: int, sums: Floats) -> None:
    """`sums` [classes + 1, 2, columns] gets values and their sizes, and `sums[-1, 0]` squares."""
    squares = sums[-1, 0]
    for at in range(count):
        row, label = kept.scaled[at], kept.tags[at].label
        values, sizes = sums[label, 0], sums[label, 1]
        for column in range(len(row)):
            values[column] += row[column]
            sizes[column] += abs(row[column])
            squares[column] += row[column] * row[column]


@kernel_in_place
def pack_sides(
    kept: Rows, rows: Ints, sizes: Ints, columns: Ints, cuts: Floats, values: Floats, sides: Words
) -> None:
    """Fill `sides` [words, lines]: zeros, whether each column is high, and whether far out."""
    width, one, start, word = len(columns), np.uint64(1), 0, -1
    middles, reaches = cuts[:width], cuts[width:]
    for size in sizes:
        for at in range(size):
            word += at % 64 == 0
            row, high, far = (
                kept.scaled[rows[start + at]],
                sides[word, 1:],
                sides[word, 1 + width :],
            )
            for k in range(width):
                values[k] = row[np.uint64(columns[k])]
            for k in range(width):
                high[k] = high[k] << one | np.uint64(values[k] > middles[k])
            for k in range(width):
                far[k] = far[k] << one | np.uint64(abs(values[k]) > reaches[k])
        start += size


@kernel_part
def _ones(word: Any) -> Any:
    """Count the set bits. LLVM knows this idiom, and uses the processor's own instruction."""
    u = np.uint64
    word -= word >> u(1) & u(0x5555555555555555)
    word = (word & u(0x3333333333333333)) + (word >> u(2) & u(0x3333333333333333))
    word = word + (word >> u(4)) & u(0x0F0F0F0F0F0F0F0F)
    return np.int32(word * u(0x0101010101010101) >> u(56))


@kernel_in_place
def score_parities(sides: Words, sizes: Ints, heads: NDArray[np.uint8], work: Floats) -> None:
    """Try each head with each line before it. Note every line's best chi-squared and worst bias."""
    best, bias, rows = work[BEST], work[BIAS], f32(sizes.sum())
    for head in heads:
        odd, everyone, squares = (
            work[ODD, : head[0]],
            work[ALL, : head[0]],
            work[SQUARES, : head[0]],
        )
        clear(everyone)
        clear(squares)
        word = 0
        for size in sizes:
            clear(odd)
            for _ in range(0, size, 64):
                parity, words = np.uint64(0), sides[word]
                for line in head:
                    parity ^= words[line]
                for line in range(len(odd)):
                    odd[line] += f32(_ones(parity ^ words[line]))
                word += 1
            for line in range(len(odd)):
                everyone[line] += odd[line]
                squares[line] += odd[line] * odd[line] / f32(size)
        top = worst = ZERO
        for line in range(len(odd)):
            share = everyone[line] / rows
            score = (squares[line] - share * everyone[line]) / (share * (ONE - share) + ONE / rows)
            lean = abs(share + share - ONE)
            best[line], top = max(best[line], score), max(top, score)
            bias[line], worst = max(bias[line], lean), max(worst, lean)
        for line in head:
            best[line], bias[line] = max(best[line], top), max(bias[line], worst)
