"""Joins labels to waiting rows, so that each row is learned at most once."""

from collections import Counter
from itertools import islice

from redpso.state.database import Database
from redpso.state.early_labels import EarlyLabels
from redpso.state.ranges import Ranges
from redpso.state.records import Lesson, WaitingRow
from redpso.state.waiting import Waiting

IDS_REMEMBERED = 50_000


class Matcher:
    """Methods that take a label raise `UnavailableError`, and change nothing, on a failed disk."""

    def __init__(self, database: Database, totals: Counter[str]) -> None:
        self.waiting = Waiting(database)
        self.ranges = Ranges(database)
        self.early = EarlyLabels(database)
        self.clock = 0.0  # Seconds that never step; rows age by it.
        self.released: list[int] = []  # For the journal: rows that left memory unlearned.
        self._totals = totals
        # Keyed by `hash`, which differs between processes: the journal refills them at each start.
        self._contents: dict[int, int] = {}
        self._labels: dict[int, int] = {}

    def is_duplicate(self, source: str, row_id: str, content: bytes) -> bool:
        """Record a reading. With other content than before, it takes the id."""
        key, digest = hash((source, row_id)), hash(content)
        before = self._contents.pop(key, None)
        self._contents[key] = digest
        if before == digest:
            return True
        self._labels.pop(key, None)
        return False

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
        first = self._labels.get(hash((source, row_id)))
        if first is None and (source, row_id) in self.early.held:
            first = hash(self.early.held[source, row_id][1])
        if first is not None:
            self._totals["labels_repeated" if first == hash(label) else "labels_corrected"] += 1
        elif (row := self.waiting.stored.take(source, row_id)) is not None:
            return self.record(Lesson(row, label))
        elif stale or hash((source, row_id)) in self._contents:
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
        self._labels[hash((lesson.row.source, lesson.row.id))] = hash(lesson.label)
        return lesson

    def forget_old_ids(self) -> None:
        for remembered in (self._contents, self._labels):
            for key in list(islice(remembered, max(0, len(remembered) - IDS_REMEMBERED))):
                del remembered[key]
