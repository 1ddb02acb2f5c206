"""Named fields and labels become column and class numbers.

A field gets one column for its numbers and one 0/1 column for each of its categories. Only
labelled rows add anything, and columns are only ever appended, so what was learned stays put.
"""

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from redpso.model.arrays import Ints, Plain, require, whole
from redpso.model.steps import Fields, Named
from redpso.model.variants import CLASSES_MAX

COLUMNS_MAX = 1_024
CATEGORIES_MAX = 64  # Per field.
CATEGORIES_ON_SIGHT = 8  # Later ones must come twice, so that identifiers get no more columns.
SEEN_ONCE_MAX = 256  # Per field; past this it is taken for an identifier, and set aside.
CATEGORY_CHARACTERS = 100  # Longer text is told apart by its beginning.
MAGNITUDE_MAX = 1e18  # Squares must fit a float32. Anything larger is a sensor's error code.
# The flags of an absent category: a float32 rounds this to 0, so that absence can be learned.
NO_CATEGORY = 1e-300
PLANS_MAX = 256
_ABSENT = struct.pack("2d", math.nan, NO_CATEGORY)  # A number, and a category.
NO_VALUE = frozenset({"", "unavailable", "unknown", "null", "n/a", "?"})
PANDAS_GAPS = ("<NA>", "NaT")


def interpret(value: Any) -> float | str | None:
    """Return a field's value as a number, a category, or None if it is missing."""
    try:
        number = float(value)
    except OverflowError:
        return None
    except TypeError, ValueError:
        text = "" if value is None else str(value)[:CATEGORY_CHARACTERS]
        return None if text.lower() in NO_VALUE or text in PANDAS_GAPS else text
    return number if abs(number) <= MAGNITUDE_MAX else None


