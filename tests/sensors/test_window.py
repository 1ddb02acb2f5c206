import copy
import math
import random

import msgspec
import numpy as np
import pytest
from scipy import stats
from support.sensors import NOW, Site, window_with

from redpso.sensors.records import Reading, Row
from redpso.sensors.window.series import Series

DAY = 86_400
STATS = ["mean", "std", "min", "max", "slope", "rate", "rms", "peak", "crest", "kurtosis"]


def feed(window, rows, source="a", step_s=1, start=NOW):
    """Push each dict of `rows` with a time of its own, and return the rows' fields."""
    return [
        row.fields
        for at, fields in enumerate(rows)
        for row in window.push(Reading(source, None, start + at * step_s, fields), NOW)
    ]


def test_without_settings_fields_pass_unchanged():
    window = window_with()
    rows = [{"a": 1.0, "b": "x", "c": None}, {"a": 2.0}, {}, {"a": 0.0, "d": 4.0}]
    assert feed(window, copy.deepcopy(rows)) == rows
    assert window.push(Reading("s", "7", None, {}, "ok"), NOW) == [Row("s", "7", NOW, {}, "ok")]


def test_a_named_counter_is_a_rate_from_the_start_and_through_a_reset():
    rows = feed(window_with(), [{"energy_kwh": x} for x in (100.0, 104.0, 0.0, 2.0)], step_s=2)
    assert [row.pop("energy_kwh.rate") for row in rows] == [None, 2, None, 1]
    assert rows == [{"energy_kwh.rise": rise} for rise in (None, 4, None, 2)]


def test_an_unnamed_counter_is_found_by_how_it_moves():
    window = window_with()
    rows = feed(window, [{"n": 3.0 * at} for at in range(1000)])
    assert rows[200:] == [{"n.rise": 3, "n.rate": 3}] * 800
    assert "counter" in window.describe()["set_aside"]["n"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("oil_temp", lambda at: 20 + at / 50),
        ("Tool wear [min]", lambda at: 2 * at),
        ("date", lambda at: at / 2000),
        ("x", lambda at: 2 * (at % 120)),
        ("y", lambda at: at / 20 + math.sin(at)),
        ("price_per_kwh", lambda at: 5 + at),
    ],
)
def test_measurements_that_rise_for_long_are_no_counters(name, value):
    rows = [{name: float(value(at))} for at in range(2000)]
    assert feed(window_with(), copy.deepcopy(rows)) == rows


@pytest.mark.parametrize("name", ["total_load", "x"])
def test_a_supposed_counter_that_falls_is_a_measurement_from_then_on(name):
    rows = [{name: 1000 + 100 * math.sin(at / 400)} for at in range(5000)]
    assert feed(window_with(), copy.deepcopy(rows))[640:] == rows[640:]


def test_the_config_overrules_the_guess_also_later():
    first = window_with()
    feed(first, [{"n": float(at), "m": float(at % 3)} for at in range(300)])
    second = window_with(keep=["n"], counters=["m"])
    second.restore(first.snapshot())
    rows = feed(second, [{"n": 1.0, "m": 1.0}, {"n": 2.0, "m": 5.0}])
    assert rows[1] == {"n": 2, "m.rise": 4, "m.rate": 4}


def test_ever_new_text_is_set_aside_and_the_state_levels_off():
    window, sizes = window_with(), []
    for turn in range(3):
        rows = [
            {"token": f"{turn}-{at}", "lot": f"L{turn}-{at // 10}", "mode": f"m{at % 70}"}
            for at in range(3000)
        ]
        assert feed(window, rows)[-1] == {"mode": "m59"}
        sizes.append(len(msgspec.msgpack.encode(window.snapshot())))
    assert sizes[0] == sizes[2]
    assert list(window.describe()["set_aside"]) == ["token", "lot"]


def test_field_names_are_capped():
    window = window_with({"fields": 5})
    assert feed(window, [{"a": 1.0, f"k{at}": 1.0} for at in range(20)])[-1] == {"a": 1}
    assert window.describe()["fields_dropped"] == 16


def test_machines_never_mix_and_new_names_evict_no_established_one():
    window = window_with({"sources": 50}, join=True, features=[{"stats": ["mean"], "rows": 5}])
    for turn in range(12):
        for pump in range(20):
            [fields] = feed(window, [{"ab"[turn % 2]: float(pump)}], f"p{pump}")
            assert set(fields.values()) == {pump}
    for name in range(10_000):
        feed(window, [{"a": -1.0}], f"new{name}")
    assert (window.describe()["sources"], window.describe()["dropped"]) == (50, 9970)

    later = NOW + 30 * DAY  # Those that only passed by make room; the pumps stay.
    assert any(window.push(Reading("late", None, None, {"a": 1.0}), later) for _ in range(101))
    assert window.describe()["sources"] == 21


