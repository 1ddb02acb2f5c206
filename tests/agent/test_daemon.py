"""The daemon as a process, against a real mosquitto."""

import json
import os
import signal
import socket
import stat
import threading
from pathlib import Path

import msgpack
import pytest
from support import plant
from support.broker import Broker, Peer, wait_until
from support.daemon import DATA, INPUTS, LABEL, Daemon, redpso

from redpso.agent.core.engine import open_engine


def send_all(peer, messages):
    for topic, payload in messages:
        peer.send(topic, payload)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_each_reading_gets_one_prediction_and_late_labels_teach(broker, peer, tmp_path, protocol):
    with Daemon(tmp_path / "agent", broker.url, mqtt=f'protocol = "{protocol}"') as daemon:
        daemon.start()
        send_all(peer, plant.traffic(1500, delay=100))
        daemon.wait_for(lambda status: status["labels_learned"] == 1500)
        status = daemon.command("status")
        daemon.stop()
    wait_until(lambda: ("redpso/plant/availability", b"offline") in peer.messages)
    predictions = peer.heard("prediction")
    assert [each["id"] for each in predictions] == [f"r0-{number}" for number in range(1500)]
    assert predictions[0]["label"] is None
    assert "not ready" in predictions[0]["reason"]
    last = predictions[-1]
    assert (last["source"], last["mode"], last["time"]) == ("p1", "red-pso", "2026-09-21T14:38:19Z")
    assert last["confidence"] == max(last["probabilities"].values())
    assert 0 <= last["novelty"] <= 1
    assert [status[key] for key in ("readings", "predictions", "blocks")] == [1500, 1500, 1]
    assert status["accuracy"] > 0.75
    assert peer.heard("status")[-1]["connected"] is False


def test_arrays_and_msgpack_are_answered_in_kind(broker, peer, tmp_path):
    inputs = INPUTS + '[[inputs]]\ntopic = "packed/{source}"\nformat = "msgpack"\n'
    with Daemon(tmp_path / "agent", broker.url, inputs=inputs) as daemon:
        daemon.start()
        peer.send(DATA, [reading for reading, _ in plant.rows(3)])
        peer.send("packed/p2", msgpack.packb({"a": 1.5}))
        wait_until(lambda: len(peer.heard("prediction")) == 4)
    bodies = {topic: json.loads(data) for topic, data in peer.messages if "prediction" in topic}
    assert len(bodies["redpso/plant/p1/prediction"]) == 3
    assert bodies["redpso/plant/p2/prediction"]["source"] == "p2"
    wait_until(lambda: ("redpso/plant/availability", b"offline") in peer.messages)  # Its will.


def test_stopping_in_mid_stream_changes_no_prediction(broker, peer, daemon, tmp_path):
    messages = plant.traffic(2500, delay=300)
    daemon.start()
    send_all(peer, messages)
    daemon.wait_for(lambda status: status["predictions"] > 300)
    daemon.stop()
    daemon.start()
    daemon.wait_for(lambda status: status["labels_learned"] == 2500)
    daemon.stop()

    with open_engine(plant.config(tmp_path / "unbroken"), publishes=False) as engine:
        expected = engine.handle([plant.message(*each) for each in messages]).predictions
    wait_until(lambda: len(peer.heard("prediction")) >= 2500)
    heard = [(each["id"], each["probabilities"]) for each in peer.heard("prediction")]
    assert heard == [(each.id, each.probabilities) for each in expected]


def test_bad_payloads_are_counted_and_logged_briefly(peer, daemon):
    daemon.start()
    for number, (reading, _) in enumerate(plant.rows(100)):
        for _ in range(20):
            peer.send(DATA, b'{"a": \n\x1b[31m%d' % number)
        peer.send(DATA, reading)
    status = daemon.wait_for(lambda status: status["predictions"] == 100)
    assert status["rejected"] == 2000
    assert status["recent_rejections"][0]["topic"] == DATA
    log = daemon.log.read_text()
    assert 1 <= log.count("rejected") <= 5
    assert DATA in log
    assert "\x1b" not in log


