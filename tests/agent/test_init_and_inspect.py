import json
import subprocess

import pytest
from support.daemon import REDPSO, redpso

from redpso.agent.config import load_config

BURST = {"ts": 1777888800000, "fs": 50, "z": [1, 2, 3]}


def write_messages(path, *messages):
    path.write_text("".join(json.dumps({"topic": t, "payload": p}) + "\n" for t, p in messages))
    return path


def proposed(tmp_path, *messages):
    file, config = write_messages(tmp_path / "heard.jsonl", *messages), tmp_path / "new.toml"
    result = redpso("init", "--messages", file, "--config", config)
    assert result.returncode == 0, result.stderr
    return load_config(config)


def test_inspect_accounts_for_every_message_and_changes_nothing(daemon, tmp_path):
    daemon.config.write_text(
        '[[inputs]]\ntopic = "p/{source}/vib"\nsamples = ["z"]\nrate_field = "fs"\n'
        '[[inputs]]\ntopic = "p/{source}/amps"\nname = "amps"\n'
        '[labels]\ntopic = "p/{source}/label"\n[window]\njoin = true\ngate = "amps > 1"\n'
    )
    file = write_messages(
        tmp_path / "messages.jsonl",
        ("p/a/amps", "0"),
        ("p/a/amps", "2"),
        ("p/a/vib", BURST),
        ("p/a/vib", "{"),
        ("p/a/label", {"id": 1, "label": "\x1b[2J"}),
        ("elsewhere", "1"),
    )
    result = redpso("inspect", "--config", daemon.config, "--messages", file, "--json")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [line["outcome"] for line in lines] == ["reading"] * 3 + ["rejected", "label", "ignored"]
    assert "gate" in lines[0]["reason"]
    assert lines[1]["readings"] == [{"source": "a", "time": None, "fields": {"amps": 2}}]
    assert [each["time"][-7:] for each in lines[2]["readings"]] == ["00.000Z", "00.020Z", "00.040Z"]
    [row] = lines[2]["rows"]
    assert (row["fields"]["amps"], row["fields"]["z.peak"]) == (2, 3)

    text = redpso("inspect", "--config", daemon.config, "--messages", file).stdout
    assert "not valid JSON" in text and "\x1b" not in text
    assert [path.name for path in daemon.config.parent.iterdir()] == ["redpso.toml"]


@pytest.mark.parametrize(("content", "cause"), [('{"topic": "a"}\nnope', "line 2"), (None, "read")])
def test_a_bad_messages_file_is_one_clear_line(daemon, tmp_path, content, cause):
    if content:
        (tmp_path / "m").write_text(content)
    result = redpso("inspect", "--config", daemon.config, "--messages", tmp_path / "m")
    assert result.returncode == 2 and cause in result.stderr and result.stderr.count("\n") == 1


def test_init_then_inspect_on_a_live_broker(broker, peer, tmp_path):
    for topic, payload in [
        ("tele/boiler/SENSOR", {"Time": "2026-05-04T12:00:00", "DS18B20": {"Temperature": 50}}),
        ("zigbee2mqtt/hall", {"occupancy": True, "linkquality": 3}),
        ("redpso/old/status", {"readings": 5}),
    ]:
        peer.send(topic, payload, retain=True).wait_for_publish()
    config = tmp_path / "redpso.toml"
    arguments = ("init", "--url", broker.url, "--seconds", 1, "--config", config, "--json")
    assert json.loads(redpso(*arguments).stdout)["inputs"] == [
        {"topic": "tele/{source}/+", "format": "tasmota"},
        {"topic": "zigbee2mqtt/#", "format": "zigbee2mqtt"},
    ]
    assert "## Fields: DS18B20.Temperature" in config.read_text()
    refused = redpso(*arguments)
    assert refused.returncode == 2 and "--force" in refused.stderr

    command = [*REDPSO, "inspect", "--config", config, "--count", "2", "--json"]
    lines = subprocess.run(command, capture_output=True, check=True, timeout=60).stdout.splitlines()
    assert {json.loads(line)["readings"][0]["source"] for line in lines} == {"boiler", "default"}


def test_init_finds_machines_ids_and_labels(tmp_path):
    config = proposed(
        tmp_path,
        *((f"p/{pump}/data", {"id": at, "rms": 1}) for pump in "ab" for at in range(2)),
        *((f"p/{pump}/amps", "3.1") for pump in "ab"),
        ("p/a/label", {"from": 1, "to": 2, "label": "ok"}),
        *[("plug", {"id": 0, "watts": 1})] * 2,
        *((f"room/{name}/state", "1") for name in ("co2", "lux")),
        ("lathe", "1;2,5;3"),
        ("gateway", "m,host=h a=1"),
    )
    assert [(each.topic, each.format, each.id, each.name) for each in config.inputs] == [
        ("gateway", "influx", None, None),
        ("lathe", "csv", None, None),
        ("p/{source}/amps", "json", None, "amps"),
        ("p/{source}/data", "json", "id", None),
        ("plug", "json", None, None),
        ("room/co2/state", "json", None, None),
        ("room/lux/state", "json", None, None),
    ]
    assert config.labels.topic == "p/{source}/label" and config.window.join