def getter(keys: list[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """Like `itemgetter`, which gives no tuple for one key or none."""
    return itemgetter(*keys) if len(keys) > 1 else partial(_few, keys)


def _few(keys: list[Any], items: Any) -> tuple[Any, ...]:
    return tuple(items[key] for key in keys)


class Schema:
    def __init__(self) -> None:
        self.classes: list[str] = []
        self.class_numbers: dict[str, int] = {}
        self.columns: list[tuple[str, str | None]] = []  # (field, category or None for numbers)
        self.owners: list[int] = []  # Each column's field, as a number.
        self.fields: dict[str, int] = {}
        self.numbers: dict[str, int] = {}
        self.categories: dict[str, dict[str, int]] = {}
        self.set_aside: set[str] = set()  # Fields that take no more categories.
        self.overflow = {"columns": 0, "classes": 0}
        self._seen_once: dict[str, set[str]] = {}
        self._blank: list[float] = []
        self._row = struct.Struct("")
        self.row_bytes = 0
        self.usual_names: tuple[str, ...] | None = None  # Packed with these, a row is ready.
        self._plans: dict[tuple[str, ...], tuple[Ints, list[int]]] = {}
        self._usual: Callable[[Named], Sequence[Any]] | None = None  # Made when next needed.

    def pack_usual(self, fields: Fields) -> bytes | None:
        """Return the row as doubles if it has just the known fields, each with a usual value."""
        if type(fields) is tuple:
            names, doubles = fields
            if names == self.usual_names and len(doubles) == self.row_bytes:
                self.usual_names = names  # The next row will have this very tuple.
                return doubles
            row, has_news = self._arranged(names, doubles)
            return None if has_news else row
        if len(fields) != len(self.fields) or type(fields) is not dict:
            return None
        self._usual = self._usual or self._usual_reader()
        try:
            return self._row.pack(*self._usual(fields))
        except KeyError, TypeError, struct.error:
            return None

    def _arranged(self, names: tuple[str, ...], doubles: bytes) -> tuple[bytes, bool]:
        """Return packed numbers in the columns' order, and whether one of them has no column."""
        if (plan := self._plans.get(names)) is None:
            if len(self._plans) >= PLANS_MAX:
                self._plans.clear()
            places = {name: at for at, name in enumerate(names)}
            origins = [places.get(name, -2) if kind is None else -1 for name, kind in self.columns]
            strangers = [at for at, name in enumerate(names) if name not in self.numbers]
            plan = self._plans[names] = np.array(origins, np.intp), strangers
        cells = np.frombuffer(doubles + _ABSENT, count=len(names) + 2)
        has_news = bool(plan[1]) and not all(math.isnan(cells[at]) for at in plan[1])
        return cells[plan[0]].tobytes(), has_news

    def _usual_reader(self) -> Callable[[Named], Sequence[Any]]:
        """Expect a number of a field that has had one, and a known category of any other."""
        numbers = getter(list(self.numbers))
        if not self.categories:
            return numbers
        places, flags = list(self.numbers.values()), {}
        for name, known in self.categories.items():
            if name not in self.numbers:
                flags[name] = {own: tuple(own == other for other in known) for own in known}
                places += known.values()
        found = {column: at for at, column in enumerate(places)}
        arrange = getter([found.get(column, -1) for column in range(len(self.columns))])

        def read(fields: Named) -> Sequence[Any]:
            cells = numbers(fields)
            for name, own in flags.items():
                cells += own[fields[name]]  # type: ignore[index]
            return arrange((*cells, NO_CATEGORY))

        return read

    def pack(self, fields: Fields) -> bytes:
        """Return any row as doubles. NaN is missing, and unknown fields are left out."""
        if isinstance(fields, tuple):
            return self._arranged(*fields)[0]
        row = self._blank.copy()
        for name, raw in fields.items():
            value = raw if type(raw) is float else interpret(raw)
            if type(value) is float:
                if (column := self.numbers.get(name)) is not None:
                    row[column] = value
            elif value is not None and name in self.categories:
                for category, column in self.categories[name].items():
                    row[column] = category == value
        return self._row.pack(*row)

    def adopt_class(self, label: str) -> int | None:
        """Return the label's number, or None if there is no room for another class."""
        if label not in self.class_numbers:
            if len(self.classes) == CLASSES_MAX:
                self.overflow["classes"] += 1
                return None
            self.class_numbers[label] = len(self.classes)
            self.classes = [*self.classes, label]  # Earlier answers hold the old list.
        return self.class_numbers[label]

    def adopt_fields(self, fields: Fields) -> None:
        """Give columns to whatever is new in a labelled row, whatever the order of its fields."""
        numbers, categories = self.numbers, self.categories
        if isinstance(fields, tuple):
            fields = dict(zip(fields[0], np.frombuffer(fields[1]).tolist(), strict=True))
        unknown = [
            name
            for name, raw in fields.items()
            if not (name in numbers if type(raw) is float else raw in categories.get(name, ()))
        ]
        for name in sorted(unknown):
            value = interpret(fields[name])
            if isinstance(value, str):
                self._adopt_category(name, value)
            elif value is not None and name not in numbers:
                self._add_column(name, None)

    def _adopt_category(self, name: str, category: str) -> None:
        known = self.categories.get(name, {})
        if category in known or name in self.set_aside:
            return
        if len(known) < CATEGORIES_ON_SIGHT:
            self._add_column(name, category)
            return
        seen_once = self._seen_once.setdefault(name, set())
        if len(known) == CATEGORIES_MAX or len(seen_once) == SEEN_ONCE_MAX:
            self.set_aside.add(name)
            del self._seen_once[name]
        elif category in seen_once:
            self._add_column(name, category)
        else:
            seen_once.add(category)

    def _add_column(self, name: str, category: str | None) -> None:
        column = len(self.columns)
        if column == COLUMNS_MAX:
            self.overflow["columns"] = 1
            return
        self.columns.append((name, category))
        self._blank.append(math.nan if category is None else NO_CATEGORY)
        self.owners.append(self.fields.setdefault(name, len(self.fields)))
        if category is None:
            self.numbers[name] = column
        else:
            self.categories.setdefault(name, {})[category] = column
        self._row = struct.Struct(f"{column + 1}d")
        self.row_bytes = self._row.size
        self.usual_names = None if self.categories else tuple(self.numbers)
        self._usual, self._plans = None, {}

    def snapshot(self) -> Plain:
        return {
            "classes": list(self.classes),
            "columns": [list(column) for column in self.columns],
            "seen_once": {name: sorted(seen) for name, seen in self._seen_once.items()},
            "set_aside": sorted(self.set_aside),
            "overflow": dict(self.overflow),
        }

    def restore(self, saved: Plain) -> None:
        for label in _texts(saved["classes"], CLASSES_MAX, "classes"):
            self.adopt_class(label)
        require(len(saved["columns"]) <= COLUMNS_MAX, "too many columns")
        for name, category in saved["columns"]:
            require(type(name) is str and isinstance(category, str | None), "a column's name")
            self._add_column(name, category)
        require(len(set(self.columns)) == len(self.columns), "a column is repeated")
        self.set_aside = set(_texts(saved["set_aside"], COLUMNS_MAX, "set_aside"))
        for name, seen in saved["seen_once"].items():
            require(name in self.categories, "categories of an unknown field")
            self._seen_once[name] = set(_texts(seen, SEEN_ONCE_MAX, "seen_once"))
        for name in self.overflow:
            self.overflow[name] = whole(saved["overflow"][name], 0, 2**62, "overflow")


def _texts(saved: Any, most: int, what: str) -> list[str]:
    require(isinstance(saved, list | tuple) and len(saved) <= most, f"{what} is no short list")
    require(all(type(text) is str for text in saved), f"{what} holds more than text")
    require(len(set(saved)) == len(saved), f"{what} repeats itself")
    return list(saved)