def test_it_outlasts_a_broker_that_is_late_and_then_forgets(mosquitto, tmp_path):
    broker = Broker(tmp_path / "broker", persistent=False)
    with Daemon(tmp_path / "agent", broker.url) as daemon:
        daemon.start(connected=False)
        assert "no broker" in daemon.status()["warnings"][0]
        for round_number in (1, 2):
            with broker:
                daemon.wait_for(lambda status: status["connected"])
                with Peer(broker) as peer:
                    send_all(peer, plant.traffic(10, delay=1, seed=round_number))
                    wanted = 10 * round_number
                    status = daemon.wait_for(lambda s, n=wanted: s["labels_learned"] == n)
            daemon.wait_for(lambda status: not status["connected"])
    assert status["counters"]["sessions_lost"] == 1
    assert all(age is not None for age in status["broker"]["last_message_age_s"].values())


def test_it_backs_off_from_a_broker_that_hangs_up_and_then_recovers(mosquitto, tmp_path):
    broker, accepted = Broker(tmp_path / "broker"), []
    listener = socket.create_server(("127.0.0.1", broker.port))

    def accept_and_hang_up():
        with listener:
            while len(accepted) < 10:
                connection, _ = listener.accept()
                accepted.append(connection.recv(1000))
                connection.sendall(b"\x20\x03\x00\x00\x00")
                connection.close()

    rude = threading.Thread(target=accept_and_hang_up, daemon=True)
    rude.start()
    with Daemon(tmp_path / "agent", broker.url) as daemon:
        daemon.start(connected=False)
        status = daemon.wait_for(lambda status: status["broker"]["failures"] >= 5)
        assert any("keeps breaking" in warning for warning in status["warnings"])
        rude.join()
        with broker:
            daemon.wait_for(lambda status: status["connected"])
    assert len(daemon.log.read_text().splitlines()) < 15


def test_retained_messages_count_once_across_restarts(broker, peer, tmp_path):
    peer.send(DATA, {"id": "r1", "a": 1}, retain=True).wait_for_publish()
    peer.send(LABEL, {"id": "r1", "label": "ok"}, retain=True).wait_for_publish()
    with Daemon(tmp_path / "agent", broker.url, mqtt='protocol = "3.1.1"') as daemon:
        for restart in range(3):
            daemon.start()
            peer.send(DATA, {"id": f"marker-{restart}", "a": 2})
            status = daemon.wait_for(lambda status, n=restart: status["predictions"] >= n + 2)
            assert (status["predictions"], status["labels_learned"]) == (restart + 2, 1)
            daemon.stop()


def test_a_retained_label_does_not_pass_to_the_next_row_with_its_id(broker, peer, tmp_path):
    with Daemon(tmp_path / "agent", broker.url, mqtt='protocol = "3.1.1"') as daemon:
        daemon.start()
        peer.send(DATA, {"id": 1, "a": 1})
        peer.send(LABEL, {"id": 1, "label": "ok"}, retain=True)
        peer.send(DATA, {"id": 1, "a": 2})
        daemon.wait_for(lambda status: status["predictions"] == 2)
        daemon.stop()
        daemon.start()
        peer.send(DATA, {"id": 2, "a": 3})
        assert daemon.wait_for(lambda status: status["predictions"] == 3)["labels_learned"] == 1


def test_status_takes_its_options_in_any_spelling(daemon):
    daemon.start()
    path, named = daemon.config, {**os.environ, "REDPSO_CONFIG": str(daemon.config)}
    for options, where in [
        ([], {"cwd": path.parent}),
        ([], {"env": named}),
        ([], {"cwd": path.parent, "env": {**named, "REDPSO_CONFIG": ""}}),
        (["--config", path], {"env": {**named, "REDPSO_CONFIG": "other.toml"}}),
        (["-c", path], {}),
    ]:
        assert redpso("status", *options, **where).stdout.startswith("Agent ")
        for spelled in ([*options, "--json"], ["--json", *options]):
            assert json.loads(redpso("status", *spelled, **where).stdout)["name"] == "plant"


