import numpy as np
import pytest
from support.monitoring import CLASSES, START, monitor_with, observe, predictions_of, rows_of

HOUR = 3_600
DAY = 24 * HOUR


def changes(notices):
    return [(n.body["state"], n.body["cause"]) for n in notices if n.kind == "alarm"]


def watching_faults(**alarms):
    return monitor_with(alarms={"classes": ["fault"], **alarms})


def predict(monitor, faults, **timing):
    return observe(monitor, rows_of([{}] * len(faults), **timing), list(faults))


def wait(monitor, start, end, step_s=10):
    """Tick as the agent does; return the changes with their times."""
    return [
        (second, change)
        for second in range(start, end, step_s)
        if monitor.due(START + second)
        for change in changes(monitor.tick(START + second))
    ]


def test_a_chosen_class_raises_one_retained_alarm_and_clears_it():
    on, off = predict(watching_faults(), [0.1] * 5 + [0.9] * 100 + [0.1] * 100)
    assert (on.kind, on.source, on.retain) == ("alarm", "pump", True)
    assert on.body == {
        "state": "on",
        "cause": "class",
        "class": "fault",
        "since": "2026-01-01T00:00:07Z",
    }
    assert off.body == {"state": "off", "cause": "class", "since": "2026-01-01T00:01:54Z"}


@pytest.mark.parametrize("before, expected", [(0.1, []), (0.9, [("on", "class")])])
def test_a_wobbling_probability_changes_nothing(before, expected):
    wobble = np.random.default_rng(0).uniform(0.45, 0.55, HOUR).tolist()
    assert changes(predict(watching_faults(), [before] * 10 + wobble)) == expected


def test_blips_shorter_than_the_delay_change_nothing():
    assert predict(watching_faults(), [0.9, 0.9, 0.1] * 20) == []
    assert predict(watching_faults(on_delay_s=30), ([0.9] * 25 + [0.1]) * 5) == []


def test_a_delay_runs_out_without_further_rows():
    monitor = watching_faults(on_delay_rows=1, on_delay_s=300, off_delay_rows=1, off_delay_s=100)
    assert predict(monitor, [0.9]) == []
    assert wait(monitor, 0, 1_000) == [(300, ("on", "class"))]
    assert predict(monitor, [0.1], at=1_000) == []
    assert wait(monitor, 1_000, 2_000) == [(1_100, ("off", "class"))]


def test_history_raises_no_alarm_and_clears_none():
    monitor = watching_faults(silent_after_s=60)
    assert predict(monitor, [0.9] * 50, age_s=2 * HOUR) == []
    assert wait(monitor, 50, 500) == []
    assert changes(predict(monitor, [0.9] * 5, at=500)) == [("on", "class")]
    assert predict(monitor, [0.1] * 50, at=505, age_s=2 * HOUR) == []


def test_a_slow_clock_is_warned_of_but_history_is_not():
    monitor, history = monitor_with(), rows_of([{}] * 1_000)
    for row in history:
        row.time -= DAY - 60 * row.seq
    observe(monitor, history)
    assert monitor.status()["warnings"] == []
    predict(monitor, [0] * 20, at=1_000, step_s=60, age_s=2 * HOUR)
    assert "check the clocks" in monitor.status()["warnings"][0]
    predict(monitor, [0], at=3_000)
    assert monitor.status()["warnings"] == []


def test_rows_without_an_answer_leave_a_class_alarm_alone():
    monitor, rows = watching_faults(), rows_of([{}] * 50)
    predictions = predictions_of(rows, [0.9] * 50)
    for prediction in predictions[5:]:
        prediction.label, prediction.probabilities = None, {}
    assert changes(monitor.observe(rows, predictions, CLASSES)) == [("on", "class")]


def test_a_fault_at_the_end_of_history_does_not_spill_into_live_rows():
    values = np.random.default_rng(0).normal(size=(1_300, 8))
    values[1_000:1_200] += 50
    monitor = monitor_with()
    history, live = rows_of(values[:1_200], age_s=DAY), rows_of(values[1_200:], at=1_200)
    assert observe(monitor, history + live) == []


@pytest.mark.parametrize("seed", range(5))
def test_a_shift_raises_the_novelty_alarm_within_60_rows_until_it_is_reset(seed):
    values = np.random.default_rng(seed).normal(size=(3_000, 8))
    values[1_000:, :2] += 6
    monitor, rows = monitor_with(), rows_of(values)
    assert observe(monitor, rows[:1_000]) == []
    (alarm,) = observe(monitor, rows[1_000:1_060])
    assert alarm.body["cause"] == "novelty"
    assert {"x0", "x1"} <= set(alarm.body["fields"])
    assert changes(observe(monitor, rows[1_060:2_000])) == []
    assert changes(monitor.reset_novelty("pump", START + 2_000)) == [("off", "novelty")]
    assert observe(monitor, rows[2_000:]) == []


def test_healthy_sensors_of_many_kinds_stay_quiet():
    random = np.random.default_rng(0)
    seconds = np.arange(100_000)
    kinds = [
        random.normal(size=len(seconds)),
        random.standard_t(2, len(seconds)),
        random.lognormal(size=len(seconds)),
        np.convolve(random.normal(size=len(seconds) + 199), np.ones(200), "valid"),
        np.round(20 + 2 * np.sin(2 * np.pi * seconds / DAY), 1),
        np.cumsum(random.random(len(seconds)) < 0.002) % 2,
    ]
    notices = observe(monitor_with(), rows_of(np.column_stack(kinds)))
    assert changes(notices) == []
    assert len(notices) <= 1


