"""The ids of the newest readings: to tell duplicates, repeated labels, and who owns an id."""

from itertools import islice

from msgspec import Struct

from redpso.state.records import WaitingRow

REMEMBERED = 50_000
_PARTS_MAX = 16


class Claim(Struct, gc=False):
    """What is recalled of one id."""

    from_seq: int = 0  # Rows before this one have lost the id. 0: no reading is recalled.
    content: int | None = None  # A hash of its reading.
    channel: str = ""  # The topic that this came on.
    label: str | None = None  # What its row was given.
    parts: tuple[int | None, ...] = ()  # The contents that came on its other topics.


class RecentIds:
    """Keyed by `hash`, which differs between processes: the journal refills it at each start."""

    def __init__(self) -> None:
        self.claims: dict[int, Claim] = {}  # By the hash of a source and an id.

    def is_duplicate(
        self, source: str, row_id: str, channel: str, content: int, next_seq: int
    ) -> bool:
        """Record a reading. With other content than before, it takes the id.

        On another of the source's topics it only shares it: both may be parts of one row.
        """
        key, claim = hash((source, row_id)), Claim(next_seq, content, channel)
        if before := self.claims.pop(key, None):
            if before.content == content or content in before.parts:
                self.claims[key] = before
                return True
            if before.channel != channel:
                claim.from_seq = before.from_seq
                claim.parts = (before.content, *before.parts)[:_PARTS_MAX]
        self.claims[key] = claim
        return False

    def set_label(self, row: WaitingRow, label: str) -> None:
        claim = self.claims.setdefault(hash((row.source, row.id)), Claim())
        if row.seq >= claim.from_seq:
            claim.label = label

    def forget_oldest(self) -> None:
        """A dict from which keys are deleted would grow to twice the size of a new one."""
        if (excess := len(self.claims) - REMEMBERED) > REMEMBERED // 4:
            self.claims = dict(islice(self.claims.items(), excess, None))