def test_status_finds_an_agent_whose_config_was_spoilt(daemon):
    daemon.start()
    daemon.config.write_text(daemon.config.read_text() + "foo=")
    assert "would not start again" in daemon.command("status")["warnings"][0]
    daemon.stop()
    assert redpso("status", "--config", daemon.config).returncode == 2


def test_it_never_consumes_its_own_output(broker, peer, tmp_path):
    inputs = '[[inputs]]\ntopic = "#"\nsource_field = "machine"\n'
    with Daemon(tmp_path / "agent", broker.url, inputs=inputs) as daemon:
        daemon.start()
        peer.send("any/where", {"machine": "../a/+/#", "a": 1}, qos=0)
        wait_until(lambda: peer.heard("prediction"))
        peer.send("any/where", {"machine": "last", "a": 1})
        wait_until(lambda: len(peer.heard("prediction")) >= 2)
        status = daemon.status()
    assert (status["readings"], status["rejected"]) == (2, 0)
    assert "redpso/plant/..%2Fa%2F%2B%2F%23/prediction" in dict(peer.messages)
    assert any("QoS 0" in warning for warning in status["warnings"])


def test_messages_that_the_broker_drops_are_counted(mosquitto, tmp_path):
    with (
        Broker(tmp_path / "broker", queue=50) as broker,
        Peer(broker, "nothing") as peer,
        Daemon(tmp_path / "agent", broker.url, mqtt="window = 20") as daemon,
    ):
        daemon.start()
        daemon.stop()
        readings = [reading for reading, _ in plant.rows(201)]
        for reading in readings[:-1]:
            peer.send(DATA, reading).wait_for_publish()
        daemon.start()
        daemon.wait_for(lambda status: status["readings"] >= 50)
        peer.send(DATA, readings[-1])
        status = daemon.wait_for(lambda status: status["dropped"])
    assert status["readings"] + status["dropped"] == 201


def test_admin_commands_on_a_running_and_a_stopped_agent(peer, daemon, tmp_path):
    stopped = redpso("status", "--config", daemon.config)
    assert (stopped.returncode, stopped.stdout, stopped.stderr.count("\n")) == (3, "", 1)
    daemon.start()
    assert stat.S_IMODE(Path(daemon.state_dir, "control.sock").stat().st_mode) == 0o660
    assert "plant" in redpso("status", "--config", daemon.config).stdout
    second = redpso("run", "--config", daemon.config)
    assert second.returncode == 2
    assert "another agent" in second.stderr

    send_all(peer, plant.traffic(100, delay=0))
    daemon.wait_for(lambda status: status["labels_learned"] == 100)
    seq = daemon.command("checkpoint", "save")["seq"]
    for _ in range(2):
        daemon.command("checkpoint", "export", tmp_path / "model")
    slip = redpso("checkpoint", "export", daemon.config, cwd=daemon.config.parent)
    assert (slip.returncode, "is no export" in slip.stderr) == (2, True)
    daemon.command("learning", "pause")
    send_all(peer, plant.traffic(50, delay=0, seed=1))
    status = daemon.wait_for(lambda status: status["learning"]["put_off"] == 50)
    assert (status["predictions"], status["labels_learned"]) == (150, 100)
    daemon.command("learning", "resume")
    daemon.wait_for(lambda status: status["labels_learned"] == 150)
    undo = daemon.command("checkpoint", "restore", seq)["undo_seq"]
    daemon.command("mode", "red2")
    status = daemon.status()
    assert (status["model"]["learned"], status["labels_learned"]) == (100, 150)
    daemon.stop()

    assert daemon.command("checkpoint", "inspect", undo)["labels_learned"] == 150
    assert daemon.command("checkpoint", "restore", undo)["labels_learned"] == 150
    assert all(entry["sound"] for entry in daemon.command("checkpoint", "list"))
    missing = redpso("checkpoint", "restore", 99, "--config", daemon.config)
    assert (missing.returncode, missing.stderr.count("\n")) == (2, 1)
    other = Daemon(tmp_path / "other", "mqtt://127.0.0.1:1")
    assert other.command("checkpoint", "import", tmp_path / "model")["labels_learned"] == 100

    daemon.start()
    peer.send(DATA, {"id": "late", "time": "2026-03-10T08:15:00Z", "a": 3})
    wait_until(lambda: peer.heard("prediction")[-1]["id"] == "late")
    assert peer.heard("prediction")[-1]["mode"] == "red2"
    span = "--from", "2026-03-10 08:00", "--to", "2026-03-10 09:00"
    assert daemon.command("label", "--source", "p1", *span, "bearing")["rows"] == 1
    assert "bearing" in daemon.status()["model"]["classes"]


