"""The control socket's address and wire format, and its client. One request, one reply."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import msgpack

from redpso.agent.errors import NotRunningError, UserError

SOCKET_NAME = "control.sock"
REQUEST_BYTES_MAX = 128 << 20


@contextmanager
def address_in(folder: Path) -> Iterator[str]:
    """Name the socket through an open folder, since a socket's path may have only 107 bytes."""
    handle = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{handle}/{SOCKET_NAME}"
    finally:
        os.close(handle)


def ask(state_dir: str, command: str, **arguments: object) -> dict[str, Any]:
    """Send one command to the running agent."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(15 if command == "status" else 300)
        try:
            with address_in(Path(state_dir)) as address:
                connection.connect(address)
        except FileNotFoundError, NotADirectoryError, ConnectionRefusedError:
            raise NotRunningError(f"no agent is running on {state_dir}") from None
        except PermissionError:
            raise UserError(f"only the owner and the group of {state_dir} may ask") from None
        try:
            connection.sendall(msgpack.encode({"command": command, **arguments}))
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as stream:
                data = stream.read()
        except OSError as error:
            raise NotRunningError(f"the agent on {state_dir} did not answer: {error}") from error
    if not data:
        raise NotRunningError(f"the agent on {state_dir} stopped before it answered")
    reply: dict[str, Any] = msgpack.decode(data)
    if "error" in reply:
        raise UserError(reply["error"])
    return reply
