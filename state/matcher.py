"""Joins labels to waiting rows, so that each row is learned at most once."""

from collections import Counter
from itertools import islice

from redpso.state.database import Database
from redpso.state.early_labels import EarlyLabels
from redpso.state.ranges import Ranges
from redpso.state.records import Lesson, WaitingRow
from redpso.state.waiting import Waiting

IDS_REMEMBERED = 50_000
_LABEL_BITS = (1 << 20) - 1
_CONTENT_BITS = (1 << 60) - 1 - _LABEL_BITS


class Matcher:
    """Methods that take a label raise `UnavailableError`, and change nothing, on a failed disk."""

    def __init__(self, database: Database, totals: Counter[str]) -> None:
        self.waiting = Waiting(database)
        self.ranges = Ranges(database)
        self.early = EarlyLabels(database)
        self.clock = 0.0  # Seconds that never step; rows age by it.
        self.released: list[int] = []  # For the journal: rows that left memory unlearned.
        self._totals = totals
        # For each recent id, one number: the hash of its content above that of its label, if any.
        # `hash` differs between processes, so the journal refills this at each start.
        self._recent: dict[int, int] = {}

    def is_duplicate(self, source: str, row_id: str, content: bytes) -> bool:
        """Record a reading. With other content than before, it takes the id."""
        key, digest = hash((source, row_id)), hash(content) & _CONTENT_BITS
        before = self._recent.pop(key, 0)
        same = before & _CONTENT_BITS == digest
        self._recent[key] = before if same else digest
        return same

    def hold(self, row: WaitingRow, label: str | None) -> Lesson | None:
        """Keep `row` for its label, or return its lesson if the label is already here."""
        if label is None and self.early.held:
            label = self.early.take(row.source, row.id)
        if label is not None:
            return self.record(Lesson(row, label))
        if (label := self.ranges.label_at(row.source, row.time)) is not None:
            return self.record(Lesson(row, label, from_range=True))
        row.held_at = self.clock
        self.waiting.add(row)
        return None

    def label_id(self, source: str, row_id: str, label: str, stale: bool) -> Lesson | None:
        """Match a label by id. A `stale` one, such as a retained message, does not wait."""
        if (row := self.waiting.take(source, row_id)) is not None:
            return self.record(Lesson(row, label))
        seen = self._recent.get(hash((source, row_id)), 0)
        first = seen & _LABEL_BITS
        if not first and (source, row_id) in self.early.held:
            first = _mark(self.early.held[source, row_id][1])
        if first:
            self._totals["labels_repeated" if first == _mark(label) else "labels_corrected"] += 1
        elif (row := self.waiting.stored.take(source, row_id)) is not None:
            return self.record(Lesson(row, label))
        elif stale or seen:
            self._totals["labels_unmatched"] += 1  # Its row was gated, thinned or has expired.
        else:
            self._totals["labels_early"] += 1
            self.early.add(source, row_id, label, self.clock)
        return None

    def label_range(self, source: str, start: float, stop: float, label: str) -> list[Lesson]:
        """Match the rows from `start` up to `stop`, also those that are still to come."""
        rows, thinned, released = self.waiting.take_range(source, start, stop)
        self.released += released
        earlier = self.ranges.labels_within(source, start, stop)
        self.ranges.add(source, start, stop, label)
        self._totals["ranges"] += 1
        self._totals["ranges_thinned"] += thinned
        if earlier - {label}:
            self._totals["labels_corrected"] += 1
        elif not rows:
            self._totals["labels_repeated" if earlier else "ranges_empty"] += 1
        return [self.record(Lesson(row, label, from_range=True)) for row in rows]

    def record(self, lesson: Lesson) -> Lesson:
        """Remember that this row has had its label."""
        key = hash((lesson.row.source, lesson.row.id))
        self._recent[key] = self._recent.get(key, 0) & _CONTENT_BITS | _mark(lesson.label)
        return lesson

    def forget_old_ids(self) -> None:
        for key in list(islice(self._recent, max(0, len(self._recent) - IDS_REMEMBERED))):
            del self._recent[key]


def _mark(label: str) -> int:
    return hash(label) & _LABEL_BITS | 1
