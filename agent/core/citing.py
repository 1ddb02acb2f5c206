"""A lesson on a recent row of an array only names it in the journal, which holds it already.

Only rows that are their readings, with ids of their own, are cited. A replay that has lost a record
would make any others differently.
"""

from redpso.agent.core.events import Cited, Event, Taught
from redpso.state.records import Lesson, WaitingRow

REACH_ROWS = 8_192  # Part of the format: a replay keeps this many.


def cite(event: Event, first_seq: int) -> Event | Cited:
    """Shorten `event` if it can be. Every replay of it must hold the rows from `first_seq`."""
    if type(event) is not Taught:
        return event
    citations = [
        (row.seq, row.source, row.id, lesson.label)
        for lesson in event.lessons
        if (row := lesson.row).seq >= first_seq and not lesson.from_range
    ]
    return Cited(event.now, citations) if len(citations) == len(event.lessons) else event


class CitableRows:
    """The latest rows that a replay has made from arrays."""

    def __init__(self) -> None:
        self._rows: dict[int, WaitingRow] = {}  # By their number, modulo the reach.

    def add(self, row: WaitingRow) -> None:
        self._rows[row.seq % REACH_ROWS] = row

    def taught(self, cited: Cited) -> Taught:
        """Return the event as it was, less any row that was lost with a damaged record."""
        lessons = [
            Lesson(row, label)
            for seq, source, row_id, label in cited.lessons
            if (row := self._rows.get(seq % REACH_ROWS))
            and (row.seq, row.source, row.id) == (seq, source, row_id)
        ]
        return Taught(cited.now, lessons)
