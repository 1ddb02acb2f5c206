"""Rows that wait for their labels on disk."""

import sqlite3
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import chain, pairwise
from typing import Any

from msgspec import msgpack

from redpso.state.database import Database
from redpso.state.records import Fields, WaitingRow

SLICE = 2_000  # Rows that one step of housekeeping touches.

# Keys are grouped by era. Without that, each write of new rows would touch the whole index.
_ERA_BITS = 17
_HASH_BITS = 38

# A long range is only marked as spent, and its rows are deleted slice by slice.
_OPEN_ROWS = """SELECT seq, source, time, held_at, names, body
    FROM waiting AS w JOIN layouts USING (layout) WHERE NOT EXISTS (
        SELECT 1 FROM spent AS s WHERE s.source = w.source AND w.time >= s.start
        AND w.time < s.stop AND w.seq <= s.last_seq)"""
_IN_RANGE = "source = ? AND time >= ? AND time < ?"
_LISTED = "IN (SELECT value FROM json_each(?))"

_names = lru_cache(maxsize=16)(msgpack.Decoder(tuple[str, ...]).decode)
_Cells = bytes | list[float | str | None]
_bodies = msgpack.Decoder(tuple[str, float, bytes | None, str | None, _Cells])


class StoredRows:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.last_seq: int = database.note("stored_seq") or 0  # Later rows are still in memory.
        self._first_seq = self._oldest_seq()

    def add(self, rows: list[WaitingRow]) -> None:
        """Store `rows`, which are newer than all that are stored."""
        self._database.write_with(lambda connection: _insert(connection, rows))
        self.last_seq = rows[-1].seq
        self._database.set_note("stored_seq", self.last_seq)

    def take(self, source: str, row_id: str, from_seq: int) -> WaitingRow | None:
        """Remove and return the newest row with this id, unless it is before `from_seq`."""
        if self._first_seq > self.last_seq:
            return None
        digest = _digest(source, row_id)
        eras = range(self._first_seq >> _ERA_BITS, (self.last_seq >> _ERA_BITS) + 1)
        keys = str([era << _HASH_BITS | digest for era in eras])
        rows = self._select(f"key {_LISTED} AND +seq >= ?", keys, from_seq)
        named = [row for row in rows if (row.source, row.id) == (source, row_id)]
        if not named:
            return None
        newest = max(named, key=lambda row: row.seq)
        self._database.write("DELETE FROM waiting WHERE seq = ?", newest.seq)
        return newest

    def count(self, source: str, start: float, stop: float) -> int:
        query = f"SELECT count(*) FROM waiting WHERE {_IN_RANGE}"
        return int(self._database.read(query, source, start, stop)[0][0])

    def newest(self, source: str) -> WaitingRow | None:
        return next(iter(self._select("source = ? ORDER BY time DESC LIMIT 1", source)), None)

    def take_range(
        self, source: str, start: float, stop: float, places: Sequence[int] | None
    ) -> list[WaitingRow]:
        """Remove the range. Return its rows, or those at these rising `places` in order of time."""
        if places is None:
            rows = self._select(_IN_RANGE, source, start, stop)
            self.remove(rows)
            return rows
        # Only the index is walked, which takes a few hundredths of a second for a million rows.
        step = f"""SELECT time, seq FROM waiting WHERE {_IN_RANGE} AND (time, seq) > (?, ?)
            ORDER BY time, seq LIMIT 1 OFFSET ?"""
        time, seq, seqs = start, 0, []
        for before, place in pairwise([-1, *places]):
            skipped = place - before - 1
            [(time, seq)] = self._database.read(step, source, time, stop, time, seq, skipped)
            seqs.append(seq)
        rows = self._select(f"seq {_LISTED}", str(seqs))
        spend = "INSERT INTO spent VALUES (?, ?, ?, ?)"
        self._database.write(spend, source, start, stop, self.last_seq)
        return rows

    def after(self, seq: int, most: int) -> list[WaitingRow]:
        return self._select("seq > ? ORDER BY seq LIMIT ?", seq, most)

    def remove(self, rows: Iterable[WaitingRow]) -> None:
        self._delete([row.seq for row in rows])

    def sweep_spent(self) -> int | None:
        """Delete a slice of a spent range. Return its size, or None if no range is left."""
        for number, *span in self._database.read("SELECT rowid, * FROM spent LIMIT 1"):
            seqs = self._seqs(f"{_IN_RANGE} AND seq <= ? LIMIT {SLICE}", *span)
            self._delete(seqs)
            if len(seqs) < SLICE:
                self._database.write("DELETE FROM spent WHERE rowid = ?", number)
            return len(seqs)
        return None

    def expire(self, held_before: float) -> int:
        """Delete a slice of the rows that have waited too long, and return its size."""
        self._first_seq = self._oldest_seq()
        if not self._seqs("seq = ? AND held_at < ?", self._first_seq, held_before):
            return 0
        oldest = f"seq IN (SELECT seq FROM waiting ORDER BY seq LIMIT {SLICE})"
        seqs = self._seqs(f"{oldest} AND held_at < ?", held_before)
        self._delete(seqs)
        return len(seqs)

    def thin(self, after_seq: int) -> tuple[int, int]:
        """Delete every second row of each source in one slice of the older half.

        Return how many went, and where to go on.
        """
        self._first_seq = self._oldest_seq()
        middle = (self._first_seq + self.last_seq) // 2
        query = f"SELECT * FROM waiting WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT {5 * SLICE}"
        records = self._database.read(query, after_seq, middle)
        kept_last: dict[str, bool] = {}
        kept = []
        for record in records:
            kept_last[record[1]] = not kept_last.get(record[1], False)
            if kept_last[record[1]]:
                kept.append(record)
        if len(kept) == len(records) and after_seq == 0:
            kept = kept[len(kept) // 2 + 1 :]  # One row for each source: the oldest have to go.
        # Half-empty pages are not given back, so the survivors are written afresh.
        self._delete([record[0] for record in records])
        self._database.write_with(lambda connection: _insert_records(connection, kept))
        return len(records) - len(kept), records[-1][0] if records else 0

    def _oldest_seq(self) -> int:
        [(seq,)] = self._database.read("SELECT min(seq) FROM waiting")
        return int(seq or self.last_seq + 1)

    def _seqs(self, condition: str, *values: object) -> list[int]:
        query = f"SELECT seq FROM waiting WHERE {condition}"
        return [seq for (seq,) in self._database.read(query, *values)]

    def _delete(self, seqs: list[int]) -> None:
        if seqs:
            self._database.write(f"DELETE FROM waiting WHERE seq {_LISTED}", str(seqs))

    def _select(self, condition: str, *values: object) -> list[WaitingRow]:
        rows = []
        query = f"{_OPEN_ROWS} AND {condition}"
        for seq, source, time, held_at, names, body in self._database.read(query, *values):
            try:
                row_id, arrived, ticket, predicted, cells = _bodies.decode(body)
                fields = _fields(names, cells)
            except ValueError, TypeError:
                continue  # A flipped bit costs this row, which expires unread.
            rows.append(
                WaitingRow(seq, source, row_id, time, arrived, fields, ticket, predicted, held_at)
            )
        return rows


def _fields(names: bytes, cells: _Cells) -> Fields:
    if not isinstance(cells, bytes):
        return dict(zip(_names(names), cells, strict=True))
    if len(cells) != 8 * len(_names(names)):
        raise ValueError("a row's numbers do not match its names")
    return _names(names), cells


def _digest(source: str, row_id: str) -> int:
    return _hash(f"{source}\0{row_id}".encode()) >> (56 - _HASH_BITS)


def _hash(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=7).digest())


