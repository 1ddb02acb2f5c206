"""Ways to spend a label budget. Each is asked once for every row, in order."""

import random
from collections.abc import Callable
from typing import Protocol

from redpso.model.monitoring.budget import Budget


class Strategy(Protocol):
    def asks(self, confidence: float | None, source: str) -> bool: ...


class AtRandom:
    def __init__(self, share: float, seed: int) -> None:
        self._share, self._random = share, random.Random(seed)

    def asks(self, confidence: float | None, source: str) -> bool:
        return self._random.random() < self._share


class EveryNth:
    def __init__(self, share: float, seed: int) -> None:
        self._share, self._rows, self._asked = share, 0, 0

    def asks(self, confidence: float | None, source: str) -> bool:
        due = self._rows * self._share >= self._asked - 1e-9
        self._rows += 1
        self._asked += due
        return due


STRATEGIES: dict[str, Callable[[float, int], Strategy]] = {
    "agent": Budget,
    "random": AtRandom,
    "every-nth": EveryNth,
}
