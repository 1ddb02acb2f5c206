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
        since, label = self.changes[-1]
        row = lesson.row
        known = label if since <= row.arrived else self._known_at(row.arrived)
        if lesson.label != label:
            self._change(lesson, arrival)
        elif not lesson.from_range:  # A range is meant to be long.
            self.end = row.time
        return lesson.label == known

    def _known_at(self, time: float) -> str | None:
        if count := bisect_right(self.changes, time, key=_ARRIVAL):
            return self.changes[count - 1][1]
        return self.changes[0][1] if len(self.changes) == CHANGES_MAX else None

    def _change(self, lesson: Lesson, arrival: float) -> None:
        label, held_s, longest_s = self.label, self.end - self.start, self.longest_s
        if held_s > longest_s.get(label, 0) and (
            label in longest_s or len(longest_s) < STUCK_CLASSES_MAX
        ):
            longest_s[label] = held_s
        self.start = self.end = lesson.row.time
        self.changes.append((arrival, lesson.label))
        del self.changes[:-CHANGES_MAX]

    def looks_stuck(self) -> bool:
        if len(self.changes) < STUCK_CHANGES_MIN or self.label not in self.longest_s:
            return False
        return self.end - self.start > max(STUCK_MIN_S, STUCK_FACTOR * self.longest_s[self.label])
