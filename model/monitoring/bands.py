"""The kernels behind novelty and input drift.

Each field gives two series: its value, and the size of its steps. A series has a band, in which
its smoothed level has stayed so far. Distances are measured from the middle of the band in half
widths, so the edge is at 1. The band follows what is near it, ever more slowly as the past grows.
What is far from it is an episode, which teaches nothing until it has lasted long, or has come and
gone several times.
"""

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from redpso.model.jit import exact_part, kernel_in_place, kernel_part

Record = Any  # One element of a structured array.


def _floats(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, "<f8") for name in names])


SERIES = _floats(
    "rows",
    "last",
    "before_last",
    "resolution",  # The smallest step so far.
    "noise",  # The usual step.
    "level",
    "low",
    "high",
    "episode_rows",  # 0 outside an episode.
    "episode_s",
    "episode_level",
    "calm_rows",
    "calm_s",
    "visits",  # Episodes that ended by themselves, all on one side of the band.
    "visited_level",  # The nearest of them.
)
# The means of a field's level over stretches of rows: the last two, and the range of the others.
TREND = _floats("time", "rows", "total", "stretches", "last", "before_last", "low", "high")

VALUE_MAX = 1e100
SCORE_SCALE = 100_000
NAMED_FIELDS = 3
NO_FIELD = -1
RESULT = np.dtype(
    [
        ("score", "<f8"),  # With five decimals.
        ("novel_count", "<i2"),
        ("moved_count", "<i2"),
        ("novel", "<i4", NAMED_FIELDS),  # The farthest fields, if the row is novel.
        ("moved", "<i8", NAMED_FIELDS),
        ("distances", "<f8", NAMED_FIELDS),
    ]
)
unpack_result = struct.Struct(f"<8x2h{NAMED_FIELDS}i").unpack_from

SMOOTHING = 0.1
SETTLING_ROWS = 10
NOISE_WIDTH = 0.6  # The least half width, in usual steps.
REACH = 4.0  # Values are clipped here, so that a lone outlier moves the level little.
STEADY_GROWTH, WANDERING_GROWTH = 10.0, 24.0
LEARNING_DISTANCE = 2.2
EPISODE_DISTANCE = 2.8
ALARM_DISTANCE = 3.3  # Scores 0.8.
SPIKE_DISTANCE_MAX = 3.1
NAMING_DISTANCE = 1.4
NAMING_SCORE = 0.5
STEPS_WEIGHT = 0.7  # Steps have heavier tails than values.
CALM_ROWS = 30
FLAG_ROWS = 5_000
STEP_MAX_S = 3_600.0  # An outage or a clock that jumps is not time observed.
MEMORY_S = 90 * 86_400.0
MEMORY_ROWS_MIN = 2_000
STRETCH_ROWS = 200
STRETCHES_MIN = 7
STRETCH_FADING = 0.001


@exact_part
def _rounded(score: float) -> float:
    """With fast division it would print as 0.30000000000000004."""
    return math.floor(SCORE_SCALE * score + 0.5) / SCORE_SCALE


@kernel_part
def _include(band: Record, level: float) -> None:
    band.low = min(band.low, level)
    band.high = max(band.high, level)


@kernel_part
def _half_width(series: Record) -> float:
    width: float = max(
        (series.high - series.low) / 2, NOISE_WIDTH * series.noise, series.resolution, 1 / VALUE_MAX
    )
    return width


@kernel_part
def _learn(series: Record, step: float, step_s: float) -> None:
    fading = min(step_s / MEMORY_S, 1 / MEMORY_ROWS_MIN)
    weight = max(1 / series.rows, fading)
    # A band that is much wider than the noise belongs to a series that wanders by nature.
    wandering = max(1.0, _half_width(series) / max(series.noise, 1 / VALUE_MAX))
    growth = min(1.0, min(WANDERING_GROWTH, STEADY_GROWTH * wandering) * weight)
    series.noise += weight * (step - series.noise)
    series.low += (growth if series.level < series.low else fading) * (series.level - series.low)
    series.high += (growth if series.level > series.high else fading) * (series.level - series.high)


@kernel_part
def _end_visit(series: Record, middle: float, accept_after_visits: int) -> None:
    away, visited = series.episode_level - middle, series.visited_level - middle
    if away * visited <= 0:
        series.visits = 0
    if series.visits == 0 or abs(away) < abs(visited):
        series.visited_level = series.episode_level
    series.visits += 1
    if series.visits >= accept_after_visits:
        _include(series, series.visited_level)
        series.visits = 0
    series.episode_rows = series.episode_s = 0


