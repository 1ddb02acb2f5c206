"""The SQLite file, and the thread that syncs it.

Writes are queued and reach the disk together at the next commit, which runs on a thread of its
own. A read sees every queued write. If the disk fails, the queue is kept and tried again whole.
"""

import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from redpso.state.errors import StateError, TooNewError

VERSION = 2
SCHEMA = f"""
BEGIN;
CREATE TABLE journal (position INTEGER PRIMARY KEY, checksum INTEGER, record BLOB);
CREATE TABLE waiting (
    seq INTEGER PRIMARY KEY, source TEXT, time REAL, held_at REAL, key INTEGER, layout INTEGER,
    body BLOB
);
CREATE INDEX waiting_by_time ON waiting (source, time);
CREATE INDEX waiting_by_key ON waiting (key);
CREATE TABLE layouts (layout INTEGER PRIMARY KEY, last_seq INTEGER, names BLOB);
CREATE TABLE spent (source TEXT, start REAL, stop REAL, last_seq INTEGER);
CREATE TABLE ranges (number INTEGER PRIMARY KEY, source TEXT, start REAL, stop REAL, label TEXT);
CREATE TABLE range_queue (
    number INTEGER PRIMARY KEY, source TEXT, start REAL, stop REAL, label TEXT
);
CREATE TABLE early (number INTEGER PRIMARY KEY, source TEXT, id TEXT, label TEXT, held_at REAL);
CREATE TABLE shelf (number INTEGER PRIMARY KEY, size INTEGER, lessons BLOB);
CREATE TABLE outbox (last INTEGER PRIMARY KEY, messages BLOB);
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""

Write = Callable[[sqlite3.Connection], object]


class UnavailableError(StateError):
    """The disk has failed, so the file is behind what is in memory."""

    def __init__(self, cause: str | None, *, damaged: bool = False) -> None:
        super().__init__(f"the store cannot be used: {cause}")
        self.damaged = damaged


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.failure: str | None = None
        self.damaged = False
        self._queue: list[Write] = []
        self._applied = 0  # How many of the queue are in the open transaction.
        self._committing: list[Write] = []
        self._syncing: Future[bool] | None = None
        self._connection = _connect(path)
        self._syncer = ThreadPoolExecutor(1, "redpso-disk")
        self._is_older = self._connection.execute("PRAGMA user_version").fetchone() != (VERSION,)

    @property
    def dirty(self) -> bool:
        return bool(self._queue)

    @property
    def busy(self) -> bool:
        """Whether a read would have to wait for the disk."""
        return self._syncing is not None and not self._syncing.done()

    def write(self, sql: str, *values: object) -> None:
        self._queue.append(lambda connection: connection.execute(sql, values))

    def write_with(self, write: Write) -> None:
        """Queue a write whose preparation is itself slow."""
        self._queue.append(write)

    def read(self, sql: str, *values: object) -> list[Any]:
        self.settle()
        if self.failure:
            raise UnavailableError(self.failure)
        try:
            self._apply(self._queue[self._applied :])
            self._applied = len(self._queue)
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            self._fail(error)
            self._applied = 0
            raise UnavailableError(self.failure, damaged=self.damaged) from error

    def commit(self, afterwards: Callable[[], None] | None = None) -> Future[bool]:
        """Start to make the queue durable, and if that succeeds, to do `afterwards`."""
        self.settle()
        if self._is_older and self._queue:  # Versions differ only in what the journal may hold.
            self.write(f"PRAGMA user_version = {VERSION}")
            self._is_older = False
        self._committing, applied = self._queue, self._applied
        self._queue, self._applied = [], 0
        self._syncing = self._syncer.submit(self._sync, applied, afterwards)
        return self._syncing

    def note(self, name: str) -> Any:
        found = self.read("SELECT value FROM notes WHERE name = ?", name)
        return found[0][0] if found else None

    def set_note(self, name: str, value: bytes | int) -> None:
        self.write("REPLACE INTO notes VALUES (?, ?)", name, value)

    def used_bytes(self) -> int:
        query = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        return int(self.read(query)[0][0])

    def close(self) -> None:
        """Close without committing."""
        self._syncer.shutdown()
        self._connection.close()

    def settle(self) -> None:
        """Wait for the commit that is under way."""
        if self._syncing is not None:
            wait([self._syncing])
            self._syncing = None
            self._queue[:0] = self._committing  # What a failed commit left.

    def _sync(self, applied: int, afterwards: Callable[[], None] | None) -> bool:
        try:
            self._apply(self._committing[applied:])
            self._connection.commit()
        except sqlite3.Error as error:
            self._fail(error)
            return False
        self._committing, self.failure = [], None
        if afterwards:
            afterwards()
        return True

    def _apply(self, writes: Sequence[Write]) -> None:
        if writes and not self._connection.in_transaction:
            self._connection.execute("BEGIN")
        for write in writes:
            write(self._connection)

    def _fail(self, error: sqlite3.Error) -> None:
        self.failure, self.damaged = str(error), self.damaged or _is_damage(error)
        self._connection.rollback()


def _connect(path: Path) -> sqlite3.Connection:
    try:
        connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    except sqlite3.Error as error:
        raise StateError(f"cannot open {path}: {error}") from error
    try:
        # The exclusive mode needs no shared-memory file, which a full disk would refuse.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise TooNewError(path, version, VERSION)
        connection.executescript(
            """PRAGMA page_size = 2048; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
            PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;
            PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 16000000;"""
        )
        if version == 0:
            connection.executescript(SCHEMA)
    except BaseException as error:
        connection.close()
        if isinstance(error, sqlite3.Error):
            raise UnavailableError(f"{path}: {error}", damaged=_is_damage(error)) from error
        raise
    return connection


def _is_damage(error: sqlite3.Error) -> bool:
    return type(error) is sqlite3.DatabaseError  # Its subclasses stand for all other failures.
