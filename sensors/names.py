"""What a field's name tells about it, and patterns over names."""

import fnmatch
import re
from collections.abc import Callable, Iterable

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_BOOKKEEPING = {
    *("time", "ts", "datetime", "date_time", "epoch", "label", "topic", "mac", "serial"),
    *("serial_number", "sequence", "sequence_num", "sequence_number", "seq_no", "seq_num"),
    *("seqno", "msgid", "millis", "micros", "fcnt", "f_cnt"),
}
_BOOKKEEPING_ENDS = {"id", "uuid", "guid", "seq", "timestamp"}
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
    words = _last_words(name)
    return bool(words) and (
        "_".join(words) in _BOOKKEEPING or words[-1] in _BOOKKEEPING_ENDS or words[0] == "uptime"
    )


def is_own_time(name: str) -> bool:
    """Tell whether `name` is a usual one for the time of the reading itself."""
    return bool(_OWN_TIME.fullmatch(re.sub("[-_ @]", "", name.lower())))


def suggests_time(name: str) -> bool:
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
