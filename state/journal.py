"""The journal: one record for each commit, at a position that counts the bytes before it."""

import zlib
from collections.abc import Iterator

from redpso.state.database import Database


class Journal:
    def __init__(self, database: Database, *, at_least: int = 0) -> None:
        """`at_least` is the newest checkpoint's position, which a lost file must not reuse."""
        self._database = database
        [(start, end)] = database.read(
            """SELECT (SELECT min(position) FROM journal),
            (SELECT position + length(record) FROM journal ORDER BY position DESC LIMIT 1)"""
        )
        self.end: int = max(end or 0, at_least)
        self.start: int = self.end if start is None else start

    def append(self, record: bytes) -> None:
        insert = "INSERT INTO journal VALUES (?, ?, ?)"
        self._database.write(insert, self.end, zlib.crc32(record), record)
        self.end += len(record)

    def since(self, position: int) -> Iterator[tuple[int, bytes | None]]:
        """Yield each record with its position, and None in place of a damaged one."""
        query = "SELECT * FROM journal WHERE position >= ? ORDER BY position LIMIT 16"
        while records := self._database.read(query, position):
            for position, checksum, record in records:
                sound = isinstance(record, bytes) and zlib.crc32(record) == checksum
                yield position, record if sound else None
            position += 1

    def prune(self, before: int) -> None:
        if before > self.start:
            self._database.write("DELETE FROM journal WHERE position < ?", before)
            self.start = before
