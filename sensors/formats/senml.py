"""SenML in JSON (RFC 8428). Records of the same device and time form one reading."""

import re

import msgspec

from redpso.sensors.formats.documents import unpack_json
from redpso.sensors.values import LONGEST_TEXT

_ABSOLUTE_FROM = 2**28  # Smaller times count from now.
_SEPARATORS = ":/._-"
_HARDWARE = re.compile(
    r"urn:(?:dev:(?:mac|ow):[\da-f]{12,16}|uuid:[\da-f-]{36})(?![\da-f])[:/._-]?", re.IGNORECASE
)
_OBJECT_PATH = re.compile(r"/\d+/")  # LwM2M's base names tell sensors apart, and not devices.


class _Record(msgspec.Struct, gc=False):
    bn: str | None = None
    bt: float | None = None
    bu: str | None = None
    bv: float | None = None
    bs: float | None = None
    n: str = ""
    u: str | None = None
    t: float = 0.0
    v: float | msgspec.UnsetType | None = msgspec.UNSET
    vb: bool | None = None
    vs: str | None = None
    s: float | None = None


def unpack_senml(payload: bytes, now: float) -> object:
    body = unpack_json(payload)
    try:
        records = msgspec.convert(body, list[_Record], strict=False)
    except (msgspec.ValidationError, OverflowError) as error:
        raise ValueError(f"it is not SenML: {error}") from None
    if any(key.endswith("_") for key in set().union(*body)):
        raise ValueError("it uses a SenML extension that must be understood")

    moments: dict[tuple[str, float], dict[str, object]] = {}
    base_name, base_unit = "", ""
    base_time = base_value = base_sum = 0.0
    for record in records:
        base_name = base_name if record.bn is None else record.bn
        base_unit = base_unit if record.bu is None else record.bu
        base_time = base_time if record.bt is None else record.bt
        base_value = base_value if record.bv is None else record.bv
        base_sum = base_sum if record.bs is None else record.bs
        if len(base_name) + len(record.n) > LONGEST_TEXT:
            raise ValueError(f"a SenML name is over {LONGEST_TEXT} characters long")
        base, name = _split(base_name, record.n)
        if not (name and record.n):  # Records without a name of their own differ in their unit.
            name += record.u or base_unit or ("value" if base and not name else "")
        values: dict[str, object] = {}
        if record.v is not msgspec.UNSET:
            values[name] = None if record.v is None else base_value + record.v
        elif record.vb is not None or record.vs is not None:
            values[name] = record.vs if record.vb is None else record.vb
        if record.s is not None:
            values[f"{name}.total"] = base_sum + record.s
        if values:
            if not name:
                raise ValueError("a SenML record has no name")
            moments.setdefault((base, base_time + record.t), {}).update(values)
    items = [
        {"base": base, "device": _device(base), "time": _resolve(time, now), "values": values}
        for (base, time), values in moments.items()
    ]
    return items[0] if len(items) == 1 else items


def _split(base_name: str, name: str) -> tuple[str, str]:
    """Return the beginning of a record's full name that names its device, and the rest."""
    full = base_name + name
    if found := _HARDWARE.match(full):
        return found[0], full[found.end() :]
    if _OBJECT_PATH.match(full) or not (name or base_name.endswith(tuple(_SEPARATORS))):
        return "", full
    return base_name, name


def _device(base: str) -> str | None:
    return base.strip(_SEPARATORS) or None


def _resolve(time: float, now: float) -> float | None:
    if time == 0:
        return None
    return time if time >= _ABSOLUTE_FROM else now + time