def test_an_alarm_survives_a_restart_without_firing_again():
    monitor, restarted = watching_faults(), watching_faults()
    (raised,) = predict(monitor, [0.9] * 5)
    restarted.restore(monitor.snapshot())
    restarted.started(START + DAY)
    assert predict(restarted, [0.9] * 5, at=DAY) == []
    assert restarted.retained() == [raised]


def test_an_alarm_whose_cause_is_no_longer_configured_clears():
    monitor, changed = watching_faults(), monitor_with()
    predict(monitor, [0.9] * 5)
    changed.restore(monitor.snapshot())
    assert changes(predict(changed, [0.9] * 20, at=5)) == [("off", "class")]


def test_home_assistant_is_told_that_a_new_source_is_well():
    monitor = monitor_with(homeassistant={"enabled": True})
    assert changes(predict(monitor, [0.1] * 5)) == [("off", None)]
    assert monitor.history()["events"] == []


def test_a_regular_source_that_stops_raises_an_alarm_each_time():
    monitor = monitor_with()
    predict(monitor, [0] * 31, step_s=60)
    assert wait(monitor, 1_800, 9_000) == [(2_100, ("on", "silence"))]
    assert not monitor.due(START + 9_000)
    assert changes(predict(monitor, [0] * 11, step_s=60, at=9_000)) == [("off", "silence")]
    assert wait(monitor, 9_600, 12_000) == [(9_900, ("on", "silence"))]


def test_a_source_that_reports_on_change_may_be_quiet_overnight():
    monitor = monitor_with()
    arrivals = np.random.default_rng(0).exponential(120, 200).cumsum().astype(int).tolist()
    for at in arrivals:
        predict(monitor, [0], at=at)
    ((when, change),) = wait(monitor, arrivals[-1], 3 * DAY, step_s=30)
    assert change == ("on", "silence")
    assert when - arrivals[-1] > DAY


def test_a_machine_that_is_off_every_night_is_learned():
    monitor = monitor_with()
    nightly = []
    for day in range(0, 4 * DAY, DAY):
        predict(monitor, [0] * 481, step_s=60, at=day)
        nightly.append(len(wait(monitor, day + 8 * HOUR, day + DAY, step_s=30)))
    assert nightly == [1, 1, 0, 0]


def test_readings_that_give_no_row_are_not_silence():
    monitor = monitor_with(alarms={"silent_after_s": 100})
    predict(monitor, [0])
    monitor.hear("pump", START + 90)
    assert wait(monitor, 90, 400) == [(190, ("on", "silence"))]
    monitor.hear("pump", START + 400)
    assert wait(monitor, 400, 450) == [(400, ("off", "silence"))]


def test_the_agents_downtime_is_not_silence():
    monitor = monitor_with(alarms={"silent_after_s": 100})
    predict(monitor, [0])
    monitor.started(START + 120)
    assert wait(monitor, 120, 400) == [(220, ("on", "silence"))]


@pytest.mark.parametrize("jump_s", [-HOUR, 14 * DAY])
def test_after_the_clock_jumps_silence_is_counted_afresh(jump_s):
    monitor = monitor_with(alarms={"silent_after_s": 100})
    predict(monitor, [0])
    assert wait(monitor, jump_s, jump_s + 400) == [(jump_s + 100, ("on", "silence"))]


def test_thresholds_without_hysteresis_are_refused():
    with pytest.raises(ValueError, match=r"off_probability is 0\.7"):
        watching_faults(off_probability=0.7)


@pytest.mark.parametrize("others", [{"temp": 20.0}, {"vib": None}])
def test_rows_without_the_faulty_field_neither_hold_back_nor_clear_its_alarm(others):
    values = np.random.default_rng(0).normal(size=900) + 20 * (np.arange(900) >= 700)
    fields = [row for value in values.tolist() for row in ({"vib": value}, others)]
    monitor = monitor_with()
    assert changes(observe(monitor, rows_of(fields + [others] * 100))) == [("on", "novelty")]
    assert changes(observe(monitor, rows_of([others] * 20, at=2 * DAY))) == [("off", "novelty")]


def test_a_class_alarm_names_the_class_that_has_taken_over():
    monitor = monitor_with(alarms={"classes": ["fault", "ok"]})
    notices = predict(monitor, [0.9] * 5 + [0.1, 0.9] * 20 + [0.1] * 50)
    assert [notice.body["class"] for notice in notices] == ["fault", "ok"]
    assert notices[0].body["since"] == notices[1].body["since"]


def test_a_class_alarm_that_is_no_longer_wanted_clears_after_an_unanswered_row():
    monitor, changed = watching_faults(), monitor_with()
    predict(monitor, [0.9] * 5)
    changed.restore(monitor.snapshot())
    [prediction] = predictions_of(rows := rows_of([{}], at=5))
    prediction.label = prediction.confidence = None
    changed.observe(rows, [prediction], CLASSES)
    assert changes(predict(changed, [0.9] * 20, at=6)) == [("off", "class")]
