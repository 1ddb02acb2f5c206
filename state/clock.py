"""The clock by which rows age. Unlike a gateway's wall clock, it never steps."""

import time

_DOWNTIME_MAX_S = 86_400  # A longer stop may be a wrong date.


class SteadyClock:
    def __init__(self) -> None:
        self._offset = -time.monotonic()

    def __call__(self) -> float:
        return self._offset + time.monotonic()

    def resume(self, reading: float, wall_time: float) -> None:
        """Go on from a `reading` that was taken at `wall_time`."""
        downtime = min(max(time.time() - wall_time, 0), _DOWNTIME_MAX_S)
        self._offset = reading + downtime - time.monotonic()
