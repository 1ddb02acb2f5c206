"""Puts the times of devices on our clock, which tells a late reading from a wrong clock.

A wrong clock stays the same distance from ours. A late reading is alone, and a backlog catches up.
"""

from redpso.sensors.records import Reading
from redpso.sensors.window.state import Clock, Source

JITTER_S = 60.0  # Times this close to ours need no correction.
FAR_S = 600.0  # Times this far apart are not of one moment.
_STEADY_S = 20.0
_PROOF_S = 60.0  # A distance that has been steady for this long is the clock's.
_MOST_CLOCKS = 100  # Per source. Further ones are taken to be right.


def moment_of(reading: Reading, source: Source, now: float) -> float:
    """Return when the reading was taken, by our clock."""
    if reading.time is None:
        return now
    offset_s = reading.time - now
    clock = source.clocks.get(reading.channel)
    if clock is None:
        if abs(offset_s) <= JITTER_S or len(source.clocks) >= _MOST_CLOCKS:
            return reading.time
        clock = source.clocks[reading.channel] = Clock()
    if not reading.retained:  # When that arrives says nothing about the device.
        if abs(offset_s - clock.seen_offset_s) > _STEADY_S:
            clock.seen_offset_s, clock.seen_since = offset_s, now
        elif now - clock.seen_since >= _PROOF_S and abs(offset_s - clock.error_s) > JITTER_S:
            clock.error_s = offset_s if abs(offset_s) > JITTER_S else 0.0
    return reading.time - clock.error_s
