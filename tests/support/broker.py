"""A real mosquitto on a free loopback port, and a client that records what it hears."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from itertools import cycle

from paho.mqtt.client import CallbackAPIVersion, Client

MOSQUITTO = os.environ.get("MOSQUITTO") or shutil.which(
    "mosquitto", path=f"{os.environ['PATH']}:/usr/sbin"
)
# Below those that outgoing connections take, so that a stopped broker finds its port free again.
_PORTS = cycle(range(10_000 + os.getpid() % 100 * 200, 32_000))


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def wait_until(condition, timeout_s=60):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not true within {timeout_s} s: {condition}"
        time.sleep(0.02)
    return result


class Broker:
    """Set up as docs/durability.md asks. `settings` are further lines of its config."""

    def __init__(self, folder, *, persistent=True, queue=1_000_000, settings=""):
        folder.mkdir(exist_ok=True)
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = folder / "mosquitto.conf"
        self.config.write_text(
            f"user {getpass.getuser()}\nlog_dest file {folder}/log\n"
            f"persistence {str(persistent).lower()}\npersistence_location {folder}/\n"
            f"max_queued_messages {queue}\nset_tcp_nodelay true\nallow_anonymous true\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )
        self.process = None

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.config], stderr=subprocess.DEVNULL)
        wait_until(self._listens, 20)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Peer:
    """A device and a listener in one, at QoS 1. With a `name`, its session persists."""

    def __init__(self, broker, topic="redpso/#", name=""):
        self.messages = []
        subscribed = []
        self.client = Client(CallbackAPIVersion.VERSION2, name, clean_session=not name)
        self.client.reconnect_delay_set(0.05, 0.2)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, 1)
        self.client.on_socket_open = lambda _client, _data, connection: connection.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.on_message = lambda _client, _data, message: self.messages.append(
            (message.topic, message.payload)
        )
        self.client.connect("127.0.0.1", broker.port)
        self.client.loop_start()
        wait_until(lambda: subscribed)

    def send(self, topic, payload, qos=1, retain=False):
        data = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        return self.client.publish(topic, data, qos, retain)

    def heard(self, kind):
        """Return the JSON objects heard on topics that end in `kind`, arrays flattened."""
        bodies = [json.loads(data) for topic, data in self.messages if topic.endswith(f"/{kind}")]
        return [item for body in bodies for item in (body if isinstance(body, list) else [body])]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
