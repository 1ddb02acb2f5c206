"""Which labels to ask for, when only a share of the rows can have one."""

import math
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

SOURCES_MAX = 20_000
CURIOSITY = 0.4  # What a row is worth however sure the model is, in usual doubts.
CHANCE = 0.25
DOUBT_MEMORY_LABELS = 20
RESERVE_LABELS = 7.0  # Usually unspent, so that a doubtful stretch can have several labels.
RESERVE_SCALE = 4.0
CREDIT_MAX = 100.0

_Rows = Annotated[int, Meta(ge=0, le=2**53)]


class _State(Struct):
    random: int
    rows: _Rows = 0
    credit: Annotated[float, Meta(ge=0, le=CREDIT_MAX)] = 1.0
    usual_doubt: Annotated[float, Meta(ge=0, le=1)] = 0.0
    rows_since_label: Annotated[dict[str, _Rows], Meta(max_length=SOURCES_MAX)] = {}


class Budget:
    """Asks for at most `share` of the rows so far, plus one.

    A row is worth more the more the model doubts it, and the longer its source has gone without
    a label, since sensors stay in a state for a while. Chance finds where the model is sure and
    wrong. The more credit is saved up, the less it takes to ask.
    """

    def __init__(self, share: float, seed: int) -> None:
        self._share = share
        self._state = _State(seed % 2**32)

    def asks(self, confidence: float | None, source: str) -> bool:
        """Say whether to ask for this row's label. Call it once for every row, in order."""
        state, share = self._state, self._share
        if share in (0, 1):
            return bool(share)
        doubt = 1 - min(confidence or 0, 1)
        state.rows += 1
        weight = max(1 / state.rows, share / DOUBT_MEMORY_LABELS)
        state.usual_doubt += weight * (doubt - state.usual_doubt)
        state.credit = min(state.credit + share, CREDIT_MAX)
        waited = state.rows_since_label.get(source, 0) + 1
        asked = state.credit >= 1 and (state.rows == 1 or self._worth(doubt, waited) > 1)
        state.credit -= asked
        if source in state.rows_since_label or len(state.rows_since_label) < SOURCES_MAX:
            state.rows_since_label[source] = 0 if asked else waited
        return asked

    def _worth(self, doubt: float, waited_rows: int) -> float:
        state = self._state
        # A linear congruential generator, whose whole state is one number in a snapshot.
        state.random = (state.random * 1_664_525 + 1_013_904_223) % 2**32
        return (
            (doubt / (state.usual_doubt + 1e-9) + CURIOSITY)
            * math.sqrt(waited_rows * self._share)
            * (1 + CHANCE * (state.random / 2**31 - 1))
            * math.exp((state.credit - RESERVE_LABELS) / RESERVE_SCALE)
        )

    def snapshot(self) -> dict[str, Any]:
        snapshot: dict[str, Any] = msgspec.to_builtins(self._state)
        return snapshot

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._state = msgspec.convert(snapshot, _State)
