"""How a source's labels follow one another: for the no-change baseline, and to see them stick."""

from bisect import bisect_right
from operator import itemgetter
from typing import Annotated

from msgspec import Meta, Struct

from redpso.agent.monitoring.records import Seconds
from redpso.state.records import Lesson

CHANGES_MAX = 32  # A label from before so many changes is as good a guess as any older one.
STUCK_MIN_S = 86_400
STUCK_FACTOR = 3
STUCK_CHANGES_MIN = 5
STUCK_CLASSES_MAX = 16

_ARRIVAL = itemgetter(0)


class Streak(Struct):
    # When each label that differed from the one before it came.
    changes: Annotated[list[tuple[Seconds, str]], Meta(min_length=1, max_length=CHANGES_MAX)]
    # How long the newest label has held, and each one has at most, in the time of the rows.
    start: Seconds
    end: Seconds
    longest_s: dict[str, Seconds] = {}

    @property
    def label(self) -> str:
        return self.changes[-1][1]

    def add(self, lesson: Lesson, arrival: float) -> bool:
        """Return whether the label is the newest one that had come when its row did."""
        row, changes = lesson.row, self.changes
        since, newest = changes[-1]
        known: str | None = newest
        if row.arrived < changes[0][0]:
            known = changes[0][1] if len(changes) == CHANGES_MAX else None
        elif row.arrived < since:
            known = changes[bisect_right(changes, row.arrived, key=_ARRIVAL) - 1][1]
        if lesson.label != newest:
            if self.end > self.start:
                self._note_length(newest)
            self.start = self.end = row.time
            changes.append((arrival, lesson.label))
            if len(changes) > CHANGES_MAX:
                del changes[0]
        elif not lesson.from_range:  # A range is meant to be long.
            self.end = row.time
        return lesson.label == known

    def _note_length(self, label: str) -> None:
        held_s, longest_s = self.end - self.start, self.longest_s
        if held_s > longest_s.get(label, 0) and (
            label in longest_s or len(longest_s) < STUCK_CLASSES_MAX
        ):
            longest_s[label] = held_s

    def looks_stuck(self) -> bool:
        if len(self.changes) < STUCK_CHANGES_MIN or self.label not in self.longest_s:
            return False
        return self.end - self.start > max(STUCK_MIN_S, STUCK_FACTOR * self.longest_s[self.label])
