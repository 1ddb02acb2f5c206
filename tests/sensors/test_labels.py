import pytest
from support.sensors import NOW, Site

from redpso.sensors.records import IdLabel, RangeLabel

HOUR = 3600


def test_labels_by_id_and_range_win_over_a_wildcard_input():
    site = Site({"topic": "#"}, labels={"topic": "p/{source}/label"})
    assert site.decoder.filters == ["#"]
    batch = [
        {"id": 7.0, "label": 1},
        {"id": "8", "label": 1},
        {"id": 9, "label": True},
        {"from": "2026-05-04 12:00", "to": NOW + 60, "label": "worn"},
    ]
    decoded = site.decode("p/a/label", batch)
    assert not decoded.readings
    assert decoded.labels == [
        IdLabel("a", "7", "1"),
        IdLabel("a", "8", "1"),
        IdLabel("a", "9", "true"),
        RangeLabel("a", NOW, NOW + 60, "worn"),
    ]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        ({"id": 1}, '"label"'),
        ("ok", '"label"'),
        ({"source": "a", "label": "ok"}, '"from"'),
        ({"id": 1, "label": "ok"}, "no source"),
        ({"source": "a", "id": 1, "label": ""}, "the label must"),
        ({"source": "a", "from": NOW, "to": NOW, "label": "ok"}, "must end after"),
        ({"source": "a", "from": "Tuesday", "to": NOW, "label": "ok"}, "not a time"),
    ],
)
def test_an_unusable_label_says_why(payload, reason):
    site = Site({"topic": "p/{source}"}, labels={"topic": "labels"})
    assert reason in site.refusal("labels", payload)


def test_numbers_become_classes():
    labels = {"topic": "l", "id": "slot", "value": "eur", "thresholds": [100]}
    site = Site({"topic": "t", "source": "dk1"}, labels=labels)
    batch = [{"slot": at, "eur": eur} for at, eur in enumerate([-4.1, "100", "high", "n/a"])]
    decoded = site.decode("l", batch)
    assert [(each.source, each.label) for each in decoded.labels] == [
        ("dk1", "low"),
        ("dk1", "high"),
        ("dk1", "high"),
    ]
    assert len(decoded.rejected) == 1


def test_a_label_field_is_never_a_feature():
    site = Site({"topic": "t", "fields": ["*", "qa.grade"]}, labels={"field": "qa.grade"})
    rows = site.rows("t", [{"a": 1, "qa": {"grade": 2.0}}, {"a": 2, "qa": {"grade": None}}])
    assert [(row.fields, row.label) for row in rows] == [({"a": 1}, "2"), ({"a": 2}, None)]


def test_a_renamed_label_field_with_a_decimal_comma():
    columns = {"format": "csv", "columns": ["a", "Preis"], "delimiter": ";", "decimal": ","}
    site = Site(
        {"topic": "t", "rename": {"Preis": "price"}, **columns},
        labels={"field": "price", "thresholds": [1.2]},
    )
    [row] = site.rows("t", "3;1,5")
    assert (row.fields, row.label) == ({"a": 3}, "high")


def test_readings_with_an_unused_id_get_a_warning():
    site = Site({"topic": "t"}, labels={"topic": "l"})
    assert site.decode("t", {"id": 1, "a": 1}).readings[0].id is None
    assert 'id = "id"' in site.decoder.warnings(NOW)[0]


def room(**labels):
    return Site({"topic": "room/+"}, labels={"state_topic": "room/radar", **labels})


def spans(site, payload, hour, retain=False):
    decoded = site.decode("room/radar", payload, retain, NOW + hour * HOUR)
    assert not decoded.readings and not decoded.rejected
    return [((s.start - NOW) / HOUR, (s.end - NOW) / HOUR, s.label) for s in decoded.labels]


def test_a_state_labels_only_closed_intervals():
    site = room(rename={"ON": "in"})
    assert spans(site, "on", 0) == []
    assert spans(site, "true", 1) == [(0, 1, "in")]
    assert spans(site, "OFF", 2) == [(1, 2, "in")]
    assert spans(site, "unavailable", 3) == [(2, 3, "0")]
    assert spans(site, "1", 5) == []


def test_a_state_in_json_may_bring_its_own_time():
    site = room(state_field="presence")
    spans(site, {"presence": True, "last_seen": NOW - 2 * HOUR}, 0)
    assert spans(site, {"battery": 9}, 0) == []
    assert spans(site, {"presence": False, "last_seen": NOW - 3 * HOUR}, 0) == []
    assert spans(site, {"presence": False, "last_seen": NOW - HOUR}, 0) == [(-2, -1, "1")]
    assert "state_field" in room().refusal("room/radar", {"a": 1, "b": 2})


