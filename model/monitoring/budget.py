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
        if not 0 < share < 1:
            return bool(share)
        doubt = 1.0 if not confidence else 1.0 - confidence if confidence < 1 else 0.0
        state.rows += 1
        weight = share / DOUBT_MEMORY_LABELS
        if state.rows * weight < 1:
            weight = 1 / state.rows
        state.usual_doubt += weight * (doubt - state.usual_doubt)
        credit = state.credit + share if state.credit + share < CREDIT_MAX else CREDIT_MAX
        waits = state.rows_since_label
        waited = waits.get(source, 0) + 1
        asked = credit >= 1
        if asked and state.rows > 1:
            # A linear congruential generator, whose whole state is one number in a snapshot.
            state.random = (state.random * 1_664_525 + 1_013_904_223) & 0xFFFFFFFF
            worth = (doubt / (state.usual_doubt + 1e-9) + CURIOSITY) * math.sqrt(waited * share)
            luck = 1 + CHANCE * (state.random / 2**31 - 1)
            asked = worth * luck * math.exp((credit - RESERVE_LABELS) / RESERVE_SCALE) > 1
        state.credit = credit - asked
        if source in waits or len(waits) < SOURCES_MAX:
            waits[source] = 0 if asked else waited
        return asked

    def snapshot(self) -> dict[str, Any]:
        snapshot: dict[str, Any] = msgspec.to_builtins(self._state)
        return snapshot

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._state = msgspec.convert(snapshot, _State)
