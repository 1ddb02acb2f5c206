"""The ids of the newest readings: to tell duplicates, repeated labels, and who owns an id."""

from collections.abc import Iterable
from itertools import islice, repeat
from typing import Protocol

from msgspec import Struct

REMEMBERED = 50_000
_PARTS_MAX = 16


class Identified(Protocol):
    source: str
    id: str | None
    channel: str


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
        self._gaps = 0  # That forgotten ids have left in it.

    def admit[Reading: Identified](
        self, readings: list[Reading], contents: list[int], next_seq: int
    ) -> list[Reading]:
        """Record `readings`, and return those that are no duplicates."""
        fresh, claims = [], self.claims
        for reading, content in zip(readings, contents, strict=True):
            if reading.id is not None:
                key = hash((reading.source, reading.id))
                claim = Claim(next_seq, content, reading.channel)
                if claims.setdefault(key, claim) is not claim and not self._takes_over(key, claim):
                    continue
            fresh.append(reading)
        return fresh

    def admit_new(
        self, source: str, channel: str, ids: list[str], contents: Iterable[int], next_seq: int
    ) -> bool:
        """Record readings of one topic if no id of theirs has been seen. Otherwise record none."""
        keys = map(hash, zip(repeat(source), ids))
        claims = dict(
            zip(keys, map(Claim, repeat(next_seq), contents, repeat(channel)), strict=True)
        )
        if are_new := len(claims) == len(ids) and self.claims.keys().isdisjoint(claims):
            self.claims |= claims
        return are_new

    def _takes_over(self, key: int, claim: Claim) -> bool:
        """With other content than before, a reading takes the id.

        On another of the source's topics it only shares it: both may be parts of one row.
        """
        before = self.claims.pop(key)  # Put back, it is the newest.
        if before.content == claim.content or claim.content in before.parts:
            self.claims[key] = before
            return False
        if before.channel != claim.channel:
            claim.from_seq = before.from_seq
            claim.parts = (before.content, *before.parts)[:_PARTS_MAX]
        self.claims[key] = claim
        return True

    def set_label(self, seq: int, source: str, row_id: str, label: str) -> None:
        claim = self.claims.setdefault(hash((source, row_id)), Claim())
        if seq >= claim.from_seq:
            claim.label = label

    def forget_oldest(self) -> None:
        oldest = list(islice(self.claims, max(0, len(self.claims) - REMEMBERED)))
        for key in oldest:
            del self.claims[key]
        self._gaps += len(oldest)
        if self._gaps > REMEMBERED // 2:  # With more, the dict would double its size.
            self.claims, self._gaps = dict(self.claims), 0
