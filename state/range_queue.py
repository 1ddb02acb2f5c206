"""Range labels that wait for their turn, so that a logbook sent at once is learned in slices."""

from collections import Counter
from collections.abc import Iterator

from redpso.state.database import Database

QUEUED_MAX = 100_000

Span = tuple[str, float, float, str]  # Source, start, stop and label.


class RangeQueue:
    """First in, first out."""

    def __init__(self, database: Database, totals: Counter[str]) -> None:
        self._database, self._totals = database, totals
        [(count,)] = database.read("SELECT count(*) FROM range_queue")
        self.count = int(count)

    def add(self, span: Span) -> None:
        if self.count < QUEUED_MAX:
            self._database.write("INSERT INTO range_queue VALUES (NULL, ?, ?, ?, ?)", *span)
            self.count += 1
        else:
            self._totals["labels_lost"] += 1

    def drain(self) -> Iterator[Span]:
        """Yield the oldest. Each leaves the queue only when the next is asked for."""
        query = "SELECT * FROM range_queue ORDER BY number LIMIT 1"
        while self.count:
            [(number, source, start, stop, label)] = self._database.read(query)
            yield source, start, stop, label
            self._database.write("DELETE FROM range_queue WHERE number = ?", number)
            self.count -= 1

    def clear(self) -> None:
        self._database.write("DELETE FROM range_queue")
        self.count = 0
