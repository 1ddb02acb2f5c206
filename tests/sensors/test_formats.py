import math
import struct

import msgpack
import numpy as np
import pytest
from support.sensors import NOW, Site, site_for

from redpso.sensors.formats.sparkplug_schema import Payload

MS = int(NOW * 1000)
ISO = "2026-05-04T10:00:00Z"
LOCAL = "2026-05-04T12:00:00"


@pytest.mark.parametrize(
    ("name", "topic", "payload", "expected"),
    [
        (
            "json",
            "t",
            b'\xef\xbb\xbf{"a":-nan,"b":"a nan","c":1e999}\0',
            [("default", None, {"a": None, "b": "a nan", "c": None})],
        ),
        (
            "json",
            "t",
            '{"a":1}\n{"a":2}\n',
            [("default", None, {"a": 1}), ("default", None, {"a": 2})],
        ),
        (
            "json",
            "t",
            {"p": {"q": [1, True], "id": 4}, "date": 0.5, "made": ISO},
            [("default", None, {"p.q.0": 1, "p.q.1": 1, "date": 0.5})],
        ),
        ("json", "hall/door", "open", [("default", None, {"hall/door": "open"})]),
        ("json", "bus/amps", {"value": 2}, [("default", None, {"bus/amps": 2})]),
        (
            "msgpack",
            "t",
            msgpack.packb({"ts": msgpack.Timestamp(int(NOW)), 3: math.inf, "a": 1}),
            [("default", NOW, {"3": None, "a": 1})],
        ),
        ("csv", "t", f'time,a,b\n{ISO}, 1,"x, y",\n', [("default", NOW, {"a": 1, "b": "x, y"})]),
        (
            "influx",
            "t",
            f'# note\nmy\\ fan,line=b,host=h a\\=1=3u,on=F,s="say \\"hi\\"\nthere" {MS}\r\nm x=1e2',
            [
                ("h/b", NOW, {"my fan.a=1": 3, "my fan.on": 0, "my fan.s": 'say "hi"\nthere'}),
                ("default", None, {"m.x": 100}),
            ],
        ),
        (
            "senml",
            "t",
            [{"bn": "k:", "bv": 10, "u": "Cel", "v": 1}, {"n": "e", "s": 5, "t": -2}],
            [("k", None, {"Cel": 11}), ("k", NOW - 2, {"e.total": 5})],
        ),
        (
            "telegraf",
            "t",
            {
                "name": "m",
                "tags": {"machine": "saw", "host": "h"},
                "fields": {"a": 1},
                "timestamp": MS,
            },
            [("saw", NOW, {"m.a": 1})],
        ),
        (
            "thingsboard",
            "v1/devices/me/telemetry",
            [{"a": 1}, {"ts": MS, "values": {"a": 2}}],
            [("default", None, {"a": 1}), ("default", NOW, {"a": 2})],
        ),
        (
            "thingsboard",
            "v1/gateway/telemetry",
            {"A": [{"ts": MS, "values": {"a": 1}}], "B": [{"a": 2}]},
            [("A", NOW, {"a": 1}), ("B", None, {"a": 2})],
        ),
        (
            "tasmota",
            "stat/x/STATUS10",
            {
                "StatusSNS": {
                    "Time": LOCAL,
                    "ENERGY": {"Total": 4, "Power": [1, 2]},
                    "PressureUnit": "hPa",
                }
            },
            [("default", NOW, {"ENERGY.Power.0": 1, "ENERGY.Power.1": 2})],
        ),
        (
            "zigbee2mqtt",
            "z/plug",
            {"voltage": 230, "state": "ON", "linkquality": 9, "last_seen": ISO},
            [("default", NOW, {"voltage": 230, "state": 1})],
        ),
        (
            "zigbee2mqtt",
            "z/door",
            {"voltage": 3005, "battery": 90, "contact": False},
            [("default", None, {"contact": 0})],
        ),
        ("esphome", "n/sensor/t/state", "nan", [("default", None, {"n/sensor/t/state": None})]),
        ("shelly", "shellies/s/relay/0", "on", [("default", None, {"shellies/s/relay/0": 1})]),
        (
            "shelly",
            "s/events/rpc",
            {
                "params": {
                    "ts": NOW,
                    "sys": {"ram_free": 1},
                    "em:0": {"id": 0, "total_act_power": 5},
                }
            },
            [("default", NOW, {"em:0.total_act_power": 5})],
        ),
        (
            "rtl_433",
            "radio",
            {"time": f"{NOW:.0f}", "model": "Acme", "id": 9, "rssi": -3, "wind": 2},
            [("Acme/9", NOW, {"wind": 2})],
        ),
        (
            "ttn",
            "v3/a/devices/d/up",
            {
                "end_device_ids": {"device_id": "d"},
                "received_at": ISO,
                "uplink_message": {"f_cnt": 1, "decoded_payload": {"a": 1}},
            },
            [("d", NOW, {"a": 1})],
        ),
        (
            "chirpstack",
            "application/1/device/e/event/up",
            {"time": ISO, "deviceInfo": {"devEui": "e"}, "object": {"a": 1}},
            [("e", NOW, {"a": 1})],
        ),
        (
            "homeassistant",
            "ha/vacuum/v/state",
            "on its way",
            [("default", None, {"ha/vacuum/v/state": "on its way"})],
        ),
    ],
)
def test_readings(name, topic, payload, expected):
    assert site_for(name).readings(topic, payload) == expected


