"""Labels that came before their readings."""

import math
from itertools import takewhile

from redpso.state.database import Database

HELD_MAX = 50_000
# Any longer, and a device that restarts its counter would give the id to an unrelated row.
HELD_MAX_S = 3600


class EarlyLabels:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._number = 0
        self._listening_since: float | None = None
        self.held: dict[tuple[str, str], tuple[int, str, float]] = {}
        for self._number, source, row_id, label, held_at in database.read("SELECT * FROM early"):
            self.held[source, row_id] = self._number, label, held_at

    def add(self, source: str, row_id: str, label: str, clock: float) -> None:
        self._number += 1
        self.held[source, row_id] = self._number, label, clock
        insert = "INSERT INTO early VALUES (?, ?, ?, ?, ?)"
        self._database.write(insert, self._number, source, row_id, label, clock)

    def take(self, source: str, row_id: str) -> str | None:
        if (found := self.held.pop((source, row_id), None)) is None:
            return None
        self._database.write("DELETE FROM early WHERE number = ?", found[0])
        return found[1]

    def clear(self) -> int:
        count, self.held = len(self.held), {}
        self._database.write("DELETE FROM early")
        return count

    def expire(self, clock: float) -> int:
        """Drop those held too long, and the oldest of too many. Return how many went."""
        excess = len(self.held) - HELD_MAX
        if self._listening_since is None:
            self._listening_since = clock
        # After a stop, their readings may still be in the broker's queue.
        before = clock - HELD_MAX_S if clock - HELD_MAX_S > self._listening_since else -math.inf
        overdue = takewhile(
            lambda item: item[0] < excess or self.held[item[1]][2] < before,
            enumerate(self.held),
        )
        numbers = [self.held.pop(key)[0] for _, key in list(overdue)]
        if numbers:
            self._database.write("DELETE FROM early WHERE number <= ?", numbers[-1])
        return len(numbers)
