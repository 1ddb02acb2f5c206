"""Rebuild the figures of docs/monitoring.md.

python benchmarks/monitoring.py STREAMS_FOLDER [novelty] [quiet] [drift] [budget] [speed] [overhead]
"""

import argparse
import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import pairwise, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from msgspec import json
from msgspec.structs import replace
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

from redpso.agent.cli.evaluating import stream_of
from redpso.agent.config import parse_config
from redpso.agent.core import events
from redpso.agent.core.engine import Engine, open_engine
from redpso.agent.inputs import Message
from redpso.agent.monitoring.monitor import Monitor, warm_up
from redpso.agent.monitoring.settings import MonitorSettings
from redpso.agent.outputs import Notice, Prediction
from redpso.model import learner
from redpso.model.evaluation.prequential import Evaluation
from redpso.model.evaluation.strategies import STRATEGIES
from redpso.model.learner import BlockReport, Learner, Steps
from redpso.model.variants import DEFAULT_VARIANT
from redpso.sensors.files import read_table
from redpso.sensors.packing import packed, unpacked
from redpso.sensors.records import Reading
from redpso.state.records import Lesson, WaitingRow

START = datetime(2026, 1, 1, tzinfo=UTC)
SEEDS = range(5)
TURN_ROWS = 500
SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
REAL_STREAMS = (
    "electricity",
    "noaa_weather",
    "insects_gradual",
    "gas_drift_partial",
    "occupancy",
    "skab",
    "outdoor",
    "ai4i",
)


def as_rows(values: np.ndarray, step_s: float = 1, sources: int = 1) -> list[WaitingRow]:
    names = [f"x{column}" for column in range(values.shape[1])]
    times = (START.timestamp() + step_s * np.arange(len(values))).tolist()
    rows = (packed(dict(zip(names, row, strict=True))) for row in values.astype(float).tolist())
    return [
        WaitingRow(seq, f"s{seq % sources}", "", now, now, fields)
        for seq, (now, fields) in enumerate(zip(times, rows, strict=True))
    ]


def blank(rows: list[WaitingRow]) -> list[Prediction]:
    return [Prediction("", row.source, START, None, None, {}, 0.0, "red-pso") for row in rows]


def watch(values: np.ndarray, step_s: float = 1) -> tuple[list[float], list[int], list[Notice]]:
    """Return each row's novelty, the rows that raised an alarm, and the drift events."""
    rows = as_rows(values, step_s)
    predictions = blank(rows)
    notices = Monitor(MonitorSettings(), 0).observe(rows, predictions, [])
    raised = [
        round((datetime.fromisoformat(notice.body["since"]) - START).total_seconds() / step_s)
        for notice in notices
        if notice.body.get("state") == "on"
    ]
    drifts = [notice for notice in notices if notice.kind == "drift"]
    return [prediction.novelty for prediction in predictions], raised, drifts


def correlated(noise: np.ndarray, memory: float) -> np.ndarray:
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)


def healthy_streams(seed: int, rows: int = 100_000) -> Iterator[tuple[str, np.ndarray, float]]:
    random = np.random.default_rng(seed)
    normal, heavy = random.normal(size=(rows, 8)), random.standard_t(3, (rows, 8))
    phases = 2 * np.pi * random.random(8)
    angles = 2 * np.pi * np.arange(rows)[:, None]

    def running(mean_rows: int) -> np.ndarray:
        return np.cumsum(random.random((rows, 1)) < 1 / mean_rows, axis=0) % 2

    yield "Independent, normal", normal, 1
    yield "Autocorrelated (0.99)", correlated(normal, 0.99), 1
    yield "Random walk", normal.cumsum(axis=0), 1
    yield "Heavy tails (t, 3 degrees)", heavy, 1
    yield "Heavy tails, autocorrelated (0.9)", correlated(heavy, 0.9), 1
    yield "Quantised to three levels or so", 20 + np.round(0.4 * correlated(normal, 0.99)) / 2, 1
    yield "Switches (0 or 1)", np.hstack([running(500) for _ in range(8)]), 1
    yield "Daily cycle, a row a second", 15 * np.sin(angles / 86_400 + phases) + normal, 1
    yield "Daily cycle, a row a minute", 15 * np.sin(angles / 1_440 + phases) + normal, 60
    yield "A machine that starts every 100 rows", running(50) * (50 + heavy) + normal, 1
    yield "A machine that starts every 2,000 rows", running(1_000) * (50 + heavy) + normal, 1


