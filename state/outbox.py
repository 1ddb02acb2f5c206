"""Messages that the broker has not confirmed, kept so that a restart can send them again."""

from collections import Counter, deque

from msgspec import Struct, msgpack

from redpso.state.database import Database


class Outgoing(Struct, array_like=True, gc=False):
    """A message on its way to the broker."""

    topic: str
    payload: bytes
    retain: bool = False
    number: int = 0  # 0: not worth keeping.


class Outbox:
    """Most messages are confirmed before the next commit, and so are never written."""

    def __init__(self, database: Database, totals: Counter[str]) -> None:
        # The sender raises these two, from its own thread.
        self.confirmed = 0
        self.given_up = 0
        self._totals, self._counted = totals, 0
        self._database = database
        self._unsaved: deque[Outgoing] = deque()
        self._saved: deque[int] = deque()
        self.left_over: list[Outgoing] = []  # From before the restart.
        for last, packed in database.read("SELECT * FROM outbox ORDER BY last"):
            self._saved.append(last)
            try:
                self.left_over += msgpack.decode(packed, type=list[Outgoing])
            except ValueError:
                self.given_up += 1
        self._number: int = self._saved[-1] if self._saved else 0

    def add(self, messages: list[Outgoing]) -> None:
        for number, message in enumerate(messages, self._number + 1):
            message.number = number
        self._number += len(messages)
        self._unsaved += messages

    def save(self) -> None:
        confirmed, given_up = self.confirmed, self.given_up
        self._totals["messages_undelivered"] += given_up - self._counted
        self._counted = given_up
        if self._saved and self._saved[0] <= confirmed:
            self._database.write("DELETE FROM outbox WHERE last <= ?", confirmed)
            self._saved = deque(last for last in self._saved if last > confirmed)
        unconfirmed = [message for message in self._unsaved if message.number > confirmed]
        self._unsaved.clear()
        if unconfirmed:
            self._saved.append(self._number)
            insert = "INSERT INTO outbox VALUES (?, ?)"
            self._database.write(insert, self._number, msgpack.encode(unconfirmed))
