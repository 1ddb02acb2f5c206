"""The payload formats. Each is a way to unpack bytes, and a profile of what is unpacked."""

import tomllib
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cache
from importlib.resources import files

import msgspec

from redpso.sensors.formats.csv_lines import unpack_csv
from redpso.sensors.formats.documents import unpack_json, unpack_msgpack
from redpso.sensors.formats.influx import unpack_influx
from redpso.sensors.formats.senml import unpack_senml
from redpso.sensors.formats.sparkplug import Sparkplug
from redpso.sensors.settings import InputSettings, Profile

# Takes the topic, the payload and the time of arrival. Returns a bare value, an object or a list
# of objects, in which a ValueError stands for an unusable one. Raises ValueError if all is.
Unpack = Callable[[str, bytes, float], object]


@cache
def built_in_profiles() -> dict[str, Profile]:
    text = files(__name__).joinpath("profiles.toml").read_text(encoding="utf-8")
    tables = tomllib.loads(text)
    for name, table in tables.items():
        if other := table.pop("like", None):
            tables[name] = tables[other] | table
    return msgspec.convert(tables, dict[str, Profile])


def profile_for(name: str, own: Mapping[str, Profile]) -> Profile:
    profiles = {**built_in_profiles(), **own}
    if name not in profiles:
        near = get_close_matches(name.lower(), profiles, n=1)
        advice = f"Did you mean {near[0]!r}?" if near else f"Use one of {', '.join(profiles)}."
        raise ValueError(f"format is {name!r}, which is neither built in nor a profile. {advice}")
    return profiles[name]


def unpacker_for(settings: InputSettings, sparkplug: Sparkplug, most_lines: int) -> Unpack:
    def lines(payload: bytes) -> bytes:
        if payload.count(b"\n") > most_lines + 1:
            raise ValueError(f"it holds more than {most_lines} lines (limits.items)")
        return payload

    match settings.format:
        case "msgpack":
            return lambda topic, payload, now: unpack_msgpack(payload)
        case "csv":
            return lambda topic, payload, now: unpack_csv(lines(payload), settings)
        case "influx":
            return lambda topic, payload, now: unpack_influx(lines(payload))
        case "senml":
            return lambda topic, payload, now: unpack_senml(payload, now)
        case "sparkplug":
            return lambda topic, payload, now: sparkplug.unpack(topic, payload)
        case _:
            return lambda topic, payload, now: unpack_json(payload, settings.decimal)
