"""JSON as firmware really writes it, and msgpack."""

import re
from typing import Any

import msgspec

from redpso.sensors.values import LONGEST_TEXT, split_unit

_STRICT = msgspec.json.Decoder().decode
_LINES = msgspec.json.Decoder(float_hook=float).decode_lines  # The hook lets 1e999 through.
_MSGPACK = msgspec.msgpack.Decoder().decode
_SKIM_MSGPACK = msgspec.msgpack.Decoder(msgspec.Raw).decode
_TEXT_OR_FAILED_NUMBER = re.compile(
    r'("(?:[^"\\]++|\\.)*+"?)|[-+]?\b(?:nan|inf|infinity|ovf)\b', re.IGNORECASE | re.DOTALL
)
_STARTS_AS_NUMBER = re.compile(r"[-+]?\d[\d.]*[,;\s]")
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+")


def text_of(payload: bytes) -> str:
    """Return the payload as text, without a byte order mark or a C string's terminator."""
    try:
        return payload.decode().removeprefix("\ufeff").rstrip("\0").strip()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text; check the input's format") from None


def unpack_json(payload: bytes, decimal: str = ".") -> Any:
    """Return a JSON value, a list for JSON Lines, or the text of a bare word."""
    try:
        return _STRICT(payload)
    except msgspec.DecodeError, UnicodeDecodeError:
        text = text_of(payload)
    if not text.startswith(("{", "[", '"')):
        return _bare(text, decimal)
    try:
        documents = _LINES(_TEXT_OR_FAILED_NUMBER.sub(lambda found: found[1] or "null", text))
    except msgspec.DecodeError as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    return documents[0] if len(documents) == 1 else documents


def unpack_msgpack(payload: bytes) -> Any:
    try:
        _SKIM_MSGPACK(payload)  # Claimed lengths are checked before memory is set aside for them.
        return _MSGPACK(payload)
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"it is not valid msgpack: {error}") from None


def _bare(text: str, decimal: str) -> str:
    if len(text) > LONGEST_TEXT or not text.isprintable():
        raise ValueError("it is neither JSON nor a single value; check the input's format")
    bare = split_unit(text)[0]
    if _STARTS_AS_NUMBER.match(bare) and not (decimal == "," and _COMMA_NUMBER.fullmatch(bare)):
        raise ValueError(
            f'{text!r:.40} is not one plain number; set decimal = "," for a decimal comma, '
            'or format = "csv" for columns'
        )
    return text
