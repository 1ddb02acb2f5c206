"""What reaches the engine from outside."""

import time

from msgspec import Struct


class ArrivalClock:
    """The wall clock, but no two messages tie: a state's interval needs their order."""

    def __init__(self) -> None:
        self._last = 0.0

    def __call__(self) -> float:
        now = time.time()
        self._last = self._last + 2e-6 if -2e-6 < self._last - now < 1 else now
        return self._last


class Message(Struct, gc=False):
    topic: str
    payload: bytes
    arrived: float
    retain: bool = False
    packet_id: int | None = None  # 0: sent at QoS 0. None: not from a broker.
    dup: bool = False


class SessionOpened(Struct):
    """The broker accepted a connection. It comes before that connection's messages."""

    arrived: float
    resumed: bool


Input = Message | SessionOpened
