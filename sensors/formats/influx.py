"""InfluxDB line protocol, unpacked into the shape of Telegraf's JSON.

The C parser on PyPI (line-protocol-parser 2.0.1) crashes the process on invalid UTF-8.
"""

import re

from redpso.sensors.formats.documents import text_of

_NAME = r"(?:[^,= \\\n]++|\\.)++"
_VALUE = r'"(?:[^"\\]++|\\.)*+"|[^, "\r\n]++'
_PAIR = re.compile(rf"({_NAME})=({_VALUE})")
_TAG = re.compile(rf"({_NAME})=({_NAME})")
_LINE = re.compile(
    rf"(?P<name>(?:[^, \\\n#]|\\.)(?:[^, \\\n]++|\\.)*+)(?P<tags>(?:,{_NAME}={_NAME})*+) ++"
    rf"(?P<fields>{_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+)"
    r"(?: ++(?P<time>-?\d{1,19}))?[ \r]*+(?:\n\s*+|\Z)"
    r"|(?P<other>[^\n]++)\s*+"
)
_NAME_ESCAPE = re.compile(r"\\([,= \\])")
_TEXT_ESCAPE = re.compile(r'\\(["\\])')
_BOOLEANS = {
    **dict.fromkeys(("t", "T", "true", "True", "TRUE"), 1.0),
    **dict.fromkeys(("f", "F", "false", "False", "FALSE"), 0.0),
}


def unpack_influx(payload: bytes) -> object:
    lines = _LINE.finditer(text_of(payload))
    items = [_point(line) for line in lines if not line[0].startswith("#")]
    return items[0] if len(items) == 1 else items


def _point(line: re.Match[str]) -> dict[str, object] | ValueError:
    name, tags, fields, time, other = line.groups()
    try:
        if other is not None:
            raise ValueError
        return {
            "name": _unescape(name),
            "tags": {_unescape(key): _unescape(tag) for key, tag in _TAG.findall(tags)},
            "fields": {_unescape(key): _value(text) for key, text in _PAIR.findall(fields)},
            "timestamp": time and int(time),
        }
    except ValueError:
        return ValueError(f"{line[0].strip()!r:.60} is not line protocol")


def _unescape(name: str) -> str:
    return _NAME_ESCAPE.sub(r"\1", name) if "\\" in name else name


def _value(text: str) -> float | str:
    if text[0] == '"':
        return _TEXT_ESCAPE.sub(r"\1", text[1:-1])
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    return float(text[:-1] if text[-1] in "iu" else text)
