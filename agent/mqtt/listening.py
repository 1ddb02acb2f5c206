"""Listening to a broker for the length of a command. A running agent is not disturbed."""

import math
import queue
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from paho.mqtt.client import MQTTMessage

from redpso.agent.errors import UserError
from redpso.agent.mqtt.client import connected_client
from redpso.agent.mqtt.settings import MqttSettings
from redpso.sensors.messages import Message

_MOST_WAITING = 1000  # Beyond it, messages are skipped: the listener only wants a sample.


def listen(
    settings: MqttSettings | None, filters: Sequence[str], seconds: float | None
) -> Iterator[Message]:
    """Yield what arrives on `filters`, for `seconds` or for ever."""
    heard: queue.Queue[Message] = queue.Queue(_MOST_WAITING)
    problems: list[str] = []

    def on_message(_client: Any, _data: Any, message: MQTTMessage) -> None:
        with suppress(queue.Full):
            heard.put(
                Message(message.topic, bytes(message.payload), message.retain, time.time()),
                timeout=1,
            )

    def on_subscribe(_client: Any, _data: Any, _mid: int, answers: Any, _more: Any) -> None:
        for topic, answer in zip(filters, answers, strict=False):
            if answer.is_failure:
                problems.append(f"the broker refused the subscription to {topic!r}: {answer}")

    with connected_client(settings) as client:
        client.on_message, client.on_subscribe = on_message, on_subscribe
        client.on_disconnect = lambda *_: problems.append("the broker closed the connection")
        client.subscribe([(topic, 0) for topic in filters])
        end = time.monotonic() + (math.inf if seconds is None else seconds)
        while (left_s := end - time.monotonic()) > 0:
            try:
                yield heard.get(timeout=min(left_s, 0.2))
            except queue.Empty:
                if problems:
                    raise UserError(problems[0]) from None