def novelty(folder: Path) -> None:
    skab = pd.read_csv(folder / "skab_timed.csv.gz", parse_dates=["timestamp"])
    steps_s = skab.pop("timestamp").diff().dt.total_seconds()
    areas = [
        roc_auc_score(run["label"], watch(run.drop(columns="label").to_numpy())[0])
        for _, run in skab.groupby(((steps_s < 0) | (steps_s > 60)).cumsum())
        if run["label"].nunique() > 1
    ]
    print(f"SKAB: mean ROC AUC {np.mean(areas):.3f} over {len(areas)} runs")
    print(f"  from {min(areas):.2f} to {max(areas):.2f}")

    two = np.arange(8) < 2
    ramp = np.linspace(0, 6, 2_000)[:, None]
    faults: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
        "Two fields shift by 6 deviations": (0, lambda x: x + 6 * two),
        "The same, autocorrelated (0.9)": (0.9, lambda x: x + 6 * two),
        "The same, autocorrelated (0.99)": (0.99, lambda x: x + 6 * two),
        "One field shifts by 3": (0, lambda x: x + 3 * np.eye(8)[0]),
        "Two fields creep by 6 over 2,000 rows": (0, lambda x: x + ramp * two),
        "Two fields get 5 times as noisy": (0, lambda x: x * (1 + 4 * two)),
    }
    print("| Fault | Alarm, of 20 seeds | Median rows | Most rows |")
    for name, (memory, spoil) in faults.items():
        delays = []
        for seed in range(20):
            values = correlated(np.random.default_rng(seed).normal(size=(7_000, 8)), memory)
            values[5_000:] = spoil(values[5_000:])
            delays += [row - 4_999 for row in watch(values)[1] if row >= 5_000][:1]
        most = max(delays, default=0)
        print(f"| {name} | {len(delays)} | {np.median(delays or [0]):.0f} | {most} |")


def quiet(folder: Path) -> None:
    counts: dict[str, list[tuple[int, int]]] = {}
    for seed in SEEDS:
        for name, values, step_s in healthy_streams(seed):
            _, raised, drifts = watch(values, step_s)
            counts.setdefault(name, []).append((len(raised), len(drifts)))
    print("| 100,000 healthy rows | Alarms | Input drift events |")
    for name, runs in counts.items():
        print("| {} | {:.1f} | {:.1f} |".format(name, *np.mean(runs, axis=0)))
    room = pd.read_csv(folder / "occupancy.csv.gz").drop(columns="label").to_numpy()
    _, raised, drifts = watch(room, 60)
    print(f"| occupancy, {len(room):,} rows | {len(raised)} | {len(drifts)} |")


RULES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "The classes swap": lambda x, changed: (x[:, 0] + x[:, 1] > 1) != changed,
    "Other fields decide": lambda x, changed: (
        np.where(changed, x[:, 2] + x[:, 3], x[:, 0] + x[:, 1]) > 1
    ),
    "SEA, threshold 7 to 9.5": lambda x, changed: x[:, 0] + x[:, 1] > np.where(changed, 0.95, 0.7),
    "SEA, threshold 8 to 9": lambda x, changed: x[:, 0] + x[:, 1] > np.where(changed, 0.9, 0.8),
}
CHANGE_ROW = 20_000


