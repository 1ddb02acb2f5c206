"""Statistics of the recent values of one field, at a cost that does not grow with their number."""

import math
import struct
from array import array
from collections import deque
from collections.abc import Callable
from itertools import pairwise

from redpso.sensors.values import LARGEST
from redpso.sensors.window.state import Pace, SavedSeries


class Series:
    """Values at rising positions (times or row numbers), and running sums over them.

    The sums are of differences from an origin, which keeps them precise. They are made afresh once
    as many values have left as remain, and sooner if rounding could show: when a spike leaves, or
    the values have moved far from the origin.
    """

    __slots__ = ("_first", "_highs", "_lows", "_origin", "_positions", "_sums", "_values", "pace")

    def __init__(self) -> None:
        self.pace: Pace | None = None
        self._positions = array("d")
        self._values = array("d")
        self._first = 0  # Those before it have left.
        self._origin = (0.0, 0.0)
        self._sums = [0.0] * 7  # Of y, y^2, y^3, y^4, x, x^2 and xy.
        self._lows: deque[float] | None = None  # Candidates for the extremes, once asked for.
        self._highs: deque[float] | None = None

    def __len__(self) -> int:
        return len(self._values) - self._first

    @property
    def last_position(self) -> float:
        return self._positions[-1] if self._positions else 0.0

    def extent(self) -> float:
        return self._positions[-1] - self._positions[self._first]

    def centre(self) -> float:
        """Return how far the mean position lies beyond the first."""
        return self._origin[0] - self._positions[self._first] + self._sums[4] / len(self)

    def values(self) -> array[float]:
        return self._values[self._first :]

    def push(self, position: float, value: float, length: float, most: int) -> bool:
        """Add a value and keep those within `length` of it. Tell if `most` made one leave early."""
        positions, values = self._positions, self._values
        positions.append(position)
        values.append(value)
        self._add(position, value, 1.0)
        if self._lows is not None:
            self._note_extreme(value)
        largest_left, overflowed = 0.0, False
        while self._first < len(values) - 1:
            if positions[self._first] > position - length:
                if len(values) - self._first <= most:
                    break
                overflowed = True
            old = values[self._first]
            largest_left = max(largest_left, self._add(positions[self._first], old, -1.0))
            for extremes in (self._lows, self._highs):
                if extremes and extremes[0] == old:
                    extremes.popleft()
            self._first += 1
        count = len(values) - self._first
        total, squares = self._sums[0], self._sums[1]
        offset = total * total / count
        if (
            count == 1
            or self._first >= count
            or largest_left > 1e3 * squares
            or offset > 10 * count * (squares - offset)
        ):
            self._renew()
        return overflowed

    def mean(self) -> float:
        return self._origin[1] + self._sums[0] / len(self)

    def std(self) -> float:
        return math.sqrt(self._variance())

    def rms(self) -> float:
        return math.sqrt(self._variance() + self.mean() ** 2)

    def min(self) -> float:
        return self._extremes()[0][0]

    def max(self) -> float:
        return self._extremes()[1][0]

    def peak(self) -> float:
        return max(-self.min(), self.max())

    def crest(self) -> float | None:
        rms = self.rms()
        return self.peak() / rms if rms else None

    def kurtosis(self) -> float | None:
        squared = self._variance() ** 2
        if not squared:
            return None
        m1, m2, m3, m4 = (total / len(self) for total in self._sums[:4])
        return (m4 - 4 * m1 * m3 + 6 * m1 * m1 * m2 - 3 * m1**4) / squared

    def slope(self) -> float | None:
        """Return the slope of the least-squares line."""
        y, _, _, _, x, xx, xy = self._sums
        spread = len(self) * xx - x * x
        if spread <= 0 or not self.extent():
            return None
        return (len(self) * xy - x * y) / spread

    def rate(self) -> float | None:
        """Return the slope from the first value to the last."""
        run = self.extent()
        return (self._values[-1] - self._values[self._first]) / run if run else None

    def save(self) -> SavedSeries:
        layout = f"<{len(self)}d"
        positions = struct.pack(layout, *self._positions[self._first :])
        values = struct.pack(layout, *self.values())
        return SavedSeries(
            positions, values, self._origin, list(self._sums), self._first, self.pace
        )

    @classmethod
    def load(cls, saved: SavedSeries) -> Series:
        count, rest = divmod(len(saved.values), 8)
        if rest or len(saved.positions) != len(saved.values) or saved.left >= count:
            raise ValueError("a saved window has the wrong size")
        positions = struct.unpack(f"<{count}d", saved.positions)
        values = struct.unpack(f"<{count}d", saved.values)
        in_order = all(a <= b for a, b in pairwise((-1e12, *positions, 1e12)))
        if not in_order or not all(abs(value) <= LARGEST for value in values):
            raise ValueError("a saved window holds impossible numbers")
        series = cls()
        series._positions = array("d", [0.0] * saved.left + list(positions))
        series._values = array("d", [0.0] * saved.left + list(values))
        series._first, series._origin, series._sums = saved.left, saved.origin, list(saved.sums)
        series.pace = saved.pace
        return series

    def _add(self, position: float, value: float, sign: float) -> float:
        x, y = position - self._origin[0], value - self._origin[1]
        square = y * y
        sums = self._sums
        sums[0] += sign * y
        sums[1] += sign * square
        sums[2] += sign * square * y
        sums[3] += sign * square * square
        sums[4] += sign * x
        sums[5] += sign * x * x
        sums[6] += sign * x * y
        return square

    def _renew(self) -> None:
        del self._positions[: self._first], self._values[: self._first]
        self._first = 0
        self._origin = (self._positions[-1], self._values[-1])
        self._sums = [0.0] * 7
        for position, value in zip(self._positions, self._values, strict=True):
            self._add(position, value, 1.0)

    def _variance(self) -> float:
        mean = self._sums[0] / len(self)
        return max(self._sums[1] / len(self) - mean * mean, 0.0)

    def _extremes(self) -> tuple[deque[float], deque[float]]:
        if self._lows is None or self._highs is None:
            self._lows, self._highs = deque(), deque()
            for value in self.values():
                self._note_extreme(value)
        return self._lows, self._highs

    def _note_extreme(self, value: float) -> None:
        lows, highs = self._extremes()
        while lows and lows[-1] > value:
            lows.pop()
        lows.append(value)
        while highs and highs[-1] < value:
            highs.pop()
        highs.append(value)


Statistic = Callable[[Series], float | None]
