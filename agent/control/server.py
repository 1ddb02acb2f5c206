"""Answers admin commands on a Unix socket that only its owner and group can open."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from redpso.agent.control.client import REQUEST_BYTES_MAX, SOCKET_NAME, address_in
from redpso.agent.errors import UserError

Handler = Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]


@asynccontextmanager
async def control_server(state_dir: Path, folder: Path, handler: Handler) -> AsyncIterator[None]:
    """Listen in `folder`. Clients look in `state_dir`, so that gets a link."""
    paths = {folder / SOCKET_NAME, state_dir / SOCKET_NAME}
    listener = socket.socket(socket.AF_UNIX)
    try:
        for path in paths:
            path.unlink(missing_ok=True)  # Left by a crash: we hold the state directory's lock.
        with address_in(folder) as address:
            listener.bind(address)
        (folder / SOCKET_NAME).chmod(0o660)  # Nobody can connect before it listens.
        if len(paths) > 1:
            (state_dir / SOCKET_NAME).symlink_to(folder.absolute() / SOCKET_NAME)
    except OSError as error:
        listener.close()
        raise UserError(f"cannot open the control socket in {folder}: {error}") from error
    answer = partial(_answer, handler)
    # asyncio's own clean-up would look at the bound address, which leads elsewhere by now.
    server = await asyncio.start_unix_server(answer, sock=listener, cleanup_socket=False)
    try:
        yield
    finally:
        server.close()
        for path in paths:
            path.unlink(missing_ok=True)


async def _answer(
    handler: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with closing(writer), suppress(OSError):
        try:
            reply = await handler(await _request(reader))
        except UserError as error:
            reply = {"error": str(error)}
        writer.write(msgspec.msgpack.encode(reply))
        await writer.drain()


async def _request(reader: asyncio.StreamReader) -> dict[str, Any]:
    data = bytearray()
    async with asyncio.timeout(60):
        while chunk := await reader.read(1 << 20):
            data += chunk
            if len(data) > REQUEST_BYTES_MAX:
                raise UserError(f"the request is over {REQUEST_BYTES_MAX >> 20} MB")
    try:
        return msgspec.msgpack.decode(data, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UserError(f"the request is not a msgpack map: {error}") from error
