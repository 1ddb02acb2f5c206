"""Runs a broker, the agent and a publisher side by side."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any

from amqtt.broker import Broker
from paho.mqtt.client import Client

from redpso.agent import Agent
from redpso.agent.config import Config, parse_config
from redpso.agent.errors import UserError
from redpso.agent.mqtt.client import connected_client
from redpso.agent.replay.history import classes_of
from redpso.agent.replay.player import Player
from redpso.agent.replay.script import Script
from redpso.agent.replay.tally import Tally
from redpso.sensors.files import Table

HOST = "127.0.0.1"
RATE_MIN = 100
ARRAYS_PER_S = 25  # amqtt is written in Python, and takes 0.4 ms for each message.
REFRESH_S = 0.25
SETTLE_S = 30


@dataclass
class Show:
    """What is played, and how far it has come."""

    title: str
    table: Table
    delay: int
    seconds: float
    drift_row: int | None = None
    drift: str = ""
    url: str = ""
    status: dict[str, Any] = field(default_factory=dict)
    tally: Tally = field(init=False)

    def __post_init__(self) -> None:
        self.tally = Tally(classes_of(self.table, Config()), self.delay)


async def perform(show: Show, refresh: Callable[[], None]) -> None:
    with TemporaryDirectory(prefix="redpso-demo-") as state_dir:
        async with _broker() as show.url:
            config = _config(show.url, state_dir)
            rate = max(len(show.table) / show.seconds, RATE_MIN)
            batch = min(max(round(rate / ARRAYS_PER_S), 2), 1_000)
            script = Script(config, show.table, delay=show.delay, batch=batch, source=None)
            # The publisher stays to the end: when a client leaves, amqtt drops the messages that it
            # has acknowledged but not yet passed on.
            async with Agent(config) as agent, _publisher(config) as client:
                player = Player(client, config, script, show.tally.add)
                await _play(show, agent, player, rate, refresh)
                for _ in range(round(SETTLE_S / REFRESH_S)):  # The last labels are on their way.
                    show.status = await agent.status()
                    if show.status["labels_learned"] >= script.labels:
                        break
                    await asyncio.sleep(REFRESH_S)
                refresh()


async def _play(
    show: Show, agent: Agent, player: Player, rate: float, refresh: Callable[[], None]
) -> None:
    def publish() -> None:
        player.listen(greeting_s=SETTLE_S)
        if not player.agent_online:
            raise UserError(f"the agent did not reach the demo's broker at {show.url}")
        player.play(rate)

    publishing = asyncio.create_task(asyncio.to_thread(publish))
    try:
        while not publishing.done():
            show.status = await agent.status()
            refresh()
            await asyncio.wait([publishing], timeout=REFRESH_S)
    finally:
        while not publishing.done():  # Interrupted. A thread cannot be cancelled, only asked.
            player.stop()
            await asyncio.wait([publishing], timeout=REFRESH_S)
    publishing.result()


@asynccontextmanager
async def _publisher(config: Config) -> AsyncIterator[Client]:
    """Connecting and leaving wait for the broker, which runs on this loop."""
    connection = ExitStack()
    try:
        yield await asyncio.to_thread(connection.enter_context, connected_client(config.mqtt))
    finally:
        await asyncio.to_thread(connection.close)


@asynccontextmanager
async def _broker() -> AsyncIterator[str]:
    logging.getLogger("amqtt").setLevel(logging.ERROR)  # It warns of every client that leaves.
    with socket.create_server((HOST, 0)) as probe:
        address = f"{HOST}:{probe.getsockname()[1]}"
    anonymous = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": {"default": {"bind": address}}, "plugins": anonymous})
    await broker.start()
    try:
        yield f"mqtt://{address}"
    finally:
        await broker.shutdown()


def _config(url: str, state_dir: str) -> Config:
    return parse_config(
        {
            "name": "demo",
            "state_dir": state_dir,
            "timezone": "UTC",
            "mqtt": {"url": url, "protocol": "3.1.1"},
            "inputs": [{"topic": "plant/{source}/data", "id": "id"}],
            "labels": {"topic": "plant/{source}/label"},
            "store": {"commit_interval_s": 1},  # amqtt waits only 5 s for an acknowledgement.
        }
    )