def drift_rows(rule: str, rows: int, change: int, seed: int, delay: int) -> list[list[int]]:
    """Return the labels learned at each event from the errors, and from the types."""
    random = np.random.default_rng(seed)
    values = random.random((rows, 4))
    truth = RULES[rule](values, np.arange(rows) >= change) != (random.random(rows) < 0.1)
    waiting, labels, steps = as_rows(values), truth.astype(str).tolist(), Steps()
    for row in waiting:
        steps.predict(row.fields)
        if (late := row.seq - delay) >= 0:
            steps.learn(waiting[late].fields, labels[late], ticket=late)
    answers = Learner(seed=seed).run(steps)
    monitor, by_errors = Monitor(MonitorSettings(), seed), []
    for row in waiting[: rows - delay]:
        row.predicted = answers.labels[row.seq]
        if monitor.score([Lesson(row, labels[row.seq])], [row.arrived]):
            by_errors.append(row.seq)
    return [by_errors, reshuffles(answers.blocks)]


def reshuffles(blocks: list[BlockReport]) -> list[int]:
    """The signal that the monitor does not use: more types than ever turn to grow or shrink."""
    grows = [
        np.concatenate([np.array(layer) >= np.mean(layer) for layer in block.type_accuracies])
        for block in blocks
    ]
    turns = [0, *(np.sum(before != after) for before, after in pairwise(grows))]
    return [1_000 * at + 999 for at in range(10, len(turns)) if turns[at] > max(turns[5:at])]


def drift(folder: Path) -> None:
    print("| Change | Label delay | Errors: found of 10 | Median labels | Types: found of 10 |")
    for rule, delay in product(RULES, (0, 1_000)):
        runs = [drift_rows(rule, CHANGE_ROW + 3_000, CHANGE_ROW, seed, delay) for seed in range(10)]
        by_errors, by_types = (
            [min(found) for rows in signal if (found := _soon_after(rows))]
            for signal in zip(*runs, strict=True)
        )
        median = f"{np.median(by_errors):.0f}" if by_errors else "-"
        print(f"| {rule} | {delay:,} | {len(by_errors)} | {median} | {len(by_types)} |")
    steady = [drift_rows("The classes swap", 100_000, 100_000, seed, 0) for seed in SEEDS]
    by_errors, by_types = zip(*(map(len, run) for run in steady), strict=True)
    print(f"Events in 100,000 steady rows: errors {by_errors}, types {by_types}")


def _soon_after(rows: list[int]) -> list[int]:
    return [row + 1 - CHANGE_ROW for row in rows if 0 <= row - CHANGE_ROW < 2_000]


def budget(folder: Path) -> None:
    evaluations = [
        Evaluation(stream_of(name, read_table(folder / f"{name}.csv.gz"))) for name in REAL_STREAMS
    ]
    print("| Budget |", " | ".join(STRATEGIES), "|")
    for share in SHARES:
        accuracy = {
            strategy: [
                100 * each.run(DEFAULT_VARIANT, budget=share, strategy=strategy).scores.accuracy
                for each in evaluations
            ]
            for strategy in STRATEGIES
        }
        means = " | ".join(f"{np.mean(streams):.2f}" for streams in accuracy.values())
        print(f"| {share:.0%} | {means} |", flush=True)
        if share == 0.1:
            by_stream = pd.DataFrame(accuracy, REAL_STREAMS).round(2)
    full = [100 * each.run(DEFAULT_VARIANT).scores.accuracy for each in evaluations]
    print(f"| 100% | {np.mean(full):.2f} |\nAt 10%:\n{by_stream}")


