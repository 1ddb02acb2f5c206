"""Hands predictions to the host program."""

import asyncio
import logging
import weakref
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress

from redpso.agent.outputs import Prediction

UNREAD_MAX = 10_000  # Beyond this, the broker's input waits for the reader.
UNREAD_KEPT = 100_000  # `feed` cannot wait: its caller may be the reader.
_KEPT_FOR_FIRST_READER = 1_000

log = logging.getLogger("redpso")


class Readers:
    def __init__(self) -> None:
        self.have_room = asyncio.Event()
        self.have_room.set()
        self.closed = False
        self._early: deque[Prediction] | None = deque(maxlen=_KEPT_FOR_FIRST_READER)
        self._readers: weakref.WeakSet[Reader] = weakref.WeakSet()  # A dropped one holds nobody up.
        self._loop: asyncio.AbstractEventLoop | None = None

    def deliver(self, predictions: list[Prediction]) -> None:
        if self._early is not None:
            self._early += predictions
        for reader in self._readers:
            if len(reader.unread) < UNREAD_KEPT <= len(reader.unread) + len(predictions):
                log.warning("an iterator has %d unread predictions; older ones go", UNREAD_KEPT)
            reader.unread += predictions
            reader.news.set()
            if len(reader.unread) > UNREAD_MAX:
                self._loop = asyncio.get_running_loop()
                self.have_room.clear()

    def close(self) -> None:
        self.closed = True
        self.deliver([])

    def read(self) -> Reader:
        reader = Reader(self, deque(self._early or (), UNREAD_KEPT))
        self._early = None
        self._readers.add(reader)
        weakref.finalize(reader, self._on_dropped)
        return reader

    def remove(self, reader: Reader) -> None:
        self._readers.discard(reader)
        self.make_room()

    def make_room(self) -> None:
        if all(len(reader.unread) <= UNREAD_MAX for reader in self._readers):
            self.have_room.set()

    def _on_dropped(self) -> None:
        """The garbage collector may call this on any thread, and after the loop has closed."""
        if self._loop:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self.make_room)


class Reader(AsyncIterator[Prediction]):
    """Unlike a generator, it listens from the start, and outlives a wait that is cancelled."""

    def __init__(self, readers: Readers, unread: deque[Prediction]) -> None:
        self.unread, self.news = unread, asyncio.Event()
        self._readers, self._closed = readers, False

    async def __anext__(self) -> Prediction:
        while not self.unread:
            if self._closed or self._readers.closed:
                raise StopAsyncIteration
            self._readers.make_room()
            self.news.clear()
            await self.news.wait()
        return self.unread.popleft()

    async def aclose(self) -> None:
        self._closed = True
        self.unread.clear()
        self.news.set()
        self._readers.remove(self)
