"""Both connections to the broker, and the rule for when messages are acknowledged."""

import asyncio
import time
from typing import Any
from uuid import uuid4

from msgspec import json

from redpso.agent.config import Config
from redpso.agent.inputs import Input
from redpso.agent.mqtt.connection import wait_for_event
from redpso.agent.mqtt.publisher import Publisher
from redpso.agent.mqtt.settings import MqttSettings
from redpso.agent.mqtt.subscriber import Receipt, Subscriber
from redpso.agent.topics import agent_topic
from redpso.state.outbox import Outbox, Outgoing

_WINDOW_MIN = 10
_STALL_S = 1  # Silence before an acknowledgement, and ...
_RELEASE_S = 0.1  # ... a message this soon after it, mean that the broker was waiting for it.


class Link:
    def __init__(
        self,
        config: Config,
        settings: MqttSettings,
        filters: list[str],
        old_filters: list[str],
        outbox: Outbox,
    ) -> None:
        client_id = settings.client_id or f"redpso-{config.name}"
        self._name = config.name
        self._echo_topic = agent_topic(config.name, "echo")
        self.subscriber = Subscriber(
            settings, client_id, filters, old_filters, config.limits.payload_bytes, self._echo_topic
        )
        availability = agent_topic(config.name, "availability")
        self.publisher = Publisher(settings, f"{client_id}-out", availability, outbox)
        self.subscriber.on_ready = self.publisher.on_ready = self._announce
        self.announced = asyncio.Event()  # Whoever publishes the status clears this.
        self.window = settings.inbound_window
        self._handled: list[Receipt] = []
        self._unacknowledged = 0
        self._last_input = 0.0
        self._suspected_window: tuple[int, float] | None = None
        self._echoes_sent: dict[bytes, float] = {}
        self._echo_s = 0.0

    @property
    def connected(self) -> bool:
        return bool(self.subscriber.wire and self.subscriber.subscribed and self.publisher.wire)

    @property
    def busy_s(self) -> float:
        return self.subscriber.busy_s + self.publisher.busy_s

    @property
    def window_half_full(self) -> bool:
        return 2 * self._unacknowledged >= self.window

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self.subscriber.run())
            group.create_task(self.publisher.run())

    async def input_ready(self) -> None:
        """Wait for input, and for room to answer it."""
        await self.subscriber.ready.wait()
        await self.publisher.has_room.wait()

    def take(self) -> tuple[list[Input], Receipt]:
        now = self._last_input = time.monotonic()
        if self._suspected_window:
            window, acknowledged_at = self._suspected_window
            self._suspected_window = None
            if now - acknowledged_at < _RELEASE_S:
                self.window = min(self.window, window)
        return self.subscriber.take(self.window)

    def handled(self, receipt: Receipt, cells: int) -> None:
        self.subscriber.fit_batches(cells)
        self._handled.append(receipt)
        self._unacknowledged += len(receipt.packet_ids)

    def begin_commit(self) -> list[Receipt]:
        """Return what the commit that starts now will allow to be acknowledged."""
        receipts, self._handled, self._unacknowledged = self._handled, [], 0
        return receipts

    def cancel_commit(self, receipts: list[Receipt]) -> None:
        self._handled[:0] = receipts

    def acknowledge(self, receipts: list[Receipt]) -> None:
        now, count = time.monotonic(), sum(len(receipt.packet_ids) for receipt in receipts)
        # Some brokers keep to a smaller window than we ask for, and do not say so.
        if count >= _WINDOW_MIN and now - self._last_input > _STALL_S:
            self._suspected_window = count, now
        self.subscriber.acknowledge(receipts)

    def backlog_s(self, *, measure: bool) -> float:
        """Return how long input waits, in the broker's queue too if we are to `measure` that.

        Only the broker knows its queue, so a message is sent through it and timed.
        """
        now, sent = time.monotonic(), self._echoes_sent
        while self.subscriber.echoes:
            token, returned_at = self.subscriber.echoes.popleft()
            if (sent_at := sent.get(token)) is not None:
                self._echo_s = returned_at - sent_at
                sent = self._echoes_sent = {key: at for key, at in sent.items() if at > sent_at}
        if not (measure and self.connected):
            sent.clear()
            self._echo_s = 0
        elif len(sent) < 1_000:
            token = uuid4().hex.encode()
            sent[token] = now
            self.publisher.send([Outgoing(self._echo_topic, token)])
        in_broker_s = max(self._echo_s, now - min(sent.values(), default=now))
        return max(in_broker_s, now - (self.subscriber.waiting_since or now))

    def publish_status(self, status: dict[str, Any]) -> None:
        if self.connected:
            topic = agent_topic(self._name, "status")
            self.publisher.send([Outgoing(topic, json.encode(status), retain=True)])

    def describe(self) -> tuple[dict[str, Any], list[str]]:
        """Return this part of the status, and its warnings."""
        now, subscriptions = time.monotonic(), self.subscriber.subscriptions
        worse = max(self.subscriber, self.publisher, key=lambda each: each.failures)
        problem = self.subscriber.problem or self.publisher.problem
        ages = {
            name: None if each.last_message is None else round(now - each.last_message, 1)
            for name, each in subscriptions.items()
        }
        part = {
            "problem": problem,
            "failures": worse.failures,
            "window": self.window,
            "last_message_age_s": ages,
        }
        warnings = [problem and f"no broker: {problem}", self.publisher.refusal]
        warnings += [each.problem for each in subscriptions.values()]
        if worse.failures >= 5 and "lost" in (problem or "lost"):
            warnings.append("the connection keeps breaking; does another client use the same id?")
        return part, [warning for warning in warnings if warning]

    async def drain(self) -> None:
        if self.publisher.wire:
            await wait_for_event(self.publisher.drained, 5)

    async def disconnect(self) -> None:
        self.publisher.say(b"offline")
        await self.drain()
        await asyncio.gather(self.subscriber.disconnect(), self.publisher.disconnect())

    def _announce(self) -> None:
        if self.connected:
            self.publisher.say(b"online")
            self.announced.set()