@pytest.mark.parametrize("repeats", [False, True])
def test_a_stuck_state_warns_and_teaches_only_its_first_day(repeats):
    site = room()
    taught = [span for hour in range(72 if repeats else 1) for span in spans(site, "ON", hour)]
    assert "stuck" in site.decoder.warnings(NOW + 71 * HOUR)[0]
    taught += spans(site, "OFF", 72)
    assert sum(end - start for start, end, _ in taught) == 24
    assert site.decoder.warnings(NOW + 73 * HOUR) == []


def test_an_open_state_survives_a_restart_but_its_retained_copy_closes_nothing():
    site = room()
    spans(site, "ON", 0)
    site = site.restarted_as(room())
    assert spans(site, "ON", 1, retain=True) == []
    assert spans(site, "OFF", 2) == [(0, 2, "1")]
    assert spans(site, "ON", 9, retain=True) == []  # Nobody knows when it changed.
    assert spans(site, "OFF", 10) == [(9, 10, "1")]


def test_another_state_topic_starts_afresh():
    site = room()
    spans(site, "ON", 0)
    site = site.restarted_as(room(state_topic="room/pir"))
    assert site.decode("room/pir", "OFF", now=NOW + HOUR).labels == []


def test_bad_combinations_are_refused():
    with pytest.raises(ValueError, match="names no source"):
        Site({"topic": "{source}/air"}, labels={"state_topic": "radar"})
    with pytest.raises(ValueError, match=r"labels\.field"):
        Site({"topic": "p/{source}"}, labels={"topic": "p/+"})


@pytest.mark.parametrize("stamp", [{"id": 1}, {"time": NOW}])
@pytest.mark.parametrize("seen_live", [False, True])
def test_retained_messages_count_once_across_restarts(stamp, seen_live):
    def start():
        return Site({"topic": "t", "id": "id"}, labels={"topic": "l"})

    site, rows, labels, state = start(), 0, 0, None
    if seen_live:
        rows += len(site.rows("t", {"a": 1, **stamp}))
    for _ in range(5):
        rows += len(site.rows("t", {"a": 1, **stamp}, retain=True))
        labels += len(site.decode("l", {"id": 1, "label": "ok"}, retain=True).labels)
        state = site.decoder.changes() or state
        site = site.restarted_as(start())
        site.decoder.restore(state)
    assert (rows, labels) == (1, 1)


def labelled(site, *labels):
    return [site.decode("l", {"id": 1, "label": each}).labels[0].label for each in labels]


def test_a_range_wins_over_its_work_order_and_may_not_reach_far_ahead():
    site = Site({"topic": "t"}, labels={"topic": "l"})
    order = {"id": "WO-7", "from": NOW, "to": NOW + 24 * HOUR, "label": "worn"}
    assert site.decode("l", order).labels == [RangeLabel("default", NOW, NOW + 24 * HOUR, "worn")]
    assert "over a day ahead" in site.refusal("l", order | {"to": "2062-05-04"})
    assert "before 2000" in site.refusal("l", order | {"from": 0})


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ({"rename": {"on": "in", "false": "out"}}, ["in", "in", "out", "out", "UP"]),
        ({"state_topic": "s"}, ["1", "1", "0", "0", "UP"]),
        ({}, ["ON", "true", "off", "0", "UP"]),
    ],
)
def test_on_and_off_are_named_as_the_state_is(labels, classes):
    site = Site({"topic": "t"}, labels={"topic": "l", **labels})
    assert labelled(site, "ON", True, "off", 0, "UP") == classes


def test_no_answer_is_no_class():
    site = Site({"topic": "t"}, labels={"topic": "l", "rename": {"?": "other"}})
    for word in ("unknown", "N/A", " NaN "):
        assert "no answer" in site.refusal("l", {"id": 1, "label": word})
    assert "null" in site.refusal("l", {"id": 1, "label": None})
    assert labelled(site, "?", "-", "none") == ["other", "-", "none"]


@pytest.mark.parametrize(
    ("settings", "labels", "warns"),
    [({}, {}, True), ({"ignore": ["label"]}, {}, False), ({}, {"field": "label"}, False)],
)
def test_readings_with_an_unused_label_get_a_warning(settings, labels, warns):
    site = Site({"topic": "t", **settings}, labels=labels)
    site.decode("t", {"a": 1, "label": "ok"})
    assert any('field = "label"' in each for each in site.decoder.warnings(NOW)) == warns


def test_a_label_may_name_its_source_as_the_readings_do():
    site = Site({"topic": "t", "source_field": "dev"}, labels={"topic": "l"})
    assert site.decode("l", {"dev": "a", "id": 1, "label": "x"}).labels == [IdLabel("a", "1", "x")]
