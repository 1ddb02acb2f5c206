"""Plays a script to a broker, never further ahead of the agent than a broker will queue."""

import time
from array import array
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from threading import Condition
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTMessage

from redpso.agent.config import Config
from redpso.agent.errors import UserError
from redpso.agent.replay.script import Message, Script
from redpso.agent.topics import agent_topic

ROWS_AHEAD = 200  # With their labels, well within the 1,000 messages that mosquitto queues.
MESSAGES_AHEAD_MIN = 4
UNACKNOWLEDGED_MAX = 400
UNPACED_MESSAGES_PER_S = 2_000  # With no agent to follow, other subscribers must still keep up.
PATIENCE_S = 120.0  # A new agent may be compiling.
QUIET_S = 0.25  # Where a gate or a timer makes the rows, silence is no sign of a backlog.


class _Answer(msgspec.Struct):
    id: str
    label: str | None


_read_answers = msgspec.json.Decoder(_Answer | list[_Answer]).decode


class Player:
    """`on_answer(row, label)` is called on the client's thread, once for each row."""

    def __init__(
        self,
        client: Client,
        config: Config,
        script: Script,
        on_answer: Callable[[int, str | None], None],
    ) -> None:
        self._client, self._script, self._on_answer = client, script, on_answer
        self._availability = agent_topic(config.name, "availability")
        self._predictions = agent_topic(config.name, "+/prediction")
        window = config.window
        self._skips_rows = bool(window.gate or window.every_s or window.trigger)
        self._changed = Condition()
        self._is_over: Callable[[], object] = bool
        self._awaited = array("q", [0]) * len(script)  # Each unanswered row's message, from 1.
        self._order: deque[int] = deque()
        self._published = self._acknowledged = self._sent = self._answered = 0
        self._subscribed = self._lost = self._stopped = False
        self._refusal: str | None = None
        self.agent_online = False
        self.rows_sent = 0

    def listen(self, greeting_s: float = 1.0) -> None:
        """Subscribe to the agent's answers, and find out whether it is running."""
        client = self._client
        client.on_message, client.on_publish = self._on_message, self._on_publish
        client.on_subscribe, client.on_disconnect = self._on_subscribe, self._on_disconnect
        client.subscribe([(self._predictions, 1), (self._availability, 1)])
        self._wait(lambda: self._subscribed, PATIENCE_S)
        self._wait(lambda: self.agent_online or self._stopped, greeting_s)

    def play(self, rate: float | None, advance: Callable[[int], None] | None = None) -> None:
        """Publish everything, at `rate` rows a second, and wait for the answers."""
        due = time.monotonic()
        for message in self._script.messages():
            if self._stopped:
                return
            if message.rows:
                ahead = max(ROWS_AHEAD // len(message.rows), MESSAGES_AHEAD_MIN)
                if self._sent - self._answered >= ahead:
                    self._catch_up(ahead // 2)
            self._publish(message)
            if rate is not None or not self.agent_online:
                due += len(message.rows) / rate if rate else 1 / UNPACED_MESSAGES_PER_S
                now = time.monotonic()
                due = max(due, now - 0.1)  # A stall is not made up for with a burst.
                if due - now > 0.005:
                    self._wait(lambda: self._stopped, due - now)
            if advance and message.rows:
                advance(len(message.rows))
        self._catch_up(0)
        for message in self._script.last_labels():
            self._publish(message)
        self._await_broker(0)

    def stop(self) -> None:
        self._stopped = True
        self._wake()

    def _publish(self, message: Message) -> None:
        if self._lost or self._published - self._acknowledged >= UNACKNOWLEDGED_MAX:
            self._await_broker(UNACKNOWLEDGED_MAX // 2)
        if message.rows:
            self._sent += 1
            self.rows_sent += len(message.rows)
            for row in message.rows:
                self._awaited[row] = self._sent
            if not self._script.has_ids and not self._skips_rows:  # Answers then come in order.
                self._order.extend(message.rows)
        self._published += 1
        self._client.publish(message.topic, message.payload, qos=1)

    def _await_broker(self, left: int) -> None:
        if not self._wait(lambda: self._published - self._acknowledged <= left, PATIENCE_S):
            raise UserError(f"the broker stopped acknowledging after {self.rows_sent:,} rows")

    def _catch_up(self, left: int) -> None:
        """Wait until at most `left` messages are unanswered, if there is an agent to wait for."""

        def caught_up() -> bool:
            return self._sent - self._answered <= left or not self.agent_online or self._stopped

        was_online = self.agent_online
        if not self._wait(caught_up, QUIET_S if self._skips_rows else PATIENCE_S):
            if not self._skips_rows:
                raise UserError(
                    f"the agent is online but stopped answering after {self.rows_sent:,} rows; "
                    "`redpso status` and its log say why"
                )
            self._answered = self._sent
        if was_online and not self.agent_online:
            # It may be restarting, and the broker would drop what it cannot queue meanwhile.
            if not self._wait(lambda: self.agent_online or self._stopped, PATIENCE_S):
                raise UserError(f"the agent stopped after {self.rows_sent:,} rows")
            self._catch_up(left)

    def _wait(self, condition: Callable[[], bool], timeout_s: float) -> bool:
        with self._changed:
            self._is_over = lambda: self._lost or self._refusal or condition()
            self._changed.wait_for(self._is_over, timeout_s)
        if self._refusal:
            raise UserError(f"the broker refused a message: {self._refusal}")
        if self._lost:
            raise UserError(f"the broker closed the connection after {self.rows_sent:,} rows")
        return condition()

    def _wake(self) -> None:
        with self._changed:
            if self._is_over():  # A wake-up for each message would cost more than the message.
                self._changed.notify()

    def _on_subscribe(self, *_: Any) -> None:
        self._subscribed = True
        self._wake()

    def _on_disconnect(self, *_: Any) -> None:
        self._lost = True
        self._wake()

    def _on_publish(self, _client: Client, _data: Any, _id: int, reason: Any, _more: Any) -> None:
        self._acknowledged += 1
        if reason.is_failure:
            self._refusal = str(reason)
        self._wake()

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        if message.topic == self._availability:
            self.agent_online = message.payload == b"online"
        else:
            with suppress(msgspec.DecodeError):
                answers = _read_answers(message.payload)
                for answer in answers if isinstance(answers, list) else [answers]:
                    self._hear(answer)
        self._wake()

    def _hear(self, answer: _Answer) -> None:
        if self._script.has_ids:
            row = self._script.row_of(answer.id)
        else:
            row = self._order.popleft() if self._order else None
        if row is not None and (number := self._awaited[row]):
            self._awaited[row] = 0
            self._on_answer(row, answer.label)
            self._answered = max(self._answered, number)
