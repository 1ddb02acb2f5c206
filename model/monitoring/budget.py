"""Which labels to ask for, when only a share of the rows can have one."""

import random


class Budget:
    """Asks for uncertain rows, and for some by chance, never beyond `share` of all rows."""

    def __init__(self, share: float, seed: int) -> None:
        self._share = share
        self._random = random.Random(seed)
        self._credit = 0.0
        self._threshold = 1.0

    def asks(self, confidence: float | None, source: str) -> bool:
        """Say whether to ask for this row's label. Call it once for every row, in order."""
        self._credit += self._share
        if self._credit < 1 - 1e-9:
            return False
        wanted = (confidence or 0) <= self._threshold * self._random.gauss(1, 0.1)
        self._threshold *= 0.99 if wanted else 1.01
        if wanted or self._credit >= 2 or self._share == 1:
            self._credit -= 1
            return True
        return False
