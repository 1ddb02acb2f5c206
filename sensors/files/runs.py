"""A run of separated numbers is nearly a JSON array, which simdjson reads straight into doubles."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from simdjson import Array, Parser

from redpso.sensors.files.bulk import Block
from redpso.sensors.values import parse_value

_END = 1e300  # Follows each run, to show in the flat array that none is too long or short.
_SPACE, _COMMA = b" ,"
_ENDS_A_NUMBER = np.isin(np.arange(128), list(b"0123456789 "))


class RunReader:
    """Reads lines of `width` cells that have plain numbers, or gaps, in `span`."""

    def __init__(self, separator: str, width: int, span: range, decimal_mark: str | None) -> None:
        self._separator, self._decimal_mark = separator, decimal_mark
        self._before, self._length, self._after = span.start, len(span), width - span.stop
        self._parser = Parser()  # It keeps its buffers.
        self._expects_gaps = False

    def read(self, lines: Iterable[str]) -> Block:
        """Raise ValueError unless every line fits."""
        separator, before, after = self._separator, self._before, self._after
        runs, others = [], []
        for line in lines:
            cells = line.split(separator, before)
            run, *tail = cells.pop().rsplit(separator, after)
            runs.append(run)
            others.append(cells + tail)
        if set(map(len, others)) != {before + after}:
            raise ValueError("a line has too few cells")
        numbers = self._numbers(_as_json(runs, separator, self._decimal_mark))
        rows = numbers.reshape(len(runs), self._length + 1)
        if np.count_nonzero(numbers == _END) != len(runs) or (rows[:, -1] != _END).any():
            raise ValueError("a line has too many or too few cells")
        return rows[:, :-1], list(zip(*others, strict=True))

    def _numbers(self, document: bytearray) -> NDArray[np.float64]:
        if not self._expects_gaps:
            with suppress(ValueError):
                return self._doubles(document)
        is_number = _blank_gaps(document)
        self._expects_gaps = not is_number.all()
        numbers = np.full(len(is_number), np.nan)
        numbers[is_number] = self._doubles(document)
        return numbers

    def _doubles(self, document: bytearray) -> NDArray[np.float64]:
        array = self._parser.parse(document)
        assert isinstance(array, Array)
        try:
            return np.frombuffer(array.as_buffer(of_type="d"))
        except TypeError:
            raise ValueError("a cell is JSON, but no number") from None
        finally:
            del array  # The parser refuses more while a traceback holds it.


def _as_json(runs: list[str], separator: str, decimal_mark: str | None) -> bytearray:
    end = f"{separator}{_END}"
    pieces = runs.copy()  # Brackets around the joined text would copy all of it.
    pieces[0] = f"[{pieces[0]}"
    pieces[-1] += f"{end}]"
    text = f"{end}{separator}".join(pieces)
    stranger = "." if decimal_mark == "," else ","  # It may group thousands.
    is_nested = text.rfind("[") > 0  # simdjson would flatten it.
    if is_nested or '"' in text or (stranger != separator and stranger in text):
        raise ValueError("a cell needs a closer look")
    document = bytearray(text, "ascii")
    if separator != ",":
        if decimal_mark == ",":
            _replace(document, ",", ".")
        _replace(document, separator, ",")
    return document


def _replace(document: bytearray, old: str, new: str) -> None:
    """Do in place what `replace` does, several times as fast."""
    codes = np.frombuffer(document, np.uint8)
    codes ^= (codes == ord(old)) * np.uint8(ord(old) ^ ord(new))


def _blank_gaps(document: bytearray) -> NDArray[np.bool_]:
    """JSON has no NaN, so overwrite the cells that mean missing. Return which are left."""
    codes = np.frombuffer(document, np.uint8)
    commas = np.flatnonzero(codes == _COMMA)
    is_number = np.append(_ENDS_A_NUMBER.take(codes.take(commas - 1)), True)
    gaps = np.flatnonzero(~is_number)
    starts = np.where(gaps, commas[gaps - 1], 0) + 1
    lengths = commas[gaps] - starts + 1
    places = np.arange(lengths.sum()) + np.repeat(starts + lengths - lengths.cumsum(), lengths)
    cells = set(codes[places].tobytes().decode().split(","))
    if any(parse_value(cell) is not None for cell in cells):
        raise ValueError("a cell holds text")
    codes[places] = _SPACE
    return is_number
