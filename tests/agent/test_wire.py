"""The agent's end of MQTT: odd brokers, and packets however the network cuts them."""

import json
import random
import signal
import socket
import time

import mqtt5
import pytest
from support import plant
from support.broker import Broker, Peer, free_port, wait_until
from support.daemon import DATA, Daemon

from redpso.agent.config import load_config
from redpso.agent.core.engine import open_engine
from redpso.agent.inputs import Message
from redpso.agent.mqtt.publisher import ROOM_MESSAGES
from redpso.agent.mqtt.wire import Confirmed
from redpso.agent.mqtt.wire5 import Wire5
from redpso.state.outbox import Outgoing


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        yield ours, theirs


def publish(topic, payload, packet_id, **properties):
    qos = mqtt5.QoS.AT_LEAST_ONCE
    return mqtt5.PublishPacket(topic, payload, qos=qos, packet_id=packet_id, **properties).write()


@pytest.mark.parametrize("seed", range(10))
def test_packets_come_out_whole_wherever_they_are_cut_and_reading_stops(ends, seed):
    rng, wire, heard = random.Random(seed), Wire5(ends[0], 60), []
    sent = [
        Message(f"é/{n}", rng.randbytes(rng.choice([0, 5, 200, 70_000])), 0.0, packet_id=n)
        for n in range(1, 30)
    ]
    data = b"".join(publish(m.topic, m.payload, m.packet_id, content_type="x") for m in sent)
    while data:
        size = rng.choice([1, 2, 3, 50, 30_000])
        ends[1].sendall(data[:size])
        data = data[size:]
        for packet in wire.packets():
            heard.append(packet)
            if rng.random() < 0.3:
                break
    assert [*heard, *wire.packets()] == sent
    assert wire.lost is None


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("payload", [b"", b"x" * 20_000], ids=["empty", "long"])
def test_a_message_that_is_not_valid_can_be_acknowledged_and_the_next_is_read(ends, payload):
    wire, bad = Wire5(ends[0], 60), publish("a/b", payload, 700).replace(b"a/b", b"a/\xff")
    ends[1].sendall(bad + publish("a/c", b"1", 701) + b"\x40\x03\x00\x09\x95")
    assert list(wire.packets()) == [
        Message("", b"", 0.0, packet_id=700),
        Message("a/c", b"1", 0.0, packet_id=701),
        Confirmed(9, "reason code 0x95"),
    ]


@pytest.mark.parametrize(
    ("last_words", "told"),
    [(b"\xe0\x01\x8e", "Session taken over"), (b"\x00\x00", "bad packet"), (b"\x32", "lost")],
)
def test_the_end_of_a_connection_has_its_reason(ends, last_words, told):
    wire = Wire5(ends[0], 60)
    ends[1].sendall(publish("a", b"1", 1) + last_words)
    ends[1].close()
    assert len(list(wire.packets())) == 1
    assert told in wire.lost


def test_what_a_full_socket_refuses_is_sent_later_in_order(ends):
    wire, payloads = Wire5(ends[0], 60), [bytes([n]) * 100_000 for n in range(20)]
    ids = [wire.publish(Outgoing("t", payload), 1) for payload in payloads]
    expected = b"".join(publish("t", *each) for each in zip(payloads, ids, strict=True))
    assert not wire.write()
    received = b""
    while len(received) < len(expected):
        received += ends[1].recv(1 << 20)
        is_written = wire.write()
    assert is_written
    assert received == expected


def test_a_broker_that_answers_no_ping_is_given_up(ends):
    wire = Wire5(ends[0], 0)
    for answer in (b"\xd0\x00", b"\xd0\x00", b""):
        wire.keep_alive(is_listening=True)
        wire.write()
        assert (ends[1].recv(10), wire.lost) == (b"\xc0\x00", None)
        ends[1].sendall(answer)
        assert list(wire.packets()) == []
    wire.keep_alive(is_listening=False)
    assert wire.lost is None
    wire.keep_alive(is_listening=True)
    assert "stopped answering" in wire.lost


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_long_arrays_pass_through_websockets(mosquitto, tmp_path, protocol):
    port = free_port()
    settings = f"listener {port} 127.0.0.1\nsocket_domain ipv4\nprotocol websockets"
    url, mqtt = f"ws://127.0.0.1:{port}", f'protocol = "{protocol}"'
    with (
        Broker(tmp_path / "broker", settings=settings) as broker,
        Daemon(tmp_path / "agent", url, mqtt=mqtt) as daemon,
        Peer(broker) as peer,
    ):
        daemon.start()
        readings = [reading for reading, _ in plant.rows(4_000)]
        peer.send(DATA, readings[:2_000])
        peer.send(DATA, readings[2_000:])
        daemon.wait_for(lambda status: status["predictions"] == 4_000)
        daemon.stop()
        wait_until(lambda: len(peer.heard("prediction")) == 4_000)


def test_a_broker_without_qos_1_still_gets_every_prediction(mosquitto, tmp_path):
    port = free_port()
    settings = f"listener {port} 127.0.0.1\nmax_qos 0"
    with (
        Broker(tmp_path / "broker", settings=settings) as broker,
        Daemon(tmp_path / "agent", f"mqtt://127.0.0.1:{port}") as daemon,
        Peer(broker) as peer,
    ):
        daemon.start()
        for reading, _ in plant.rows(1_500):
            peer.send(DATA, reading)
        wait_until(lambda: len(peer.heard("prediction")) == 1_500)
        assert any("only QoS 0" in warning for warning in daemon.status()["warnings"])


def test_an_answer_that_the_broker_finds_too_large_holds_up_no_other(mosquitto, tmp_path):
    with (
        Broker(tmp_path / "broker", settings="message_size_limit 4000") as broker,
        Daemon(tmp_path / "agent", broker.url) as daemon,
        Peer(broker) as peer,
    ):
        daemon.start()
        peer.send(DATA, [{"a": number % 7} for number in range(100)])
        peer.send(DATA, {"id": "small", "a": 1})
        wait_until(lambda: peer.heard("prediction"))
        assert [each["id"] for each in peer.heard("prediction")] == ["small"]
        daemon.wait_for(lambda status: any("refused" in each for each in status["warnings"]))


def test_output_left_by_a_crash_goes_out_though_a_backlog_hides_the_subscription(tmp_path):
    readings = [reading for reading, _ in plant.rows(4 * ROOM_MESSAGES, 1)]
    early, backlog = readings[: 2 * ROOM_MESSAGES], readings[2 * ROOM_MESSAGES :]
    with (
        Broker(tmp_path / "broker") as broker,
        Peer(broker, "redpso/+/+/prediction") as peer,
        Daemon(tmp_path / "agent", broker.url) as daemon,
    ):
        daemon.start()
        daemon.stop()
        with open_engine(load_config(daemon.config), publishes=True) as engine:
            engine.handle([Message(DATA, json.dumps(each).encode(), time.time()) for each in early])
        [peer.send(DATA, reading) for reading in backlog][-1].wait_for_publish()
        broker.process.send_signal(signal.SIGSTOP)  # It is slow to answer the login.
        try:
            daemon.start(connected=False)
        finally:
            broker.process.send_signal(signal.SIGCONT)
        wait_until(lambda: len(peer.messages) == len(readings), 30)
        assert [each["id"] for each in peer.heard("prediction")] == [r["id"] for r in readings]
