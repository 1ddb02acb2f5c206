"""The room and the pumps on public data, as MQTT messages through the agent's engine.

python benchmarks/jobs.py FOLDER room|pumps [--seeds N]    # FOLDER holds *_timed.csv.gz
"""

import argparse
import csv
import gzip
import json
import tempfile
from datetime import UTC, datetime
from itertools import groupby, pairwise
from pathlib import Path
from statistics import mean

from redpso.agent.config import parse_config
from redpso.agent.core.engine import open_engine
from redpso.agent.inputs import Message

WEEK_S = 7 * 86_400
ROOM_WINDOWS = {
    "joined": {"join": True},
    "joined, with features": {
        "join": True,
        "features": [{"stats": ["mean", "slope"], "span_s": 600}],
    },
    "every minute": {"every_s": 60},
    "every minute, with features": {
        "every_s": 60,
        "features": [{"stats": ["mean", "slope"], "span_s": 600}],
    },
}
PUMP_WINDOWS = {
    "none": {},
    "mean, std over 30 rows": {"features": [{"stats": ["mean", "std"], "rows": 30}]},
    "std, slope over 60 rows": {"features": [{"stats": ["std", "slope"], "rows": 60}]},
    "lags 1, 5": {"features": [{"lags": [1, 5]}]},
}


def read_rows(path):
    """Return each row's time, fields and label."""
    with gzip.open(path, "rt") as lines:
        rows = list(csv.DictReader(lines))
    times = [datetime.fromisoformat(row.pop("timestamp")).replace(tzinfo=UTC) for row in rows]
    return [(t.timestamp(), row, row.pop("label")) for t, row in zip(times, rows, strict=True)]


def predictions_for(messages, seed, **config):
    with tempfile.TemporaryDirectory() as folder:
        model = {"seed": seed, "mode": "red-pso"}
        settings = parse_config({"state_dir": folder, "timezone": "UTC", "model": model, **config})
        with open_engine(settings, publishes=False) as engine:
            predictions = []
            for start in range(0, len(messages), 2000):
                predictions += engine.handle(messages[start : start + 2000]).predictions
                engine.commit().result()
            return predictions


def room_accuracy(rows, window, seed):
    """Each sensor reports on change; the presence sensor does so for a week. Score the rest."""
    end_of_labels = rows[0][0] + WEEK_S
    messages, last = [], {}
    for time, fields, label in rows:
        truth = {"presence": "ON" if label == "1" else "OFF"} if time < end_of_labels else {}
        for name, value in (fields | truth).items():
            if last.get(name) != value:
                messages.append(Message(f"room/{name}", value.encode(), time))
                last[name] = value
    predictions = predictions_for(
        messages,
        seed,
        inputs=[{"topic": "room/+"}],
        labels={"state_topic": "room/presence"},
        window=window,
    )
    truths = iter(rows)
    current, following, right = next(truths), next(truths), []
    for prediction in predictions:
        time = prediction.time.timestamp()
        while following and following[0] <= time:
            current, following = following, next(truths, None)
        if time >= end_of_labels:
            right.append(prediction.label == current[2])
    return 100 * mean(right)


def pump_scores(rows, window, seed, delay_s):
    """Label each run of one class as a range, `delay_s` after it ends. Return accuracy, recall."""
    sources = [0]
    for before, after in pairwise(rows):
        sources.append(sources[-1] + (after[0] < before[0]))
    arrival = max(row[0] for row in rows)  # The sources follow each other, a row a second.
    messages = []
    for (source, label), run in groupby(zip(sources, rows, strict=True), lambda p: (p[0], p[1][2])):
        times = []
        for _, (time, fields, _) in run:
            arrival += 1
            times.append(time)
            reading = {"time": time, **{name: float(value) for name, value in fields.items()}}
            messages.append(Message(f"pumps/{source}/data", json.dumps(reading).encode(), arrival))
        span = json.dumps({"from": times[0], "to": times[-1] + 0.5, "label": label})
        messages.append(Message(f"pumps/{source}/label", span.encode(), arrival + delay_s + 0.5))
    predictions = predictions_for(
        sorted(messages, key=lambda message: message.arrived),
        seed,
        inputs=[{"topic": "pumps/{source}/data"}],
        labels={"topic": "pumps/{source}/label"},
        window=window,
    )
    pairs = [(row[2], each.label) for row, each in zip(rows, predictions, strict=True)]
    recalls = [mean(said == true for true, said in pairs if true == name) for name in ("1", "0")]
    return [100 * each for each in (mean(true == said for true, said in pairs), *recalls)]


def room(folder, seeds):
    rows = read_rows(folder / "occupancy_timed.csv.gz")
    print("| Rows | Mean accuracy | Worst seed |\n|---|--:|--:|")
    for name, window in ROOM_WINDOWS.items():
        scores = [room_accuracy(rows, window, seed) for seed in seeds]
        print(f"| {name} | {mean(scores):.2f} | {min(scores):.2f} |", flush=True)


def pumps(folder, seeds):
    rows = read_rows(folder / "skab_timed.csv.gz")
    print("| Window features | Label delay | Accuracy | Faults found | Healthy rows right |")
    print("|---|--:|--:|--:|--:|")
    for delay_s in (0, 1000):
        for name, window in PUMP_WINDOWS.items():
            scores = zip(*(pump_scores(rows, window, seed, delay_s) for seed in seeds), strict=True)
            cells = " | ".join(f"{mean(column):.1f}" for column in scores)
            print(f"| {name} | {delay_s:,} rows | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("job", choices=["room", "pumps"])
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    job = room if arguments.job == "room" else pumps
    job(arguments.folder, range(1, arguments.seeds + 1))


if __name__ == "__main__":
    main()
