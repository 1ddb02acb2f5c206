"""The connection on which the agent speaks.

It is apart from the subscriber's so that the broker's confirmations never queue behind a backlog
of readings. Input can then be held back for as long as output is behind.
"""

import asyncio
import logging
from collections import deque

from paho.mqtt.client import Client
from paho.mqtt.properties import Properties

from redpso.agent.mqtt.connection import Connection
from redpso.agent.mqtt.settings import MqttSettings
from redpso.agent.mqtt.wire import Confirmed, Wire
from redpso.state.outbox import Outbox, Outgoing

ROOM_MESSAGES, ROOM_BYTES = 1_000, 2 << 20  # Beyond these, input waits.
QUEUE_MAX = 50_000  # Beyond this, which only timer rows reach, the oldest is dropped.
_QOS_NOT_SUPPORTED = 0x9B
_WINDOW_MAX = 1_000
_WINDOW_UNTOLD = 20  # MQTT 3.1.1 cannot say; this is mosquitto's.

log = logging.getLogger("redpso")


class Publisher(Connection):
    def __init__(
        self, settings: MqttSettings, client_id: str, availability_topic: str, outbox: Outbox
    ) -> None:
        super().__init__(settings, client_id)
        self.has_room = asyncio.Event()
        self.drained = asyncio.Event()
        self.refusal: str | None = None
        self._availability_topic, self._outbox = availability_topic, outbox
        self._queue: deque[Outgoing] = deque()
        self._in_flight: dict[int, Outgoing] = {}
        self._bytes = 0
        self._window = self._packet_bytes_max = 0
        self._qos = 1
        self._update_events()

    def send(self, messages: list[Outgoing]) -> None:
        self._queue += messages
        self._bytes += sum([len(message.payload) for message in messages])
        while len(self._queue) > QUEUE_MAX:
            dropped = self._queue.popleft()
            self._bytes -= len(dropped.payload)
            # This takes it off the disk too.
            self._outbox.confirmed = max(self._outbox.confirmed, dropped.number)
            self._outbox.given_up += 1
        self._fill_window()
        self.flush()

    def say(self, availability: bytes) -> None:
        self.send([Outgoing(self._availability_topic, availability, retain=True)])

    def unconfirmed(self) -> list[Outgoing]:
        return [message for message in (*self._in_flight.values(), *self._queue) if message.number]

    def _prepare(self, client: Client) -> None:
        client.max_inflight_messages = 0  # The window is ours: paho ignores the broker's.
        if self._login_code == _QOS_NOT_SUPPORTED:  # It was the will that was refused.
            self._qos = 0
        client.will_set(self._availability_topic, b"offline", self._qos, retain=True)

    def _opened(self, wire: Wire, resumed: bool, properties: Properties | None) -> None:
        untold = _WINDOW_MAX if self._settings.protocol == "5" else _WINDOW_UNTOLD
        self._window = min(_WINDOW_MAX, getattr(properties, "ReceiveMaximum", untold))
        self._packet_bytes_max = getattr(properties, "MaximumPacketSize", 1 << 28)
        self._qos = min(1, getattr(properties, "MaximumQoS", 1))
        self._queue.extendleft(reversed(self._in_flight.values()))
        self._in_flight.clear()
        self._loop.call_soon(self.on_ready)
        # Not left to `on_ready`: that waits for the subscriber, which may be waiting for room here.
        self._loop.call_soon(self.send, [])

    def _read(self, wire: Wire) -> None:
        for packet in wire.packets():
            if type(packet) is Confirmed and packet.packet_id in self._in_flight:
                self._confirm(packet.packet_id, packet.refusal)
        self._fill_window()

    def _written(self) -> None:
        if not self._qos and self._in_flight:  # No confirmation will come.
            for packet_id in list(self._in_flight):
                self._confirm(packet_id, None)
            self._loop.call_soon(self.send, [])

    def _fill_window(self) -> None:
        wire, queue = self.wire, self._queue
        while wire and queue and len(self._in_flight) < self._window:
            message = queue.popleft()
            if len(message.payload) + 4 * len(message.topic) + 16 > self._packet_bytes_max:
                # The broker would hang up on it, at every try.
                self._refused(message, "it is larger than the broker allows")
                self._bytes -= len(message.payload)
                continue
            self._in_flight[wire.publish(message, self._qos)] = message
        self._update_events()

    def _confirm(self, packet_id: int, refusal: str | None) -> None:
        message = self._in_flight.pop(packet_id)
        self._bytes -= len(message.payload)
        if message.number:
            self._outbox.confirmed = message.number  # MQTT confirms in order.
            if refusal:
                self._refused(message, refusal)

    def _refused(self, message: Outgoing, why: str) -> None:
        self._outbox.given_up += 1
        if self.refusal is None:
            log.error("the broker refused a message on %r: %s", message.topic, why)
        self.refusal = f"the broker refused a message on {message.topic}: {why}"

    def _update_events(self) -> None:
        has_room = len(self._queue) < ROOM_MESSAGES and self._bytes < ROOM_BYTES
        for event, holds in ((self.has_room, has_room), (self.drained, not self._bytes)):
            event.set() if holds else event.clear()