@pytest.mark.parametrize(
    ("name", "topic", "payload"),
    [
        ("json", "redpso/other/x/prediction", {"confidence": 1}),
        ("json", "homeassistant/sensor/redpso/x/config", {"expire_after": 1}),
        ("json", "tasmota/discovery/AABBCC/sensors", {"ver": 1}),
        ("json", "t", []),
        ("tasmota", "cmnd/x/POWER", "ON"),
        ("tasmota", "tele/x/INFO1", {"Version": 14}),
        ("tasmota", "tele/x/STATE", {"Time": LOCAL, "Heap": 20, "UptimeSec": 9}),
        ("zigbee2mqtt", "z/lamp/set/state", "ON"),
        ("zigbee2mqtt", "z/lamp/availability", {"state": "online"}),
        ("esphome", "n/binary_sensor/status/state", "ON"),
        ("json", "n/uptime", "812"),
        ("json", "n/seq/value", "812"),
        ("esphome", "n/switch/s/command", "ON"),
        ("shelly", "s/rpc", {"id": 1, "method": "Switch.Set", "params": {"on": True}}),
        ("shelly", "shellies/s/relay/0/energy", "991"),
        ("rtl_433", "rtl_433/h/devices/Acme/9/wind", "2"),
        ("ttn", "v3/a/devices/d/join", {"join_accept": {}}),
        ("chirpstack", "application/1/device/e/event/status", {"margin": 7}),
        ("thingsboard", "v1/devices/me/attributes", {"firmware": 2}),
        ("thingsboard", "v2/a", {"firmware": 2}),
        ("thingsboard", "v2/r/req/1", {"method": "set", "params": {"value": 2}}),
        ("shelly", "shellies/s/input_event/0", {"event": "L", "event_cnt": 9}),
        ("shelly", "shellies/s/ext_temperatures", {"0": {"hwID": "a", "tC": 9}}),
        ("shelly", "s/status/em1:0", {"id": 0, "calibration": "factory"}),
        ("sparkplug", "spBv1.0/STATE/scada", {"online": True}),
        ("homeassistant", "ha/sensor/s/friendly_name", '"S"'),
    ],
)
def test_housekeeping_is_ignored_with_a_reason(name, topic, payload):
    decoded = site_for(name).decode(topic, payload)
    assert decoded.ignored and not decoded.readings and not decoded.rejected


