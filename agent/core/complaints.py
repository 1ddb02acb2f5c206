"""Reports bad messages without flooding the log."""

import logging
from collections import deque
from typing import Any

from redpso.agent.inputs import Message

LINES_PER_MINUTE = 5

log = logging.getLogger("redpso")


class Complaints:
    def __init__(self) -> None:
        self.recent: deque[dict[str, Any]] = deque(maxlen=LINES_PER_MINUTE)
        self._minute_started = 0.0
        self._reasons: set[str] = set()  # Those that were logged in this minute.
        self._unlogged = 0

    def add(self, message: Message, reason: str) -> None:
        self.sum_up(message.arrived)
        if reason in self._reasons or len(self._reasons) == LINES_PER_MINUTE:
            self._unlogged += 1
            return
        self._reasons.add(reason)
        topic, reason, sample = message.topic[:200], reason[:300], message.payload[:80]
        self.recent.append({"time": message.arrived, "topic": topic, "reason": reason})
        log.warning("rejected a message on %r: %s; it starts %r", topic, reason, sample)

    def sum_up(self, now: float) -> None:
        if abs(now - self._minute_started) >= 60:
            if self._unlogged:
                log.warning("rejected %d more messages within a minute", self._unlogged)
            self._minute_started, self._reasons, self._unlogged = now, set(), 0
