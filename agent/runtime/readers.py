"""Hands predictions to the host program."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator

from redpso.agent.outputs import Prediction

UNREAD_MAX = 10_000  # Beyond this, the broker's input waits for the reader.
_KEPT_FOR_FIRST_READER = 1_000


class Readers:
    def __init__(self) -> None:
        self.have_room = asyncio.Event()
        self.have_room.set()
        self._early: deque[Prediction] | None = deque(maxlen=_KEPT_FOR_FIRST_READER)
        self._queues: dict[asyncio.Event, deque[Prediction]] = {}
        self.closed = False

    def deliver(self, predictions: list[Prediction]) -> None:
        if self._early is not None:
            self._early += predictions
        for news, queue in self._queues.items():
            queue += predictions
            news.set()
            if len(queue) > UNREAD_MAX:
                self.have_room.clear()

    def close(self) -> None:
        self.closed = True
        self.deliver([])

    async def read(self) -> AsyncGenerator[Prediction, None]:
        news, queue = asyncio.Event(), deque(self._early or ())
        self._queues[news], self._early = queue, None
        try:
            while queue or not self.closed:
                while queue:
                    yield queue.popleft()
                self._make_room()
                if not self.closed:
                    news.clear()
                    await news.wait()
        finally:
            del self._queues[news]
            self._make_room()

    def _make_room(self) -> None:
        if all(len(queue) <= UNREAD_MAX for queue in self._queues.values()):
            self.have_room.set()
