"""Readings without a time: what is measured per second is right, or missing."""

from itertools import accumulate

import pytest
from support.sensors import NOW, window_with

from redpso.sensors.records import Reading


def arrive(window, name, values, arrivals):
    return [
        window.push(Reading("s", None, None, {name: float(value)}), NOW + at)[0].fields
        for value, at in zip(values, arrivals, strict=True)
    ]


def rates(values, arrivals):
    return [row.get("kwh.rate") for row in arrive(window_with(), "kwh", values, arrivals)]


def test_a_counter_with_irregular_gaps_has_its_true_rate_or_none():
    arrivals = list(accumulate([0, 60, 60, 1, 60, 600, 600, 2, 600, 60, 66]))
    assert rates(arrivals, arrivals) == [None, None, 1, None, None, None, 1, None, None, None, 1]


def test_a_counter_has_no_rate_in_a_backlog():
    arrivals = [0, 60, 120, 180, 400, 400.001, 400.002, 420, 480, 540]
    assert rates(range(0, 600, 60), arrivals) == [None, None, 1, 1, *[None] * 5, 1]


def test_a_stop_in_a_replay_at_full_speed_changes_no_row():
    def rows(stop_s):
        arrivals = [at / 1000 + stop_s * (at > 20) for at in range(40)]
        return arrive(window_with(), "kwh", [at // 2 for at in range(40)], arrivals)

    assert rows(5) == rows(0)


def slopes(times, arrivals, stat="slope", limits=None):
    """Of a value that rises by 1 a second."""
    window = window_with(limits, keep=["x"], features=[{"stats": [stat], "span_s": 600}])
    return [row[f"x.{stat}_600s"] for row in arrive(window, "x", times, arrivals)]


@pytest.mark.parametrize("stat", ["slope", "rate"])
@pytest.mark.parametrize(
    ("start", "count", "apart_s"),
    [(20, 30, 1e-4), (20, 30, 0), (20, 5, 1e-4), (20, 12, 1e-4), (20, 500, 0.1), (0, 30, 1e-4)],
)
def test_a_backlog_gives_no_absurd_slope(stat, start, count, apart_s):
    end = start + count
    times = [60 * at for at in range(end + 20)]
    arrivals = list(times)
    arrivals[start:end] = [times[end] - 1 - apart_s * (count - at) for at in range(count)]
    found = slopes(times, arrivals, stat)
    assert all(each is None or 0.3 < each < 2.5 for each in found)
    assert found[1:start] + found[-9:] == pytest.approx([1] * (max(start - 1, 0) + 9))


@pytest.mark.parametrize("bunch", [1, 10])
def test_a_fast_sensor_has_its_slope_also_after_a_pause(bunch):
    times = [at / 100 + 3600 * (at >= 500) for at in range(1000)]
    found = slopes(times, [times[at - at % bunch] for at in range(1000)])
    assert found[250:500] + found[600:] == pytest.approx([1] * 650, rel=0.02)


def test_a_sensor_that_speeds_up_for_good_gets_its_slope_back():
    times = [*range(0, 1200, 60), *range(3600, 4000)]
    assert slopes(times, times, limits={"window_rows": 50})[-1] == pytest.approx(1)
