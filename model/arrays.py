"""Array types, resizing, and arrays as plain data in a snapshot."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Records = NDArray[Any]
Plain = dict[str, Any]


def resized(array: NDArray[Any], shape: tuple[int, ...], fill: float = 0) -> NDArray[Any]:
    """Return `array` cut or padded to `shape`."""
    if array.shape == shape:
        return array
    result = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    shared = tuple(slice(min(old, new)) for old, new in zip(array.shape, shape, strict=True))
    result[shared] = array[shared]
    return result


def unset(shape: tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
    """Return an array that begins at a cache line, so that no vector of it straddles two."""
    room = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, room, -room.__array_interface__["data"][0] % 64)


def aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
    """Return such an array of zeros."""
    array = unset(shape, dtype)
    array.fill(0)
    return array


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"the model's snapshot is damaged: {what}")


def whole(value: object, low: int, high: int, what: str) -> int:
    """Return `value` if it is a whole number from `low` to `high`."""
    require(type(value) is int and low <= value <= high, f"{what} is out of range")
    assert isinstance(value, int)
    return value


def within(array: NDArray[Any], low: Any, high: Any, what: str) -> None:
    require(((array >= low) & (array <= high)).all(), f"{what} is out of range")


def dump(arrays: Mapping[str, NDArray[Any]]) -> Plain:
    """Return each array's bytes. Records are stored field by field, under the fields' names."""
    return {
        name: dump({field: array[field] for field in array.dtype.names})
        if array.dtype.names
        else array.tobytes()
        for name, array in arrays.items()
    }


def load(saved: Plain, arrays: Mapping[str, NDArray[Any]], *, finite: bool = True) -> None:
    """Fill `arrays` from what `dump` returned for arrays of the same shapes."""
    for name, array in arrays.items():
        if array.dtype.names:
            load(saved[name], {field: array[field] for field in array.dtype.names}, finite=finite)
            continue
        data = saved[name]
        require(type(data) is bytes and len(data) == array.nbytes, f"{name} has the wrong size")
        array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)
        require(not finite or np.isfinite(array).all(), f"{name} is not finite")
