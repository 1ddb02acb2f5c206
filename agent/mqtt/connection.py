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
from redpso.agent.mqtt.wire import LOST, Wire
from redpso.agent.mqtt.wire3 import Wire3
from redpso.agent.mqtt.wire5 import Wire5

RETRY_FIRST_S, RETRY_MAX_S = 0.1, 8
_STABLE_S = 2  # A connection that ends sooner does not reset the wait.

log = logging.getLogger("redpso")


class Connection:
    """paho dials and logs in. Each attempt gets a new client, so nothing stale is sent."""

    persistent = False

    def __init__(self, settings: MqttSettings, client_id: str) -> None:
        self.wire: Wire | None = None  # Set while the broker has accepted us.
        self.problem: str | None = "not connected yet"
        self.failures = 0  # In a row.
        self.busy_s = 0.0
        self.on_ready: Callable[[], None] = lambda: None
        self._settings, self._client_id = settings, client_id
        self._secure = settings.secure
        self._keepalive_s = 1  # Until the broker has had its say.
        self._login_code = 0  # The reason code of its last answer to a login.
        self._loop = asyncio.get_running_loop()
        self._link: tuple[Client, socket.socket] | None = None
        self._ended = asyncio.Event()
        self._logged: str | None = None
        self._listening = self._leaving = False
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

    def flush(self) -> None:
        """Write what is queued, and notice if the connection has ended."""
        if self._link is None:
            return
        client, tcp = self._link
        if self.wire:
            is_written, lost = self.wire.write(), self.wire.lost
        else:
            client.loop_write()
            is_written, lost = not client.want_write(), None if client.socket() else LOST
        if lost:
            self.problem = lost if self.problem in (None, "connecting") else self.problem
            self._detach()
        elif is_written:
            self._written()
        else:
            self._loop.add_writer(tcp, self._on_writable)

    async def disconnect(self) -> None:
        """Leave politely, so that the broker reads all that we sent and publishes no will."""
        self._leaving = True
        if self.wire and self._link:
            with self._link[1].dup() as tcp:
                self.listen(False)
                self.wire.disconnect()
                self.flush()
                # Closing with unread input would reset the connection and lose our last packets.
                try:
                    async with asyncio.timeout(1):
                        while await self._loop.sock_recv(tcp, 1 << 16):
                            pass
                except OSError:
                    pass
            self._detach()

    def listen(self, wanted: bool) -> None:
        """While nobody listens, TCP holds the broker back."""
        self._listening = wanted
        if self._link and wanted:
            self._loop.add_reader(self._link[1], self._on_readable)
            self._loop.call_soon(self._on_readable)  # What has left the socket wakes nobody.
        elif self._link:
            self._loop.remove_reader(self._link[1])

    def _prepare(self, client: Client) -> Properties | None:
        """Set the client up, and return the properties of its MQTT 5 CONNECT."""
        raise NotImplementedError

    def _opened(self, wire: Wire, resumed: bool, properties: Properties | None) -> None:
        raise NotImplementedError

    def _read(self, wire: Wire) -> None:
        raise NotImplementedError

    def _written(self) -> None:
        """All that was queued is on its way."""

    async def _serve(self) -> None:
        client = await asyncio.to_thread(self._connect)
        connection = client.socket()
        if connection is None:
            raise ConnectionError("the broker closed the connection")
        client.on_connect = self._on_connect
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
                    if self.wire:
                        self.wire.keep_alive(self._listening)
                    self.flush()
                    waited_s = time.monotonic() - started
                    if self.wire is None and self._link and waited_s > CONNECT_TIMEOUT_S:
                        raise TimeoutError("the broker does not answer")
                    if self.wire and waited_s > _STABLE_S and self._logged:
                        log.info("%s, %s: connected", self._settings.url, self._client_id)
                        self.failures, self._logged = 0, None
                    await wait_for_event(self._ended, min(3, self._keepalive_s / 4))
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
        self._login_code = reason.value
        if reason.is_failure:
            hint = '; try protocol = "3.1.1"' if "protocol version" in str(reason) else ""
            self.problem = f"the broker refused the connection: {reason}{hint}"
        elif self._link and (connection := client.socket()):
            settings = self._settings
            self._keepalive_s = getattr(properties, "ServerKeepAlive", 0) or settings.keepalive_s
            is_v5 = settings.protocol == "5"
            self.wire = Wire5(connection, self._keepalive_s) if is_v5 else Wire3(*self._link)
            self.problem = None
            self._opened(self.wire, flags.session_present, properties)

    def _on_readable(self) -> None:
        if not (self._link and self._listening):
            return
        started, client = time.monotonic(), self._link[0]
        if self.wire:
            self._read(self.wire)
        else:
            client.loop_read()  # One packet: the answer to the login.
        self.flush()
        pending = self._secure and self._link and getattr(client.socket(), "pending", None)
        if pending and pending():  # Bytes that TLS has decrypted do not wake the loop.
            self._loop.call_soon(self._on_readable)
        self.busy_s += time.monotonic() - started

    def _on_writable(self) -> None:
        if self._link:
            self._loop.remove_writer(self._link[1])
            self.flush()

    def _detach(self) -> None:
        if self._link:
            self._loop.remove_reader(self._link[1])
            self._loop.remove_writer(self._link[1])
        self._link = self.wire = None
        self._ended.set()


async def wait_for_event(event: asyncio.Event, timeout_s: float) -> None:
    try:
        async with asyncio.timeout(timeout_s):
            await event.wait()
    except TimeoutError:
        pass
