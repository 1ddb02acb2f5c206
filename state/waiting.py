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
_CELLS_IN_MEMORY_MAX = 100_000
_CELLS_PER_ROW = 8  # What a row costs in memory, beyond its fields.


class Waiting:
    def __init__(self, database: Database) -> None:
        self.stored = StoredRows(database)
        self._by_seq: dict[int, WaitingRow] = {}
        self._by_id: dict[tuple[str, str], WaitingRow] = {}

    def add(self, row: WaitingRow) -> None:
        self._by_seq[row.seq] = self._by_id[row.source, row.id] = row

    def take(self, source: str, row_id: str, from_seq: int) -> WaitingRow | None:
        """Remove and return the row with this id, if it is in memory and not before `from_seq`."""
        row = self._by_id.pop((source, row_id), None)
        if row is None or row.seq < from_seq:
            return None
        return self._by_seq.pop(row.seq)

    def release(self, seq: int) -> None:
        row = self._by_seq.pop(seq, None)
        if row is not None and self._by_id.get((row.source, row.id)) is row:
            del self._by_id[row.source, row.id]

    def take_range(
        self, source: str, start: float, stop: float
    ) -> tuple[list[WaitingRow], bool, list[int]]:
        """Remove a range of time.

        Return its rows in order, whether they were thinned, and which left memory unreturned.
        """
        held = self._by_seq.values()
        recent = [row for row in held if row.source == source and start <= row.time < stop]
        huge = self.stored.holds_over(HUGE_RANGE_ROWS, source, start, stop)
        most = HUGE_RANGE_LESSONS if huge else RANGE_LESSONS_MAX
        rows, thinned = self.stored.take_range(source, start, stop, most)
        for row in recent:
            self.release(row.seq)
        rows = sorted(rows + recent, key=lambda row: (row.time, row.seq))
        if len(rows) <= most:
            return rows, thinned, []
        sample = _spread_over_time(rows, most)
        return sample, True, sorted({row.seq for row in recent} - {row.seq for row in sample})

    def evict(self, held_before: float) -> list[WaitingRow]:
        """Remove from memory the rows older than `held_before`, or the older half if it is full."""
        held = self._by_seq.values()
        rows = list(takewhile(lambda row: row.held_at < held_before, held))
        widths = [len(row.fields) + _CELLS_PER_ROW for row in islice(reversed(held), 16)]
        if len(held) * max(widths, default=0) > _CELLS_IN_MEMORY_MAX:
            kept = _CELLS_IN_MEMORY_MAX // max(widths) // 2
            rows = list(islice(held, max(len(rows), len(held) - kept)))
        for row in rows:
            self.release(row.seq)
        return rows

    @property
    def oldest_held_at(self) -> float | None:
        return next((row.held_at for row in self._by_seq.values()), None)


def _spread_over_time(rows: list[WaitingRow], count: int) -> list[WaitingRow]:
    end = rows[-1].time
    sample = rows[:1]
    for index, row in enumerate(rows[1:], 1):
        wanted = count - len(sample)
        if wanted == 0:
            break
        due = sample[-1].time + (end - sample[-1].time) / wanted
        if row.time >= due or len(rows) - index <= wanted:
            sample.append(row)
    return sample
