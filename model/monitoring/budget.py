"""Which labels to ask for, when only a share of the rows can have one."""

from dataclasses import dataclass, field
from math import exp, sqrt
from typing import Annotated, Any

import msgspec
from msgspec import Meta

SOURCES_MAX = 20_000
CURIOSITY = 0.4  # What a row is worth however sure the model is, in usual doubts.
CHANCE = 0.25
DOUBT_MEMORY_LABELS = 20.0
RESERVE_LABELS = 7.0  # Usually unspent, so that a doubtful stretch can have several labels.
RESERVE_SCALE = 4.0
CREDIT_MAX = 100.0
_HOPELESS = 1 / (1 + CHANCE)  # No luck makes up for less worth, so none is drawn.

_Rows = Annotated[int, Meta(ge=0, le=2**53)]


@dataclass(slots=True)  # Quicker to assign to than a Struct.
class _State:
    random: int
    rows: _Rows = 0
    credit: Annotated[float, Meta(ge=0, le=CREDIT_MAX)] = 1.0
    usual_doubt: Annotated[float, Meta(ge=0, le=1)] = 0.0
    rows_since_label: Annotated[dict[str, _Rows], Meta(max_length=SOURCES_MAX)] = field(
        default_factory=dict
    )


class Budget:
    """Asks for at most `share` of the rows so far, plus one.

    A row is worth more the more the model doubts it, and the longer its source has gone without
    a label, since sensors stay in a state for a while. Chance finds where the model is sure and
    wrong. The more credit is saved up, the less it takes to ask.
    """

    def __init__(self, share: float, seed: int) -> None:
        self._share, self._is_choosy = float(share), 0 < share < 1
        self._weight = share / DOUBT_MEMORY_LABELS
        self._state = _State(seed % 2**32)

    def asks(self, confidence: float | None, source: str) -> bool:
        """Say whether to ask for this row's label. Call it once for every row, in order."""
        state, share = self._state, self._share
        if not self._is_choosy:
            return bool(share)
        doubt = 1.0 if not confidence else 1.0 - confidence if confidence < 1.0 else 0.0
        rows = state.rows = state.rows + 1
        weight = self._weight if rows * self._weight > 1.0 else 1 / rows
        usual_doubt = state.usual_doubt = state.usual_doubt + weight * (doubt - state.usual_doubt)
        credit = state.credit + share
        waits = state.rows_since_label
        waited = waits.get(source, 0) + 1
        asked = credit >= 1.0
        if asked and rows > 1:
            worth = (doubt / (usual_doubt + 1e-9) + CURIOSITY) * sqrt(waited * share)
            worth *= exp((credit - RESERVE_LABELS) / RESERVE_SCALE)
            asked = worth > _HOPELESS and worth * self._luck() > 1.0
        state.credit = credit - 1.0 if asked else credit if credit < CREDIT_MAX else CREDIT_MAX
        if waited > 1 or source in waits or len(waits) < SOURCES_MAX:
            waits[source] = 0 if asked else waited
        return asked

    def _luck(self) -> float:
        # A linear congruential generator, whose whole state is one number in a snapshot.
        draw = self._state.random = (self._state.random * 1_664_525 + 1_013_904_223) & 0xFFFFFFFF
        return 1.0 + CHANCE * (draw / 2**31 - 1.0)

    def snapshot(self) -> dict[str, Any]:
        snapshot: dict[str, Any] = msgspec.to_builtins(self._state)
        return snapshot

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._state = msgspec.convert(snapshot, _State)
