"""Damaged and arbitrary payloads through every decoder. FUZZ_ROUNDS sets a longer run."""

import json
import os
import random

import msgpack
import msgspec
import pytest
from support.sensors import NOW, Site

from redpso.sensors.formats import built_in_profiles
from redpso.sensors.formats.sparkplug_schema import Payload
from redpso.sensors.inspection import account_for
from redpso.sensors.messages import Message
from redpso.sensors.records import Reading

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 500))
TOPICS = ["d/SENSOR", "d/state", "d/event/up", "d/events/rpc", "d/gateway/telemetry", "d/LWT"]
TOPICS += ["label", "truth", "d/g/DBIRTH/n/d", "d/g/DDATA/n/d", "d/g/NDEATH/n"]
KEYS = """id time ts Time timestamp label from to source state value values fields tags name metrics
params model channel object deviceInfo deviceName uplink_message decoded_payload n bn bt t v vs s fs
z a total date voltage battery""".split()  # noqa: SIM905
SCALARS = [
    None,
    True,
    0,
    -1,
    2**63,
    0.5,
    1e-320,
    1e29,
    1e308,
    float("nan"),
    NOW,
    NOW * 1000,
    "",
    "on",
]
SCALARS += ["a", "7", "1,5", "2026-10-25 02:30", "0001-01-01T00:00+23:00", "9999-12-31", "é" * 300]
TEXTS = [b'm,t=a\\ b x=1i,s="q\\"" 1777888800\nm y=t', b'time,a\n1,"2"\n3,4', b"12.5", b"ON"]


def document(rng, depth=0):
    kind = rng.random()
    if depth > 3 or kind < 0.25 * depth + 0.05:
        return rng.choice(SCALARS)
    if kind < 0.8:
        return {rng.choice(KEYS): document(rng, depth + 1) for _ in range(rng.randrange(6))}
    if kind < 0.83:
        return [rng.choice(SCALARS[2:8]) for _ in range(64)]
    return [document(rng, depth + 1) for _ in range(rng.randrange(4))]


def metric(rng):
    values = [
        {"int_value": rng.getrandbits(32)},
        {"double_value": rng.choice(SCALARS[5:10])},
        {"bytes_value": rng.randbytes(rng.randrange(300))},
        {"string_value": rng.randbytes(3)},
        {"template_value": {"metrics": [{"name": b"m", "datatype": 3, "int_value": 1}]}},
    ]
    known = {"name": rng.choice([b"", b"a", b"z"]), "alias": rng.randrange(3)}
    return known | {"datatype": rng.randrange(36)} | rng.choice(values)


def payload_for(name, rng):
    if name == "sparkplug" and rng.random() < 0.8:
        metrics = [metric(rng) for _ in range(3)]
        data = Payload(timestamp=rng.getrandbits(64), metrics=metrics).SerializeToString()
    elif rng.random() < (0.7 if name in ("csv", "influx") else 0.1):
        data = rng.choice(TEXTS)
    elif name == "ttn" and rng.random() < 0.5:
        uplink = {"decoded_payload": document(rng)}
        data = json.dumps({"received_at": document(rng, 3), "uplink_message": uplink}).encode()
    elif name == "msgpack":
        data = msgpack.packb(document(rng))
    else:
        data = json.dumps(document(rng)).encode()
    damaged = bytearray(data)
    for _ in range(rng.choice([0, 0, 1, 3])):
        at = rng.randrange(len(damaged) + 1)
        damaged[at : at + rng.randrange(3)] = rng.choice([rng.randbytes(1), b"", data[:at]])
    return bytes(damaged)


@pytest.mark.parametrize("name", built_in_profiles())
@pytest.mark.parametrize("tuned", [False, True])
def test_no_payload_breaks_a_decoder_or_the_window(name, tuned):
    rng = random.Random(f"{name}{tuned}")
    extra = {"id": "id", "samples": ["z"], "rate_field": "fs", "valid": {"a": [0, 1]}}
    labels = {"field": "label", "thresholds": [0.1]}
    features = [{"stats": ["kurtosis", "slope", "crest"], "span_s": 9, "lags": [1], "bands": 2}]
    site = Site(
        {"topic": "d/#", "format": name, **(extra | {"bands_hz": [[0, 9]]} if tuned else {})},
        labels={"topic": "label", "state_topic": "truth", **(labels if tuned else {})},
        window={"join": True, "calendar": ["hour"], "features": features} if tuned else {},
        limits={"fields": 60, "sources": 20},
    )
    readings = 0
    for at in range(ROUNDS):
        topic, payload = rng.choice(TOPICS), payload_for(name, rng)
        decoded = site.decode(topic, payload, now=NOW + at)
        assert not any("decoder failed" in reason for reason in decoded.rejected), payload
        assert decoded.readings or decoded.labels or decoded.rejected or decoded.ignored, payload
        journalled = msgspec.msgpack.encode(decoded.readings)
        assert msgspec.msgpack.decode(journalled, type=list[Reading]) == decoded.readings
        message = Message(topic, payload, rng.random() < 0.1, NOW + at)
        json.dumps(account_for(message, site.decoder, site.window), allow_nan=False)
        readings += len(decoded.readings)
    assert readings
    site.restarted_as(site)
