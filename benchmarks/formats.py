"""CPU time of decoding each payload format and passing the window.

python benchmarks/formats.py
"""

import json
import random
import time
import tracemalloc
from zoneinfo import ZoneInfo

import msgspec

from redpso.sensors.decoder import Decoder
from redpso.sensors.formats.sparkplug_schema import Payload
from redpso.sensors.records import Reading
from redpso.sensors.settings import InputSettings, LabelSettings, LimitSettings, WindowSettings
from redpso.sensors.times import format_time
from redpso.sensors.window import Window

NOW = 1_780_000_000
ZONE = ZoneInfo("Europe/Berlin")
RANDOM = random.Random(1)
NAMES = [f"x{number}" for number in range(8)]
STATS = ["mean", "std", "min", "max", "slope", "rms", "crest", "kurtosis"]


def values(count=8):
    return {f"x{number}": round(RANDOM.gauss(20, 5), 3) for number in range(count)}


def plain(at, count=8):
    return {"id": f"r{at}", "time": format_time(NOW - at), **values(count)}


def local(at):
    return format_time(NOW - at)[:19]


def sparkplug(at):
    message = Payload(timestamp=(NOW - at) * 1000)
    for name, value in values().items():
        message.metrics.add(name=name.encode(), datatype=10, double_value=value)
    return message.SerializeToString()


def influx(at):
    fields = ",".join(f"{name}={value}" for name, value in values().items())
    return f"pump,asset=p1 {fields} {NOW - at}000000000"


def ttn(at):
    uplink = {"f_port": 2, "decoded_payload": values(), "rx_metadata": [{"rssi": -90, "snr": 4}]}
    ids = {"device_id": "p1"}
    return {"end_device_ids": ids, "received_at": format_time(NOW - at), "uplink_message": uplink}


# The name, the input's settings, its topic, and the payload of message number `at`.
CASES = [
    ("json", {"id": "id"}, "t", plain),
    ("json, arrays of 100", {"id": "id"}, "t", lambda at: [plain(at) for _ in range(100)]),
    ("json, 3 fields", {"id": "id"}, "t", lambda at: plain(at, 3)),
    ("json, 500 fields", {"id": "id"}, "t", lambda at: plain(at, 500)),
    ("json, a burst of 4,096", {}, "t", lambda at: {"z": list(values(4096).values())}),
    ("msgpack", {"id": "id"}, "t", lambda at: msgspec.msgpack.encode(plain(at))),
    (
        "csv",
        {"columns": ("id", "time", *NAMES)},
        "t",
        lambda at: ",".join(map(str, plain(at).values())),
    ),
    ("influx", {}, "t", influx),
    ("senml", {}, "t", lambda at: [{"bt": NOW - at, "n": n, "v": v} for n, v in values().items()]),
    ("sparkplug", {}, "spBv1.0/g/DDATA/n/d", sparkplug),
    (
        "telegraf",
        {},
        "t",
        lambda at: {
            "name": "m",
            "tags": {"asset": "p1"},
            "timestamp": NOW - at,
            "fields": values(),
        },
    ),
    ("thingsboard", {}, "t", lambda at: {"ts": (NOW - at) * 1000, "values": values()}),
    (
        "tasmota",
        {},
        "tele/a/SENSOR",
        lambda at: {"Time": local(at), "A": values(), "TempUnit": "C"},
    ),
    ("zigbee2mqtt", {}, "zigbee2mqtt/a", lambda at: {**values(), "battery": 90, "linkquality": 99}),
    ("shelly", {}, "a/events/rpc", lambda at: {"params": {"ts": NOW - at, "em:0": values()}}),
    ("rtl_433", {}, "t", lambda at: {"time": local(at), "model": "M", "id": 7, **values()}),
    ("ttn", {}, "v3/a/devices/p1/up", ttn),
    (
        "chirpstack",
        {},
        "a/event/up",
        lambda at: {
            "time": format_time(NOW - at),
            "deviceInfo": {"deviceName": "p1"},
            "object": values(),
        },
    ),
    ("esphome, one value", {}, "a/sensor/co2/state", lambda at: values()["x0"]),
    ("homeassistant, one value", {}, "ha/sensor/co2/state", lambda at: values()["x0"]),
]


def encoded(payload):
    if isinstance(payload, bytes):
        return payload
    return (payload if isinstance(payload, str) else json.dumps(payload)).encode()


def least_us(work):
    """Return the least CPU time per item over several runs of `work`, which counts its items."""
    runs = []
    for _ in range(15):
        start = time.process_time()
        count = work()
        runs.append((time.process_time() - start) / count * 1e6)
    return min(runs)


def time_format(name, settings, topic, make):
    inputs = [InputSettings(topic=topic, format=name.split(",")[0], **settings)]
    decoder = Decoder(inputs, LabelSettings(), LimitSettings(), {}, ZONE)
    window = Window(WindowSettings(), LimitSettings())
    count = max(20, 200_000 // max(len(encoded(make(0))), 200))
    payloads = [encoded(make(at)) for at in range(count, 0, -1)]

    def work():
        rows = 0
        for payload in payloads:
            for reading in decoder.decode(topic, payload, False, NOW).readings:
                rows += len(window.push(reading, NOW))
        return rows

    return least_us(work)


def time_labels(size):
    decoder = Decoder([], LabelSettings(topic="t"), LimitSettings(), {}, ZONE)
    labels = [{"id": f"r{at}", "label": "ok"} for at in range(size)]
    payload = encoded(labels if size > 1 else labels[0])
    return least_us(
        lambda: sum(
            len(decoder.decode("t", payload, False, NOW).labels) for _ in range(5000 // size)
        )
    )


def window_with(rows):
    settings = {"join": True, "features": [{"stats": STATS, "rows": rows}] if rows else []}
    return Window(msgspec.convert(settings, WindowSettings), LimitSettings())


def time_window(rows):
    window = window_with(rows)
    readings = [Reading("p", None, NOW, values()) for _ in range(max(rows, 500))]
    return least_us(lambda: sum(len(window.push(reading, NOW)) for reading in readings))


def window_mb(rows, sources=1000):
    tracemalloc.start()
    window = window_with(rows)
    for _ in range(max(2 * rows - 1, 10)):  # A window is largest just before it is compacted.
        for source in range(sources // 20):
            window.push(Reading(f"p{source}", None, NOW, values()), NOW)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size * 20 / 1e6


def main():
    print("| Payload | Microseconds per row |\n|---|--:|")
    for case in CASES:
        print(f"| {case[0]} | {time_format(*case):.1f} |")
    print(f"| a label | {time_labels(1):.1f} |\n| labels, arrays of 100 | {time_labels(100):.2f} |")
    print("\n| Window, 8 fields | Microseconds per row |\n|---|--:|")
    print(f"| join | {time_window(0):.1f} |")
    for rows in (10, 100, 1000):
        print(f"| join and {len(STATS)} statistics over {rows} rows | {time_window(rows):.1f} |")
    print(f"\n1,000 sources, scaled up from 50: {window_mb(0):.1f} MB joined, ", end="")
    print(f"{window_mb(100):.0f} MB with those statistics over 100 rows")


if __name__ == "__main__":
    main()
