"""What a field's name tells about it, and patterns over names."""

import fnmatch
import re
from collections.abc import Callable, Iterable

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ENTITY = re.compile(r"(?:.*/)?([^/]+)/(?:state|value)")
_BOOKKEEPING = {
    *("time", "ts", "datetime", "date_time", "epoch", "label", "topic", "mac", "serial"),
    *("serial_number", "sequence", "sequence_num", "sequence_number", "seq_no", "seq_num"),
    *("seqno", "msgid", "millis", "micros", "fcnt", "f_cnt"),
}
_BOOKKEEPING_ENDS = {"id", "uuid", "guid", "seq", "timestamp"}
_SHARES = {"percent", "pct", "ratio"}
_LARGEST_LOOKALIKE = 1e4  # Beyond amperes and degrees, and below dates of every kind.
_COUNTING = {
    *("total", "counter", "cumulative", "energy", "kwh", "wh", "mwh"),
    *("odometer", "runtime", "hours", "cycles", "pulses"),
}
_MEASURING = {
    *("temp", "temperature", "thermocouple", "wear", "pressure", "level", "humidity", "co"),
    *("power", "current", "voltage", "speed", "rms", "vibration"),
}
_RATIOS = {"price", "rate", "per"}
_TIME_ENDS = {"at", "time", "timestamp", "ts", "date", "epoch", "seen", "updated"}
_OWN_TIME = re.compile(
    r"((data|payload|body|values|meta|metadata|header|reading|measurement)\.)*"
    r"((event|sample|reading|measurement|device|unix|utc)?(t|ts|time|timestamp|datetime|epoch)"
    r"(s|ms|us|ns|utc|iso|unix)?|(measured|observed|recorded|sampled|created|sent)at)"
)


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Return a test for names that match any of `patterns`, in which `*` matches anything."""
    escaped = (re.sub(r"([\[?])", r"[\1]", pattern) for pattern in patterns)
    return re.compile("|".join(map(fnmatch.translate, escaped)) or "(?!)").match


def is_bookkeeping(name: str) -> bool:
    """Tell whether `name` is that of an identifier, a sequence number, a time or a label."""
    name = entity_of(name) or name
    words = _last_words(name)
    if "uptime" in _last_words(name.rpartition("/")[2]):
        return _SHARES.isdisjoint(words)
    return bool(words) and ("_".join(words) in _BOOKKEEPING or words[-1] in _BOOKKEEPING_ENDS)


def has_lookalike(name: str) -> bool:
    """Tell whether quantities have this bookkeeping name too, as `Id`, `Ts` and `neg_seq` do."""
    words = _last_words(entity_of(name) or name)
    if "uptime" in words:
        return False
    if words == ["time"]:  # As in `cycle.time`.
        return not is_own_time(entity_of(name) or name)
    return words == ["ts"] or words[-1:] in (["id"], ["seq"])


def is_lookalike_value(value: object, or_whole: bool = False) -> bool:
    """Tell whether `value` is a quantity's. Ids and sequence numbers are never fractions."""
    if not isinstance(value, float) or abs(value) >= _LARGEST_LOOKALIKE:
        return False
    return or_whole or not value.is_integer()


def entity_of(topic: str) -> str | None:
    """Return the level that names the value of a topic such as `hall/sensor/co2/state`."""
    found = _ENTITY.fullmatch(topic)
    return found[1] if found else None


def ending_matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Return a test for names whose last words match: `ip` finds `Wi-Fi IP`, but not `drip`."""
    matches = matcher(f"*_{pattern}" for pattern in patterns)
    return lambda name: matches(re.sub(r"[\W_]+", "_", f"_{name.lower()}").rstrip("_"))


def is_own_time(name: str) -> bool:
    """Tell whether `name` is a usual one for the time of the reading itself."""
    return bool(_OWN_TIME.fullmatch(re.sub("[-_ @]", "", name.lower())))


def suggests_time(name: str) -> bool:
    name = entity_of(name) or name
    return is_own_time(name) or not _TIME_ENDS.isdisjoint(_last_words(name)[-1:])


def suggests_counter(name: str) -> bool:
    return name.lower().startswith("counter.") or not _COUNTING.isdisjoint(_last_words(name))


def suggests_measurement(name: str) -> bool:
    """Tell whether `name` is that of a quantity which may rise for long and still matter."""
    words = _last_words(name)
    if not _RATIOS.isdisjoint(words):
        return True
    return not _MEASURING.isdisjoint(words) and {"counter", "kwh", "energy"}.isdisjoint(words)


def _last_words(name: str) -> list[str]:
    """Split the last part of a dotted name: `meter.totalEnergy` gives total and energy."""
    last = re.sub("(?i)kwh", "_kwh_", name.rpartition(".")[2])
    return [word.lower() for word in _WORD.findall(last)]
