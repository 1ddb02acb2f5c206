"""What goes into a run of the learner, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Named = Mapping[str, float | str | None]
Fields = Named | tuple[tuple[str, ...], bytes]  # Or names, and a double for each; NaN is missing.
Ticket = bytes | int | None


class Steps:
    """An ordered run of predict and learn steps. The fields are read when the run is made."""

    __slots__ = ("entries", "predictions")

    def __init__(self) -> None:
        self.entries: list[tuple[Fields, str | None, str, Ticket, bool]] = []
        self.predictions = 0

    def __len__(self) -> int:
        return len(self.entries)

    def predict(self, fields: Fields, source: str = "default") -> int:
        """Ask for a prediction, and return its index among the predictions of this run."""
        self.entries.append((fields, None, source, None, False))
        self.predictions += 1
        return self.predictions - 1

    def predict_all(self, rows: Sequence[Fields], source: str = "default") -> None:
        self.entries += [(fields, None, source, None, False) for fields in rows]
        self.predictions += len(rows)

    def learn(
        self,
        fields: Fields,
        label: str,
        source: str = "default",
        ticket: Ticket = None,
        rehearse: bool = False,
    ) -> None:
        """Teach a row.

        `ticket` is what the row's prediction left: bytes from an earlier run, or the index of a
        prediction in this one. Without it the row is predicted afresh. `rehearse` marks a row from
        a long range of one class, which is mixed with remembered rows of the others.
        """
        self.entries.append((fields, label, source, ticket, rehearse))


@dataclass(slots=True)
class BlockReport:
    """What the replicator saw and did when a block closed. Lists are per layer, then per type."""

    number: int
    type_sizes: list[list[int]]
    type_accuracies: list[list[float]]
    grew: int
    shrank: int


@dataclass(slots=True)
class Answers:
    """One entry per predict step, in order, and the blocks that closed meanwhile."""

    labels: list[str | None]  # None only before the first label.
    probabilities: NDArray[np.float64]  # [predictions, classes]
    classes: list[str]
    classes_known: list[int]  # How long a prefix of `classes` had been learned at that step.
    tickets: list[bytes]
    blocks: list[BlockReport]
    blind: list[bool]  # Whether the row had no value in any field that had been learned.
