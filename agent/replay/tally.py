"""The agent's answers, held against a file's labels."""

import numpy as np

UNSCORED, WRONG, RIGHT = -1, 0, 1


class Tally:
    """Scores as `redpso eval` does: from row `delay` on.

    An agent that knows one class publishes no label, but its answer is that class.
    """

    def __init__(self, classes: list[str | None], delay: int) -> None:
        self._classes, self._delay = classes, delay
        self._marks = np.full(len(classes), UNSCORED, np.int8)
        self._first = next((name for name in classes if name is not None), None)
        self.answered = 0

    def add(self, row: int, label: str | None) -> None:
        self.answered += 1
        if row >= self._delay and self._classes[row] is not None:
            self._marks[row] = RIGHT if (label or self._first) == self._classes[row] else WRONG

    def accuracy(self, start: int = 0, stop: int | None = None) -> float | None:
        marks = self._marks[max(start, 0) : stop]
        scored = marks[marks != UNSCORED]
        return float(scored.mean()) if len(scored) else None
