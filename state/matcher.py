"""Joins labels to waiting rows, so that each row is learned at most once."""

from collections import Counter

from redpso.state.clock import SteadyClock
from redpso.state.database import Database
from redpso.state.early_labels import EarlyLabels
from redpso.state.ranges import Ranges
from redpso.state.recent_ids import Claim, RecentIds
from redpso.state.records import Lesson, WaitingRow
from redpso.state.waiting import Waiting


class Matcher:
    """Methods that take a label raise `UnavailableError`, and change nothing, on a failed disk."""

    def __init__(self, database: Database, totals: Counter[str], clock: SteadyClock) -> None:
        self.waiting = Waiting(database)
        self.ranges = Ranges(database)
        self.early = EarlyLabels(database)
        self.ids = RecentIds()
        self.clock = clock
        self.released: list[int] = []  # For the journal: rows that left memory unlearned.
        self._totals = totals

    def hold(self, rows: list[tuple[WaitingRow, str | None]]) -> list[Lesson]:
        """Keep the rows that have no label yet, and return the lessons of the others."""
        lessons, now, ranges = [], self.clock(), self.ranges
        for row, label in rows:
            if label is None and self.early.held:
                label = self.early.take(row.source, row.id)
            if label is not None:
                lessons.append(self.record(Lesson(row, label)))
            elif row.source in ranges.sources and (label := ranges.label_at(row.source, row.time)):
                lessons.append(self.record(Lesson(row, label, from_range=True)))
            else:
                row.held_at = now
                self.waiting.add(row)
        return lessons

    def label_id(self, source: str, row_id: str, label: str, stale: bool) -> Lesson | None:
        """Match a label by id. A `stale` one, such as a retained message, does not wait."""
        key = hash((source, row_id))
        claim = self.ids.claims.get(key) or Claim()
        if row := self.waiting.take(key, claim.from_seq):
            claim.label, self.ids.claims[key] = label, claim
            return Lesson(row, label)
        first = claim.label
        if first is None and (source, row_id) in self.early.held:
            first = self.early.held[source, row_id][1]
        if first is not None:
            self._totals["labels_repeated" if first == label else "labels_corrected"] += 1
        elif row := self.waiting.stored.take(source, row_id, claim.from_seq):
            return self.record(Lesson(row, label))
        elif stale or claim.from_seq:
            self._totals["labels_unmatched"] += 1  # Its row was gated, thinned or has expired.
        else:
            self._totals["labels_early"] += 1
            self.early.add(source, row_id, label, self.clock())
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
        row = lesson.row
        self.ids.set_label(row.seq, row.source, row.id, lesson.label)
        return lesson