def values(rows):
    return [row.fields for row in rows]


def test_topics_join_until_values_go_stale():
    window = {"join": True, "stale_after_s": 100, "stale_fields_s": {"r/door": 1000}}
    site = Site({"topic": "r/+"}, window=window)
    assert site.rows("r/door", "ON", retain=True) == []
    site.rows("r/co2", "800")
    assert values(site.rows("r/lux", "5", now=NOW + 100)) == [
        {"r/door": 1, "r/co2": 800, "r/lux": 5}
    ]
    assert values(site.rows("r/lux", "6", now=NOW + 101)) == [{"r/door": 1, "r/lux": 6}]
    assert values(site.rows("r/lux", "unavailable", now=NOW + 102)) == [{"r/door": 1}]
    site.rows("r/door", "ON", retain=True, now=NOW + 999)
    assert values(site.rows("r/lux", "7", now=NOW + 1001)) == [{"r/lux": 7}]


def test_topics_that_are_left_unjoined_get_a_warning():
    site = Site({"topic": "r/+"})
    site.rows("r/co2", "800")
    assert site.window.describe()["warnings"] == []
    site.rows("r/lux", "5")
    assert "window.join" in site.window.describe()["warnings"][0]


def test_one_name_on_two_topics_stays_two_fields_until_a_device_leaves():
    site = Site({"topic": "z/#", "format": "zigbee2mqtt"}, window={"join": True})
    site.rows("z/in", {"temperature": 20, "humidity": 40})
    assert values(site.rows("z/inlet", {"temperature": 5})) == [
        {"humidity": 40, "z/in.temperature": 20, "z/inlet.temperature": 5}
    ]
    assert site.rows("z/in/availability", "offline") == []
    assert values(site.rows("z/inlet", {"co2": 1})) == [{"z/inlet.temperature": 5, "co2": 1}]


def test_history_is_not_joined_to_todays_readings():
    window = window_with(every_s=60)
    feed(window, [{"old": 1.0}], start=NOW - 300 * DAY)
    assert window.tick(NOW + 120) == []
    window.push(Reading("a", None, None, {"new": 1.0}), NOW + 121)
    assert values(window.tick(NOW + 181)) == [{"new": 1}]


def test_a_trigger_and_a_gate():
    window = window_with(
        trigger=["rms"], gate="amps > 1", features=[{"fields": ["rms"], "lags": [1]}]
    )
    sent = [{"rms": 1.0}, {"amps": 2.0}, {"rms": 2.0}, {"amps": 0.0}, {"rms": 9.0}, {"amps": 3.0}]
    assert feed(window, [*sent, {"rms": 3.0}]) == [
        {"rms": 2, "amps": 2, "rms.lag1": None},
        {"rms": 3, "amps": 3, "rms.lag1": 2},
    ]
    assert window.describe()["gated"] == 2


@pytest.mark.parametrize("mode", [{}, {"join": True}, {"trigger": ["rpm"]}, {"every_s": 1}])
def test_a_gate_goes_on_seeing_a_counter_that_the_model_does_not(mode):
    window = window_with(gate="rpm > 100", **mode)
    rows = feed(window, [{"rpm": float(min(1500, 5 * at))} for at in range(400)], start=NOW - 400)
    assert len(rows) >= 378
    assert all(set(row) == {"rpm.rise", "rpm.rate"} for row in rows[185:])
    assert window.describe()["warnings"] == []


def test_a_gate_goes_on_seeing_an_identifier_that_the_model_does_not():
    rows = feed(window_with(gate="lot != none"), [{"lot": f"L{at}", "x": 1.0} for at in range(150)])
    assert rows[100:] == [{"x": 1}] * 50


@pytest.mark.parametrize("keep", [[], ["x"]])
def test_a_gate_sees_the_rise_of_a_measurement_too(keep):
    window = window_with(gate="x.rise > 0", keep=keep)
    rows = feed(window, [{"x": float(at % 2)} for at in range(100)])
    assert rows[-40:] == [{"x": 1}] * 40
    assert window.describe()["warnings"] == []


def test_a_join_holds_no_outdated_form_of_a_field():
    sent = [{"n": float(at), "total": float(at % 2 + 9), "lot": f"L{at}"} for at in range(300)]
    assert set(feed(window_with(join=True), sent)[-1]) == {"n.rise", "n.rate", "total"}


