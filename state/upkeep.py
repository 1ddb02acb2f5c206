"""Keeps the waiting rows within their limits of age and size, a slice at a time."""

import math
import shutil
from collections import Counter
from dataclasses import dataclass

from redpso.state.database import Database
from redpso.state.matcher import Matcher
from redpso.state.records import Lesson, WaitingRow
from redpso.state.shelf import SLICE, Shelf

_IN_MEMORY_MAX_S = 3600


@dataclass(frozen=True)
class Retention:
    keep_s: float
    keep_bytes: float
    default_class: str | None = None
    default_after_s: float = math.inf
    default_margin_s: float = 0


class Upkeep:
    def __init__(
        self,
        database: Database,
        matcher: Matcher,
        shelf: Shelf,
        totals: Counter[str],
        retention: Retention,
    ) -> None:
        self.retention = retention
        self._database = database
        self._matcher = matcher
        self._shelf = shelf
        self._totals = totals
        self._stored = matcher.waiting.stored
        self._thinned_to = 0
        # Fixed now: deleting rows gives no space back to others who fill the disk later.
        used = database.used_bytes()
        self._room_bytes = max(used, (shutil.disk_usage(database.path).free + used) / 2)
        self._defaulted_to: int = database.note("defaulted_seq") or 0

    def store_rows(self, *, everything: bool = False) -> None:
        """Move rows from memory to disk, or drop them if the disk has failed."""
        soonest_s = min(self.retention.keep_s, self.retention.default_after_s)
        waiting, clock = self._matcher.waiting, self._matcher.clock()
        if self._database.failure:
            self._totals["rows_lost"] += len(waiting.evict(-math.inf))
            return
        oldest = waiting.oldest_held_at
        overdue = oldest is not None and clock - oldest > min(_IN_MEMORY_MAX_S, soonest_s / 2)
        if rows := waiting.evict(math.inf if everything or overdue else -math.inf):
            self._stored.add(rows)

    def note_faults(self, lessons: list[Lesson]) -> None:
        """Keep the default class away from rows that were labelled singly as something else."""
        if self.retention.default_class is None:
            return
        near_s = self.retention.default_margin_s / 10  # One mark serves the rows beside it.
        for lesson in lessons:
            row, is_fault = lesson.row, not lesson.from_range and self._is_fault(lesson.label)
            if is_fault and not self._is_near_fault(row, near_s):
                self._matcher.ranges.add(row.source, row.time, row.time, lesson.label)

    def _is_fault(self, label: str) -> bool:
        return label.casefold() != str(self.retention.default_class).casefold()

    def _is_near_fault(self, row: WaitingRow, within_s: float) -> bool:
        span = row.source, row.time - within_s, row.time + within_s
        return any(map(self._is_fault, self._matcher.ranges.labels_within(*span)))

    def step(self, other_bytes: int) -> tuple[list[Lesson], bool]:
        """Return the lessons that the default class gives, and whether more work is waiting.

        `other_bytes` of the database do not count toward the size limit.
        """
        clock = self._matcher.clock()
        self._totals["labels_unmatched"] += self._matcher.early.expire(clock)
        if self._stored.sweep_spent() is not None:
            return [], True
        lessons, more = self._label_by_default(clock)
        if more:
            return lessons, True
        expired = self._stored.expire(clock - self.retention.keep_s)
        self._totals["rows_expired"] += expired
        return lessons, expired > 0 or self._shrink(other_bytes)

    def _shrink(self, other_bytes: int) -> bool:
        used = self._database.used_bytes() - other_bytes
        limit = min(self.retention.keep_bytes, self._room_bytes)
        if used <= limit:
            return False
        if self._shelf.bytes > limit / 2:
            self._totals["labels_lost"] += len(self._shelf.take())
            return True
        thinned, self._thinned_to = self._stored.thin(self._thinned_to)
        self._totals["rows_thinned"] += thinned
        return thinned > 0

    def _label_by_default(self, clock: float) -> tuple[list[Lesson], bool]:
        label, margin_s = self.retention.default_class, self.retention.default_margin_s
        if label is None:
            return [], False
        due_before = clock - self.retention.default_after_s
        rows = self._stored.after(self._defaulted_to, SLICE)
        if not (due := [row for row in rows if row.held_at < due_before]):
            return [], False
        self._defaulted_to = due[-1].seq
        self._database.set_note("defaulted_seq", self._defaulted_to)
        recalled = (
            row for row in due if self._matcher.ranges.recalls(row.source, row.time - margin_s)
        )
        clear = [row for row in recalled if not self._is_near_fault(row, margin_s)]
        self._stored.remove(clear)
        self._totals["labels_by_default"] += len(clear)
        lessons = [self._matcher.record(Lesson(row, label, from_range=True)) for row in clear]
        return lessons, len(due) == SLICE