def test_looking_at_a_stopped_agent_leaves_its_model_whatever_the_config_now_says(
    peer, daemon, tmp_path
):
    daemon.start()
    send_all(peer, plant.traffic(100, delay=0))
    daemon.wait_for(lambda status: status["labels_learned"] == 100)
    daemon.stop()
    daemon.config.write_text(
        daemon.config.read_text().replace('"red-pso"', '"red2"\nvariant = "red1"')
    )
    model = daemon.command("report", "-o", tmp_path / "page")["status"]["model"]
    assert (model["learned"], model["mode"]) == (100, "red-pso")
    daemon.command("checkpoint", "export", tmp_path / "model")
    other = Daemon(tmp_path / "other", "mqtt://127.0.0.1:1")
    assert other.command("checkpoint", "import", tmp_path / "model")["labels_learned"] == 100


def test_it_is_a_good_systemd_citizen(broker, peer, daemon, tmp_path):
    runtime, state = tmp_path / "run", tmp_path / "lib"
    runtime.mkdir()
    address = f"@redpso-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + address[1:])
        systemd.settimeout(300)

        def told(text):
            said = []
            while not said or text not in said[-1]:
                said.append(systemd.recv(4096).decode())
            return said

        daemon.state_dir = str(state)
        unit = {"RUNTIME_DIRECTORY": runtime, "STATE_DIRECTORY": state, "WATCHDOG_USEC": "400000"}
        daemon.launch(env={**os.environ, "NOTIFY_SOCKET": address, **unit})
        starting = told("READY=1")
        assert "EXTEND_TIMEOUT_USEC" in starting[0]
        assert not any("WATCHDOG" in line for line in starting)
        told("WATCHDOG=1")
        told("STATUS=connected")
        assert (runtime / "control.sock").is_socket()

        good = daemon.config.read_text()
        for bad in (good + "nonsense = 1\n", good.replace(INPUTS, "")):
            daemon.config.write_text(bad)
            daemon.process.send_signal(signal.SIGHUP)
            told("READY=1")
        assert daemon.log.read_text().count("old config stays") == 2
        peer.send(DATA, {"id": 1, "a": 1})
        daemon.wait_for(lambda status: status["predictions"] == 1)

        daemon.config.write_text(good.replace("/data", "/values"))
        daemon.process.send_signal(signal.SIGHUP)
        told("READY=1")
        daemon.wait_for(lambda status: status["connected"])
        peer.send(DATA, {"id": 2, "a": 1})
        peer.send("pumps/p1/values", {"id": 3, "a": 1})
        status = daemon.wait_for(lambda status: status["predictions"] == 2)
        assert "ignored" not in status["counters"]  # The old subscription is gone.
        daemon.process.terminate()
        told("STOPPING=1")
    assert daemon.process.wait() == 0
    assert list((state / "checkpoints").iterdir())