def test_what_was_held_for_a_gate_goes_with_the_gate():
    first, second = window_with(join=True, gate="kwh > 0 or x.rise > 0"), window_with(join=True)
    feed(first, [{"kwh": 1.0, "x": 1.0}, {"kwh": 2.0, "x": 2.0}])
    second.restore(first.snapshot())
    assert feed(second, [{}], start=NOW + 2) == [{"x": 2, "kwh.rise": 1, "kwh.rate": 1}]


def test_a_window_adopts_the_verdicts_that_it_has_not_reached_itself():
    def sent(count, own):
        return [
            {"n": float(at), "lot": f"L{at}", "total": float(at % 2 + 9), "own": float(own(at))}
            for at in range(count)
        ]

    live, history = window_with(join=True), window_with()
    feed(live, [{"own": float(at)} for at in range(300)] + sent(1, abs))
    live.adopt_verdicts(history)
    feed(history, sent(300, lambda at: at % 2))
    live.adopt_verdicts(history)
    row = feed(live, sent(2, abs), start=NOW + 300)[-1]
    assert set(row) == {"n.rise", "n.rate", "total", "own.rise", "own.rate"}

    later_history = window_with({"fields": 2}, keep=["own"])
    later_history.adopt_verdicts(live)
    assert list(later_history.describe()["set_aside"]) == ["n", "lot"]


def test_a_gate_on_a_field_that_never_comes_is_reported():
    window = window_with(gate="curent > 1")
    feed(window, [{"current": 2.0}])
    assert "'curent'" in window.describe()["warnings"][0]


def test_the_timer_invents_no_rows_when_the_clock_steps():
    window = window_with(every_s=60, stale_after_s=30 * DAY)
    window.push(Reading("a", None, None, {"x": 1.0}), NOW + 1)

    def beats(start):
        return [row.time - start for at in range(2, 182) for row in window.tick(start + at)]

    assert beats(NOW) == [60, 120, 180]
    assert beats(NOW - 3600) == [60, 120, 180]
    assert beats(NOW + 14 * DAY) == [0, 60, 120, 180]


def test_a_backlog_drives_the_timer_by_its_own_times():
    rows = feed(window_with(every_s=60), [{"x": float(at % 7)} for at in range(8)], step_s=30)
    assert rows == [{"x": 0}, {"x": 2}, {"x": 4}, {"x": 6}]


def test_calendar_and_time_since_change():
    window = window_with(calendar=["hour", "weekday"], features=[{"stats": ["since_change"]}])
    rows = feed(window, [{"door": each} for each in ("shut", "open", "open", "open")], step_s=600)
    assert rows[-1] == {"door": "open", "door.since_change": 1200, "hour": 12.5, "weekday": 0}