@kernel_part
def _follow(
    series: Record, value: float, step_s: float, rules: tuple[int, float, int]
) -> tuple[float, float]:
    """Take in `value`. Return the level's signed distance, and the value's own in reaches."""
    warm_up_rows, accept_after_s, accept_after_visits = rules
    series.rows += 1
    step = abs(value - series.last)
    median = max(min(value, series.last), min(max(value, series.last), series.before_last))
    series.last, series.before_last = value, series.last
    if series.rows <= 3:
        series.level = series.low = series.high = median
        # Until a constant moves, guess that its first step will be no news if it is this small.
        series.resolution = max(1.0, 0.03 * abs(median))
        return 0.0, 0.0
    if series.rows == FLAG_ROWS and series.noise == 0 and series.level in (0, 1):
        series.resolution = 0.2  # A flag that has never flipped is news when it does.
    if 0 < step < series.resolution:
        series.resolution = step
    middle, half_width = (series.low + series.high) / 2, _half_width(series)
    reach = REACH * max(half_width, series.noise)

    if series.rows <= warm_up_rows:
        series.level += max(SMOOTHING, 1 / (series.rows - 2)) * (median - series.level)
        series.noise += (min(step, REACH * reach) - series.noise) / (series.rows - 3)
        if series.rows <= SETTLING_ROWS:
            series.low = series.high = series.level
        _include(series, series.level)
        return (series.level - (series.low + series.high) / 2) / _half_width(series), 0.0

    series.level += SMOOTHING * (min(max(median, middle - reach), middle + reach) - series.level)
    distance = abs(series.level - middle) / half_width
    if distance < LEARNING_DISTANCE and series.episode_rows == 0:
        _learn(series, min(step, reach), step_s)
        series.episode_s = 0
        series.calm_s += step_s
        if series.calm_s > 2 * accept_after_s:
            series.visits = 0
    elif distance > 1:
        series.calm_rows = series.calm_s = 0
        series.episode_s += step_s
        far = distance >= (LEARNING_DISTANCE if series.episode_rows else EPISODE_DISTANCE)
        if far and abs(median - middle) > half_width:
            series.episode_rows += 1
            # Leans outwards, so that accepting an episode takes in most of it.
            pull = 5.0 if abs(median - middle) > abs(series.episode_level - middle) else 1.0
            rate = min(1.0, pull / series.episode_rows)
            series.episode_level = (1 - rate) * series.episode_level + rate * median
        if series.episode_s >= accept_after_s:
            _include(series, series.episode_level if series.episode_rows else series.level)
            series.episode_rows = series.episode_s = 0
    else:
        series.calm_rows += 1
        if series.calm_rows >= CALM_ROWS:
            _end_visit(series, middle, accept_after_visits)
    return (series.level - middle) / half_width, abs(value - middle) / reach


@kernel_part
def _has_moved(trend: Record, series: Record) -> bool:
    """Say whether this row ends a second stretch well outside the range of the earlier ones."""
    trend.rows += 1
    trend.total += series.level
    if trend.rows < STRETCH_ROWS:
        return False
    mean = trend.total / trend.rows
    trend.rows = trend.total = 0
    trend.stretches += 1
    width = trend.high - trend.low
    margin = max(width * (0.5 + 5 / trend.stretches), 0.25 * series.noise, series.resolution)
    moved: bool = trend.stretches > STRETCHES_MIN and (
        min(mean, trend.last) > trend.high + margin or max(mean, trend.last) < trend.low - margin
    )
    # The range lags, or the stretch in which a shift begins would widen it and hide the shift.
    if trend.stretches <= 3:
        trend.low = trend.high = trend.before_last
    trend.low += STRETCH_FADING * width
    trend.high -= STRETCH_FADING * width
    _include(trend, trend.before_last)
    if moved:
        _include(trend, mean)
    trend.last, trend.before_last = mean, trend.last
    return moved


@kernel_part
def _rank(result: Record, far: float, at: int) -> None:
    """Put the field `at` into its place among the farthest."""
    result.novel_count = min(result.novel_count + 1, NAMED_FIELDS)
    for place in range(NAMED_FIELDS):
        if far > result.distances[place]:
            far, result.distances[place] = result.distances[place], far
            at, result.novel[place] = result.novel[place], at


@kernel_in_place
def score_rows(
    series: NDArray[np.void],
    trends: NDArray[np.void],
    rules: tuple[int, float, int],
    packed: NDArray[np.float64],
    results: NDArray[np.void],
    rows: int,
) -> int:
    """Score and learn the rows of `packed`, into `results`. Return how many fields those name.

    A packed row is: n, n indices into `series` (SERIES[fields, 2]) and `trends` (TREND[fields]),
    its time, n values. NaN and NO_FIELD are passed over.
    """
    start = named = 0
    for row in range(rows):
        width = int(packed[start])
        time = packed[start + width + 1]
        result: Record = results[row]
        result.novel_count = result.moved_count = 0
        for place in range(NAMED_FIELDS):
            result.distances[place] = 0
        first = second = spike = 0.0
        for column in range(start + 1, start + 1 + width):
            at, value = int(packed[column]), packed[column + width + 1]
            if at == NO_FIELD or math.isnan(value):
                continue
            value = min(max(value, -VALUE_MAX), VALUE_MAX)
            values: Record = series[at, 0]
            steps: Record = series[at, 1]
            trend: Record = trends[at]
            step = abs(value - values.last) if values.rows else 0.0
            step_s = min(max(time - trend.time, 0.0), STEP_MAX_S)
            trend.time = time

            shift, reaches = _follow(values, value, step_s, rules)
            steps.resolution = values.resolution
            roughness, _ = _follow(steps, step, step_s, rules)
            distance = max(abs(shift), STEPS_WEIGHT * roughness)
            first, second = max(first, distance), max(second, min(first, distance))
            alone = SPIKE_DISTANCE_MAX * (1 - 1 / reaches) if reaches > 1 else 0.0
            spike = max(spike, alone)
            if max(distance, alone) > NAMING_DISTANCE:
                _rank(result, max(distance, alone), at)
            if _has_moved(trend, values) and result.moved_count < NAMED_FIELDS:
                result.moved[result.moved_count] = at
                result.moved_count += 1
        # Only the two farthest fields count, so that many ordinary ones never add up to an alarm.
        odds = 4 * (max(math.hypot(first, second), spike) / ALARM_DISTANCE) ** 3
        result.score = _rounded(1 - 1 / (1 + odds))
        if result.score < NAMING_SCORE:
            result.novel_count = 0
        named += result.novel_count + result.moved_count
        start += 2 * width + 2
    return named
