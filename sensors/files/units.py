"""Units of measurement: under a column's name, and joined to its numbers, as in 61.5V."""

import re

from redpso.sensors.files.sheet import FileError, shown

CODES_MAX = 20  # With more different numbers before one suffix, they are no codes.
_JOINED = re.compile(r"([-+\u2212]?[\d.,]*\d)([^\W\d_](?:[^\s\d]|[23](?!\d)){0,7})")
_UNIT = re.compile(
    r"""[nuµμmckMGh]?(?:[msgAVWJNKlLΩ]|Pa|Hz|Wh|Ah|VA|Nm|bar|[oO]hm)[23²³]? | [CFh]
    | (?i:rpm|psi|pp[mb]|dBa?|lux|min|sec|volts?|amps?|deg\ ?[CF]?) | \S{0,4}[%°/]\S{0,4}""",
    re.VERBOSE,
)
# What else loggers write under a name: a statistic, a type or the pattern of the times.
_REMARK = re.compile(
    r"[(\[].*[)\]]|-+|avg|smp|max|tot|std|ts|rn|(?:float|u?int)\d*|double|bool|string|text"
    r"|.*(?:yy|hh:mm).*",
    re.IGNORECASE,
)


def describes_column(cell: str) -> bool:
    """Tell whether `cell` belongs under a column's name, as a unit does."""
    return bool(_UNIT.fullmatch(cell) or _REMARK.fullmatch(cell))


def split_suffix(cell: str) -> tuple[str, str]:
    """Return `61.5V` or `12A` as its number and its letters, and other text with no letters."""
    found = _JOINED.fullmatch(cell.strip())
    return (found[1], found[2]) if found else (cell, "")


class Suffixes:
    """The letters after a column's numbers. Only all of them tell a unit from codes like 12A."""

    def __init__(self) -> None:
        self._examples: dict[str, str] = {}  # By suffix.
        self._numbers: set[float] = set()
        self._has_fractions = False

    def add(self, cell: str, number: float, suffix: str) -> None:
        if len(self._examples) < 2:
            self._examples.setdefault(suffix, cell)
        if len(self._numbers) <= CODES_MAX:
            self._numbers.add(number)
        self._has_fractions |= not number.is_integer()

    def are_a_unit(self) -> bool:
        if len(self._examples) != 1:
            return False
        (suffix,) = self._examples
        is_known = len(suffix) > 1 and _UNIT.fullmatch(suffix) is not None
        return is_known or self._has_fractions or len(self._numbers) > CODES_MAX

    def check(self, column: str) -> None:
        if len(self._examples) > 1 and self._has_fractions and len(self._numbers) > CODES_MAX:
            first, second = map(shown, self._examples.values())
            raise FileError(
                f"column {shown(column)} mixes units, as in {first} and {second}: "
                "convert them to one, or --ignore the column"
            )
