"""Reading through a template must change nothing but the speed."""

import json
import random

import pytest
from support.sensors import NOW, Site

from redpso.sensors import template
from redpso.sensors.packing import packed, unpacked

NUMBERS = [0, -1, 7, 2**53 + 1, 10**25, 0.1, -0.0, 1e-320, 9e29, None, True, False]
ODDITIES = [
    None,
    True,
    "",
    "7",
    "7.0",
    "on",
    "low",
    1e30,
    NOW,
    float("nan"),
    [1],
    {"a": 1},
    "é" * 300,
]
NAMES = ["b", "a", "n0", "value", "unit", "seq", "Id", "label", "ts", "date", 'q"', "é", "x.y"]
TIMES = [NOW, int(NOW * 1000), "2026-05-04T09:59:00Z", "2026-05-04 11:59", "1970-01-01T00:00Z"]
INPUTS = [
    {"topic": "d/{source}"},
    {"topic": "d/{source}", "id": "id"},
    {"topic": "d/#", "id": "id", "time": "timestamp"},
    {"topic": "d/#", "id": "time", "time": ""},
    {"topic": "d/p", "id": "time"},
    {"topic": "d/p", "id": "a", "ignore": ["ts"], "rename": {"é": "e"}, "valid": {"x.y": [0, 9]}},
    {"topic": "d/p", "name": "level"},
]


def messages(rng, count):
    """Runs of like objects, alone and in arrays, with a flaw now and then."""

    def item():
        values = {key: rng.choice(TIMES if "time" in key else NUMBERS) for key in keys}
        if rng.random() < 0.1:
            values[rng.choice([*keys, *NAMES])] = rng.choice(ODDITIES)
        if rng.random() < 0.05:
            values = dict(rng.sample(list(values.items()), len(values) - rng.randrange(2)))
        return values

    for number in range(count):
        if number % 10 == 0:
            keys = rng.sample(NAMES[: rng.choice([3, 99])], rng.randint(1, 3))
            keys += rng.sample(["id", "time", "timestamp"], rng.randrange(4))
        yield item() if rng.random() < 0.7 else [item() for _ in range(rng.randrange(6))]


def outcomes(settings, payloads):
    site = Site(settings, labels={"topic": "label"}, limits={"items": 4})
    decoded = [site.decode("d/p", payload) for payload in payloads]
    templated = sum(type(each.fields) is tuple for d in decoded for each in d.readings)
    for reading in (reading for each in decoded for reading in each.readings):
        reading.fields = packed(reading.fields)
    return (decoded, site.decoder.warnings(NOW)), templated


@pytest.mark.parametrize("seed", range(2 * len(INPUTS)))
def test_a_template_reads_what_the_general_way_does(seed, monkeypatch):
    settings = INPUTS[seed % len(INPUTS)]
    payloads = list(map(json.dumps, messages(random.Random(seed), 600)))
    quick, templated = outcomes(settings, payloads)
    monkeypatch.setattr(template, "_KEYS_MAX", 0)
    assert (quick, 0) == outcomes(settings, payloads)
    assert templated or settings == {"topic": "d/p", "id": "time"}


@pytest.mark.parametrize("word", ["low", "ON", "na", "inf", "e5", "Heat mode ", "a" * 255 + " b"])
@pytest.mark.parametrize("beside", [1, [1], "21.5 °C"])
def test_a_word_means_the_same_under_a_new_name_and_a_known_one(word, beside):
    site = Site({"topic": "d"})
    first, again = (site.decode("d", {"a": word, "b": beside, "date": word}) for _ in range(2))
    assert unpacked(first.readings[0].fields) == unpacked(again.readings[0].fields)
    first, again = (site.decode("d", {"c": word, "d": beside}) for _ in range(2))
    assert unpacked(first.readings[0].fields) == unpacked(again.readings[0].fields)


@pytest.mark.parametrize("name", ["t", "date", "cycle_time"])
@pytest.mark.parametrize("value", [21.5, 9e8, NOW, int(NOW * 1000), 9e29, None, "2026-05-04"])
def test_small_numbers_under_a_name_do_not_make_a_later_time_a_field(name, value):
    site = Site({"topic": "d"})
    for _ in range(3):
        (usual,) = site.decode("d", {"a": 1, name: 20}).readings
    assert type(usual.fields) is tuple
    (known,), (new,) = (
        each.decode("d", {"a": 1, name: value}).readings for each in (site, Site({"topic": "d"}))
    )
    assert (known.time, unpacked(known.fields)) == (new.time, unpacked(new.fields))


def test_ever_new_keys_stop_making_templates():
    site = Site({"topic": "d"})
    for number in range(2_000):
        site.decode("d", {f"f{number // 2}": 1})
    kinds = [type(site.decode("d", {f"f{n}": 1}).readings[0].fields) for n in (0, 0, 999, 999)]
    assert kinds == [dict, tuple, dict, dict]


@pytest.mark.parametrize(
    "fields", [{}, {"a": 0.1}, {"b": -1.0, "a": 2.0}, {"a": None, "b": 1.0}, {"a": "x"}]
)
def test_packing_loses_nothing_but_the_order(fields):
    assert unpacked(packed(fields)) == fields
    assert packed(fields) == packed(dict(reversed(fields.items())))
