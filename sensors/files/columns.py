"""Cells become columns of values, a few thousand at a time."""

import re
from array import array
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from redpso.sensors.files.numbers import spelled_number
from redpso.sensors.files.sheet import shown
from redpso.sensors.files.units import Suffixes, split_suffix
from redpso.sensors.records import Value
from redpso.sensors.values import LARGEST, LONGEST_TEXT, canonical, parse_value, to_value

TEXTS_MAX = 10_000  # A column with more different texts holds no categories.
MIXED_NUMBERS_MAX = 20  # With more different numbers, the texts among them are errors.
STRAY_SHARE = 0.05
GAPS_MAX = 100
_STARTS_AS_ISO_DATE = re.compile(r"\d{4}-\d\d-").match
_NO_TEXT, _OTHER_TEXT = -1, TEXTS_MAX


@dataclass(frozen=True)
class Column:
    name: str
    numbers: NDArray[np.float64]  # NaN is missing. With `categories`, an index into them.
    categories: Sequence[float | str] | None = None

    def values(self, start: int = 0, stop: int | None = None) -> list[Value]:
        numbers = self.numbers[start:stop].tolist()
        if (categories := self.categories) is None:
            return [number if number == number else None for number in numbers]
        return [categories[int(number)] if number == number else None for number in numbers]


class ColumnBuilder:
    """Keeps numbers and texts apart until the whole column shows which of them it is about."""

    def __init__(self, name: str, decimal_mark: str | None, rows_before: int = 0) -> None:
        self.name = name
        self._decimal_mark = decimal_mark
        self._unit: str | None = None
        self._numbers = array("d", [np.nan]) * rows_before  # It grows in place.
        self._text_codes: dict[int, NDArray[np.int16]] = {}  # By the row at which a run starts.
        self._texts: dict[str, int] = {}
        self._suffixes = Suffixes()
        self._gaps: dict[str, str] = {}  # Cells that mean missing, so they need no slow path.

    @property
    def is_plain(self) -> bool:
        """Whether it has had nothing but plain numbers and missing ones."""
        return not (self._texts or self._unit)

    def add(self, cells: Sequence[Any]) -> None:
        if isinstance(cells, np.ndarray):
            self._numbers.frombytes(cells.tobytes())
            return
        if not self._numbers and "" in cells:
            self._gaps[""] = "nan"  # Spares the first rows of a wide file the slow path.
        filled = list(map(self._gaps.get, cells, cells, strict=True)) if self._gaps else cells
        try:
            self._numbers.fromlist(_floats(self._with_points(filled)))
        except ValueError, OverflowError, TypeError:  # JSON's numbers cannot be joined.
            self._numbers.frombytes(self._add_mixed(cells).tobytes())

    def _with_points(self, cells: Sequence[Any]) -> Sequence[Any]:
        if self._decimal_mark != ",":
            return cells
        joined = "\0".join(cells)
        if "." in joined or joined.count("\0") >= len(cells):
            raise ValueError("points may group thousands")
        return joined.replace(",", ".").split("\0")

    def _add_mixed(self, cells: Sequence[Any]) -> NDArray[np.float64]:
        if len(self._texts) >= TEXTS_MAX and not self._suffixes.are_a_unit():
            self._text_codes[len(self._numbers)] = np.full(len(cells), _OTHER_TEXT, np.int16)
            return np.full(len(cells), np.nan)
        numbers: dict[Any, float | None] = {}
        codes: dict[Any, int] = {}
        for cell in dict.fromkeys(cells):
            value = cell if cell in self._texts else self._value(cell)
            if not isinstance(value, str):
                numbers[cell] = value
                if value is None and isinstance(cell, str) and len(self._gaps) < GAPS_MAX:
                    self._gaps[cell] = "nan"
                continue
            if not value[0].isalpha() and ":" not in value:  # Spares most codes and times.
                numbers[cell] = self._amount(value)
            if len(self._texts) < TEXTS_MAX:
                codes[cell] = self._texts.setdefault(value, len(self._texts))
            else:
                codes[cell] = self._texts.get(value, _OTHER_TEXT)
        if codes:
            coded = [codes.get(cell, _NO_TEXT) for cell in cells]
            self._text_codes[len(self._numbers)] = np.array(coded, np.int16)
        return np.array(list(map(numbers.get, cells)), np.float64)

    def _value(self, cell: Any) -> Value:
        if not isinstance(cell, str):
            return to_value(cell)
        if _STARTS_AS_ISO_DATE(cell):  # Spares times the search for a number.
            return parse_value(cell)
        if self._decimal_mark != "," and ":" not in cell:  # And other times the exception.
            with suppress(ValueError):
                return float(cell)
        if spelled := spelled_number(cell, self._decimal_mark):
            number, unit = spelled
            self._unit = self._unit or unit
            if unit in ("", self._unit):
                return number
        return parse_value(cell)

    def _amount(self, text: str) -> float | None:
        """Return the number in a text such as 61.5V, in case its letters prove to be a unit."""
        digits, suffix = split_suffix(text)
        if not suffix or not (spelled := spelled_number(digits, self._decimal_mark)):
            return None
        self._suffixes.add(text, spelled[0], suffix)
        return spelled[0]

    def finish(self, notes: list[str]) -> Column:
        numbers = np.frombuffer(self._numbers, np.float64)
        numbers[np.abs(numbers) >= LARGEST] = np.nan
        numbers += 0.0  # Drops the sign of -0, which only some of the parsers keep.
        if not self._text_codes:
            return Column(self.name, numbers)
        codes = np.full(len(numbers), _NO_TEXT, np.int16)
        for start, run in self._text_codes.items():
            codes[start : start + len(run)] = run
        self._suffixes.check(self.name)
        is_text = codes != _NO_TEXT
        if self._suffixes.are_a_unit():
            strays = is_text & np.isnan(numbers)
            if 2 * strays.sum() < (~np.isnan(numbers)).sum():
                return self._measured(numbers, np.where(strays, codes, _NO_TEXT), notes)
        numbers[is_text] = np.nan
        is_number = ~np.isnan(numbers)
        texts = [*self._texts, "…"][: codes.max() + 1]
        distinct = np.unique(numbers[is_number])
        measured = len(distinct) > max(MIXED_NUMBERS_MAX, len(texts))
        if measured or is_text.sum() < STRAY_SHARE * is_number.sum():
            return self._measured(numbers, codes, notes)
        numbers[is_number] = len(texts) + np.searchsorted(distinct, numbers[is_number])
        numbers[is_text] = codes[is_text]
        return Column(self.name, numbers, [*texts, *distinct.tolist()])

    def _measured(
        self, numbers: NDArray[np.float64], strays: NDArray[np.int16], notes: list[str]
    ) -> Column:
        if len(rows := np.flatnonzero(strays != _NO_TEXT)):
            example = [*self._texts, "…"][strays[rows[0]]]
            notes.append(
                f"Column {shown(self.name)} holds numbers, so {len(rows):,} of its cells count "
                f"as missing, such as {shown(example)} in row {rows[0] + 1:,}."
            )
        return Column(self.name, numbers)


