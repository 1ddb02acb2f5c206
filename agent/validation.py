"""Turns a table into settings, with errors that name the key and the way out."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import msgspec
lazy from msgspec import inspect

from redpso.agent.errors import UserError

_INDEX = r"\[.*?\]"


def convert[Settings](table: dict[str, Any], kind: type[Settings]) -> Settings:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        raise UserError(_explain(problem, place.rstrip("`"), kind)) from error


def suggestion(word: str, known: Iterable[str]) -> str:
    by_lower_case = {name.lower(): name for name in known}
    near = get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[near[0]]!r}?" if near else ""


def _explain(problem: str, place: str, kind: type) -> str:
    prefix = f"{place}: " if place else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        keys = [field.name for field in _type_at(place, kind).fields]
        hint = suggestion(unknown[1], keys) or f"; the keys here are {', '.join(keys)}"
        return f"{prefix}unknown key {unknown[1]!r}{hint}"
    if problem.startswith("Invalid enum value"):
        choices = ", ".join(map(repr, _type_at(place, kind).values))
        return f"{prefix}{problem.removeprefix('Invalid enum value ')} is not one of {choices}"
    if problem == "Expected `array`, got `object`":
        return f"{prefix}this is a list, so write [[{re.sub(_INDEX, '', place)}]] for each table"
    return prefix + problem.replace("`object`", "a table").replace(" | null", "")


def _type_at(place: str, kind: type) -> Any:
    """Follow a path such as `inputs[0].valid[...]` through the description of `kind`."""
    node: Any = inspect.type_info(kind)
    for step in re.findall(rf"{_INDEX}|\w+", place):
        if step.startswith("["):
            node = node.value_type if isinstance(node, inspect.DictType) else node.item_type
        else:
            node = next(field.type for field in node.fields if field.name == step)
        while isinstance(node, inspect.Metadata | inspect.UnionType):
            node = node.type if isinstance(node, inspect.Metadata) else node.types[0]
    return node