def hard_values(seed):
    """Noise on a large offset, with flat stretches, steps and spikes."""
    rng = np.random.default_rng(seed)
    series = rng.normal(size=400) + 1e6
    series[50:90] = 0.1
    series[200:] -= 1e6
    series[rng.integers(400, size=3)] = 1e25
    return series.tolist(), np.cumsum(rng.integers(1, 5, size=400)).astype(float).tolist()


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("length", [{"rows": 16}, {"span_s": 40}])
def test_statistics_match_a_fresh_computation(seed, length):
    window = window_with(keep=["x"], features=[{"stats": STATS, "bands": 3, **length}])
    series, times = hard_values(seed)
    axis, size, suffix = (range(400), 16, "16rows") if "rows" in length else (times, 40, "40s")
    for at, (value, time) in enumerate(zip(series, times, strict=True)):
        [row] = window.push(Reading("a", None, NOW + time, {"x": value}), NOW)
        x, y = np.array(
            [(axis[i], series[i]) for i in range(at + 1) if axis[i] > axis[at] - size]
        ).T
        if len(y) < 3:
            continue
        rms, spread = np.sqrt(np.mean(y**2)), np.std(y - y[0])
        expected = {"mean": y.mean(), "std": spread, "min": y.min(), "max": y.max(), "rms": rms}
        expected |= {"peak": abs(y).max(), "crest": abs(y).max() / rms}
        if spread:
            expected["kurtosis"] = stats.kurtosis(y, fisher=False)
        else:
            assert row.fields[f"x.kurtosis_{suffix}"] is None
        expected["rate"] = (y[-1] - y[0]) / (x[-1] - x[0])
        got = {name: row.fields[f"x.{name}_{suffix}"] for name in expected}
        assert got == pytest.approx(expected, rel=1e-6, abs=1e-9)
        slope = np.polyfit(x - x[0], y - y[0], 1)[0]
        assert row.fields[f"x.slope_{suffix}"] == pytest.approx(slope, abs=1e-6 * spread + 1e-12)
        if spread < 1e10:
            energy = sum(row.fields[f"x.band{band}_{suffix}"] for band in (1, 2, 3))
            assert energy == pytest.approx(spread**2, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("shape", [random.Random(1).random, lambda: 0.1])
def test_work_per_value_does_not_grow_with_the_length(shape, monkeypatch):
    calls, add = [], Series._add
    monkeypatch.setattr(Series, "_add", lambda *arguments: calls.append(1) or add(*arguments))
    series = Series()
    for at in range(10_000):
        series.push(at, shape(), 2000, 10_000)
    assert len(calls) <= 3 * 10_000


def test_a_window_by_time_is_capped_and_restarts_when_the_clock_steps_back():
    window = window_with({"window_rows": 3}, features=[{"stats": ["min"], "span_s": 600}])
    assert feed(window, [{"x": float(at)} for at in range(5)])[-1]["x.min_600s"] == 2
    assert window.describe()["window_overflows"] == 2
    assert feed(window, [{"x": 9.0}], start=NOW - 3600)[0]["x.min_600s"] == 9


RICH = {
    "calendar": ["hour"],
    "features": [
        {"stats": [*STATS, "since_change"], "span_s": 90, "lags": [1, 4]},
        {"fields": ["a"], "stats": ["mean"], "rows": 8, "bands": 2},
    ],
}


def mixed_readings(seed, count):
    rng = random.Random(seed)
    for at in range(count):
        fields = {
            "a": rng.gauss(0, 1),
            "total": float(at),
            "n": float(at),
            "mode": rng.choice("xy"),
        }
        fields = {name: value for name, value in fields.items() if rng.random() < 0.8}
        time = rng.choice([None, NOW + at * 7 + rng.uniform(-9, 9)])
        yield Reading(rng.choice("pq"), None, time, fields, None, rng.choice("st")), NOW + at * 7


@pytest.mark.parametrize(
    "mode",
    [{}, {"join": True}, {"every_s": 30}, {"join": True, "gate": "a.rise > 0 or s.total > 9"}],
)
def test_restoring_a_snapshot_changes_no_row(mode):
    steady, restarted = window_with(**RICH, **mode), window_with(**RICH, **mode)
    for at, (reading, now) in enumerate(mixed_readings(1, 700)):
        if at % 37 == 0:
            saved = msgspec.msgpack.encode(restarted.snapshot())
            restarted = window_with(**RICH, **mode)
            restarted.restore(msgspec.msgpack.decode(saved))
        before = dict(reading.fields)
        rows = [each.tick(now) + each.push(reading, now) for each in (steady, restarted)]
        assert [list(r.fields.items()) for r in rows[0]] == [
            list(r.fields.items()) for r in rows[1]
        ]
        assert reading.fields == before
    assert steady.snapshot() == restarted.snapshot()


def test_changed_settings_keep_the_windows_that_still_fit():
    first = window_with(features=[{"stats": ["mean"], "rows": 4}, {"stats": ["mean"], "rows": 2}])
    feed(first, [{"x": 1.0}, {"x": 5.0}])
    second = window_with(features=[{"stats": ["max"], "rows": 4}, {"stats": ["max"], "rows": 3}])
    second.restore(first.snapshot())
    assert feed(second, [{"x": 2.0}]) == [{"x": 2, "x.max_4rows": 5, "x.max_3rows": 2}]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("mode", [{"join": True}, {"every_s": 30}])
def test_a_damaged_snapshot_is_refused_or_harmless(mode):
    window, rng, refused = window_with(**RICH, **mode), random.Random(2), 0
    for reading, now in mixed_readings(2, 30):
        window.push(reading, now)
    junk = [None, -1, 0, 2**62, 1e200, -1e11, 1e11, math.nan, "x", b"", b"\xff" * 8, [], {}]
    for _ in range(400):
        snapshot = copy.deepcopy(window.snapshot())
        node, key = rng.choice(list(places(snapshot)))
        node[key] = rng.choice(junk)
        other = window_with(**RICH, **mode)
        try:
            other.restore(snapshot)
        except ValueError:
            refused += 1
            continue
        for reading, now in mixed_readings(3, 6):
            for row in other.tick(now) + other.push(reading, now):
                assert all(math.isfinite(v) for v in row.fields.values() if isinstance(v, float))
    assert refused > 100
