"""When arrival times may stand in for the times of readings that have none.

A backlog arrives in a rush, and whatever is divided by the length of a rush is absurd.
"""

from redpso.sensors.window.series import Series
from redpso.sensors.window.state import Pace

_PACED_GAP_S = 0.5  # Closer arrivals may be a replay, whose rows must not depend on its speed.
_STEADY = 1.25  # The most that two gaps of a steady sensor differ by.
_RUSH = 4.0  # A rush is this many times faster than usual.
_FIRST_RUSH_S = 2.0  # With no usual pace to compare with, a rush is what has lasted less than this.
_BUNCHED = 0.25  # Evenly spread times have their mean at 0.5 of their extent.


def is_steady(gap_s: float, last_gap_s: float) -> bool:
    """A lone gap proves nothing: the reading at either end of it may have been held up."""
    shorter, longer = sorted((gap_s, last_gap_s))
    return shorter >= _PACED_GAP_S and longer <= _STEADY * shorter


def is_believable(series: Series, pace: Pace, span_s: float) -> bool:
    """Tell whether the times in `series`, which has just got a value, are free of a backlog."""
    now, extent_s = series.last_position, series.extent()
    if len(series) == 1:
        pace.rush_began = None
    if not extent_s or series.centre() < _BUNCHED * extent_s:  # A rush, and the calm after it.
        return False
    gap_s = extent_s / (len(series) - 1)
    if pace.usual_gap_s is None:
        if extent_s < min(_FIRST_RUSH_S, span_s / 4):
            return False
    elif gap_s * _RUSH < pace.usual_gap_s:
        pace.rush_began = pace.rush_began or now
        if now - pace.rush_began < span_s / 2:  # One that goes on is the new pace.
            return False
    pace.usual_gap_s, pace.rush_began = gap_s, None
    return True
