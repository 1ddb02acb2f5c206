"""Rows that wait for their labels.

The newest stay in memory, where the journal can rebuild them, so a row whose label comes soon is
written only once. The others move to disk in bulk.
"""

from itertools import islice, takewhile

from redpso.state.database import Database
from redpso.state.records import WaitingRow
from redpso.state.stored_rows import StoredRows

RANGE_LESSONS_MAX = 2_000
HUGE_RANGE_ROWS = 100_000
HUGE_RANGE_LESSONS = 500  # Days of one class say little more, and would unsettle the model.
_BYTES_IN_MEMORY_MAX = 6_400_000
_ROW_BYTES, _NAMED_FIELD_BYTES = 600, 64  # What they cost in memory.


class Waiting:
    def __init__(self, database: Database) -> None:
        self.stored = StoredRows(database)
        self._by_seq: dict[int, WaitingRow] = {}
        self._by_id: dict[int, WaitingRow] = {}  # By the hash of its source and id.

    def add(self, row: WaitingRow) -> None:
        self._by_seq[row.seq] = self._by_id[hash((row.source, row.id))] = row

    def take(self, key: int, from_seq: int) -> WaitingRow | None:
        """Remove and return the row with this key, if it is in memory and not before `from_seq`."""
        row = self._by_id.pop(key, None)
        if row is None or row.seq < from_seq:
            return None
        return self._by_seq.pop(row.seq)

    def release(self, seq: int) -> None:
        row = self._by_seq.pop(seq, None)
        if row is not None and self._by_id.get(key := hash((row.source, row.id))) is row:
            del self._by_id[key]

    def take_range(
        self, source: str, start: float, stop: float
    ) -> tuple[list[WaitingRow], bool, list[int]]:
        """Remove a range of time.

        Return its rows in order, whether they were thinned, and which left memory unreturned.
        """
        held = self._by_seq.values()
        recent = [row for row in held if row.source == source and start <= row.time < stop]
        on_disk = self.stored.count(source, start, stop)
        count = on_disk + len(recent)
        most = HUGE_RANGE_LESSONS if count > HUGE_RANGE_ROWS else RANGE_LESSONS_MAX
        places = [turn * (count - 1) // (most - 1) for turn in range(most * (count > most))]
        stored_places = [at for at in places if at < on_disk] if places else None
        rows = self.stored.take_range(source, start, stop, stored_places)
        for row in recent:
            self.release(row.seq)
        kept = [recent[at - on_disk] for at in places if at >= on_disk] if places else recent
        passed_over = sorted({row.seq for row in recent} - {row.seq for row in kept})
        return sorted(rows + kept, key=lambda row: (row.time, row.seq)), bool(places), passed_over

    def newest(self, source: str) -> WaitingRow | None:
        held = (row for row in reversed(self._by_seq.values()) if row.source == source)
        return next(held, None) or self.stored.newest(source)

    def evict(self, held_before: float) -> list[WaitingRow]:
        """Remove from memory the rows older than `held_before`, or the older half if it is full."""
        held = self._by_seq.values()
        rows = list(takewhile(lambda row: row.held_at < held_before, held))
        size = max(map(_bytes_of, islice(reversed(held), 16)), default=0)
        if len(held) * size > _BYTES_IN_MEMORY_MAX:
            kept = _BYTES_IN_MEMORY_MAX // size // 2
            rows = list(islice(held, max(len(rows), len(held) - kept)))
        for row in rows:
            self.release(row.seq)
        return rows

    @property
    def oldest_held_at(self) -> float | None:
        return next((row.held_at for row in self._by_seq.values()), None)


def _bytes_of(row: WaitingRow) -> int:
    if isinstance(row.fields, tuple):
        return _ROW_BYTES + len(row.fields[1])
    return _ROW_BYTES + _NAMED_FIELD_BYTES * len(row.fields)
