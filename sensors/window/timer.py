"""Says when a source's timer row is due. Missed beats are not made up: clocks can jump."""

import math

from redpso.sensors.records import Reading
from redpso.sensors.window.clocks import FAR_S
from redpso.sensors.window.state import Source

_HISTORY_S = 3600.0  # After a reading this old, only further readings drive the timer.


class Timer:
    def __init__(self, every_s: float) -> None:
        self._every_s = every_s

    def tick(self, source: Source, now: float) -> float | None:
        """Return the time of the row that is due."""
        return self._beat(source, now - source.lag_s) if source.lag_s < _HISTORY_S else None

    def hear(
        self, reading: Reading, source: Source, moment: float, now: float, in_array: bool
    ) -> float | None:
        """Let a reading drive the timer too, so that a backlog gives its rows."""
        # Only a forecast, which is an array on a source's only topic, takes the timer ahead.
        if moment > now and not (in_array and _is_only_topic(reading.channel, source)):
            moment = now
        if moment < source.driven_to <= now + FAR_S:  # It is late, and the timer is past it.
            return None
        source.driven_to, source.lag_s = moment, now - moment
        return self._beat(source, moment)

    def _beat(self, source: Source, clock: float) -> float | None:
        time = float((math.ceil(round(clock, 3) / self._every_s) - 1) * self._every_s)
        last = source.last_beat
        if last is not None and last - max(self._every_s, FAR_S) <= time <= last:
            return None
        source.last_beat = time
        return None if last is None or time < last else time


def _is_only_topic(channel: str, source: Source) -> bool:
    return all(held.channel == channel for held in source.held.values())