def speed(folder: Path) -> None:
    print("| Fields | Sources | Batch | Microseconds a row |")
    for width, sources, batch in ((8, 1, 100), (8, 1, 1), (8, 1_000, 100), (500, 1, 100)):
        values = np.random.default_rng(0).normal(size=(400_000 // width, width))
        rows = as_rows(values, sources=sources)
        predictions = blank(rows)
        lessons = [Lesson(row, "ab"[unpacked(row.fields)["x0"] > 0]) for row in rows]
        batches = [
            (rows[at : at + batch], predictions[at : at + batch], lessons[at : at + batch])
            for at in range(0, len(rows), batch)
        ]
        arrivals = [rows[-1].arrived] * batch
        runs_s = []
        for _ in range(3):
            monitor = Monitor(MonitorSettings(), 0)
            start = time.process_time()
            for some_rows, some_predictions, some_lessons in batches:
                monitor.observe(some_rows, some_predictions, [])
                monitor.score(some_lessons, arrivals)
            runs_s.append(time.process_time() - start)
        print(f"| {width} | {sources:,} | {batch} | {min(runs_s) / len(rows) * 1e6:.1f} |")


def overhead(folder: Path) -> None:
    """Time the pipeline, and the engine around it, with and without the monitor."""
    stream = stream_of("electricity", read_table(folder / "electricity.csv.gz"))
    times = [START.timestamp() + row / 1_000 for row in range(len(stream))]
    labels = [stream.classes[label] for label in stream.labels]
    readings = [Reading("default", str(row), None, stream.row(row)) for row in range(len(stream))]
    messages = [
        Message(topic, json.encode({"id": reading.id, **body}), now)
        for reading, label, now in zip(readings, labels, times, strict=True)
        for topic, body in (("data", reading.fields), ("label", {"label": label}))
    ]

    numbers = [replace(reading, fields=packed(reading.fields)) for reading in readings]

    def through_pipeline(engine: Engine, start: int, end: int) -> None:
        for row in range(start, end):
            ((waiting, _),) = engine.pipeline.feed(events.Arrived(times[row], [numbers[row]]))
            engine.pipeline.feed(events.Taught(times[row], [Lesson(waiting, labels[row])]))
        engine.pipeline.flush()

    def through_engine(engine: Engine, start: int, end: int) -> None:
        engine.handle(messages[2 * start : 2 * end])

    everything = {
        "alarms": {"classes": [stream.classes[0]]},
        "ask": {"budget": 0.1},
        "homeassistant": {"enabled": True},
    }
    settings = {"defaults": {}, "everything": everything}
    print("| Settings | Part | Batch | Microseconds a row, without | With | Added |")
    rows = len(stream) // TURN_ROWS * TURN_ROWS
    for name, work, batch in product(settings, (through_pipeline, through_engine), (100, 1)):
        costs_us = [0.0, 0.0]
        with new_engine({}) as bare, new_engine(settings[name]) as full:
            bare.pipeline.monitor.observe = bare.pipeline.monitor.score = lambda *_: []
            gc.freeze()  # Or a collection walks this benchmark's own inputs.
            # They take turns, so that both meet the same load on the machine.
            for turn, (at, engine) in product(range(0, rows, TURN_ROWS), enumerate((bare, full))):
                began = time.thread_time()
                for start in range(turn, turn + TURN_ROWS, batch):
                    work(engine, start, start + batch)
                costs_us[at] += (time.thread_time() - began) * 1e6 / rows
        costs = " | ".join(f"{cost:.1f}" for cost in costs_us)
        added = costs_us[1] / costs_us[0] - 1
        print(f"| {name} | {work.__name__} | {batch} | {costs} | {added:.0%} |")


@contextmanager
def new_engine(monitor: dict[str, object]) -> Iterator[Engine]:
    topics = {"inputs": [{"topic": "data", "id": "id"}], "labels": {"topic": "label"}}
    with TemporaryDirectory() as state_dir:
        config = parse_config(
            {"name": "benchmark", "state_dir": state_dir, "monitor": monitor, **topics}
        )
        with open_engine(config, publishes=False) as engine:
            yield engine


if __name__ == "__main__":
    sections = {each.__name__: each for each in (novelty, quiet, drift, budget, speed, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", help=f"Of {', '.join(sections)}. Default: all.")
    arguments = parser.parse_args()
    warm_up()
    learner.warm_up()
    for chosen in arguments.sections or sections:
        print(f"\n## {chosen}")
        sections[chosen](arguments.folder)
