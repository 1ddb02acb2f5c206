import pytest
from support.sensors import NOW, Site, site_for

from redpso.sensors.formats import turns
from redpso.sensors.inspection import account_for
from redpso.sensors.messages import Message

AT = int(NOW)
MAC = "urn:dev:mac:0024befffe804ff1"
PER_MACHINE = {"topic": "p/{source}"}


def names(site, *lines, topic="t"):
    """Send each line by itself, a second after the last, and return its source and field."""
    sent = (site.readings(topic, f"{line} {AT + at}") for at, line in enumerate(lines))
    return [(source, *fields) for [(source, _, fields)] in sent]


@pytest.mark.parametrize("tag", ["axis", "sensor", "Messstelle"])
@pytest.mark.parametrize("time", ["", f" {AT}"])
def test_sensors_are_separate_fields_that_machines_share(tag, time):
    lines = (
        f"vib,asset={asset},host=gw-{asset},werk={site},{tag}={part} rms={rms}{time}"
        for asset, site in (("p1", "north"), ("p2", "south"))
        for part, rms in zip("xyz", (1, 5, 9), strict=True)
    )
    fields = {"vib.x.rms": 1, "vib.y.rms": 5, "vib.z.rms": 9}
    at = NOW if time else None
    assert site_for("influx").readings("t", "\n".join(lines)) == [
        ("p1", at, fields),
        ("p2", at, fields),
    ]


def test_telegraf_sorts_tags_as_line_protocol_does():
    metrics = [
        {"name": "m", "tags": {"host": "h", "phase": n}, "fields": {"a": n}, "timestamp": AT}
        for n in (1, 2)
    ]
    readings = site_for("telegraf").readings("t", {"metrics": metrics})
    assert readings == [("h", NOW, {"m.1.a": 1, "m.2.a": 2})]


def test_an_unknown_tag_names_sensors_once_they_take_turns():
    lines = [f"m,asset=p,location={place} t=1" for place in ("in", "out") * 2]
    assert names(site_for("influx"), *lines)[2:] == [("p", "m.in.t"), ("p", "m.out.t")]
    declared = site_for("influx", tags=["location"])
    assert names(declared, *lines) == [("p", "m.in.t"), ("p", "m.out.t")] * 2


@pytest.mark.parametrize(
    "tags",
    [
        [f"job={number}" for number in range(100)],
        ["gear=low"] * 20 + ["gear=high"] * 20 + ["gear=low"],
        ["mode=auto", "mode=hand"] * 3,
    ],
)
def test_tags_that_change_with_time_name_no_field(tags):
    assert set(names(site_for("influx"), *(f"m,asset=p,{tag} t=1" for tag in tags))) == {
        ("p", "m.t")
    }


def test_what_turns_have_shown_outlasts_a_flood_of_tags(monkeypatch):
    monkeypatch.setattr(turns, "_MOST_CHARACTERS", 2000)
    site = site_for("influx")
    site.decode("t", "m,asset=p,place=in t=1\nm,asset=p,place=out t=2")
    names(site, *(f"m,asset=q,job={number} t=1" for number in range(100)))
    assert names(site, "m,asset=p,place=in t=1") == [("p", "m.in.t")]


def test_a_sensor_tag_alone_names_the_source():
    assert names(site_for("influx"), "m,sensor=a t=1") == [("a", "m.t")]
    site = Site(PER_MACHINE | {"format": "influx"})
    assert names(site, "m,sensor=a t=1", topic="p/1") == [("1", "m.a.t")]


@pytest.mark.parametrize(
    ("lines", "source", "fields"),
    [
        (
            [
                "modbus,name=pump2,slave_id=1,type=coil run=1i",
                "modbus,name=pump2,slave_id=1,type=holding_register amps=3",
            ],
            "pump2/1",
            {"modbus.run": 1, "modbus.amps": 3},
        ),
        (
            [
                r'opcua,host=h,id=ns\=3;i\=1001 amps=3,Quality="OK (0x0)"',
                r'opcua,host=h,id=ns\=3;s\=Flow flow=8,Quality="OK (0x0)"',
            ],
            "h",
            {"opcua.amps": 3, "opcua.flow": 8},
        ),
        (["m,id=pump2,type=screw a=1"], "pump2/screw", {"m.a": 1}),
    ],
)
def test_addresses_do_not_split_a_machine(lines, source, fields):
    assert site_for("influx").readings("t", "\n".join(lines)) == [(source, None, fields)]


def test_points_form_one_reading_only_if_no_value_is_lost():
    readings = site_for("influx").readings("t", "m a=1\nm a=1\nm a=2,b=1\nn c=1")
    assert [fields for _, _, fields in readings] == [
        {"m.a": 1},
        {"m.a": 1},
        {"m.a": 2, "m.b": 1, "n.c": 1},
    ]


def test_a_label_in_a_tag_names_no_source_or_field():
    site = Site({"topic": "t", "format": "influx"}, labels={"field": "tags.side"})
    [reading] = site.decode("t", "m,host=h,side=bad a=1").readings
    assert (reading.source, reading.fields, reading.label) == ("h", {"m.a": 1}, "bad")


def test_devices_that_are_not_taken_change_no_name():
    site = site_for("influx", source="line", devices=["p1"])
    assert site.fields("t", "m,asset=p1 a=1\nm,asset=p2 a=2") == {"m.a": 1}


@pytest.mark.parametrize(
    ("record", "source", "name"),
    [
        ({"bn": f"{MAC}:", "n": "rms"}, MAC, "rms"),
        ({"n": f"{MAC}:rms"}, MAC, "rms"),
        ({"bn": f"{MAC}/motor/", "n": "rms"}, MAC, "motor/rms"),
        ({"bn": MAC, "u": "Cel"}, MAC, "Cel"),
        ({"n": MAC, "u": "Cel"}, MAC, "Cel"),
        ({"bn": MAC}, MAC, "value"),
        ({"bn": "fan3", "n": "rms"}, "fan3", "rms"),
        ({"bn": "rms"}, "default", "rms"),
        ({"bn": "/3303/0/", "n": "5700"}, "default", "/3303/0/5700"),
    ],
)
def test_a_senml_base_name_is_the_source(record, source, name):
    pack = [record | {"v": 1}]
    assert site_for("senml").readings("t", pack) == [(source, None, {name: 1})]
    assert Site(PER_MACHINE | {"format": "senml"}).readings("p/1", pack) == [("1", None, {name: 1})]


def test_senml_base_names_are_devices_or_else_sensors():
    pack = [{"bn": "a:", "n": "t", "v": 1}, {"bn": "b:", "n": "t", "v": 2}]
    assert site_for("senml").readings("t", pack) == [("a", None, {"t": 1}), ("b", None, {"t": 2})]
    assert Site(PER_MACHINE | {"format": "senml"}).fields("p/1", pack) == {"a.t": 1, "b.t": 2}


def test_senml_is_shown_as_sent_and_as_the_model_sees_it():
    site, payload = site_for("senml"), b'[{"bn": "fan3:", "n": "rpm", "v": 1}]'
    account = account_for(Message("t", payload, False, NOW), site.decoder, site.window)
    assert account["readings"][0]["fields"] == {"fan3:rpm": 1}
    assert account["rows"][0]["fields"] == {"rpm": 1}