@pytest.mark.parametrize(
    ("name", "payload", "reason"),
    [
        ("json", '{"a":1,"b', "not valid JSON"),
        ("json", "3,5", "decimal"),
        ("json", "not json", "no object"),
        ("json", b"\xff\xfe", "UTF-8"),
        ("json", '{"a":' * 17 + "1" + "}" * 17, "limits.nesting"),
        ("json", "[" * 100_000, "limits.nesting"),
        ("json", {f"f{i}": 1 for i in range(2001)}, "limits.fields"),
        ("json", {"a": [{}] * 9000}, "limits.fields"),
        ("influx", "m x=1\n" * 60_000, "limits.items"),
        ("json", [{}] * 50_001, "limits.items"),
        ("json", " " * 3_000_000, "limits.payload_bytes"),
        ("msgpack", b"\xdd\xff\xff\xff\xff", "msgpack"),
        ("csv", "1,2,3", "columns"),
        ("influx", "no fields here", "line protocol"),
        ("senml", [{"n": "a", "v": 1, "new_": 1}], "must be understood"),
        ("sparkplug", b"\xff", "topic"),
        ("chirpstack", {"data": "AA=="}, "codec"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_refusals_name_the_cause(name, payload, reason):
    assert reason in site_for(name).refusal("a/event/up", payload)


def test_one_bad_item_costs_an_array_nothing_else():
    site = site_for("json", id="id")
    decoded = site.decode("t", [{"id": 1, "a": 1}, 5, {"id": [], "a": 2}, {"id": 2.0, "a": 3}])
    assert [reading.id for reading in decoded.readings] == ["1", "2"]
    assert len(decoded.rejected) == 2 and decoded.is_array


def test_stray_text_among_objects_is_no_reading():
    site = site_for("json")
    site.decode("t", {"a": 1})
    assert "no object" in site.refusal("t", "garbage")
    assert site.rows("t", b"") == []


def test_bad_values_are_missing_or_numbers_first_and_later():
    site = site_for("json")
    sent = ["null", "NaN", "Infinity", "1e300", '"unavailable"', '"0.3"', "2", "9" * 400]
    for _ in range(2):
        values = [site.fields("t", f'{{"a":{text},"b":1}}')["a"] for text in sent]
        assert values == [None, None, None, None, None, 0.3, 2.0, None]
        assert type(values[6]) is float


def test_csv_columns_never_shift():
    columns = ["time", "a", "b"]
    site = site_for("csv", columns=columns, delimiter=";", decimal=",", time_format="%d.%m.%y %H")
    decoded = site.decode("t", "time;a;b\n04.05.26 12;1,5;ovf\n1,5;2")
    assert [(r.time, r.fields) for r in decoded.readings] == [(NOW, {"a": 1.5, "b": None})]
    assert decoded.rejected == ["a line has 2 values, but there are 3 columns"]


def test_fields_are_chosen_renamed_and_checked():
    site = site_for(
        "json",
        fields=["env", "t*", "part_id"],
        ignore=["env.noise"],
        rename={"env.rh": "humidity"},
        valid={"humidity": [0, 100], "t1": [-55, 125]},
    )
    payload = {"env": {"rh": 255, "noise": 1}, "t1": -127, "t2": 3, "other": 1, "part_id": "A"}
    assert site.fields("t", payload) == {"humidity": None, "t1": None, "t2": 3, "part_id": "A"}


def test_bookkeeping_is_no_feature_but_lookalikes_are():
    dropped = ["id", "label", "seq", "deviceId", "msg_id", "uptime_s", "millis"]
    kept = ["grid", "cycle_time", "date", "humidity", "PID"]
    assert list(site_for("json").fields("t", dict.fromkeys(dropped + kept, 1))) == kept


@pytest.mark.parametrize("name", ["Id", "id", "Ts", "neg_seq", "motor.Id", "cycle.time"])
def test_a_fraction_shows_that_a_bookkeeping_name_is_a_measurement(name):
    site = site_for("json")
    sent = [0, 3.2, 4, "-1.5", "2 A", None, "r17", 1234567, NOW + 0.5]
    taken = [site.fields("t", {name: value, "a": 1}).get(name, "out") for value in sent]
    assert taken == ["out", 3.2, 4, -1.5, 2, None, "out", "out", "out"]


def test_a_burst_under_a_bookkeeping_name_is_a_measurement():
    fields = site_for("json").fields("t", {"Id": [0, 0.5] * 32, "seq": list(range(64))})
    assert fields["Id.mean"] == 0.25 and "seq.mean" not in fields


def test_fractions_make_no_measurement_of_clocks():
    clocks = ["uptime", "sys_uptime_s", "millis", "ts", "data.time", "gps.timestamp"]
    payload = dict.fromkeys(clocks, 12.5) | {"Ts": NOW + 0.5, "id": 46391.57, "uptime_pct": 99.5}
    assert site_for("json").fields("t", payload) == {"uptime_pct": 99.5}


@pytest.mark.parametrize("name", ["esphome", "homeassistant"])
def test_housekeeping_entities_are_known_by_their_last_words(name):
    housekeeping = {
        **dict.fromkeys(("heap_free", "loop_time", "wifi_rssi", "wi-fi_signal", "uptime"), "7"),
        "hall_uptime": "1 day, 2:03",
        "reset_reason": "Power On",
        "ip": "10.0.0.2",
        "esphome_version": "2025.4.0 Apr 30, 19:43",
        "time": "14:40",
        "tag_id": "7",
    }
    measured = ["power_conversion", "temp_inversion", "heap_temperature", "wifi_plug_power"]
    measured += ["drip", "ip_pressure", "cycle_time"]
    site = site_for(name)
    sent = housekeeping | dict.fromkeys(measured, "7")
    taken = [each for each in sent if site.readings(f"n/sensor/{each}/state", sent[each])]
    assert taken == measured


def test_a_housekeeping_entity_can_be_asked_for():
    topic = "n/sensor/wifi_rssi/state"
    site = Site(
        {"topic": "n/#", "format": "esphome"}, {"topic": topic, "format": "esphome", "name": "db"}
    )
    assert site.fields(topic, "-60") == {"db": -60}


def test_a_burst_is_one_reading_of_features():
    rate = 4096
    wave = 1 + 2 * np.sin(2 * np.pi * 300 * np.arange(4096) / rate)
    site = site_for("json", rate_field="fs", bands_hz=[[0, 100], [100, 500]])
    assert site.fields("t", {"fs": rate, "z": wave.tolist()}) == pytest.approx(
        {
            "z.mean": 1,
            "z.std": 2**0.5,
            "z.rms": 3**0.5,
            "z.peak": 3,
            "z.crest": 3**0.5,
            "z.kurtosis": 1.5,
            "z.band_0_100hz": 0,
            "z.band_100_500hz": 2,
        },
        abs=1e-6,
    )


def test_a_burst_may_have_axes_and_gaps():
    fields = site_for("json", samples=["v"]).fields("t", {"v": [[1, None], [3, "x"], [2, 4]]})
    assert (fields["v.0.mean"], fields["v.1.mean"]) == (2, 4)


def test_a_profile_of_ones_own():
    profile = {
        "ignore_topics": ["*/ota"],
        "items": "batch",
        "values": ["data"],
        "time": ["meta.at"],
        "source": ["meta.line+meta.unit"],
        "ignore": ["heap"],
    }
    site = Site({"topic": "acme/#", "format": "acme"}, profiles={"acme": profile})
    item = {"meta": {"at": MS, "line": "L1", "unit": 2}, "data": {"heap": 1, "amps": 3}}
    assert site.readings("acme/x", {"batch": [item]}) == [("L1/2", NOW, {"amps": 3})]
    assert site.decode("acme/ota", item).ignored


def test_an_unknown_format_suggests_the_near_one():
    with pytest.raises(ValueError, match="'tasmota'"):
        site_for("tasmoto")


def test_radio_repeats_and_neighbours_are_ignored():
    site = site_for("rtl_433", devices=["Acme/*"])
    event = {"time": LOCAL, "model": "Acme", "id": 1, "wind": 2}
    sent = [event, event | {"rssi": -9}, event | {"model": "Other"}, event | {"id": 2}]
    assert [len(site.decode("t", each).readings) for each in sent] == [1, 0, 0, 1]
    del event["time"]
    assert [len(site.decode("t", event).readings) for _ in range(2)] == [1, 1]


def sparkplug(*metrics):
    return Payload(timestamp=MS, metrics=list(metrics)).SerializeToString()


BIRTH = sparkplug(
    {"name": b"bdSeq", "datatype": 4, "long_value": 1},
    {"name": b"Lift", "alias": 0, "datatype": 2, "int_value": 2**32 - 5, "timestamp": 5},
    {
        "name": b"Fan",
        "datatype": 19,
        "template_value": {"metrics": [{"name": b"Rpm", "datatype": 3, "int_value": 9}]},
    },
)


def test_sparkplug_births_explain_later_data_even_after_a_restart():
    site = site_for("sparkplug")
    data = sparkplug({"alias": 0, "int_value": 2**16 - 7, "timestamp": MS - 1000})
    assert "birth" in site.refusal("spBv1.0/g/DDATA/n/d", data)
    assert site.readings("spBv1.0/g/DBIRTH/n/d", BIRTH) == [
        ("g/n/d", NOW, {"Lift": -5, "Fan/Rpm": 9})
    ]
    site = site.restarted_as(site_for("sparkplug"))
    assert site.readings("spBv1.0/g/DDATA/n/d", data) == [("g/n/d", NOW - 1, {"Lift": -7})]
    assert "birth" in site.refusal("spBv1.0/g/DDATA/n/other", data)
    site.decode("spBv1.0/g/DBIRTH/n/d", BIRTH)
    assert site.decoder.changes() is None


def test_sparkplug_wire_bytes():
    """Spelled out by hand, so that the test does not share the schema's field numbers."""
    metric = b"\x0a\x01a" + b"\x20\x0a" + b"\x69" + struct.pack("<d", 2.5)
    payload = b"\x12" + bytes([len(metric)]) + metric
    assert site_for("sparkplug").fields("spBv1.0/g/NDATA/n", payload) == {"a": 2.5}


@pytest.mark.parametrize(("session", "is_gone"), [(0, False), (1, True)])
def test_a_sparkplug_death_counts_only_for_the_session_of_the_last_birth(session, is_gone):
    site = site_for("sparkplug")
    site.decode("spBv1.0/g/NBIRTH/n", BIRTH)
    site = site.restarted_as(site_for("sparkplug"))
    death = sparkplug({"name": b"bdSeq", "datatype": 4, "long_value": session})
    assert bool(site.decode("spBv1.0/g/NDEATH/n", death).readings) == is_gone


def test_sparkplug_quality_arrays_and_deaths():
    site = Site({"topic": "#", "format": "sparkplug", "samples": ["z"]}, window={"join": True})
    site.rows("spBv1.0/g/DBIRTH/n/d", BIRTH)
    site.rows("spBv1.0/g/NDEATH/n", b"\x08\x01")
    bad = {"keys": [b"Quality"], "values": [{"int_value": 500}]}
    data = sparkplug(
        {"name": b"a", "float_value": 1, "properties": bad},
        {"name": b"z", "datatype": 30, "bytes_value": struct.pack("<2f", 1, 3)},
    )
    [row] = site.rows("spBv1.0/g/DDATA/n/d", data)
    assert row.fields["z.mean"] == 2 and all(name.startswith("z.") for name in row.fields)
