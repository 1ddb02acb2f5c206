"""Notices that a model has begun to make more errors."""

import math
from itertools import pairwise
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

ROUND_LABELS = 50
WINDOWS_ROUNDS = (2, 4, 8, 16, 32)
REFERENCE_ROUNDS_MIN = 10
ROUNDS_MAX = 120
EVIDENCE_MIN = 17.0  # Twice the log likelihood ratio: about 4.1 standard deviations.
RISE_MIN = 0.02


class Rise(NamedTuple):
    before: float
    after: float
    labels: int  # Over which `after` was measured.


class ErrorDrift(Struct):
    """Tests the newest error counts, over windows of several lengths, against those before."""

    errors: Annotated[
        list[Annotated[int, Meta(ge=0, le=ROUND_LABELS)]], Meta(max_length=ROUNDS_MAX)
    ] = []

    def add(self, errors: int) -> Rise | None:
        """Take the number of errors in the next ROUND_LABELS labels. A rise is reported once."""
        self.errors.append(errors)
        del self.errors[:-ROUNDS_MAX]
        total = sum(self.errors)
        for rounds in WINDOWS_ROUNDS:
            earlier = len(self.errors) - rounds
            if earlier < REFERENCE_ROUNDS_MIN:
                break
            recent = sum(self.errors[earlier:])
            before = (total - recent) / (earlier * ROUND_LABELS)
            after = recent / (rounds * ROUND_LABELS)
            if after - before < RISE_MIN:
                continue
            pooled = total / (len(self.errors) * ROUND_LABELS)
            divergence = earlier * _divergence(before, pooled) + rounds * _divergence(after, pooled)
            evidence = 2 * ROUND_LABELS * divergence
            if evidence > EVIDENCE_MIN and evidence > EVIDENCE_MIN * self._burstiness(earlier):
                self.errors.clear()
                return Rise(before, after, rounds * ROUND_LABELS)
        return None

    def _burstiness(self, rounds: int) -> float:
        """Return how much more the first `rounds` counts vary than independent errors would."""
        counts = self.errors[:rounds]
        mean = sum(counts) / rounds
        # Differences of neighbours, so that a model that is improving does not look bursty.
        variance = sum((a - b) ** 2 for a, b in pairwise(counts)) / (2 * (rounds - 1))
        return variance / (mean * (1 - mean / ROUND_LABELS)) if mean else 1.0


def _divergence(rate: float, expected: float) -> float:
    outcomes = ((rate, expected), (1 - rate, 1 - expected))
    return sum(share * math.log(share / prior) for share, prior in outcomes if share > 0)
