"""Test, then train: every row is predicted before its label is known."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from redpso.model.evaluation.contenders import Contender, Majority, NoChange, River
from redpso.model.evaluation.entrants import contender
from redpso.model.evaluation.metrics import Scores, score
from redpso.model.evaluation.strategies import STRATEGIES, Strategy
from redpso.model.evaluation.stream import NONE, Codes, Stream

TURN_CELLS = 100_000
TURN_ROWS_MIN = 1_000
RIVER_TURN_ROWS = 200  # It gains nothing from long turns, and progress must show.


@dataclass(frozen=True)
class Run:
    learner: str
    strategy: str | None  # None: it had every label.
    answers: Codes  # For every row.
    scored_rows: NDArray[np.intp]
    right: NDArray[np.bool_]  # For each scored row.
    scores: Scores
    labels_used: int
    rows_per_s: float  # Of CPU time.

    @property
    def name(self) -> str:
        return f"{self.learner} ({self.strategy})" if self.strategy else self.learner


@dataclass(frozen=True)
class _Played:
    answers: Codes
    confidence: NDArray[np.float64]
    labels_used: int
    cpu_s: float


class Evaluation:
    """A stream and a delay, on which any number of learners can be run."""

    def __init__(self, stream: Stream, delay: int = 0) -> None:
        self.stream, self.delay, self._lag = stream, delay, max(delay, 1)
        self.scored_rows = delay + np.flatnonzero(stream.labels[delay:] != NONE)
        self._majority = self._play(Majority(stream)).answers[self.scored_rows]
        self._no_change = self._play(NoChange(stream)).answers[self.scored_rows]

    def run(
        self,
        learner: str,
        *,
        seed: int = 1,
        mode: str = "red-pso",
        budget: float | None = None,
        strategy: str = "agent",
        advance: Callable[[int], None] | None = None,
    ) -> Run:
        """Run one learner. With a `budget`, it gets only the labels that `strategy` asks for."""
        asker = None if budget is None else STRATEGIES[strategy](budget, seed)
        played = self._play(contender(learner, self.stream, self._lag, seed, mode), asker, advance)
        scored = self.scored_rows
        truth, answers = self.stream.labels[scored], played.answers[scored]
        return Run(
            learner=learner,
            strategy=None if budget is None else strategy,
            answers=played.answers,
            scored_rows=scored,
            right=answers == truth,
            scores=score(
                truth,
                answers,
                played.confidence[scored],
                self.stream.classes,
                majority=self._majority,
                no_change=self._no_change,
            ),
            labels_used=played.labels_used,
            rows_per_s=len(self.stream) / max(played.cpu_s, 1e-9),
        )

    def _play(
        self,
        player: Contender,
        asker: Strategy | None = None,
        advance: Callable[[int], None] | None = None,
    ) -> _Played:
        stream, rows, lag = self.stream, len(self.stream), self._lag
        # lessons[t] is the row whose label arrives just before row t is predicted.
        labelled = np.where(stream.labels != NONE, np.arange(rows), NONE)
        lessons = np.concatenate([np.full(min(lag, rows), NONE), labelled])
        size = max(TURN_CELLS // len(stream.features), TURN_ROWS_MIN)
        if isinstance(player, River):
            size = RIVER_TURN_ROWS
        if asker is not None:
            size = min(size, lag)  # A label is asked for before it arrives.
        answers, confidence, cpu_s = np.empty(rows, np.int32), np.empty(rows), 0.0
        for start in range(0, rows, size):
            stop = min(start + size, rows)
            turn = player.prepare(start, stop, lessons[start:stop].tolist())
            began = time.process_time()
            answers[start:stop], confidence[start:stop] = turn()
            cpu_s += time.process_time() - began
            if asker is not None:
                for row, sure in enumerate(confidence[start:stop].tolist(), start):
                    if not asker.asks(sure if sure == sure else None, stream.source(row)):
                        lessons[row + min(lag, rows)] = NONE
            if advance is not None:
                advance(stop - start)
        return _Played(answers, confidence, int((lessons[:rows] != NONE).sum()), cpu_s)
