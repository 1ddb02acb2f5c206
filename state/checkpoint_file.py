"""One checkpoint as bytes: versioned, checksummed msgpack."""

import hashlib
import zlib
from collections.abc import Iterator
from typing import Any

import msgpack
import msgspec

from redpso.state.errors import DamagedError, TooNewError

FORMAT = "redpso-checkpoint"
VERSION = 1
STATE_BYTES_MAX = 256 << 20


class Summary(msgspec.Struct, kw_only=True):
    """What can be told about a checkpoint without unpacking its state."""

    seq: int
    created: float
    reason: str
    requested: bool  # Somebody may want to roll back to it, so it is kept longer.
    position: int  # The journal before this point is in the state.
    variant: str
    labels_learned: int
    blocks: int
    classes: list[str]
    accuracy: float | None


def pack(summary: Summary, state: dict[str, Any]) -> bytes:
    deflater = zlib.compressobj(1)
    parts = {
        "summary": msgpack.packb(msgspec.to_builtins(summary)),
        "state": b"".join([*map(deflater.compress, _pieces(state)), deflater.flush()]),
    }
    envelope = {"format": FORMAT, "version": VERSION, "sha256": _checksum(**parts), **parts}
    return bytes(msgpack.packb(envelope))


def unpack_summary(data: bytes, name: object) -> Summary:
    """Check the whole of `data`, and return its summary. `name` is for error messages."""
    return _open(data, name)[0]


def unpack(data: bytes, name: object, *, own: bool = False) -> tuple[Summary, dict[str, Any]]:
    """Limits apply to a file from elsewhere. Whatever this agent wrote, it must read."""
    summary, compressed = _open(data, name)
    inflater = zlib.decompressobj()
    try:
        packed = inflater.decompress(compressed, 0 if own else STATE_BYTES_MAX)
        if not inflater.eof:
            raise ValueError(f"its state is cut short or over {STATE_BYTES_MAX >> 20} MB")
        state = msgpack.unpackb(packed) if own else _unpack_bounded(packed)
        if not isinstance(state, dict):
            raise ValueError("its state is not a map")
    except (ValueError, zlib.error) as error:
        raise DamagedError(f"{name} is damaged: {error}") from error
    return summary, state


def _pieces(value: object, depth: int = 4) -> Iterator[bytes]:
    """Pack the upper maps entry by entry: packed at once, the state would be in memory thrice."""
    if isinstance(value, dict) and depth and len(value) < 100:
        yield msgpack.Packer().pack_map_header(len(value))
        for key, item in value.items():
            yield msgpack.packb(key)
            yield from _pieces(item, depth - 1)
    else:
        yield msgpack.packb(value)


def _open(data: bytes, name: object) -> tuple[Summary, bytes]:
    try:
        envelope = _unpack_bounded(data)
    except ValueError:
        envelope = None
    match envelope:
        case {"format": "redpso-checkpoint", "version": int(version)} if version > VERSION:
            raise TooNewError(name, version, VERSION)
        case {
            "format": "redpso-checkpoint",
            "version": 1,
            "sha256": checksum,
            "summary": bytes(summary),
            "state": bytes(state),
        }:
            if checksum != _checksum(summary, state):
                raise DamagedError(f"{name} is damaged: its checksum does not match")
            try:
                return msgspec.convert(_unpack_bounded(summary), Summary), state
            except (ValueError, msgspec.ValidationError) as error:
                raise DamagedError(f"{name} is damaged: {error}") from error
    raise DamagedError(f"{name} is cut short, or not a redpso checkpoint")


def _unpack_bounded(data: bytes) -> Any:
    """Unpack with a budget of items, since one byte of msgpack can become a hundred in memory."""
    items_left = 5_000_000

    def charge(container: Any) -> Any:
        nonlocal items_left
        items_left -= len(container) + 4
        if items_left < 0:
            raise ValueError("it holds too many items")
        return container

    limits = {"max_array_len": 200_000, "max_map_len": 200_000, "max_ext_len": 0}
    return msgpack.unpackb(data, list_hook=charge, object_hook=charge, **limits)


def _checksum(summary: bytes, state: bytes) -> bytes:
    return hashlib.sha256(summary + state).digest()
