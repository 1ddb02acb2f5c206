"""The ids of the newest readings: to tell duplicates, repeated labels, and who owns an id."""

from itertools import islice

from redpso.state.records import WaitingRow

REMEMBERED = 50_000

# One number for each id, since a tuple would take three times the memory.
_LABEL = (1 << 20) - 1  # A hash of its row's label, or 0.
_CONTENT = (1 << 54) - 1 - _LABEL  # A hash of its reading.
_CHANNEL = (1 << 70) - (1 << 54)  # A hash of the topic that this came on.
_SEQ_SHIFT = 70  # Rows before this one have lost the id.


class RecentIds:
    """Keyed by `hash`, which differs between processes: the journal refills it at each start."""

    def __init__(self) -> None:
        self._known: dict[int, int] = {}

    def is_duplicate(
        self, source: str, row_id: str, channel: str, content: bytes, next_seq: int
    ) -> bool:
        """Record a reading. With other content than before, it takes the id.

        On another of the source's topics it only shares it: both may be parts of one row.
        """
        key, digest = hash((source, row_id)), hash(content) & _CONTENT
        before = self._known.pop(key, 0)
        if before & _CONTENT == digest:
            self._known[key] = before
            return True
        topic = hash(channel) << 54 & _CHANNEL if channel else 0
        if before and before & _CHANNEL != topic:
            next_seq = before >> _SEQ_SHIFT
        self._known[key] = next_seq << _SEQ_SHIFT | topic | digest
        return False

    def owned_from(self, source: str, row_id: str) -> int:
        """Return the first row that the id can belong to; 0 if no reading with it is recalled."""
        return self._known.get(hash((source, row_id)), 0) >> _SEQ_SHIFT

    def has_label(self, source: str, row_id: str, label: str) -> bool | None:
        """Return whether the id's row was given this label, or None if it was given none."""
        first = self._known.get(hash((source, row_id)), 0) & _LABEL
        return first == hash(label) & _LABEL | 1 if first else None

    def set_label(self, row: WaitingRow, label: str) -> None:
        key = hash((row.source, row.id))
        known = self._known.get(key, 0)
        if row.seq >= known >> _SEQ_SHIFT:
            self._known[key] = known & ~_LABEL | hash(label) & _LABEL | 1

    def forget_oldest(self) -> None:
        for key in list(islice(self._known, max(0, len(self._known) - REMEMBERED))):
            del self._known[key]
