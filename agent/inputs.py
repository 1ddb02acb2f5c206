"""What reaches the engine from outside."""

from msgspec import Struct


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
