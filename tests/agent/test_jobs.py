"""The guides' example configs, each through a real broker and daemon, on simulated data."""

import csv
import random
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

import numpy as np
from support.broker import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
HOUR = 3600


def configure(daemon, broker, example):
    text = (EXAMPLES / example).read_text().replace("mqtt://127.0.0.1:1883", broker.url)
    daemon.config.write_text(f'{text}\n[model]\nmode = "red-pso"\n')


def last_predictions(peer, count, total):
    wait_until(lambda: len(peer.heard("prediction")) >= total)
    predictions = peer.heard("prediction")
    assert len(predictions) == total
    return predictions[-count:]


def test_pumps(broker, peer, daemon):
    configure(daemon, broker, "pumps.toml")
    daemon.start()
    rng = np.random.default_rng(1)
    start = (time.time() // HOUR - 15 * 24) * HOUR

    def report(pump, hour, worn, amps=4.0):
        samples = np.sin(np.arange(256) * 0.1) + rng.normal(0, 0.1, 256)
        samples[::16] += 2 * worn  # A damaged bearing knocks.
        peer.send(f"pumps/{pump}/current", f"{amps + rng.normal(0, 0.1):.2f}")
        burst = {"ts": start + hour * HOUR, "fs": 4096, "z": samples.round(3).tolist()}
        peer.send(f"pumps/{pump}/vibration", burst)

    for hour in np.arange(100, 156, 0.25):
        report("p2", hour, worn=True)
    for hour in range(0, 320, 8):
        for pump in range(3, 22):
            report(f"p{pump}", hour, worn=False, amps=0 if pump == 21 else 4)
    report("p2", 170, worn=False)  # Too near the fault to be called healthy.
    running = 224 + 40 * 18 + 1
    assert {each["label"] for each in last_predictions(peer, running, running)} == {None}

    first, last = (datetime.fromtimestamp(start + h * HOUR, UTC).isoformat() for h in (100, 156))
    labelled = daemon.command("label", "--source", "p2", "--from", first, "--to", last, "bearing")
    assert labelled["rows"] == 224
    daemon.stop()
    three_weeks_later = daemon.config.read_text().replace("days = 21", "days = 1e-7")
    daemon.config.write_text(three_weeks_later)
    daemon.start()
    daemon.wait_for(lambda status: status["labels_learned"] == running - 1)
    daemon.stop()
    configure(daemon, broker, "pumps.toml")
    daemon.start()

    for hour in range(320, 350):
        report("p7", hour, worn=True)
        report("p8", hour, worn=False)
        report("p21", hour, worn=False, amps=0)
    latest = last_predictions(peer, 10, running + 60)
    assert {(each["source"], each["label"]) for each in latest} == {
        ("p7", "bearing"),
        ("p8", "healthy"),
    }


def test_room(broker, peer, daemon):
    configure(daemon, broker, "room.toml")
    daemon.start()
    rng, truths = random.Random(1), []

    def spell(occupied, borrowed):
        if borrowed:
            peer.send("study-radar/binary_sensor/presence/state", "ON" if occupied else "OFF")
        for _ in range(rng.randint(8, 16)):
            power = rng.gauss(90 if occupied else 10, 5)
            peer.send("study-plug/status/switch:0", {"id": 0, "apower": power, "voltage": 230})
            peer.send("study-air/sensor/co2/state", f"{rng.gauss(700 + 150 * occupied, 100):.0f}")
            motion = {"occupancy": occupied and rng.random() < 0.6, "battery": 90}
            peer.send("zigbee2mqtt/study/motion", motion)
            peer.send("zigbee2mqtt/study/door", {"contact": rng.random() < 0.5, "linkquality": 80})
            truths.extend(["occupied" if occupied else "empty"] * 4)

    for turn in range(30):
        spell(turn % 2 == 1, borrowed=True)
    last_predictions(peer, 1, len(truths))
    learned, labelled = daemon.status()["labels_learned"], len(truths)
    assert labelled - 64 <= learned < labelled  # All but the last spell, which never ended.

    for turn in range(10):
        spell(turn % 2 == 1, borrowed=False)
    predictions = last_predictions(peer, len(truths) - labelled, len(truths))
    said = [each["label"] for each in predictions]
    assert mean(a == b for a, b in zip(said, truths[labelled:], strict=True)) > 0.95
    assert daemon.status()["labels_learned"] == learned


def test_prices(broker, peer, daemon, tmp_path):
    configure(daemon, broker, "prices.toml")
    rng = random.Random(1)

    def slots(first_day, days):
        for quarter in range(96 * days):
            slot = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(first_day, minutes=15 * quarter)
            wind, load = rng.randint(0, 4000), rng.randint(2000, 5000)
            price = round(25 + (load - wind) / 20 + rng.gauss(0, 3), 2)
            yield {"slot": slot.isoformat(), "wind_mw": wind, "load_mw": load, "price": price}

    history = tmp_path / "history.csv"
    with history.open("w") as file:
        writer = csv.DictWriter(file, ["slot", "price", "wind_mw", "load_mw"])
        writer.writeheader()
        writer.writerows(slots(0, 365))
    daemon.start()
    assert daemon.command("train", history)["learned"] == 365 * 96

    day = list(slots(365, 1))
    prices = [{"slot": each["slot"], "price": each.pop("price")} for each in day]
    peer.send("energy/forecast", day)
    predictions = last_predictions(peer, 96, 96)
    assert [each["id"] for each in predictions] == [each["slot"] for each in day]
    truths = ["dear" if each["price"] >= 100 else "cheap" for each in prices]
    assert mean(p["label"] == truth for p, truth in zip(predictions, truths, strict=True)) > 0.9

    for batch in (prices[:48], prices[48:], prices):
        peer.send("energy/settled", batch)
    status = daemon.wait_for(lambda status: status["labels_learned"] >= 366 * 96)
    assert status["labels_learned"] == 366 * 96
