"""Arithmetic for kernels. Unlike calls to libm, these let a loop be vectorised."""

from typing import Any

import numpy as np

from redpso.model.arrays import Floats
from redpso.model.jit import kernel_part

f32 = np.float32
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
TINY = f32(1e-30)
ENDLESS = 2**63 - 1


@kernel_part
def log(x: Any) -> Any:
    """Return ln(x) for a positive float32, to within 1e-5."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - ONE) / (mantissa + ONE)
    series = f32(2) + s * s * (f32(2 / 3) + s * s * f32(0.41))
    return f32(np.int32(exponent)) * f32(0.69314718) + s * series


@kernel_part
def exp(x: Any) -> Any:
    """Return e^x for a float32 x <= 0, to within 0.4% of itself down to -1."""
    y = ONE + (f32(x) if x > f32(-30) else f32(-30)) * f32(1 / 128)
    for _ in range(7):
        y *= y
    return y


@kernel_part
def draw(seed: int, counter: int) -> int:
    """Return 31 random bits that depend on the arguments alone (the SplitMix64 finaliser)."""
    z = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z >> np.uint64(33))  # type: ignore[return-value]


@kernel_part
def pick(seed: int, counter: int, size: int) -> int:
    """Return a random index below `size`."""
    return (draw(seed, counter) * size) >> 31


@kernel_part
def clamp(x: Any, low: Any, high: Any) -> Any:
    """Return `low` for NaN. `min` and `max` are slower, for their care of it."""
    x = x if x > low else low
    return x if x < high else high


@kernel_part
def clear(values: Floats) -> None:
    for at in range(len(values)):
        values[at] = ZERO


@kernel_part
def copy(target: Floats, values: Floats) -> None:
    for at in range(len(target)):
        target[at] = values[at]


@kernel_part
def total(values: Floats) -> Any:
    result = ZERO
    for at in range(len(values)):
        result += values[at]
    return result


@kernel_part
def dot(a: Floats, b: Floats) -> Any:
    result = ZERO
    for at in range(len(a)):
        result += a[at] * b[at]
    return result


@kernel_part
def add(target: Floats, values: Floats, factor: Any, most: int = ENDLESS) -> None:
    """A small constant `most` compiles it to a few vectors. A fixed length would not vectorise."""
    for at in range(min(len(target), most)):
        target[at] += factor * values[at]


@kernel_part
def largest(values: Floats) -> int:
    """Return the index of the first largest value."""
    best, top = 0, values[0]
    for at in range(1, len(values)):
        if values[at] > top:
            best, top = at, values[at]
    return best


@kernel_part
def softmax(scores: Floats) -> None:
    top = scores[largest(scores)]
    mass = ZERO
    for at in range(len(scores)):
        scores[at] = exp(scores[at] - top)
        mass += scores[at]
    for at in range(len(scores)):
        scores[at] /= mass
