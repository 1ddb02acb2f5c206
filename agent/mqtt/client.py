"""paho clients, set up as the config says."""

import os
import queue
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from redpso.agent.errors import UserError
from redpso.agent.mqtt.settings import MqttSettings

CONNECT_TIMEOUT_S = 10


def new_client(settings: MqttSettings, client_id: str, *, persistent: bool = False) -> Client:
    """Return a client that is ready to connect. It reads the password and certificates now."""
    url = urlsplit(settings.url)
    is_v5 = settings.protocol == "5"
    client = Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if is_v5 else not persistent,
        protocol=MQTTProtocolVersion.MQTTv5 if is_v5 else MQTTProtocolVersion.MQTTv311,
        transport="websockets" if url.scheme.startswith("ws") else "tcp",
        reconnect_on_failure=False,
        manual_ack=persistent,
    )
    client.ws_set_options(path=url.path or "/mqtt")
    if settings.username is not None:
        client.username_pw_set(settings.username, _password(settings))
    if settings.secure:
        client.tls_set_context(_tls_context(settings))
    return client


def send_without_delay(client: Client) -> None:
    """Turn off Nagle's algorithm, which paho leaves on: it adds 40 ms to each answer."""
    if (connection := client.socket()) is not None:
        with socket.socket(fileno=os.dup(connection.fileno())) as tcp:
            tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


@contextmanager
def connected_client(settings: MqttSettings | None) -> Iterator[Client]:
    """Connect for the length of one command, with paho's own thread running."""
    if settings is None:
        raise UserError("the config names no broker; add an [mqtt] table with its url")
    client = new_client(settings, f"redpso-cli-{uuid4().hex[:8]}")
    answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
    client.on_connect = lambda _client, _data, _flags, reason, _more: answers.put(reason)
    client.max_inflight_messages = 20  # What mosquitto allows by default.
    try:
        client.connect(*settings.address, keepalive=settings.keepalive_s)
    except OSError as error:
        raise UserError(f"cannot reach the broker at {settings.url}: {error}") from error
    send_without_delay(client)
    client.loop_start()
    try:
        try:
            reason = answers.get(timeout=CONNECT_TIMEOUT_S)
        except queue.Empty:
            raise UserError(f"{settings.url} does not answer as an MQTT broker") from None
        if reason.is_failure:
            raise UserError(f"the broker at {settings.url} refused the connection: {reason}")
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def _password(settings: MqttSettings) -> str | None:
    file = settings.password_file
    if file is None and settings.password_env in os.environ:
        return os.environ[settings.password_env]
    if file is None and (credentials := os.environ.get("CREDENTIALS_DIRECTORY")):
        credential = Path(credentials, "mqtt-password")
        file = str(credential) if credential.exists() else None
    try:
        return Path(file).read_text(encoding="utf-8").rstrip("\r\n") if file else None
    except OSError as error:
        raise UserError(f"cannot read mqtt.password_file {file}: {error.strerror}") from error
    except UnicodeError:
        raise UserError(f"mqtt.password_file {file} is not UTF-8 text") from None


def _tls_context(settings: MqttSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise UserError(f"cannot load mqtt.ca_file {settings.ca_file}: {error}") from error
    try:
        if settings.cert_file:
            # With no password given, OpenSSL would prompt on the terminal for a locked key.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise UserError(f"cannot load mqtt.cert_file and its key: {error}") from error
    return context
