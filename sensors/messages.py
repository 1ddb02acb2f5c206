"""MQTT messages as they were heard, and files of them in JSON Lines."""

from collections.abc import Iterable, Iterator
from datetime import tzinfo
from typing import Any

import msgspec

from redpso.sensors.times import parse_time


class Message(msgspec.Struct):
    topic: str
    payload: bytes
    retain: bool
    received: float


class _Line(msgspec.Struct):
    topic: str
    payload: Any = ""
    payload_hex: str | None = None
    retain: bool | int = False
    received_at: str | float | None = None


def read_messages(lines: Iterable[bytes], zone: tzinfo, now: float) -> Iterator[Message]:
    """Yield each line's message. One without `received_at` is taken to arrive `now`."""
    for number, text in enumerate(lines, 1):
        if not text.strip():
            continue
        try:
            line = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=_Line)
            received = now if line.received_at is None else parse_time(line.received_at, zone)
            yield Message(line.topic, _payload(line), bool(line.retain), received)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise ValueError(f'line {number} is no {{"topic", "payload"}}: {error}') from None


def _payload(line: _Line) -> bytes:
    if line.payload_hex is not None:
        return bytes.fromhex(line.payload_hex)
    if line.payload is None:
        return b""
    if isinstance(line.payload, str):
        return line.payload.encode()
    return msgspec.json.encode(line.payload)
