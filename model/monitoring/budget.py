"""Which labels to ask for, when only a share of the rows can have one."""

from typing import Any

import msgspec
from msgspec import Struct


class _State(Struct):
    random: int
    credit: float = 0.0
    threshold: float = 1.0


class Budget:
    """Asks for uncertain rows, and for some by chance, never beyond `share` of all rows."""

    def __init__(self, share: float, seed: int) -> None:
        self._share = share
        self._state = _State(seed)

    def asks(self, confidence: float | None, source: str) -> bool:
        """Say whether to ask for this row's label. Call it once for every row, in order."""
        state = self._state
        state.credit += self._share
        if state.credit < 1 - 1e-9:
            return False
        wanted = (confidence or 0) <= state.threshold
        state.threshold *= 0.99 if wanted else 1.01
        if wanted or state.credit >= 2 or self._share == 1:
            state.credit -= 1
            return True
        return False

    def snapshot(self) -> dict[str, Any]:
        snapshot: dict[str, Any] = msgspec.to_builtins(self._state)
        return snapshot

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._state = msgspec.convert(snapshot, _State)
