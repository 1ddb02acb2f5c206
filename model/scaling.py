"""Each column's scale, for the members that compare or add up columns."""

import numpy as np

from redpso.model.arrays import Floats
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import ONE, TINY, ZERO, f32, log

SCALE_ROWS = 7
CENTRE, SPREAD, BEND, GAIN, STRETCH, COUNTER, FLOOR = range(SCALE_ROWS)
SCALED_MAX = f32(100)


@kernel_part
def scale_row(scale: Floats, values: Floats, scaled: Floats) -> None:
    """Scale by asinh, which leaves the middle nearly straight and pulls long tails in."""
    centre, gain, stretch = scale[CENTRE], scale[GAIN], scale[STRETCH]
    for column in range(len(values)):
        z = (values[column] - centre[column]) * gain[column]
        size = min(abs(z), SCALED_MAX)
        size = stretch[column] * log(size + np.sqrt(size * size + ONE))
        scaled[column] = size if z > 0 else -size if z < 0 else ZERO


@kernel_in_place
def summarise(sample: Floats, measured: Floats) -> None:
    """Put each sorted column's centre, spread and bend in `measured` [3, columns]."""
    for column in range(len(sample)):
        values, present = sample[column], sample.shape[1]
        while present and np.isnan(values[present - 1]):
            present -= 1
        if not present:
            continue
        trim = (present + 42) // 50
        if values[trim] == values[present - 1 - trim]:
            trim = 0  # Nearly constant: its extremes are all that there is to see.
        low, high, median = values[trim], values[present - 1 - trim], values[present // 2]
        distance = ZERO
        for at in range(present):
            distance += abs(min(max(values[at], low), high) - median)
        spread = max(distance / present, (high - low) / 20)
        tail = max(high - median, median - low) / (spread + TINY)  # 2 if uniform, 2.6 if normal.
        measured[CENTRE, column], measured[SPREAD, column] = median, spread
        measured[BEND, column] = min(max(tail - 2, 0.2), 1.5)


def adjust(scale: Floats, sample: Floats, *, gently: bool, floors: bool) -> None:
    """Move each column's scale toward that of its sorted line of `sample`, less the extremes."""
    _, spread, _ = measured = np.zeros((3, len(sample)), np.float32)
    summarise(sample, measured)
    # A sample is noisy, so a settled scale moves slowly, unless it is plainly out of date.
    settled = gently & (spread < 4 * scale[SPREAD])
    settled &= scale[SPREAD] < 100 * spread
    pace = np.where(spread > 1e-30, np.where(settled, 0.2, 1.0), 0.0)
    # Every move blurs what the network has learned, so none is made for mere noise.
    pace[settled & (abs(measured[:BEND] - scale[:BEND]) < 0.3 * scale[SPREAD]).all(axis=0)] = 0
    scale[:GAIN] = (1 - pace) * scale[:GAIN] + pace * measured
    usable = (scale[SPREAD] > 0) & (scale[COUNTER] == 0)
    scale[GAIN] = usable * scale[BEND] / np.maximum(scale[SPREAD], 1e-30)
    if floors:  # The least variance that naive Bayes assumes; a flag is no Gaussian.
        flags = ((sample == 0) | (sample == 1) | np.isnan(sample)).all(axis=1)
        scale[FLOOR] = np.where(flags, 0.1, (0.02 * scale[SPREAD]) ** 2)
    scale[STRETCH] = 1 / np.arcsinh(np.maximum(scale[BEND], 0.2))
