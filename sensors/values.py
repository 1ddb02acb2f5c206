"""What a piece of text means as a value, an id or a class."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from redpso.sensors.records import Value

LARGEST = 1e30  # Beyond any measurement; devices send the largest float to mean "no value".
LONGEST_TEXT = 256

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\d+\.\d+|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_WHOLE = re.compile(r"(-?\d+)\.0+", re.ASCII)
_WITH_UNIT = re.compile(r"([-+]?[0-9][0-9.,]*+)(\s?[%°€$£]\S?|\s[^\W\d]\S{0,7})")
_JOINED_UNIT = re.compile(r"([-+]?[0-9]+[.,][0-9]+)([^\W\d][^\s\d]{0,7})")  # 12A may be a code.
NO_ANSWER = {"", "?", "null", "nan", "n/a", "#n/a", "unavailable", "unknown", "undefined"}
_WORDS: dict[str, Value] = {
    **dict.fromkeys((*NO_ANSWER, "-", "na", "ovf")),
    **{sign + word: None for sign in ("", "-", "+") for word in ("nan", "inf", "infinity")},
    **dict.fromkeys(("true", "on"), 1.0),
    **dict.fromkeys(("false", "off"), 0.0),
}


def parse_value(text: str, decimal: str = ".") -> Value:
    """Return a number, None for missing, or else a category. A zero-padded code stays text."""
    text = text.strip()
    number = text if decimal == "." else text.replace(decimal, ".")
    if _NUMBER.fullmatch(number):
        value = float(number)
        return value if -LARGEST < value < LARGEST else None
    return _WORDS.get(text.lower(), text[:LONGEST_TEXT].rstrip())


def split_unit(text: str) -> tuple[str, str]:
    """Return `21.5 °C` as its number and its unit, and other text as itself with no unit."""
    found = _WITH_UNIT.fullmatch(text) or _JOINED_UNIT.fullmatch(text)
    return (found[1], found[2].strip()) if found else (text, "")


def is_prose(value: object) -> bool:
    return type(value) is str and " " in split_unit(value)[0]


def to_value(raw: object, decimal: str = ".") -> Value:
    """Return the value of a decoded scalar. Anything else is missing."""
    if isinstance(raw, str):
        return parse_value(raw, decimal)
    if isinstance(raw, (int, float)) and -LARGEST < raw < LARGEST:
        return float(raw)
    return None


def canonical(raw: object, what: str = "name") -> str:
    """Spell an id, a source or a class so that 7, 7.0 and "7" are the same."""
    if type(raw) is str:
        if not 0 < len(raw) <= LONGEST_TEXT:
            raise ValueError(f"the {what} must have 1 to {LONGEST_TEXT} characters, not {len(raw)}")
        return whole[1] if "." in raw and (whole := _WHOLE.fullmatch(raw)) else raw
    if type(raw) is int:
        return str(raw)
    if isinstance(raw, bool):
        return "true" if raw else "false"
    if isinstance(raw, float) and -LARGEST < raw < LARGEST:
        return str(int(raw)) if raw.is_integer() else str(raw)
    raise ValueError(f"the {what} must be text or a number, not {raw!r:.40}")


def canonical_ids(raws: list[Any]) -> list[str]:
    """Return `canonical` of each, without a call for the texts that it would leave alone."""
    return [
        raw
        if type(raw) is str and "." not in raw and 0 < len(raw) <= LONGEST_TEXT
        else canonical(raw, "id")
        for raw in raws
    ]


def class_key(label: str) -> str:
    """Labels with one key are one class: case does not matter, unless it is a single letter."""
    return label.casefold() if len(label) > 1 else label


def classify(number: float, thresholds: Sequence[float], classes: Sequence[str] = ()) -> str:
    """Return the class of `number`. One that equals a threshold is in the class above."""
    return (classes or ("low", "high"))[bisect_right(thresholds, number)]
