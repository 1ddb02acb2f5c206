"""The learners that can be compared, behind one interface."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from redpso.model.evaluation.stream import NONE, Codes, Stream

Guesses = tuple[Codes, NDArray[np.float64]]  # Answers, and confidence in each (NaN: unstated).
Turn = Callable[[], Guesses]


class Contender(Protocol):
    def prepare(self, start: int, stop: int, lessons: list[int]) -> Turn:
        """Return the work to be timed: for each row, learn its lesson (or NONE), then predict."""


class Majority:
    """Answers the commonest class so far."""

    def __init__(self, stream: Stream) -> None:
        self._labels = stream.labels
        self._counts: Counter[int] = Counter()
        self._best = NONE

    def prepare(self, start: int, stop: int, lessons: list[int]) -> Turn:
        def turn() -> Guesses:
            answers, counts = [], self._counts
            for lesson, label in zip(lessons, self._labels[lessons].tolist(), strict=True):
                if lesson != NONE:
                    counts[label] += 1
                    if counts[label] > counts[self._best]:
                        self._best = label
                answers.append(self._best)
            return _unsure(answers)

        return turn


class NoChange:
    """Repeats the newest label of the row's source."""

    def __init__(self, stream: Stream) -> None:
        self._labels, self._sources = stream.labels, stream.source_codes()
        self._newest: dict[int, int] = {}

    def prepare(self, start: int, stop: int, lessons: list[int]) -> Turn:
        def turn() -> Guesses:
            answers = []
            for lesson, label, labelled, source in zip(
                lessons,
                self._labels[lessons].tolist(),
                self._sources[lessons].tolist(),
                self._sources[start:stop].tolist(),
                strict=True,
            ):
                if lesson != NONE:
                    self._newest[labelled] = label
                answers.append(self._newest.get(source, NONE))
            return _unsure(answers)

        return turn


class River:
    """A river classifier. Categories go in as floats: other types put ARF on its slow engine."""

    def __init__(self, stream: Stream, classifier: Any) -> None:
        self._stream, self._classifier = stream, classifier

    def prepare(self, start: int, stop: int, lessons: list[int]) -> Turn:
        rows, taught = self._rows(slice(start, stop)), self._rows(lessons)
        labels = self._stream.labels[lessons].tolist()

        def turn() -> Guesses:
            answers, confidence = [], []
            for row, lesson, x, y in zip(rows, lessons, taught, labels, strict=True):
                if lesson != NONE:
                    self._classifier.learn_one(x, y)
                votes = self._classifier.predict_proba_one(row)
                answers.append(max(votes, key=votes.get, default=NONE))
                confidence.append(votes.get(answers[-1], math.nan))
            return np.array(answers, np.int32), np.array(confidence)

        return turn

    def _rows(self, which: slice | list[int]) -> list[dict[str, float]]:
        return [
            {name: v for name, v in zip(self._stream.features, row, strict=True) if v == v}
            for row in self._stream.values[which].tolist()
        ]


def _unsure(answers: list[int]) -> Guesses:
    return np.array(answers, np.int32), np.full(len(answers), np.nan)
