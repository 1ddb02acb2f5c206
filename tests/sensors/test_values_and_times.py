from datetime import UTC, datetime, timedelta
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.sensors import BERLIN, NOW, Site, site_for, utc

from redpso.sensors.conditions import Condition
from redpso.sensors.times import format_time, parse_range, parse_time
from redpso.sensors.topics import TopicPattern, disjoint
from redpso.sensors.values import canonical, classify, parse_value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" -0.5e1 ", -5),
        ("ON", 1),
        ("False", 0),
        ("0042", "0042"),
        ("1_000", "1_000"),
        ("rinse", "rinse"),
        *((text, None) for text in ("", "NaN", "-inf", "1e300", "Unavailable")),
    ],
)
def test_text_becomes_a_number_a_category_or_missing(text, value):
    assert parse_value(text) == value


def test_spellings_of_one_id_agree_and_others_stay_apart():
    assert {canonical(raw) for raw in (7, 7.0, "7", "7.0")} == {"7"}
    assert len({canonical(raw) for raw in ("007", "7", "1.10", "1.1", 2**63 + 1, 2**63)}) == 6


def test_a_threshold_belongs_to_the_class_above():
    assert [classify(x, [0, 10], "abc") for x in (-1, 0, 9.9, 10)] == list("abbc")


@pytest.mark.parametrize(
    "raw",
    [
        *("2026-05-04T10:00:00Z", "2026-05-04t10:00:00.000000000z", "2026-05-04 10:00:00 UTC"),
        *("2026-05-04T12:00:00+02:00", "2026-05-04T12:00:00+0200", "2026-05-04 12:00"),
        *(NOW, int(NOW) * 10**3, int(NOW) * 10**6, int(NOW) * 10**9, f"{NOW:.0f}000"),
    ],
)
def test_every_spelling_of_a_time_agrees(raw):
    assert parse_time(raw, BERLIN) == NOW
    assert site_for("json").readings("t", {"ts": raw, "a": 1}) == [("default", NOW, {"a": 1})]


@pytest.mark.parametrize("raw", ["1970-01-01T00:00:19", 12345, NOW + 90_000, "04/05/26", [], 0])
def test_a_bad_clock_falls_back_to_arrival_and_is_counted(raw):
    site = site_for("json")
    decoded = site.decode("t", {"time": raw, "a": 1})
    assert (decoded.bad_clocks, decoded.readings[0].time) == (1, None)
    assert "timed by arrival" in site.decoder.warnings(NOW)[0]


@pytest.mark.parametrize("arrives", ["live", "a little late", "as a backlog"])
def test_a_range_covers_the_intended_rows_on_the_night_the_clocks_go_back(arrives):
    site = Site({"topic": "data"}, labels={"topic": "label"})
    true_times = [utc("2026-10-24T23:00") + 300 * step for step in range(48)]
    times = []
    for time in true_times:
        offset = timedelta(hours=2 if time < utc("2026-10-25T01:00") else 1)
        local = format_time(time + offset.total_seconds())[:19]
        now = {"live": time + 1, "a little late": time + 1200}.get(arrives, time + 30 * 86_400)
        times.append(site.readings("data", {"time": local, "a": 1}, now=now)[0][1])
    assert times == true_times
    label = {"from": "2026-10-25 01:30", "to": "2026-10-25 03:00", "label": "x"}
    [span] = site.decode("label", label, now=true_times[-1]).labels
    assert sum(span.start <= time < span.end for time in times) == 30


def test_a_range_may_end_in_the_second_pass_of_the_repeated_hour():
    start, end = parse_range("2026-10-25 02:45", "2026-10-25 02:15", BERLIN, 2e9)
    assert end - start == 1800
    with pytest.raises(ValueError, match="must end after"):
        parse_range("2026-10-26 02:45", "2026-10-26 02:15", BERLIN, 2e9)


FILTERS = st.builds(
    lambda levels, end: "/".join(levels + end) or "#",
    st.lists(st.sampled_from("ab+"), max_size=3),
    st.sampled_from([[], ["#"]]),
)


@settings(derandomize=True, deadline=None)
@given(st.lists(FILTERS, min_size=1, max_size=5))
def test_subscriptions_deliver_each_wanted_message_exactly_once(filters):
    from paho.mqtt.client import topic_matches_sub

    cover = disjoint(filters)
    for topic in (
        "/".join(levels) for size in (1, 2, 3, 4) for levels in product("abc", repeat=size)
    ):
        wanted = [topic_matches_sub(each, topic) for each in filters]
        assert wanted == [TopicPattern(each).matches(topic) for each in filters]
        assert any(wanted) <= sum(topic_matches_sub(each, topic) for each in cover) <= 1