def _floats(cells: Sequence[Any]) -> list[float]:
    try:  # Three times as fast as `float`, but only for JSON's spelling.
        return msgspec.convert(cells, list[float], strict=False)
    except msgspec.ValidationError:
        return [np.nan if cell is None else float(cell) for cell in cells]


class NamesBuilder:
    """A column of classes or sources, spelled as they would be over MQTT."""

    def __init__(self, name: str, decimal_mark: str | None, gaps: Collection[str] = ()) -> None:
        self.name = name
        self._gaps = gaps
        self._decimal_mark = decimal_mark
        self._codes: list[NDArray[np.float64]] = []
        self._names: dict[str, int] = {}

    def add(self, cells: Sequence[Any]) -> None:
        if bool in map(type, cells):  # As a key, True is 1.
            cells = [canonical(cell) if isinstance(cell, bool) else cell for cell in cells]
        codes = {cell: self._code(cell) for cell in dict.fromkeys(cells)}
        self._codes.append(np.array(list(map(codes.get, cells)), np.float64))

    def _code(self, cell: Any) -> int | None:
        if isinstance(cell, str):
            cell = cell.strip()[:LONGEST_TEXT]
            if not cell or cell.lower() in self._gaps:
                return None
            if "," in cell and self._decimal_mark == "," and (number := spelled_number(cell, ",")):
                cell = number[0]
        elif to_value(cell) is None:
            return None
        return self._names.setdefault(canonical(cell), len(self._names))

    def finish(self) -> Column:
        return Column(self.name, np.concatenate(self._codes), list(self._names))