def test_init_knows_short_thingsboard_topics_and_esphome_thermostats(tmp_path):
    heard = ("v2/t", {"a": 1}), ("hall/climate/fan/current_temperature/state", "21.5")
    assert [each.format for each in proposed(tmp_path, *heard).inputs] == ["esphome", "thingsboard"]


def test_what_senders_write_cannot_change_the_config(tmp_path):
    topic = 'a"\n[mqtt]\\'
    config = proposed(tmp_path, (topic, {"x\n[model]\nseed = 9": 1}), ("{odd}", "1"))
    assert [each.topic for each in config.inputs] == [topic] and config.model.seed != 9


def test_a_silent_broker_still_gives_a_working_config(tmp_path):
    assert proposed(tmp_path).decoder().filters


@pytest.mark.parametrize("key", ["id", "msg_id"])
def test_init_finds_the_fields_that_name_devices_and_readings(tmp_path, key):
    config = proposed(
        tmp_path,
        *(("data", {"device_id": name, "msg_id": 1, "rms": 1}) for name in "ab"),
        ("truth", {"device_id": "a", key: 1, "label": "ok"}),
    )
    assert [(each.source_field, each.id) for each in config.inputs] == [("device_id", "msg_id")]
    assert (config.labels.topic, config.labels.id) == ("truth", key)


def test_init_makes_no_input_of_discovery(tmp_path):
    config = proposed(
        tmp_path,
        ("esphome/discover/n", {"ip": "10.0.0.2", "port": 6053}),
        ("tasmota/discovery/AABBCC/sensors", {"sn": {"DS18B20": {"Temperature": 50}}, "ver": 1}),
        ("tasmota/discovery/AABBCC/config", {"ip": "10.0.0.3", "ver": 1}),
        ("homie/n/$stats/interval", "60"),
        ("n/sensor/co2/state", "812"),
    )
    assert [each.topic for each in config.inputs] == ["n/#"]


@pytest.mark.parametrize(
    ("payloads", "columns"),
    [
        (["time,temp,rms\n2026-05-04T10:00:00Z,1,2"], ()),
        (["temp,rms\r\n1,2\r\n"], ()),
        (["temp;rms\n1,5;2", "1,5;2"], ("temp", "rms")),
        (["temp,rms", "1.5,2"], ("temp", "rms")),
        (['1.5,"a, b"\n1.5,"a, b"'], ("column1", "column2")),
    ],
)
def test_init_names_csv_columns_only_where_messages_do_not(tmp_path, payloads, columns):
    config = proposed(tmp_path, *(("lathe", payload) for payload in payloads))
    assert config.inputs[0].columns == columns
    decoded = config.decoder().decode("lathe", payloads[-1].encode(), False, 2e9)
    assert list(decoded.readings[0].fields) == list(columns or ("temp", "rms"))


def test_inspect_says_what_names_left_out_and_its_advice_works(tmp_path):
    config = tmp_path / "redpso.toml"
    config.write_text('[[inputs]]\ntopic = "t"\nignore = ["spare"]\n')
    file = write_messages(tmp_path / "m", ("t", {"Ts": 45, "a": {"id": 1}, "Tr": 3, "spare": 1}))
    arguments = ("inspect", "--config", config, "--messages", file)
    assert json.loads(redpso(*arguments, "--json").stdout)["left_out"] == ["Ts", "a.id"]
    advice = redpso(*arguments).stdout.partition("spell it out: ")[2]
    config.write_text(config.read_text() + advice)
    assert json.loads(redpso(*arguments, "--json").stdout)["rows"][0]["fields"]["Ts"] == 45


def test_init_takes_no_measurement_for_an_id_or_a_source(tmp_path):
    heard = (("drive", {"Id": value, "sensor": value}) for value in (0, 3.2, 3.4))
    [found] = proposed(tmp_path, *heard).inputs
    assert (found.id, found.source_field) == (None, None)


def test_init_joins_sensors_that_send_a_point_each(tmp_path):
    heard = (("vib", f"vib,asset=p1,axis={axis} rms=1") for axis in "xy")
    assert proposed(tmp_path, *heard).window.join