@pytest.mark.parametrize("topic", ["", "a/#/b", "a+", "{pump}/x", "{source}/{source}"])
def test_a_malformed_topic_is_refused(topic):
    with pytest.raises(ValueError, match="whole level"):
        TopicPattern(topic)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("amps>1", True),
        ("amps >= 2.5", False),
        ("amps > 5 and run == on or mode == 'by hand'", True),
        ('amps > 5 and (run == on or mode == "by hand")', False),
        ("lost != 1", False),
        ("mode > 1", False),
        ("a/b:0.c > -1e3", True),
    ],
)
def test_conditions(text, holds):
    fields = {"amps": 2.0, "run": 1.0, "mode": "by hand", "lost": None, "a/b:0.c": 0.0}
    assert Condition(text).holds(fields) is holds


@pytest.mark.parametrize(
    "text", ["", "amps", "amps = 1", "amps > fast", "(a > 1", "a > 1 b", "open('x')", "(" * 999]
)
def test_anything_else_is_no_condition(text):
    with pytest.raises(ValueError, match="gate"):
        Condition(text)


@pytest.mark.parametrize(
    "stamp",
    [
        {"measuredAt": "2026-05-03T10:00:00Z"},
        {"created_at": "2026-05-03 12:00"},
        {"eventTime": str(int(NOW - 86_400))},
        {"time_ms": int(NOW - 86_400) * 1000},
        {"t": NOW - 86_400},
        {"data": {"timestamp": NOW - 86_400}},
    ],
)
def test_a_time_is_found_under_any_usual_name(stamp):
    site = site_for("json")
    assert site.readings("t", [{"a": 1, **stamp}] * 2) == [("default", NOW - 86_400, {"a": 1})] * 2
    assert site.readings("t", {"a": 1}) == [("default", None, {"a": 1})]
    assert site_for("json", time="").readings("t", {"a": 1, **stamp})[0][1:] == (None, {"a": 1})


@pytest.mark.parametrize("stamp", [{"zeit": NOW}, {"oiled_at": 1.5e12}, {"made": "2026-01-01"}])
def test_another_time_is_no_feature_and_is_suggested(stamp):
    site = site_for("json")
    assert site.readings("t", [{"a": 1, **stamp}] * 2) == [("default", None, {"a": 1})] * 2
    assert f'set time = "{next(iter(stamp))}"' in site.decoder.warnings(NOW)[0]


def test_measurements_are_not_taken_for_times():
    fields = {"t": 21.5, "cycle_time": 40, "clock_hz": 1.2e9}
    assert site_for("json").readings("t", fields) == [("default", None, fields)]


def test_a_number_may_bring_its_unit_but_not_change_it():
    site = site_for("json")
    assert site.fields("t", {"u": "61.59V", "v": "NA"}) == {"u": 61.59, "v": None}
    assert site.fields("t", {"a": "21.5 °C", "b": "45%", "c": "2B", "d": "1,5 A"}) == {
        "a": 21.5,
        "b": 45,
        "c": "2B",
        "d": None,
    }
    assert site.fields("t", {"a": "70 °F"}) == {"a": "70 °F"}
    assert "came in '°C'" in site.decoder.warnings(NOW)[-1]
    assert site.fields("amps", "3.7 A") == {"amps": 3.7}
    assert site_for("json", decimal=",").fields("amps", "3,7 A") == {"amps": 3.7}


@pytest.mark.parametrize(
    "payload", ["3.7 A", {"value": 3.7, "unit": "A"}, {"value": 3.7, "unit": "A", "ts": NOW}]
)
def test_the_name_of_an_input_names_its_value(payload):
    assert Site({"topic": "t", "name": "current"}).fields("t", payload) == {"current": 3.7}


@pytest.mark.parametrize(
    "text", ["2026-03-10T08:15:30:250Z", "2026-03-10 09:15:30:250+01:00", "2026-03-10 08:15:30:25"]
)
def test_a_colon_may_come_before_the_fraction_of_a_second(text):
    assert parse_time(text, UTC) == datetime(2026, 3, 10, 8, 15, 30, 250_000, UTC).timestamp()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("text", "pattern"), [("10/03 08", "%d/%m %H"), ("Mar 10 08", "%b %e %H")])
def test_a_pattern_without_a_year_reads_as_1900(text, pattern):
    expected = datetime(1900, 3, 10, 8, tzinfo=UTC).timestamp()
    assert parse_time(text, UTC, pattern=pattern) == expected
