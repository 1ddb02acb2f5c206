"""One MQTT connection, driven by the asyncio loop and opened again whenever it breaks."""

import asyncio
import logging
import os
import random
import socket
import time
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, ConnectFlags
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from redpso.agent.errors import UserError
from redpso.agent.mqtt.client import CONNECT_TIMEOUT_S, new_client, send_without_delay
from redpso.agent.mqtt.settings import MqttSettings

RETRY_FIRST_S, RETRY_MAX_S = 0.1, 8
_STABLE_S = 2  # A connection that ends sooner does not reset the wait.

log = logging.getLogger("redpso")


class Connection:
    """Each attempt gets a new paho client, so nothing stale is sent on a new connection."""

    persistent = False

    def __init__(self, settings: MqttSettings, client_id: str) -> None:
        self.client: Client | None = None  # Set while the broker has accepted us.
        self.problem: str | None = "not connected yet"
        self.failures = 0  # In a row.
        self.busy_s = 0.0
        self.on_ready: Callable[[], None] = lambda: None
        self._settings, self._client_id = settings, client_id
        self._secure = settings.secure
        self._loop = asyncio.get_running_loop()
        self._link: tuple[Client, socket.socket] | None = None
        self._ended = asyncio.Event()
        self._logged: str | None = None
        self._leaving = False
        new_client(settings, client_id)  # A bad certificate or password file is an error now.

    async def run(self) -> None:
        while True:
            started = time.monotonic()
            try:
                await self._serve()
            except (OSError, UserError, UnicodeError) as error:
                self.problem = str(error)
            if self._leaving:
                return
            stable = time.monotonic() - started > _STABLE_S and self._logged is None
            self.failures = 1 if stable else self.failures + 1
            if self.problem != self._logged:
                log.warning("%s, %s: %s", self._settings.url, self._client_id, self.problem)
                self._logged = self.problem
            wait_s = min(RETRY_MAX_S, RETRY_FIRST_S * 2 ** min(self.failures - 1, 16))
            await asyncio.sleep(wait_s * random.uniform(0.5, 1))

    def flush(self, *, cork: bool = False) -> None:
        """Write what paho has queued; with `cork`, in as few TCP segments as can be."""
        if self._link is None:
            return
        client, tcp = self._link
        if client.want_write():
            if cork:
                tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
            client.loop_write()
            if cork:
                tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
        if client.socket() is None:
            self._detach()
        elif client.want_write():
            self._loop.add_writer(tcp, self._on_writable)

    async def disconnect(self) -> None:
        """Leave politely, so that the broker reads all that we sent and publishes no will."""
        self._leaving = True
        if self.client and self._link:
            with self._link[1].dup() as tcp:
                self.client.disconnect()
                self.flush()
                # Closing with unread input would reset the connection and lose our last packets.
                try:
                    async with asyncio.timeout(1):
                        while await self._loop.sock_recv(tcp, 1 << 16):
                            pass
                except OSError:
                    pass

    def listen(self, wanted: bool) -> None:
        """While nobody listens, TCP holds the broker back."""
        if self._link and wanted:
            self._loop.add_reader(self._link[1], self._on_readable)
            self._loop.call_soon(self._read_decrypted)
        elif self._link:
            self._loop.remove_reader(self._link[1])

    def _prepare(self, client: Client) -> Properties | None:
        """Set the client up, and return the properties of its MQTT 5 CONNECT."""
        raise NotImplementedError

    def _opened(self, client: Client, resumed: bool, properties: Properties | None) -> None:
        raise NotImplementedError

    def _read(self, client: Client) -> None:
        raise NotImplementedError

    async def _serve(self) -> None:
        client = await asyncio.to_thread(self._connect)
        connection = client.socket()
        if connection is None:
            raise ConnectionError("the broker closed the connection")
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_socket_register_write = lambda *_: None  # paho then leaves writing to `flush`.
        started, self.problem = time.monotonic(), "connecting"
        # Our own copy of the socket stays valid until it is off the loop.
        with socket.socket(fileno=os.dup(connection.fileno())) as tcp:
            tcp.setblocking(False)
            self._link = client, tcp
            self._ended.clear()
            try:
                self.listen(True)
                while self._link:
                    client.loop_misc()
                    self.flush()
                    waited_s = time.monotonic() - started
                    if self.client is None and self._link and waited_s > CONNECT_TIMEOUT_S:
                        raise TimeoutError("the broker does not answer")
                    if self.client and waited_s > _STABLE_S and self._logged:
                        log.info("%s, %s: connected", self._settings.url, self._client_id)
                        self.failures, self._logged = 0, None
                    await wait_for_event(self._ended, min(3, self._settings.keepalive_s / 4))
            finally:
                self._detach()
                connection.close()

    def _connect(self) -> Client:
        settings = self._settings
        client = new_client(settings, self._client_id, persistent=self.persistent)
        properties = self._prepare(client)
        options: dict[str, Any] = {}
        if settings.protocol == "5":
            options = {"clean_start": not self.persistent, "properties": properties}
        client.connect(*settings.address, keepalive=settings.keepalive_s, **options)
        send_without_delay(client)
        return client

    def _on_connect(
        self,
        client: Client,
        _data: object,
        flags: ConnectFlags,
        reason: ReasonCode,
        properties: Properties | None,
    ) -> None:
        if reason.is_failure:
            hint = '; try protocol = "3.1.1"' if "protocol version" in str(reason) else ""
            self.problem = f"the broker refused the connection: {reason}{hint}"
        else:
            self.client, self.problem = client, None
            self._opened(client, flags.session_present, properties)

    def _on_disconnect(
        self, _client: Client, _data: object, _flags: object, reason: ReasonCode, _more: object
    ) -> None:
        if self.problem in (None, "connecting"):
            told = reason.is_failure and str(reason) != "Unspecified error"
            self.problem = "the connection was lost" + (f": {reason}" if told else "")

    def _on_readable(self) -> None:
        if self._link:
            started = time.monotonic()
            self._read(self._link[0])
            self.flush(cork=True)
            if self._secure:
                self._loop.call_soon(self._read_decrypted)
            self.busy_s += time.monotonic() - started

    def _read_decrypted(self) -> None:
        """Bytes that TLS has already decrypted do not wake the loop."""
        pending = getattr(self._link and self._link[0].socket(), "pending", None)
        if pending and pending():
            self._on_readable()

    def _on_writable(self) -> None:
        if self._link:
            self._loop.remove_writer(self._link[1])
            self.flush()

    def _detach(self) -> None:
        if self._link:
            self._loop.remove_reader(self._link[1])
            self._loop.remove_writer(self._link[1])
        self._link = self.client = None
        self._ended.set()


async def wait_for_event(event: asyncio.Event, timeout_s: float) -> None:
    try:
        async with asyncio.timeout(timeout_s):
            await event.wait()
    except TimeoutError:
        pass
