import json
import signal
import threading

import pytest
from support.broker import Broker, Peer, wait_until
from support.daemon import INPUTS, Daemon
from support.tables import as_json, invoke, pump_file, write_csv

from redpso.agent.errors import UserError


def replay(daemon, file, *options):
    return as_json("replay", file, "--config", daemon.config, *options)


def test_each_label_follows_its_reading_by_the_delay(broker, daemon, tmp_path):
    with Peer(broker, "pumps/#") as peer:
        replay(daemon, pump_file(tmp_path / "f.csv", 5), "--delay", 3, "--source-column", "pump")
        wait_until(lambda: len(peer.messages) == 10)
    heard = [(topic, json.loads(payload)) for topic, payload in peer.messages]
    order = " ".join(topic.split("/")[2][0] + body["id"][-1] for topic, body in heard)
    assert order == "d0 d1 d2 l0 d3 l1 d4 l2 l3 l4"
    topic, reading = heard[1]
    assert (topic, reading["time"]) == ("pumps/p1/data", "2026-02-02T02:40:01.000Z")
    assert reading.keys() == {"id", "time", "rms", "noise"}


def test_replay_train_and_eval_agree_on_what_is_a_label(broker, daemon, tmp_path):
    labels = ["ok", "unknown", "OK", "NA", "worn", "#VALUE!", "ok", "-"]
    file = write_csv(tmp_path / "f.csv", ["x", "state"], enumerate(labels))
    with Peer(broker, "pumps/#") as peer:
        assert replay(daemon, file)["labels"] == 4
        wait_until(lambda: len(peer.messages) == 12)
    sent = [json.loads(payload).get("label") for _, payload in peer.messages]
    assert list(filter(None, sent)) == ["ok", "ok", "worn", "ok"]
    assert as_json("train", file, "--config", daemon.config)["classes"] == {"ok": 3, "worn": 1}
    assert as_json("eval", file)["recall"].keys() == {"ok", "worn"}
    assert as_json("eval", file, "--exact-labels")["recall"].keys() == {
        "ok",
        "OK",
        "NA",
        "worn",
        "-",
    }


def test_a_default_broker_drops_nothing_and_the_agent_scores_as_eval_does(mosquitto, tmp_path):
    file, options = pump_file(tmp_path / "f.csv", 3_000), ("--delay", 1_200)
    with (
        Broker(tmp_path / "broker", queue=1_000) as broker,
        Daemon(tmp_path / "agent", broker.url, mqtt="window = 20") as daemon,
    ):
        daemon.start()
        daemon.process.send_signal(signal.SIGSTOP)  # Without pacing, the queue would overflow.
        threading.Timer(2, daemon.process.send_signal, [signal.SIGCONT]).start()
        first = replay(daemon, file, *options)
        daemon.wait_for(lambda status: status["labels_learned"] == 3_000)
        second = replay(daemon, file, *options, "--batch", 70, "--source-column", "pump")
        status = daemon.wait_for(lambda status: status["labels_learned"] == 6_000)
    assert first["predictions"] == second["predictions"] == 3_000
    assert status["predictions"] == 6_000
    assert first["accuracy"] == pytest.approx(as_json("eval", file, *options)["accuracy"], abs=0.02)


def test_gated_rows_and_labels_inside_readings_do_not_stall_it(broker, tmp_path):
    inputs = '[[inputs]]\ntopic = "data"\nformat = "msgpack"\n[labels]\nfield = "truth"'
    more = '[window]\ngate = "noise > 0.8"'
    with Daemon(tmp_path / "agent", broker.url, inputs=inputs, more=more) as daemon:
        daemon.start()
        result = replay(daemon, pump_file(tmp_path / "f.csv", 600))
        status = daemon.wait_for(lambda status: status["readings"] == 600)
    assert 80 < status["labels_learned"] == status["predictions"] < 160
    assert result["accuracy"] is None  # Without ids, answers cannot be matched to gated rows.


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        (INPUTS.replace('id = "id"', ""), [], 'id = "id"'),
        (INPUTS.replace('id = "id"', 'format = "influx"'), [], "json or msgpack"),
        (INPUTS.replace("{source}/", ""), ["--source-column", "pump"], "several sources"),
        (INPUTS, ["--source", "a/b"], "level of a topic"),
        (INPUTS, ["--rate", 0], "--rate"),
    ],
)
def test_what_cannot_be_replayed_is_refused_before_connecting(tmp_path, inputs, options, cause):
    daemon = Daemon(tmp_path / "agent", "mqtt://127.0.0.1:1", inputs=inputs)
    with pytest.raises(UserError, match=cause):
        invoke("replay", pump_file(tmp_path / "f.csv", 30), "--config", daemon.config, *options)
