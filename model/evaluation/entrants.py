"""The learners that can be compared, by name."""

import numpy as np
from numpy.typing import NDArray
lazy from river.ensemble import SRPClassifier
lazy from river.forest import ARFClassifier

from redpso.model.evaluation.contenders import Contender, Guesses, Majority, NoChange, River, Turn
from redpso.model.evaluation.stream import NONE, Stream
from redpso.model.learner import Answers, Learner, Steps
from redpso.model.variants import VARIANTS

LEARNERS = (*VARIANTS, "arf", "srp", "no-change", "majority")
COLUMNAR_ROWS_MIN = 100  # Below this, setting up a table costs more than it saves.


def contender(name: str, stream: Stream, lag: int, seed: int, mode: str) -> Contender:
    if name == "majority":
        return Majority(stream)
    if name == "no-change":
        return NoChange(stream)
    if name == "arf":
        return River(stream, ARFClassifier(seed=seed))
    if name == "srp":
        return River(stream, SRPClassifier(seed=seed))
    learner = Learner(name, seed)
    learner.mode = mode
    return Ours(stream, learner, lag)


class Ours:
    """A learner of this package. Each label comes back with its prediction's ticket."""

    def __init__(self, stream: Stream, learner: Learner, lag: int) -> None:
        self._stream, self._learner, self._lag = stream, learner, lag
        self._codes = {name: code for code, name in enumerate(stream.classes)} | {None: NONE}
        self._class_names = np.array(stream.classes, object)
        self._tickets: dict[int, bytes] = {}

    def prepare(self, start: int, stop: int, lessons: list[int]) -> Turn:
        if self._stream.sources is None and stop - start >= COLUMNAR_ROWS_MIN:
            return self._by_columns(start, stop, np.array(lessons))
        return self._by_rows(start, stop, lessons)

    def _by_columns(self, start: int, stop: int, lessons: NDArray[np.int64]) -> Turn:
        rows = np.column_stack([lessons, np.arange(start, stop)]).ravel()
        labels = np.full(len(rows), None)
        labels[::2] = self._class_names[self._stream.labels[lessons]]
        rows, labels = rows[rows != NONE], labels[rows != NONE]
        used, places = np.unique(rows, return_inverse=True)
        columns = self._stream.columns(used)
        earlier = used[used < start].tolist()
        tickets = {place: self._tickets[row] for place, row in enumerate(earlier)}
        run = self._learner.run_table
        return lambda: self._guesses(run(columns, places, labels, tickets=tickets), start)

    def _by_rows(self, start: int, stop: int, lessons: list[int]) -> Turn:
        stream, steps = self._stream, Steps()
        for row, lesson in enumerate(lessons, start):
            if lesson != NONE:
                ticket = self._tickets[lesson] if lesson < start else lesson - start
                label = stream.classes[stream.labels[lesson]]
                steps.learn(stream.row(lesson), label, stream.source(lesson), ticket)
            steps.predict(stream.row(row), stream.source(row))
        return lambda: self._guesses(self._learner.run(steps), start)

    def _guesses(self, answers: Answers, start: int) -> Guesses:
        stop = start + len(answers.labels)
        self._tickets.update(enumerate(answers.tickets[-self._lag :], max(start, stop - self._lag)))
        for row in range(start - self._lag, min(start, stop - self._lag)):
            self._tickets.pop(row, None)
        codes = np.array([self._codes[label] for label in answers.labels], np.int32)
        confidence = answers.probabilities.max(axis=1, initial=0.0)
        return codes, np.where(codes == NONE, np.nan, confidence)
