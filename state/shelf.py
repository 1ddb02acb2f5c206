"""Lessons that are put off, while learning is paused or the CPU is short."""

from collections import Counter

from msgspec import msgpack

from redpso.state.database import Database
from redpso.state.records import Lesson

SLICE = 200  # Lessons that are learned in one go.

_decoder = msgpack.Decoder(list[Lesson])


class Shelf:
    """First in, first out."""

    def __init__(self, database: Database, totals: Counter[str]) -> None:
        self._database, self._totals = database, totals
        self._unsaved: list[Lesson] = []
        [(count, size)] = database.read("SELECT total(size), total(length(lessons)) FROM shelf")
        self.count, self.bytes = int(count), int(size)

    def add(self, lessons: list[Lesson]) -> None:
        self._unsaved += lessons
        self.count += len(lessons)

    def save(self) -> None:
        """Write what was added. Call this once those rows have their tickets."""
        for start in range(0, len(self._unsaved), SLICE):
            lessons = self._unsaved[start : start + SLICE]
            packed = msgpack.encode(lessons)
            self._database.write("INSERT INTO shelf VALUES (NULL, ?, ?)", len(lessons), packed)
            self.bytes += len(packed)
        self._unsaved = []

    def take(self) -> list[Lesson]:
        """Remove and return the oldest slice."""
        oldest = self._database.read("SELECT * FROM shelf ORDER BY number LIMIT 1")
        if not oldest:
            lessons, self._unsaved = self._unsaved[:SLICE], self._unsaved[SLICE:]
            self.count -= len(lessons)
            return lessons
        [(number, size, packed)] = oldest
        self._database.write("DELETE FROM shelf WHERE number = ?", number)
        self.count, self.bytes = self.count - size, self.bytes - len(packed)
        try:
            return _decoder.decode(packed)
        except ValueError:
            self._totals["labels_lost"] += size
            return []

    def clear(self) -> None:
        self._database.write("DELETE FROM shelf")
        self._unsaved = []
        self.count = self.bytes = 0
