"""The persistent session on which readings and labels arrive."""

import asyncio
import logging
import time
from collections import deque
from dataclasses import dataclass
from functools import lru_cache

from paho.mqtt.client import Client, MQTTMessage, topic_matches_sub
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from redpso.agent.inputs import ArrivalClock, Input, Message, SessionOpened
from redpso.agent.mqtt.connection import Connection
from redpso.agent.mqtt.settings import MqttSettings

# Some brokers overrun their window, so the inbox has limits of its own.
BATCH_MESSAGES_MAX = 500
BATCH_BYTES_FIRST, BATCH_BYTES_MAX = 8 << 10, 128 << 10
BATCH_CELLS_MAX = 200_000
_PACKET_BYTES_MAX = 16 << 20  # The broker drops anything larger, unless the config allows more.

log = logging.getLogger("redpso")


@dataclass
class Subscription:
    last_message: float | None = None  # On the monotonic clock.
    problem: str | None = None


@dataclass
class Receipt:
    """Packets to acknowledge, which are only valid on the connection that brought them."""

    client: Client | None
    packet_ids: list[int]


class Subscriber(Connection):
    persistent = True

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        filters: list[str],
        old_filters: list[str],
        payload_bytes_max: int,
        echo_topic: str,
    ) -> None:
        super().__init__(settings, client_id)
        self.subscriptions = {topic_filter: Subscription() for topic_filter in filters}
        self.ready = asyncio.Event()  # Set while the inbox holds something.
        self.subscribed = False
        self.echoes: deque[tuple[bytes, float]] = deque(maxlen=64)
        self.waiting_since: float | None = None
        self._obsolete = [old for old in old_filters if old not in filters]
        self._packet_bytes_max = max(_PACKET_BYTES_MAX, 2 * payload_bytes_max)
        self._echo_topic = echo_topic
        self._inbox: list[Input] = []
        self._inbox_bytes = self._taken_bytes = 0
        self._bytes_max = BATCH_BYTES_FIRST
        self._paused = self._deaf = False
        self._receipt = Receipt(None, [])
        self._now, self._monotonic = ArrivalClock(), 0.0
        self._subscription_of = lru_cache(maxsize=8192)(self._find_subscription)

    def take(self) -> tuple[list[Input], Receipt]:
        """Return whatever has arrived."""
        if self._paused and not self._deaf:
            self.listen(True)
        self._paused, self._taken_bytes = False, self._inbox_bytes
        taken = self._inbox, self._receipt
        self._inbox, self._inbox_bytes, self._receipt = [], 0, Receipt(self.client, [])
        self.waiting_since = None
        self.ready.clear()
        return taken

    def fit_batches(self, cells: int) -> None:
        """Note how many values the last batch's rows held. With a join, a few bytes make many."""
        fitting = self._taken_bytes * BATCH_CELLS_MAX // cells if cells else self._bytes_max
        self._bytes_max = max(1, min(fitting, 2 * self._bytes_max, BATCH_BYTES_MAX))

    def stop_listening(self) -> None:
        self._deaf = True
        self.listen(False)

    def acknowledge(self, receipts: list[Receipt]) -> None:
        for receipt in receipts:
            if self.client is not None and receipt.client is self.client:
                for packet_id in receipt.packet_ids:
                    self.client.ack(packet_id, 1)
        self.flush(cork=True)

    def _prepare(self, client: Client) -> Properties:
        client.on_message, client.on_subscribe = self._on_message, self._on_subscribe
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = self._settings.session_expiry_s
        properties.ReceiveMaximum = self._settings.inbound_window
        properties.MaximumPacketSize = min(self._packet_bytes_max, 268_435_455)
        return properties

    def _opened(self, client: Client, resumed: bool, properties: Properties | None) -> None:
        self._receipt, self.subscribed = Receipt(client, []), False
        self._inbox.append(SessionOpened(time.time(), resumed))
        if resumed and self._obsolete:
            client.unsubscribe(self._obsolete)
        filters = list(self.subscriptions)
        if self._find_subscription(self._echo_topic) is None:
            filters.append(self._echo_topic)
        if self._settings.protocol == "5":
            options = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
            client.subscribe([(topic_filter, options) for topic_filter in filters])
        else:
            client.subscribe([(topic_filter, 1) for topic_filter in filters])

    def _read(self, client: Client) -> None:
        inbox = self._inbox
        self._monotonic = time.monotonic()
        while True:  # paho reads one packet a call, and does not say whether there was one.
            before = len(inbox)
            client.loop_read()
            if len(inbox) >= BATCH_MESSAGES_MAX or self._inbox_bytes >= self._bytes_max:
                self._paused = True
                self.listen(False)
                break
            if len(inbox) == before:
                break
        if inbox:
            self.waiting_since = self.waiting_since or self._monotonic
            self.ready.set()

    def _on_message(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError:  # paho would dispatch the packet again and again.
            topic = ""
        payload, packet_id = bytes(message.payload), message.mid if message.qos else 0
        self._inbox.append(
            Message(topic, payload, self._now(), message.retain, packet_id, message.dup)
        )
        self._inbox_bytes += len(payload)
        if packet_id:
            self._receipt.packet_ids.append(packet_id)
        if topic == self._echo_topic:
            self.echoes.append((payload[:32], self._monotonic))
        elif subscription := self._subscription_of(topic):
            subscription.last_message = self._monotonic

    def _on_subscribe(
        self, _client: Client, _data: object, _id: int, reasons: list[ReasonCode], _more: object
    ) -> None:
        for (name, subscription), reason in zip(self.subscriptions.items(), reasons, strict=False):
            subscription.problem = None
            if reason.is_failure:
                subscription.problem = f"the broker refused the subscription to {name}: {reason}"
            elif reason.value == 0:
                subscription.problem = f"the broker gives only QoS 0 on {name}; data can be lost"
            if subscription.problem:
                log.warning("%s", subscription.problem)
        self.subscribed = True
        self._loop.call_soon(self.on_ready)

    def _find_subscription(self, topic: str) -> Subscription | None:
        matching = (s for name, s in self.subscriptions.items() if topic_matches_sub(name, topic))
        return next(matching, None)
