"""Features of a run of evenly spaced samples."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from redpso.sensors.values import LARGEST, to_value

Band = tuple[float, float]  # In cycles per sample, so at most 0.5. It includes its upper end.


def octaves(count: int) -> list[Band]:
    """Return `count` bands, lowest first, each ending twice as high as the one before."""
    return list(pairwise([0.0, *(0.5**power for power in range(count, 0, -1))]))


def band_energies(samples: ArrayLike, bands: Sequence[Band]) -> list[float]:
    """Return the part of the samples' variance that lies in each band."""
    values = np.asarray(samples)
    count = len(values)
    spectrum = np.fft.rfft(values - values.mean())
    power = (spectrum.real**2 + spectrum.imag**2) * (2 / count**2)
    if count % 2 == 0:
        power[-1] /= 2  # The highest frequency has no mirror image.
    return [float(power[int(low * count) + 1 : int(high * count) + 1].sum()) for low, high in bands]


def summarise(
    samples: Sequence[object], bands: dict[str, Band], valid: tuple[float, float] | None
) -> dict[str, float]:
    """Reduce a burst to a few numbers. Samples that are missing or not `valid` are left out."""
    values = _numbers(samples)
    low, high = valid or (-LARGEST, LARGEST)
    values = values[(values >= low) & (values <= high)]
    count = len(values)
    if count == 0:
        return {}
    mean = float(values.mean())
    squares = (values - mean) ** 2
    variance = float(squares.mean())
    rms = math.sqrt(variance + mean * mean)
    peak = float(np.abs(values).max())
    summary = {"mean": mean, "std": math.sqrt(variance), "rms": rms, "peak": peak}
    if rms > 0:
        summary["crest"] = peak / rms
    if variance > 1e-24 * rms * rms:  # Below that it is rounding.
        summary["kurtosis"] = float(((squares / variance) ** 2).mean())
    summary.update(zip(bands, band_energies(values, list(bands.values())), strict=True))
    return {name: value for name, value in summary.items() if abs(value) < LARGEST}


def _numbers(samples: Sequence[object]) -> NDArray[np.float64]:
    try:
        return np.fromiter(samples, np.float64, len(samples))
    except TypeError, ValueError, OverflowError:
        return np.array([v if type(v) is float else math.nan for v in map(to_value, samples)])
