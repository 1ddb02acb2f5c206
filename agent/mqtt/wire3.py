"""MQTT 3.1.1, which paho speaks."""

import socket
from collections import deque
from collections.abc import Iterator

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from redpso.agent.inputs import Message
from redpso.agent.mqtt.wire import LOST, Confirmed, Packet, Subscribed
from redpso.state.outbox import Outgoing


class Wire3:
    def __init__(self, client: Client, tcp: socket.socket) -> None:
        self._client, self._tcp = client, tcp
        self._unread: deque[Packet] = deque()
        client.on_message, client.on_subscribe = self._on_message, self._on_subscribe
        client.on_publish = lambda _client, _data, mid, *_: self._unread.append(Confirmed(mid))

    @property
    def lost(self) -> str | None:
        return LOST if self._client.socket() is None else None

    def packets(self) -> Iterator[Packet]:
        while True:
            if not self._unread:
                self._client.loop_read()  # It does not say whether there was a packet.
            if not self._unread:
                return
            yield self._unread.popleft()

    def publish(self, message: Outgoing, qos: int) -> int:
        return self._client.publish(message.topic, message.payload, qos, message.retain).mid

    def acknowledge(self, packet_ids: list[int]) -> None:
        for packet_id in packet_ids:
            self._client.ack(packet_id, 1)

    def subscribe(self, filters: list[str]) -> None:
        self._client.subscribe([(topic_filter, 1) for topic_filter in filters])

    def unsubscribe(self, filters: list[str]) -> None:
        self._client.unsubscribe(filters)

    def keep_alive(self, is_listening: bool) -> None:
        self._client.loop_misc()

    def disconnect(self) -> None:
        self._client.disconnect()

    def write(self) -> bool:
        if self._client.want_write():  # Uncorked, each packet would be a segment of its own.
            self._tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
            self._client.loop_write()
            self._tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
        return not self._client.want_write()

    def _on_message(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError:  # paho would dispatch the packet again and again.
            topic = ""
        payload, packet_id = bytes(message.payload), message.mid if message.qos else 0
        self._unread.append(Message(topic, payload, 0.0, message.retain, packet_id, message.dup))

    def _on_subscribe(
        self, _client: Client, _data: object, _id: int, reasons: list[ReasonCode], _more: object
    ) -> None:
        self._unread.append(Subscribed([str(r) if r.is_failure else r.value for r in reasons]))
