"""The learner's speed and size: python benchmarks/learner.py FOLDER [PART ...]

The parts are interfaces, red2, shapes, threads and sizes. Times are CPU times, but for threads.
"""

import argparse
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import msgpack
import numpy as np
import pandas as pd
from ablation import REAL
from river import forest
from situations import SEEDS, Columns, Labels, as_columns, as_rows, play, read, schedule

from redpso.model import RedPSO
from redpso.model.learner import Learner, Steps, warm_up

LATE = 1_000
LOOP_ROWS = 10_000


def timed(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    work()
    return clock() - start


def loop(model: Any, rows: list[dict[str, Any]], labels: Labels) -> None:
    for row, label in zip(rows, labels, strict=False):
        model.predict_one(row)
        model.learn_one(row, label)


def in_frames(model: RedPSO, frame: pd.DataFrame, labels: pd.Series) -> None:
    for start in range(0, len(frame), 1_000):
        model.predict_many(frame[start : start + 1_000])
        model.learn_many(frame[start : start + 1_000], labels[start : start + 1_000])


def speed_ups(columns: Columns, labels: Labels, variant: str = "hybrid") -> list[float]:
    """Return ARF's microseconds per row, and how many times faster each interface is."""
    head = {name: values[:LOOP_ROWS] for name, values in columns.items()}
    # ARF keeps to its compiled trees only if it is given floats.
    numbers = {name: values.astype(float) for name, values in head.items() if values.dtype != "O"}
    floats, rows, steps = as_rows(numbers), as_rows(head), schedule(labels, 0)
    frame, series = pd.DataFrame(columns), pd.Series(labels)
    runs = (
        lambda: loop(forest.ARFClassifier(seed=1), floats, labels),
        lambda: loop(RedPSO(variant), rows, labels),
        lambda: in_frames(RedPSO(variant), frame, series),
        lambda: Learner(variant).run_table(columns, *steps),
    )
    times = np.min([[timed(run) for run in runs] for _ in range(3)], axis=0)
    arf, *ours = times / [len(rows), len(rows), len(labels), len(labels)]
    return [1e6 * arf, *(arf / own for own in ours)]


def print_row(name: str, figures: Any) -> None:
    print(f"| {name} | " + " | ".join(f"{figure:.1f}" for figure in figures) + " |")


def linear_stream(features: int, classes: int, rows: int) -> tuple[Columns, Labels]:
    rng = np.random.default_rng(0)
    values = rng.standard_normal((rows, features))
    labels = (values @ rng.standard_normal((features, classes))).argmax(axis=1)
    return as_columns(values), labels.astype(str).astype(object)


def report_interfaces(folder: Path) -> None:
    print("| Stream | ARF, µs a row | `*_one` | `*_many` | `run_table` |\n|---|--:|--:|--:|--:|")
    figures = [speed_ups(*read(folder / f"{name}.csv.gz")) for name in REAL]
    for name, own in zip(REAL, figures, strict=True):
        print_row(name, own)
    print_row("geometric mean", map(geometric_mean, zip(*figures, strict=True)))
    for name in ("electricity", "insects_gradual"):
        print_row(f"{name}, `red-pso3`", speed_ups(*read(folder / f"{name}.csv.gz"), "red-pso3"))


def report_shapes(folder: Path) -> None:
    print("| Features, classes | ARF, µs a row | `*_one` | `*_many` | `run_table` |")
    print("|---|--:|--:|--:|--:|")
    for features, classes in ((3, 2), (10, 40), (50, 5), (150, 2), (500, 2)):
        print_row(f"{features}, {classes}", speed_ups(*linear_stream(features, classes, 10_000)))


def cost_and_accuracy(
    columns: Columns, labels: Labels, seed: int, modes: tuple[str, str]
) -> tuple[float, float]:
    """Run the first half in one mode and the second in another; return both halves' totals."""
    learner, (rows, lessons) = Learner(seed=seed), schedule(labels, LATE)
    cost, answers, tickets = 0.0, [], {}
    parts = [slice(len(rows) // 2), slice(len(rows) // 2, None)]
    for mode, part in zip(modes, parts if modes[0] != modes[1] else [slice(None)], strict=False):
        learner.mode = mode
        start = time.process_time()
        run = learner.run_table(columns, rows[part], lessons[part], tickets=tickets)
        cost = time.process_time() - start
        answers += run.labels
        tickets = dict(enumerate(run.tickets))
    right = np.array(answers, object) == labels
    return cost / len(run.labels), 100 * float(right[LATE:].mean())


def report_red2(folder: Path) -> None:
    print("| Mode | µs a row | Share of the full cost | Late accuracy |\n|---|--:|--:|--:|")
    plans = {
        "full": ("red-pso", "red-pso"),
        "RED2 from the start": ("red2", "red2"),
        "RED2 from halfway": ("red-pso", "red2"),
        "full from halfway": ("red2", "red-pso"),
    }
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in plans}
    for stream in REAL:
        columns, labels = read(folder / f"{stream}.csv.gz")
        for seed in SEEDS:
            for name, modes in plans.items():
                runs[name].append(cost_and_accuracy(columns, labels, seed, modes))
    costs = {name: geometric_mean(cost for cost, _ in own) for name, own in runs.items()}
    for name, cost in costs.items():
        accuracy = mean(accuracy for _, accuracy in runs[name])
        print(f"| {name} | {1e6 * cost:.1f} | {cost / costs['full']:.2f} | {accuracy:.2f} |")


def play_afresh(variant: str, threads: int, columns: Columns, labels: Labels) -> None:
    play(Learner(variant, threads=threads), columns, labels, 0)


def report_threads(folder: Path) -> None:
    print("| Variant, features | Two threads against one |\n|---|--:|")
    for variant, features, rows in (
        ("hybrid", 128, 20_000),
        ("hybrid", 500, 10_000),
        ("red-pso3", 64, 6_000),
    ):
        columns, labels = linear_stream(features, 4, rows)
        runs = [partial(play_afresh, variant, threads, columns, labels) for threads in (1, 2)]
        one, two = np.min([[timed(run, time.perf_counter) for run in runs] for _ in range(7)], 0)
        print(f"| `{variant}`, {features} | {one / two:.2f} |")


def report_sizes(folder: Path) -> None:
    print("| After electricity | Snapshot, kB | Compressed, kB | Slowest step, ms |")
    print("|---|--:|--:|--:|")
    columns, labels = read(folder / "electricity.csv.gz")
    for variant in ("hybrid", "red-pso3"):
        learner, slowest = Learner(variant), 0.0
        for row, label in zip(as_rows(columns), labels, strict=True):
            steps = Steps()
            steps.learn(row, label, ticket=steps.predict(row))
            slowest = max(slowest, timed(partial(learner.run, steps)))
        packed = msgpack.packb(learner.snapshot())
        sizes = (len(packed) / 1e3, len(zlib.compress(packed)) / 1e3)
        print_row(f"`{variant}`", (*sizes, 1e3 * slowest))


def main() -> None:
    reports = {
        "interfaces": report_interfaces,
        "red2": report_red2,
        "shapes": report_shapes,
        "threads": report_threads,
        "sizes": report_sizes,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(reports), help=", ".join(reports))
    arguments = parser.parse_args()
    warm_up()
    for part in arguments.parts:
        reports[part](arguments.folder)
        print(flush=True)


if __name__ == "__main__":
    main()
