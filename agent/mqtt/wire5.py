"""MQTT 5, through the `mqtt5` codec. paho would take ten times as long over each packet."""

import ssl
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import mqtt5

from redpso.agent.inputs import Message
from redpso.agent.mqtt.wire import LOST, Confirmed, Packet, Subscribed
from redpso.state.outbox import Outgoing

if TYPE_CHECKING:
    from paho.mqtt.client import SocketLike

_CHUNK_BYTES = 64 << 10
_NOT_NOW = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError
_PACKET_IDS = 65_535
_FIRST_FAILURE = 128  # Among reason codes.
_PUBLISH, _PUBACK = 3, 4
_QOS = mqtt5.QoS.AT_MOST_ONCE, mqtt5.QoS.AT_LEAST_ONCE

Reason = mqtt5.PubAckReasonCode | mqtt5.SubAckReasonCode | mqtt5.DisconnectReasonCode


class Wire5:
    def __init__(self, connection: SocketLike, keepalive_s: int) -> None:
        self.lost: str | None = None
        self._socket, self._keepalive_s = connection, keepalive_s
        self._unread, self._unsent = bytearray(), bytearray()
        self._sending = b""  # TLS and websockets want the same bytes again until they take them.
        self._packet_id = 0
        self._pinged_at, self._has_answered = time.monotonic(), True

    def packets(self) -> Iterator[Packet]:
        unread = self._unread
        while not self.lost and (unread or self._receive()):
            try:
                packet, size = mqtt5.read(memoryview(unread))
            except IndexError:  # Not all of it has come.
                if self._receive():
                    continue
                return
            except BaseException as error:  # Text that is not UTF-8 makes the codec panic.
                if not isinstance(error, ValueError) and type(error).__name__ != "PanicException":
                    raise
                yield from self._pass_over(error)
                continue
            del unread[:size]
            if type(packet) is mqtt5.PublishPacket:
                number, is_copy = packet.packet_id or 0, packet.duplicate
                yield Message(packet.topic, packet.payload, 0.0, packet.retain, number, is_copy)
            elif type(packet) is mqtt5.PubAckPacket:
                yield Confirmed(packet.packet_id, _failure(packet.reason_code))
            elif type(packet) is mqtt5.SubAckPacket:
                yield Subscribed([_failure(code) or code.value for code in packet.reason_codes])
            elif type(packet) is mqtt5.DisconnectPacket:
                self.lost = f"{LOST}: {_failure(packet.reason_code) or 'the broker ended it'}"

    def _receive(self) -> bool:
        try:
            data = self._socket.recv(_CHUNK_BYTES)
        except _NOT_NOW:
            return False
        except OSError:
            data = b""
        self._unread += data
        self._has_answered = True
        self.lost = None if data else LOST
        return bool(data)

    def _pass_over(self, error: BaseException) -> Iterator[Packet]:
        """Answer a packet that the codec refuses, or it would return on every new connection."""
        unread = self._unread
        # The body's size comes in 7 bits a byte, lowest first. The top bit says that more follow.
        start = next((at for at in range(2, 5) if unread[at - 1] < 0x80), 5)
        size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(unread[1:start]))
        kind, qos, body = unread[0] >> 4, unread[0] >> 1 & 3, unread[start : start + size]
        del unread[: start + size]
        if kind == _PUBLISH:
            at = 2 + int.from_bytes(body[:2])  # Behind the topic.
            yield Message("", b"", 0.0, packet_id=int.from_bytes(body[at : at + 2]) if qos else 0)
        elif kind == _PUBACK:  # mosquitto has a reason of its own for a message that is too large.
            yield Confirmed(int.from_bytes(body[:2]), f"reason code 0x{body[2:3].hex()}")
        else:
            self.lost = f"{LOST}: the broker sent a bad packet ({error})"

    def publish(self, message: Outgoing, qos: int) -> int:
        number = self._next_id()
        self._unsent += mqtt5.PublishPacket(
            message.topic,
            message.payload,
            qos=_QOS[qos],
            retain=message.retain,
            packet_id=number if qos else None,
        ).write()
        return number

    def acknowledge(self, packet_ids: list[int]) -> None:
        for packet_id in packet_ids:
            self._unsent += mqtt5.PubAckPacket(packet_id).write()

    def subscribe(self, filters: list[str]) -> None:
        once = mqtt5.RetainHandling.SEND_IF_SUBSCRIPTION_NOT_EXISTS
        wanted = [
            mqtt5.TopicFilter(
                each, max_qos=_QOS[1], retain_as_published=False, retain_handling=once
            )
            for each in filters
        ]
        self._unsent += mqtt5.SubscribePacket(self._next_id(), wanted).write()

    def unsubscribe(self, filters: list[str]) -> None:
        self._unsent += mqtt5.UnsubscribePacket(self._next_id(), filters).write()

    def keep_alive(self, is_listening: bool) -> None:
        if not is_listening:  # The answer may be waiting to be read.
            self._has_answered = True
        if (now := time.monotonic()) - self._pinged_at < self._keepalive_s:
            return
        if not self._has_answered:
            self.lost = f"{LOST}: the broker has stopped answering"
        self._pinged_at, self._has_answered = now, False
        self._unsent += mqtt5.PingReqPacket().write()

    def disconnect(self) -> None:
        self._unsent += mqtt5.DisconnectPacket().write()

    def write(self) -> bool:
        try:
            while self._sending or self._unsent:
                if not self._sending:
                    self._sending = bytes(self._unsent[:_CHUNK_BYTES])
                    del self._unsent[:_CHUNK_BYTES]
                if not (sent := self._socket.send(self._sending)):
                    return False
                self._sending = self._sending[sent:]
        except _NOT_NOW:
            return False
        except OSError:
            self.lost = self.lost or LOST
        return True

    def _next_id(self) -> int:
        self._packet_id = self._packet_id % _PACKET_IDS + 1
        return self._packet_id


def _failure(reason: Reason) -> str | None:
    return reason.name.replace("_", " ").capitalize() if reason.value >= _FIRST_FAILURE else None
