"""Joins labels to waiting rows, so that each row is learned at most once."""

from collections import Counter

from redpso.state.clock import SteadyClock
from redpso.state.database import Database
from redpso.state.early_labels import EarlyLabels
from redpso.state.ranges import Ranges
from redpso.state.recent_ids import RecentIds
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

    def hold(self, row: WaitingRow, label: str | None) -> Lesson | None:
        """Keep `row` for its label, or return its lesson if the label is already here."""
        if label is None and self.early.held:
            label = self.early.take(row.source, row.id)
        if label is not None:
            return self.record(Lesson(row, label))
        if (label := self.ranges.label_at(row.source, row.time)) is not None:
            return self.record(Lesson(row, label, from_range=True))
        row.held_at = self.clock()
        self.waiting.add(row)
        return None

    def label_id(self, source: str, row_id: str, label: str, stale: bool) -> Lesson | None:
        """Match a label by id. A `stale` one, such as a retained message, does not wait."""
        from_seq = self.ids.owned_from(source, row_id)
        if (row := self.waiting.take(source, row_id, from_seq)) is not None:
            return self.record(Lesson(row, label))
        same = self.ids.has_label(source, row_id, label)
        if same is None and (source, row_id) in self.early.held:
            same = self.early.held[source, row_id][1] == label
        if same is not None:
            self._totals["labels_repeated" if same else "labels_corrected"] += 1
        elif (row := self.waiting.stored.take(source, row_id, from_seq)) is not None:
            return self.record(Lesson(row, label))
        elif stale or from_seq:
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
        self.ids.set_label(lesson.row, lesson.label)
        return lesson
