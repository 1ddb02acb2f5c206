"""What an accepted connection can do, whichever version of MQTT it speaks."""

from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct

from redpso.agent.inputs import Message
from redpso.state.outbox import Outgoing

LOST = "the connection was lost"


class Confirmed(Struct, gc=False):
    """The broker's answer to a message of ours."""

    packet_id: int
    refusal: str | None = None


class Subscribed(Struct):
    grants: list[int | str]  # For each filter: its QoS, or why it was refused.


Packet = Message | Confirmed | Subscribed  # A message's arrival is not filled in yet.


class Wire(Protocol):
    """Nothing blocks, and nothing is sent before `write`."""

    @property
    def lost(self) -> str | None:
        """Why the connection has ended, once it has."""

    def packets(self) -> Iterator[Packet]:
        """Yield what has arrived. What is not taken stays for the next call."""

    def publish(self, message: Outgoing, qos: int) -> int:
        """Return its packet id. The broker confirms it only at QoS 1."""

    def acknowledge(self, packet_ids: list[int]) -> None: ...

    def subscribe(self, filters: list[str]) -> None: ...

    def unsubscribe(self, filters: list[str]) -> None: ...

    def keep_alive(self, is_listening: bool) -> None:
        """Call this four times in each keepalive, or more."""

    def disconnect(self) -> None: ...

    def write(self) -> bool:
        """Send what the socket will take, and return whether that was all."""
