"""Which of a file's labels are classes: not those that mean no answer, and one spelling of each."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

import numpy as np

from redpso.sensors.files.columns import Column
from redpso.sensors.files.sheet import FileError, shown
from redpso.sensors.values import NO_ANSWER

_SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z/0]+[!?]|#{3,}|Err:\d{3}", re.IGNORECASE)
_NOT_AVAILABLE = {"NA", "<NA>", "n.a.", "N.A."}  # In these cases only: Na is sodium.
_DASH = re.compile(r"[-\u2013\u2014]+")
_ALL_IS_WELL = {"ok", "normal", "healthy", "good", "pass", "0", "false"}
_BOOLEANS = ("true", "false")  # As JSON spells them, and so the classes of live labels.


def to_classes(
    labels: Column, named: Collection[str], exact: bool | None, notes: list[str]
) -> Column:
    """Return `labels` as classes. Those that the config has `named` are classes as they are.

    `exact` settles what is ambiguous: True takes the labels as written, and False tidies them.
    """
    names = [str(name) for name in labels.categories or ()]
    codes = np.nan_to_num(labels.numbers, nan=len(names)).astype(np.intp)
    counts = Counter(dict(zip(names, np.bincount(codes).tolist(), strict=False)))
    spell = str if exact else _folded
    known = set(map(spell, named))
    free = [name for name in names if spell(name) not in known]
    gaps = _no_answers(free, {_folded(name) for name in names}, exact)
    answers = counts - Counter({name: counts[name] for name in gaps})
    spelled = {name: name for name in answers} if exact else _one_spelling(answers, named)
    if changed := [name for name in spelled if spelled[name] != name]:
        _check_case(changed, spelled, exact)
        pairs = ", ".join(f"{shown(name)} as {shown(spelled[name])}" for name in changed[:5])
        notes.append(f"Labels are read in one spelling: {pairs}. --exact-labels keeps each.")
    if gaps:
        rows, listed = sum(counts[name] for name in gaps), ", ".join(map(shown, gaps[:8]))
        notes.append(f"{rows:,} labels mean no answer, so their rows are unlabelled: {listed}.")
    classes = {name: code for code, name in enumerate(dict.fromkeys(spelled.values()))}
    recoded = [classes[spelled[name]] if name in spelled else np.nan for name in names]
    return Column(labels.name, np.array([*recoded, np.nan])[codes], list(classes))


def is_failure(cell: str) -> bool:
    """Tell whether a program wrote `cell` because it had no value."""
    return cell in _NOT_AVAILABLE or _SPREADSHEET_ERROR.fullmatch(cell) is not None


def _folded(name: str) -> str:
    """Drop what differs between two typings of a word: case, spacing, accents' coding, a stop."""
    name = unicodedata.normalize("NFKC", name).rstrip("\0")  # Fixed-width exports pad with NUL.
    return " ".join(name.casefold().split()).removesuffix(".")


def _one_spelling(counts: Counter[str], named: Collection[str]) -> dict[str, str]:
    usual: dict[str, str] = {}
    for name in (*named, *_BOOLEANS, *(name for name, _ in counts.most_common())):
        usual.setdefault(_folded(name), name)
    return {name: name if name in named else usual[_folded(name)] for name in counts}


def _check_case(changed: list[str], spelled: dict[str, str], exact: bool | None) -> None:
    """A word means the same in any case, but a letter may not."""
    for name in changed:
        if exact is None and sum(map(str.isalpha, name)) == 1:
            raise FileError(
                f"the labels {shown(name)} and {shown(spelled[name])} may be two classes or one: "
                "give --exact-labels for two, or --tidy-labels for one"
            )


def _no_answers(names: list[str], folded: set[str], exact: bool | None) -> list[str]:
    """`None` and a dash often stand for "no fault", but less so if another class does."""
    has_well = not _ALL_IS_WELL.isdisjoint(folded)
    has_plus = any(name.startswith("+") for name in folded)

    def is_no_answer(name: str) -> bool:
        if name.lower() in NO_ANSWER or _SPREADSHEET_ERROR.fullmatch(name):
            return True
        if exact:
            return False
        is_dash = not has_plus and _DASH.fullmatch(name) is not None
        is_doubtful = name.lower() == "none" if has_well else is_dash
        if is_doubtful and exact is None:
            raise FileError(
                f"the label {shown(name)} may be a class or mean no answer: "
                "give --exact-labels for a class, or --tidy-labels for no answer"
            )
        return is_doubtful or is_dash or name in _NOT_AVAILABLE

    return list(filter(is_no_answer, names))