def _insert(connection: sqlite3.Connection, rows: list[WaitingRow]) -> None:
    layouts: dict[tuple[str, ...], int] = {}  # Field names are stored once, not with each row.
    records = []
    for row in rows:
        fields = row.fields
        names, cells = fields if isinstance(fields, tuple) else (tuple(fields), [*fields.values()])
        if (layout := layouts.get(names)) is None:
            packed = msgpack.encode(names)
            layout = layouts[names] = _hash(packed)
            register = "REPLACE INTO layouts VALUES (?, ?, ?)"
            connection.execute(register, (layout, rows[-1].seq, packed))
        key = row.seq >> _ERA_BITS << _HASH_BITS | _digest(row.source, row.id)
        body = msgpack.encode((row.id, row.arrived, row.ticket, row.predicted, cells))
        records.append((row.seq, row.source, row.time, row.held_at, key, layout, body))
    _insert_records(connection, records)
    connection.execute("DELETE FROM layouts WHERE last_seq < (SELECT min(seq) FROM waiting)")


def _insert_records(connection: sqlite3.Connection, records: list[Any]) -> None:
    # Many rows to a statement: executemany would wait for the GIL again after each one.
    for start in range(0, len(records), 500):
        some = records[start : start + 500]
        blanks = ", ".join(["(?, ?, ?, ?, ?, ?, ?)"] * len(some))
        connection.execute(f"REPLACE INTO waiting VALUES {blanks}", list(chain(*some)))
