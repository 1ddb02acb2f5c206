"""Taking an array by column must change nothing but the speed."""

import random
import shutil
from datetime import UTC, datetime

import msgpack
import pytest
from support import plant

from redpso.agent.core.engine import open_engine
from redpso.sensors.window import Window

STAMPS = [
    lambda time: {"time": time},
    lambda time: {"time": int(time * 1000)},
    lambda time: {"time": datetime.fromtimestamp(time, UTC).isoformat()},
    lambda time: {"time": f"{datetime.fromtimestamp(time, UTC):%F %T}"},
    lambda time: {},
]
FLAWS = [
    {"time": 5},
    {"time": -(10**400)},
    {"a": None},
    {"a": "low"},
    {"id": "r0-0"},
    {"id": 7.0},
    {"z": 1},
]
UNDECIDED = [  # Fields that take long to show whether they are counters, if they ever do.
    lambda row: {"setpoint": 21, "t": row // 400, "share": row / 2_000},
    lambda row: {"saw": row % 140, "gappy": None if row % 15 > 12 else 5},
    lambda row: {"late": max(0, row - 700)},
]


def arrays(seed, with_ids=True):
    """Arrays of two sources and their labels, with repeats and now and then a flaw."""
    rng, messages = random.Random(seed), []
    rows, left_out = plant.rows(1_500), {"time"} if with_ids else {"time", "id"}
    for start in range(0, len(rows), 15):
        source, some = rng.choice(["p1", "p2"]), rows[start : start + 15]
        readings = [
            {name: value for name, value in reading.items() if name not in left_out}
            | STAMPS[seed % len(STAMPS)](reading["time"] + 0.125)
            | UNDECIDED[(seed + with_ids) % len(UNDECIDED)](reading["time"] - plant.START)
            for reading, _ in some
        ]
        if rng.random() < 0.2:
            readings[rng.choice([0, 7, -1])].update(rng.choice(FLAWS))
        if rng.random() < 0.1:
            readings.append(readings[3])
        labels = [{"id": reading["id"], "label": label} for reading, label in some]
        messages.append((f"pumps/{source}/data", readings, rng.random() < 0.05))
        messages.insert(rng.randrange(len(messages)), rng.choice(messages))
        messages.append((f"pumps/{source}/label", labels, False))
    return [
        plant.message(topic, body, plant.START + 2_000 + at, retain=retain)
        for at, (topic, body, retain) in enumerate(messages)
    ]


def outcome(folder, messages):
    with open_engine(plant.config(folder), publishes=True) as engine:
        said = [
            (message.topic, message.payload)
            for start in range(0, len(messages), 7)
            for message in engine.handle(messages[start : start + 7]).outgoing
        ]
        state = engine.pipeline.snapshot()
        return said, +engine.store.totals, msgpack.packb(state)


@pytest.mark.parametrize("seed", range(len(STAMPS)))
@pytest.mark.parametrize("with_ids", [True, False])
def test_columns_give_what_single_readings_do(tmp_path, seed, with_ids, monkeypatch):
    messages, pushed, push = arrays(seed, with_ids), [], Window.push_alike
    monkeypatch.setattr(Window, "push_alike", lambda *given: pushed.append(push(*given)))
    quick = outcome(tmp_path / "quick", messages)
    assert len(pushed) > 20
    monkeypatch.setattr(Window, "passes", lambda *_: False)
    assert quick == outcome(tmp_path / "slow", messages)


@pytest.mark.parametrize("seed", range(len(STAMPS)))
def test_columns_come_back_from_the_journal_and_are_known_again(tmp_path, seed):
    messages = arrays(seed)
    with open_engine(plant.config(tmp_path / "live"), publishes=False) as engine:
        engine.handle(messages[:200])
        engine.commit().result()
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
        expected = engine.handle(messages[150:]).predictions, +engine.store.totals
        model = engine.pipeline.learner.snapshot()
    with open_engine(plant.config(tmp_path / "crashed"), publishes=False) as engine:
        assert (engine.handle(messages[150:]).predictions, +engine.store.totals) == expected
        assert engine.pipeline.learner.snapshot() == model
    assert expected[1]["duplicates"] > 200
