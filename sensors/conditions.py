"""Conditions such as `current > 1 and mode != "hand"`. They are parsed, and never run as code."""

import operator
import re
from collections.abc import Callable
from typing import Any

from redpso.sensors.records import Fields, Value
from redpso.sensors.values import parse_value

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[<>=!]=|[^\s<>=!()"']+|\S""")
_WORD = re.compile(r"""["'].*["']|[^<>=!()"']+""")
_MOST_TOKENS = 200

Test = Callable[[Fields], bool]


class Condition:
    """Comparisons of a field with a constant, joined by `and`, `or` and brackets.

    A comparison with a missing value is false.
    """

    def __init__(self, text: str) -> None:
        self.fields: list[str] = []
        self._text = text
        self._tokens: list[str] = _TOKEN.findall(text)[::-1]
        if len(self._tokens) > _MOST_TOKENS:
            raise ValueError(f"gate has over {_MOST_TOKENS} words and signs. Shorten it.")
        self.holds = self._either()
        if self._tokens:
            raise self._expected("`and` or `or`")

    def _either(self) -> Test:
        left = self._both()
        if not self._accept("or"):
            return left
        right = self._either()
        return lambda fields: left(fields) or right(fields)

    def _both(self) -> Test:
        left = self._comparison()
        if not self._accept("and"):
            return left
        right = self._both()
        return lambda fields: left(fields) and right(fields)

    def _comparison(self) -> Test:
        if self._accept("("):
            inner = self._either()
            if not self._accept(")"):
                raise self._expected("a closing bracket")
            return inner
        name = self._word("a field")
        self.fields.append(name)
        sign = next((sign for sign in _COMPARISONS if self._accept(sign)), None)
        if sign is None:
            raise self._expected("one of " + " ".join(_COMPARISONS))
        compare = _COMPARISONS[sign]
        constant: Value = parse_value(self._word("a value"))
        if sign in ("==", "!="):
            return lambda fields: fields.get(name) is not None and compare(fields[name], constant)
        if not isinstance(constant, float):
            raise ValueError(f"gate is {self._text!r}. Put a number after {sign}.")
        return lambda fields: type(fields.get(name)) is float and compare(fields[name], constant)

    def _accept(self, token: str) -> bool:
        found = bool(self._tokens) and self._tokens[-1].lower() == token
        if found:
            self._tokens.pop()
        return found

    def _word(self, what: str) -> str:
        if not self._tokens or not _WORD.fullmatch(self._tokens[-1]):
            raise self._expected(what)
        return self._tokens.pop().strip("\"'")

    def _expected(self, what: str) -> ValueError:
        place = f"at {self._tokens[-1]!r}" if self._tokens else "at its end"
        return ValueError(f"gate is {self._text!r}, which needs {what} {place}. Try `current > 1`.")
