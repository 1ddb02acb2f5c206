"""An account of what a config makes of each message."""

from typing import Any

from redpso.sensors.decoder import Decoder
from redpso.sensors.messages import Message
from redpso.sensors.packing import unpacked
from redpso.sensors.records import Burst, Decoded, Fields, IdLabel, RangeLabel, Reading, Row
from redpso.sensors.times import format_time
from redpso.sensors.values import to_value
from redpso.sensors.window import Window

Account = dict[str, Any]


def account_for(message: Message, decoder: Decoder, window: Window) -> Account:
    """Pass a message through `decoder` and `window`, and say in plain data what became of it."""
    now = message.received
    decoded = decoder.decode(message.topic, message.payload, message.retain, now)
    before = window.describe()
    rows = window.tick(now) + [row for each in decoded.readings for row in window.push(each, now)]
    readings = [] if decoded.ignored else _readings(decoded)
    reason = "; ".join(list(dict.fromkeys(decoded.rejected))[:5]) or decoded.ignored
    if readings:
        outcome = "reading"
        if not rows and not reason:
            reason = _why_no_row(decoded.readings[0], before, window.describe())
    else:
        outcome = "label" if decoded.labels else "rejected" if decoded.rejected else "ignored"
    return {
        "topic": message.topic,
        "outcome": outcome,
        "reason": reason,
        "readings": readings,
        "left_out": list(dict.fromkeys(decoded.left_out or ())),
        "rows": [_row(row) for row in rows],
        "labels": [_label(label) for label in decoded.labels],
        "bad_clocks": decoded.bad_clocks,
    }


def _readings(decoded: Decoded) -> list[Account]:
    """Show readings as the device sent them: a burst by its samples, a bare value as `value`."""
    bursts: dict[int, list[Burst]] = {}
    for burst in decoded.bursts:
        bursts.setdefault(burst.reading, []).append(burst)
    shown = []
    for at, reading in enumerate(decoded.readings):
        fields = unpacked(reading.fields)
        if at in bursts:
            shown += _samples(reading, fields, bursts[at])
        elif decoded.named_by_topic and len(fields) == 1:
            (value,) = fields.values()
            shown.append(_entry(reading, reading.time, {"value": value}))
        else:
            base = (decoded.base_names or {}).get(reading.source, "")
            fields = {base + name: value for name, value in fields.items()}
            shown.append(_entry(reading, reading.time, fields))
    return shown


def _samples(reading: Reading, own: Fields, bursts: list[Burst]) -> list[Account]:
    derived = tuple(f"{burst.name}." for burst in bursts)
    others = {name: value for name, value in own.items() if not name.startswith(derived)}
    rate_hz = bursts[0].rate_hz
    shown = []
    for at in range(max(1, *(len(burst.samples) for burst in bursts))):
        fields = {b.name: to_value(b.samples[at]) for b in bursts if at < len(b.samples)}
        time = reading.time
        if time is not None and rate_hz and at < rate_hz * 1e9:
            time += at / rate_hz
        shown.append(_entry(reading, time, fields if at else fields | others))
    return shown


def _why_no_row(reading: Reading, before: Account, after: Account) -> str:
    if after["dropped"] > before["dropped"]:
        return "no row: there are too many sources (limits.sources)"
    if after["gated"] > before["gated"]:
        return "no row: the gate is shut"
    if reading.gone:
        return "no row: an empty message drops the topic's held values"
    if reading.retained:
        return "no row: a retained message only seeds held values"
    return "no row: its values are held for the next one"


def _entry(record: Reading | Row, time: float | None, fields: Fields) -> Account:
    entry = {
        "source": record.source,
        "time": None if time is None else format_time(round(time, 3)),
        "fields": fields,
    }
    return entry | {key: value for key in ("id", "label") if (value := getattr(record, key))}


def _row(row: Row) -> Account:
    return _entry(row, row.time, unpacked(row.fields))


def _label(label: IdLabel | RangeLabel) -> Account:
    if isinstance(label, IdLabel):
        return {"source": label.source, "id": label.id, "label": label.label}
    start, end = format_time(label.start), format_time(label.end)
    return {"source": label.source, "from": start, "to": end, "label": label.label}
