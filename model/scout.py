"""The swarm's scout: what each column tells about the class, alone or together with another."""

import numpy as np

from redpso.model.arrays import Doubles, Floats, Ints
from redpso.model.jit import kernel_in_place
from redpso.model.maths import HALF, TINY, ZERO, f32, total
from redpso.model.memory import Rows
from redpso.model.saplings import BINS, CANDIDATES_MAX, GAIN, Bench, new_bench, score_cuts
from redpso.model.scaling import COUNTER

PAIRED_COLUMNS_MAX = 64


def gains_alone(kept: Rows, rows: Ints, classes: int, seed: int) -> Doubles:
    """Return the nats that the best single cut on each column gains, beyond what noise would."""
    gains = np.zeros(kept.values.shape[1])
    score_columns(kept, rows, new_bench(1, CANDIDATES_MAX, classes), seed, gains)
    return gains


@kernel_in_place
def score_columns(kept: Rows, rows: Ints, bench: Bench, seed: int, gains: Doubles) -> None:
    tally, noise = bench.tallies[0], 3
    for row in rows:
        noise += tally[kept.tags[row].label] == 0
        tally[kept.tags[row].label] += 1
    for start in range(0, len(gains), CANDIDATES_MAX):
        columns = bench.candidates[: len(gains) - start]
        for k in range(len(columns)):
            columns[k] = start + k
        score_cuts(kept, rows, columns, bench, np.int64(0), seed)  # type: ignore[arg-type]
        for k in range(len(columns)):
            best = ZERO
            for level in range(0 if kept.scale[COUNTER, start + k] else BINS):
                best = max(best, bench.work[GAIN, level * len(columns) + k])
            gains[start + k] = max(np.float64(best) - noise, 0.0)


def gains_in_pairs(kept: Rows, rows: Ints, columns: Ints, rng: np.random.Generator) -> Doubles:
    """Return the same for each column's best product with another, which finds an exclusive or.

    To bound the cost, it looks at the class of one random row, and at `columns` only.
    """
    gains, best = np.zeros(kept.values.shape[1]), np.zeros(len(columns), np.float32)
    label = int(kept.tags["label"][rows[rng.integers(len(rows))]])
    lines = np.empty((len(columns) + 2, len(rows)), np.float32)
    score_pairs(kept, rows, columns, label, lines, best)
    gains[columns] = np.maximum(best - 1 - np.log(len(columns) ** 2), 0)
    return gains


@kernel_in_place
def score_pairs(
    kept: Rows, rows: Ints, columns: Ints, label: int, lines: Floats, best: Floats
) -> None:
    """`lines` [columns + 2, rows] is scratch: for the columns, the class's flags and products."""
    flags, products = lines[-2], lines[-1]
    for at in range(len(rows)):
        row, flags[at] = kept.scaled[rows[at]], kept.tags[rows[at]].label == label
        for k in range(len(columns)):
            lines[k, at] = row[np.uint64(columns[k])]
    for line in lines[:-1]:
        mean = total(line) / f32(len(line))
        for at in range(len(line)):
            line[at] -= mean
    for first in range(len(best)):
        for at in range(len(flags)):
            products[at] = flags[at] * lines[first, at]
        for second in range(first):
            other, agreement, energy = lines[second], TINY, TINY
            for at in range(len(flags)):
                term = products[at] * other[at]
                agreement += term
                energy += term * term
            gain = HALF * agreement * agreement / energy  # Half a squared z-score is about nats.
            best[first], best[second] = max(best[first], gain), max(best[second], gain)
