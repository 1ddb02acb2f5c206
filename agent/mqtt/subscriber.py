"""The persistent session on which readings and labels arrive."""

import asyncio
import logging
import time
from collections import deque
from dataclasses import dataclass
from functools import lru_cache

from paho.mqtt.client import Client, topic_matches_sub
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from redpso.agent.inputs import ArrivalClock, Input, Message, SessionOpened
from redpso.agent.mqtt.connection import Connection
from redpso.agent.mqtt.settings import MqttSettings
from redpso.agent.mqtt.wire import Subscribed, Wire

# Some brokers overrun their window, so the inbox has limits of its own.
BATCH_MESSAGES_MAX = 500
BATCH_BYTES_FIRST, BATCH_BYTES_MAX = 8 << 10, 128 << 10
BATCH_CELLS_MAX = 200_000
# A batch costs as much as a dozen messages, so in a rush the next one is left to gather.
RUSH_MESSAGES, GATHER_S = 8, 0.01
_PACKET_BYTES_MAX = 16 << 20  # The broker drops anything larger, unless the config allows more.

log = logging.getLogger("redpso")


@dataclass
class Subscription:
    last_message: float | None = None  # On the monotonic clock.
    problem: str | None = None


@dataclass
class Receipt:
    """Packets to acknowledge, which are only valid on the connection that brought them."""

    wire: Wire | None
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
        self._deaf = False
        self._receipt = Receipt(None, [])
        self._now = ArrivalClock()
        self._subscription_of = lru_cache(maxsize=8192)(self._find_subscription)

    def take(self, window: int) -> tuple[list[Input], Receipt]:
        """Return whatever has arrived. Near the broker's `window`, waiting would gather nothing."""
        if not self._listening:  # The inbox was full.
            self._resume()
        elif RUSH_MESSAGES <= len(self._inbox) < window // 4:
            self.listen(False)
            self._loop.call_later(GATHER_S, self._resume)
        self._taken_bytes = self._inbox_bytes
        taken = self._inbox, self._receipt
        self._inbox, self._inbox_bytes, self._receipt = [], 0, Receipt(self.wire, [])
        self.waiting_since = None
        self.ready.clear()
        return taken

    def _resume(self) -> None:
        self.listen(not self._deaf)

    def fit_batches(self, cells: int) -> None:
        """Note how many values the last batch's rows held. With a join, a few bytes make many."""
        fitting = self._taken_bytes * BATCH_CELLS_MAX // cells if cells else self._bytes_max
        self._bytes_max = max(1, min(fitting, 2 * self._bytes_max, BATCH_BYTES_MAX))

    def stop_listening(self) -> None:
        self._deaf = True
        self.listen(False)

    def acknowledge(self, receipts: list[Receipt]) -> None:
        for receipt in receipts:
            if self.wire is not None and receipt.wire is self.wire:
                self.wire.acknowledge(receipt.packet_ids)
        self.flush()

    def _prepare(self, client: Client) -> Properties:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = self._settings.session_expiry_s
        properties.ReceiveMaximum = self._settings.inbound_window
        properties.MaximumPacketSize = min(self._packet_bytes_max, 268_435_455)
        return properties

    def _opened(self, wire: Wire, resumed: bool, properties: Properties | None) -> None:
        self._receipt, self.subscribed = Receipt(wire, []), False
        self._inbox.append(SessionOpened(time.time(), resumed))
        if resumed and self._obsolete:
            wire.unsubscribe(self._obsolete)
        filters = list(self.subscriptions)
        if self._find_subscription(self._echo_topic) is None:
            filters.append(self._echo_topic)
        wire.subscribe(filters)
        self.ready.set()

    def _read(self, wire: Wire) -> None:
        inbox, packet_ids, now = self._inbox, self._receipt.packet_ids, time.monotonic()
        for packet in wire.packets():
            if type(packet) is Message:
                packet.arrived = self._now()
                inbox.append(packet)
                self._inbox_bytes += len(packet.payload)
                if packet.packet_id:
                    packet_ids.append(packet.packet_id)
                if packet.topic == self._echo_topic:
                    self.echoes.append((packet.payload[:32], now))
                elif subscription := self._subscription_of(packet.topic):
                    subscription.last_message = now
            elif type(packet) is Subscribed:
                self._note_grants(packet.grants)
            if len(inbox) >= BATCH_MESSAGES_MAX or self._inbox_bytes >= self._bytes_max:
                self.listen(False)
                break
        if inbox:
            self.waiting_since = self.waiting_since or now
            self.ready.set()

    def _note_grants(self, grants: list[int | str]) -> None:
        for (name, subscription), grant in zip(self.subscriptions.items(), grants, strict=False):
            subscription.problem = None
            if isinstance(grant, str):
                subscription.problem = f"the broker refused the subscription to {name}: {grant}"
            elif grant == 0:
                subscription.problem = f"the broker gives only QoS 0 on {name}; data can be lost"
            if subscription.problem:
                log.warning("%s", subscription.problem)
        self.subscribed = True
        self._loop.call_soon(self.on_ready)

    def _find_subscription(self, topic: str) -> Subscription | None:
        matching = (s for name, s in self.subscriptions.items() if topic_matches_sub(name, topic))
        return next(matching, None)
