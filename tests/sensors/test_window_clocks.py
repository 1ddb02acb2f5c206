"""The join and the timer, with late readings and wrong clocks."""

import pytest
from support.sensors import NOW, window_with

from redpso.sensors.records import Reading


def send(window, topic, time, now, **fields):
    """Times are in seconds after NOW."""
    time = None if time is None else NOW + time
    return window.push(Reading("s", None, time, fields, None, topic), NOW + now)


def joined(*arguments, **fields):
    [row] = send(*arguments, **fields)
    return row.fields


@pytest.mark.parametrize("errors", [(None, -1200), (None, 1200), (1200, None), (-7200, 300)])
@pytest.mark.parametrize("gaps", [(10, 10), (10, 900), (900, 10)])
def test_the_timer_beats_once_a_minute_whatever_the_topics_clocks_say(errors, gaps):
    window, rows = window_with(every_s=60, stale_after_s=1000), []
    for at in range(1, 3600):
        for topic, error_s, gap_s, phase in zip("ab", errors, gaps, (1, 6), strict=True):
            if at % gap_s == phase:
                time = None if error_s is None else at + error_s
                rows += send(window, topic, time, at, **{topic: 1.0})
        rows += window.tick(NOW + at + 0.5)
    assert len({row.id for row in rows}) == len(rows)
    assert 58 <= len(rows) <= 61
    assert all(row.fields == {"a": 1, "b": 1} for row in rows[20:])


def test_late_readings_neither_repeat_nor_hold_up_a_beat():
    window, rows = window_with(every_s=60), []
    for at in range(1, 1800):
        if at % 300 == 1:
            rows += send(window, "", at, at, x=1.0)
            rows += send(window, "", at - 7200, at + 0.1, x=0.0)
        rows += window.tick(NOW + at + 0.5)
    assert [(row.time - NOW, row.fields) for row in rows] == [
        (at, {"x": 1}) for at in range(60, 1800, 60)
    ]


def test_a_devices_backlog_gets_its_rows_though_the_timer_ran_on():
    window = window_with(every_s=60, stale_after_s=100)
    send(window, "", 1, 1, x=0.0)
    window.tick(NOW + 3600)
    rows = [row for at in range(61, 3600, 60) for row in send(window, "", at, 3601, x=at % 7 * 1.0)]
    assert [row.time - NOW for row in rows] == list(range(120, 3600, 60))


@pytest.mark.parametrize("late_s", [10, 7200])
@pytest.mark.parametrize(("newest", "late"), [(5.0, 0.0), (5.0, None), (None, 0.0)])
def test_a_late_reading_has_its_own_values_and_the_newest_stay_held(late_s, newest, late):
    window = window_with(join=True)
    send(window, "a", 0, 0, amps=newest)
    assert joined(window, "a", -late_s, 1, amps=late).get("amps") == late
    assert joined(window, "b", 2, 2, rms=1.0).get("amps") == newest


@pytest.mark.parametrize("has_time", [True, False])
def test_an_old_row_takes_no_value_from_today(has_time):
    window = window_with(join=True)
    for at in range(-9000, 1, 100):
        send(window, "a", at if has_time else None, at, amps=5.0)
    assert joined(window, "b", -7200, 1, rms=1.0) == {"rms": 1}
    assert joined(window, "b", -200, 2, rms=1.0) == {"rms": 1, "amps": 5}


def test_a_backlog_joins_its_values_without_a_time_in_order():
    window = window_with(join=True, stale_after_s=600)
    for at in range(0, 7200, 60):
        now = at if at < 600 else 7200 + at / 1e4
        send(window, "a", None, now, amps=at % 7 * 1.0)
        assert joined(window, "b", at, now, rms=1.0) == {"rms": 1, "amps": at % 7}


@pytest.mark.parametrize("step_s", [-7200, -90, -30, 7200])
def test_a_clock_that_steps_for_good_is_soon_joined_again(step_s):
    window = window_with(join=True, stale_after_s=600)
    for at in range(0, 900, 10):
        amps, rms = at % 7 * 1.0, at % 9 * 1.0
        own = joined(window, "a", at + step_s * (at >= 300), at, amps=amps)
        other = joined(window, "b", at + 1, at + 1, rms=rms)
        assert own["amps"] == amps
        if at >= 360:
            assert "rms" in own
            assert other == {"amps": amps, "rms": rms}


def test_values_stay_held_and_are_replaced_when_our_clock_steps_back():
    window = window_with(join=True)
    send(window, "door", None, 0, door=1.0)
    send(window, "a", 0, 0, amps=5.0)
    send(window, "a", -7200, -7200, amps=2.0)
    assert joined(window, "b", None, -7199, rms=1.0) == {"door": 1, "amps": 2, "rms": 1}


def test_a_wrong_clock_on_one_topic_does_not_restart_the_features():
    window = window_with(join=True, features=[{"fields": ["x"], "stats": ["min"], "span_s": 600}])
    for at in range(0, 1200, 10):
        send(window, "a", at, at, x=float(at))
        row = joined(window, "b", at - 1200, at, y=1.0)
    assert row["x.min_600s"] == 600
