"""Numbers as spreadsheets and people write them: 12,5 and 1 234.5 and (3) and 21 °C."""

import re
import unicodedata
from collections.abc import Iterable

from redpso.sensors.files.sheet import FileError, shown
from redpso.sensors.files.units import split_suffix

VOTES_ENOUGH = 300
_SPELLED = re.compile(
    r"""(?P<before>[-+\u2212(])? (?P<currency>[$€£]\s?)?
    (?P<digits>\d{1,3}(?:[ '\u2019\u00a0\u202f]\d{3})+(?:[.,]\d+)? | \d+(?:[.,]\d+)* | [.,]\d+)
    (?P<exponent>[eE][-+]?\d+)? (?P<after>[-)])?
    (?P<unit>\s?[%°€$£]\S? | \s[^\W\d]\S{0,7})?""",
    re.VERBOSE,
)
_SPACING = re.compile(r"[ '\u2019\u00a0\u202f]")
_GROUPED = {
    ".": re.compile(r"[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?"),
    ",": re.compile(r"[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}
_OTHER_MARK = {".": ",", ",": "."}


def looks_numeric(cell: str) -> bool:
    match = _SPELLED.fullmatch(cell.strip())
    return match is not None and any(_plain(match["digits"], mark) for mark in ".,")


def decimal_mark_of(cells: Iterable[str]) -> str | None:
    """Return the mark that most of the telling cells use, or None if none tells."""
    votes = {".": 0, ",": 0}
    for cell in cells:
        if max(votes.values()) > VOTES_ENOUGH:
            break
        has_mark = "." in cell or "," in cell
        if has_mark and (match := _SPELLED.fullmatch(split_suffix(cell)[0].strip())):
            digits = _SPACING.sub("", match["digits"])
            for mark, other in _OTHER_MARK.items():
                tells = mark in digits or digits.count(other) > 1
                if tells and _plain(digits, mark) and not _GROUPED[other].fullmatch(digits):
                    votes[mark] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def spelled_number(cell: str, decimal_mark: str | None) -> tuple[float, str] | None:
    """Return the number in `cell` and its unit, or None if it holds no number."""
    match = _SPELLED.fullmatch(unicodedata.normalize("NFKC", cell).strip())
    if not match or (match["before"] == "(") != (match["after"] == ")"):
        return None
    if match["exponent"]:  # Then the last mark groups no thousands, whatever the file's is.
        decimal_mark = max(".,", key=match["digits"].rfind)
    if decimal_mark is None and _GROUPED["."].fullmatch(match["digits"]):
        raise FileError(
            f"{shown(cell)} may have a decimal comma or a thousands comma: "
            "say which mark is the decimal one with --decimal"
        )
    digits = _plain(match["digits"], decimal_mark or ".")
    if digits is None:
        return None
    number = float(digits + (match["exponent"] or ""))
    negative = match["after"] or match["before"] not in (None, "+")
    return -number if negative else number, (match["currency"] or match["unit"] or "").strip()


def _plain(digits: str, decimal_mark: str) -> str | None:
    digits = _SPACING.sub("", digits)
    if _GROUPED[decimal_mark].fullmatch(digits):
        digits = digits.replace(_OTHER_MARK[decimal_mark], "")
    digits = digits.replace(",", ".")
    return digits if digits.count(".") <= 1 else None
