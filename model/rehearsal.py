"""Teaching a long range of one class without making the model forget the others.

Its rows are mixed with echoes, which are remembered rows of other classes, so that each class keeps
about the share of the lessons that it had. Where one echo for each row is too few, later rows of
the range give way to echoes.
"""

from bisect import bisect_right
from itertools import accumulate

from redpso.model.arrays import Plain, whole
from redpso.model.memory import Memory
from redpso.model.variants import CLASSES_MAX

WHOLE_ROWS = 100  # A range's first rows are all taught.
# Multiples of these, modulo 1, are evenly spread and independent of each other.
_STRIDES = (0.8191725134, 0.6710436067, 0.5497004779)


class Rehearsal:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._label = self._rows = 0  # Of the latest range.

    def mix(self, label: int, turn: int) -> list[int | None]:
        """Return what to teach for a row of a range: remembered rows, and None for itself."""
        self._label, self._rows = label, self._rows + 1 if label == self._label else 1
        memory = self._memory
        others = [other for other in memory.by_class if other != label]
        if not others:
            return [None]
        frequencies = memory.frequencies.tolist()
        least = (sum(frequencies) + 1) / (2 * len(others) + 2)  # Half of an even share.
        own = max(frequencies[label], least)
        limits = list(accumulate(max(frequencies[other], least) for other in others))

        def echo(number: int) -> int:
            place = bisect_right(limits, number * _STRIDES[1] % 1 * limits[-1])
            rows = memory.by_class[others[min(place, len(others) - 1)]]
            return int(rows[int(number * _STRIDES[2] % 1 * len(rows))])

        chance = turn * _STRIDES[0] % 1
        if own > limits[-1]:
            return [None, echo(turn)] if chance < limits[-1] / own else [None]
        taught = self._rows <= WHOLE_ROWS or chance < 2 * own / (own + limits[-1])
        return [None if taught else echo(2 * turn + 1), echo(2 * turn)]

    def snapshot(self) -> Plain:
        return {"label": self._label, "rows": self._rows}

    def restore(self, saved: Plain) -> None:
        self._label = whole(saved["label"], 0, CLASSES_MAX, "the class of a range")
        self._rows = whole(saved["rows"], 0, 2**62, "the length of a range")
