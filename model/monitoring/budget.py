"""Which labels to ask for, when only a share of the rows can have one."""

from functools import partial
from math import exp, sqrt
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from redpso.model.jit import kernel_in_place, undispatched

SOURCES_MAX = 20_000
CURIOSITY = 0.4  # What a row is worth however sure the model is, in usual doubts.
CHANCE = 0.25
DOUBT_MEMORY_LABELS = 20.0
RESERVE_LABELS = 7.0  # Usually unspent, so that a doubtful stretch can have several labels.
RESERVE_SCALE = 4.0
CREDIT_MAX = 100.0

_PURSE = np.dtype([("random", "<i8"), ("rows", "<i8"), ("credit", "<f8"), ("usual_doubt", "<f8")])
_Rows = Annotated[int, Meta(ge=0, le=2**53)]


class _Saved(Struct):
    random: Annotated[int, Meta(ge=0, lt=2**32)]
    rows: _Rows
    credit: Annotated[float, Meta(ge=0, le=CREDIT_MAX)]
    usual_doubt: Annotated[float, Meta(ge=0, le=1)]
    rows_since_label: Annotated[dict[str, _Rows], Meta(max_length=SOURCES_MAX)]


@kernel_in_place
def _spends(purses: NDArray[np.void], share: float, confidence: float, waited: int) -> bool:
    purse: Any = purses[0]
    purse.rows += 1
    doubt = 1.0 - confidence if confidence < 1.0 else 0.0
    weight = max(share / DOUBT_MEMORY_LABELS, 1 / purse.rows)
    purse.usual_doubt = min(max(purse.usual_doubt + weight * (doubt - purse.usual_doubt), 0.0), 1.0)
    credit = purse.credit + share
    # A linear congruential generator, whose whole state is one number in a snapshot.
    purse.random = (purse.random * 1_664_525 + 1_013_904_223) & 0xFFFFFFFF
    luck = 1.0 + CHANCE * (purse.random / 2**31 - 1.0)
    worth = (doubt / (purse.usual_doubt + 1e-9) + CURIOSITY) * sqrt(waited * share) * luck
    worth *= exp((credit - RESERVE_LABELS) / RESERVE_SCALE)
    asked: bool = credit >= 1.0 and (worth > 1.0 or purse.rows == 1 or share == 1.0)
    purse.credit = min(max(credit - asked, 0.0), CREDIT_MAX)
    return asked


class Budget:
    """Asks for at most `share` of the rows so far, plus one.

    A row is worth more the more the model doubts it, and the longer its source has gone without
    a label, since sensors stay in a state for a while. Chance finds where the model is sure and
    wrong. The more credit is saved up, the less it takes to ask.
    """

    def __init__(self, share: float, seed: int) -> None:
        self._purse = np.zeros(1, _PURSE)
        spends = partial(_spends, self._purse, float(share))
        spends(0.0, 0)  # Only to settle its types.
        self._spends = undispatched(spends)
        self._purse[0] = seed % 2**32, 0, float(share > 0), 0.0
        self._rows_since_label: dict[str, int] = {}

    def asks(self, confidence: float | None, source: str) -> bool:
        """Say whether to ask for this row's label. Call it once for every row, in order."""
        waits = self._rows_since_label
        waited = waits.get(source, 0) + 1
        asked: bool = self._spends(confidence or 0.0, waited)
        if waited > 1 or source in waits or len(waits) < SOURCES_MAX:
            waits[source] = 0 if asked else waited
        return asked

    def snapshot(self) -> dict[str, Any]:
        purse = dict(zip(_PURSE.names or (), self._purse.item(), strict=True))
        return purse | {"rows_since_label": dict(self._rows_since_label)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        saved = msgspec.convert(snapshot, _Saved)
        self._purse[0] = saved.random, saved.rows, saved.credit, saved.usual_doubt
        self._rows_since_label = saved.rows_since_label
