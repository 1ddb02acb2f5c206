"""Hard situations for the learner: python benchmarks/situations.py FOLDER [fault rule room range]

A fault that returns, relevant features that change, a model that is frozen after a week (this
needs occupancy_timed.csv.gz in FOLDER) and a long range of one class (skab.csv.gz and others).
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from redpso.model.learner import Learner, Steps
from redpso.model.variants import VARIANTS
from redpso.state.waiting import HUGE_RANGE_LESSONS

Columns = dict[str, NDArray[Any]]
Labels = NDArray[Any]
SEEDS = (1, 2, 3)
FAULTS = ("shift", "counter", "three classes", "one sensor", "noisy", "two-sided", "stuck", "ring")
RULES = {
    "a + b + c + d > 2": lambda a, b, c, d: a + b + c + d > 2,
    "a, b > 0.5 or c, d > 0.5": lambda a, b, c, d: (a > 0.5) & (b > 0.5) | (c > 0.5) & (d > 0.5),
    "a + b > 1 and c > 0.3, or d > 0.8": lambda a, b, c, d: (a + b > 1) & (c > 0.3) | (d > 0.8),
    "ab > cd": lambda a, b, c, d: a * b > c * d,
    "a + b > 1 xor c + d > 1": lambda a, b, c, d: (a + b > 1) ^ (c + d > 1),
    "a tree of depth 3": lambda a, b, c, d: np.where(
        a > 0.4, np.where(b > 0.6, c > 0.3, d > 0.7), np.where(c > 0.5, d < 0.4, b < 0.5)
    ),
    "a > 0.5 xor b > 0.5": lambda a, b, c, d: (a > 0.5) ^ (b > 0.5),
    "a xor b xor c, likewise": lambda a, b, c, d: (a > 0.5) ^ (b > 0.5) ^ (c > 0.5),
    "max(a, b) > max(c, d)": lambda a, b, c, d: np.maximum(a, b) > np.maximum(c, d),
    "inside a sphere": lambda *features: sum((x - 0.5) ** 2 for x in features) < 0.32,
    "normal: a + b > c - 2d": lambda a, b, c, d: a + b > c - 2 * d,
    "normal: ab > cd": lambda a, b, c, d: a * b > c * d,
    "normal: a + b > 0 xor c + d > 0": lambda a, b, c, d: (a + b > 0) ^ (c + d > 0),
    "normal: abc + d > 0": lambda a, b, c, d: a * b * c + d > 0,
    "sin 2π(a + b) > c - d": lambda a, b, c, d: np.sin(2 * np.pi * (a + b)) > c - d,
    "a ring in a - b and c - d": lambda a, b, c, d: abs(np.hypot(a - b, c - d) - 0.5) < 0.2,
    "abcd > 0.15, which is rare": lambda a, b, c, d: a * b * c * d > 0.15,
    "parity of four halves": lambda a, b, c, d: (a > 0.5) ^ (b > 0.5) ^ (c > 0.5) ^ (d > 0.5),
    "parity of four uneven cuts": lambda a, b, c, d: (a > 0.3) ^ (b > 0.6) ^ (c > 0.5) ^ (d > 0.8),
}
HELD_OUT_RULES = {  # No default was chosen on these.
    "a band: 1.6 < a + b + c + d < 2.4": lambda a, b, c, d: abs(a + b + c + d - 2) < 0.4,
    "a / (b + 0.5) > √(cd)": lambda a, b, c, d: a / (b + 0.5) > np.sqrt(c * d),
    "either of two discs": lambda a, b, c, d: (
        (np.hypot(a - 0.3, b - 0.6) < 0.3) | (np.hypot(c - 0.7, d - 0.5) < 0.3)
    ),
    "a + b > 1 + sin π(c + d) / 2": lambda a, b, c, d: a + b > 1 + np.sin(np.pi * (c + d)) / 2,
    "inside a box": lambda *features: np.all([abs(x - 0.5) < 0.42 for x in features], axis=0),
    "three of four cuts": lambda a, b, c, d: sum((a > 0.3, b > 0.4, c > 0.5, d > 0.4)) >= 3,
    "four classes: the largest": lambda *features: np.argmax(features, axis=0),
    "three classes by ab + cd": lambda a, b, c, d: np.digitize(a * b + c * d, [0.33, 0.6]),
    "a 3 by 3 checkerboard": lambda a, b, c, d: (np.floor(3 * a) + np.floor(3 * b)) % 2,
    "normal: abs a + abs b > abs c + abs d": lambda a, b, c, d: abs(a) + abs(b) > abs(c) + abs(d),
    "normal: a² + b > cd + 1": lambda a, b, c, d: a * a + b > c * d + 1,
}


@contextmanager
def hybrid_with(**changes: Any) -> Iterator[None]:
    recipe = VARIANTS["hybrid"]
    VARIANTS["hybrid"] = replace(recipe, **changes)
    try:
        yield
    finally:
        VARIANTS["hybrid"] = recipe


def read(path: Path) -> tuple[Columns, Labels]:
    frame = pd.read_csv(path, dtype={"label": str})
    labels = frame.pop("label").to_numpy(object)
    return {name: frame[name].to_numpy() for name in frame}, labels


def as_columns(values: NDArray[Any]) -> Columns:
    return {f"f{at:03}": column for at, column in enumerate(values.T.copy())}


def as_rows(columns: Columns) -> list[dict[str, Any]]:
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in cells]


def schedule(labels: Labels, delay: int) -> tuple[NDArray[Any], Labels]:
    """Return the steps that predict each row, and teach it `delay` rows later."""
    rows = np.arange(len(labels))
    times = np.concatenate([2 * rows, 2 * (rows + max(delay, 1)) - 1])
    order = np.argsort(times)[: np.count_nonzero(times < 2 * len(rows))]
    return np.tile(rows, 2)[order], np.concatenate([np.full(len(rows), None), labels])[order]


def play(learner: Learner, columns: Columns, labels: Labels, delay: int) -> Labels:
    return np.array(learner.run_table(columns, *schedule(labels, delay)).labels, object)


def ask(learner: Learner, columns: Columns, rows: NDArray[Any]) -> Labels:
    return np.array(learner.run_table(columns, rows, [None] * len(rows)).labels, object)


def fault_rows(shape: str, number: int, rng: np.random.Generator) -> NDArray[Any]:
    rows = rng.standard_normal((300, 8))
    if shape == "one sensor":
        rows[:, 5] += 5
    elif shape == "noisy":
        rows[:, :4] *= 6
    elif shape == "two-sided":
        rows[:, :3] += 3 * rng.choice([-1, 1], (300, 1))
    elif shape == "stuck":
        rows[:, 2:5] = 0.5 + 0.03 * rows[:, 2:5]
    elif shape == "ring":
        rows[:, :2] *= 5 / np.linalg.norm(rows[:, :2], axis=1, keepdims=True)
    else:
        rows[:, (3 * number + np.arange(3)) % 8] += 2.5 * (-1) ** number
    return rows


def returning_fault(shape: str, seed: int) -> tuple[float, float]:
    """Return the worst class's recall when it returns, and the share of false alarms before."""
    rng, classes = np.random.default_rng(seed), 3 if shape == "three classes" else 1
    parts = []
    for healthy in (2_000, 50_000):
        parts.append((rng.standard_normal((healthy, 8)), "ok"))
        parts += [(fault_rows(shape, number, rng), f"fault {number}") for number in range(classes)]
    values = np.vstack([rows for rows, _ in parts])
    labels = np.array([label for rows, label in parts for _ in rows], object)
    if shape == "counter":
        values = np.column_stack([values, np.arange(len(values))])
    answers, faulty = play(Learner(seed=seed), as_columns(values), labels, 1_000), 300 * classes
    recalls = (answers == labels)[-faulty:].reshape(classes, -1).mean(axis=1)
    return recalls.min(), (answers[3_000 + faulty : -faulty] != "ok").mean()


def moving_rule(rule: str, seed: int) -> float:
    """Return the error where the class is a rule on 4 of 40 features, drawn anew at times."""
    rng = np.random.default_rng(seed)
    values = (rng.standard_normal if rule.startswith("normal") else rng.random)((60_000, 40))
    decide = (RULES | HELD_OUT_RULES)[rule]
    truths = [decide(*part.T[rng.permutation(40)[:4]]) for part in np.split(values, 3)]
    labels = np.concatenate(truths).astype(str).astype(object)
    return float((play(Learner(seed=seed), as_columns(values), labels, 0) != labels).mean())


def frozen_room(folder: Path, seed: int, *, windows: bool, ranges: bool) -> float:
    """Return the accuracy after the first week, which alone has labels."""
    columns, labels = read(folder / "occupancy_timed.csv.gz")
    times = pd.to_datetime(columns.pop("timestamp"))
    week = int((times < times[0] + pd.Timedelta(days=7)).sum())
    for name, values in list(columns.items()) if windows else []:
        series = pd.Series(values)
        window = series.rolling(15, min_periods=1)
        features = [window.mean(), window.std(), window.min(), window.max(), window.median()]
        features += [series.shift(1), series.shift(5), series.diff(), series.diff(14)]
        features += [series.rolling(60, min_periods=1).mean()]
        columns |= {f"{name} {at}": feature.to_numpy() for at, feature in enumerate(features)}
    learner = Learner(seed=seed)
    if ranges:
        rows = as_rows(columns)
        changes = np.flatnonzero(labels[1:week] != labels[: week - 1]) + 1
        for start, end in pairwise([0, *changes, week]):
            steps = Steps()
            tickets = [steps.predict(row) for row in rows[start:end]]
            for row, ticket in zip(rows[start:end], tickets, strict=True):
                steps.learn(row, labels[start], ticket=ticket, rehearse=True)
            learner.run(steps)
    else:
        play(learner, columns, labels[:week], 0)
    return float((ask(learner, columns, np.arange(week, len(labels))) == labels[week:]).mean())


def recall_lost_to_range(folder: Path, name: str) -> float:
    """Return the most recall that any class loses to a thinned range of any one class."""
    columns, labels = read(folder / f"{name}.csv.gz")
    order = np.random.default_rng(0).permutation(len(labels))
    columns, labels = {key: values[order] for key, values in columns.items()}, labels[order]
    learner, rows, test = Learner(seed=1), as_rows(columns), np.arange(10_000, len(labels))
    play(learner, columns, labels[:10_000], 0)
    saved, classes = learner.snapshot(), learner.classes

    def recalls(model: Learner) -> NDArray[Any]:
        answers = ask(model, columns, test)
        return np.array([(answers[labels[test] == label] == label).mean() for label in classes])

    before, lost = recalls(learner), 0.0
    for label in classes:
        learner, steps = Learner.restore(saved), Steps()
        for row in np.resize(np.flatnonzero(labels[:10_000] == label), HUGE_RANGE_LESSONS):
            steps.learn(rows[row], label, rehearse=True)
        learner.run(steps)
        lost = max(lost, (before - recalls(learner)).max())
    return lost


def report_faults(folder: Path) -> None:
    print("| Fault | Recall | False alarms |\n|---|--:|--:|")
    for shape in FAULTS:
        recall, false_alarms = np.mean([returning_fault(shape, seed) for seed in SEEDS], axis=0)
        print(f"| {shape} | {recall:.2f} | {false_alarms:.2%} |")


def report_rules(folder: Path) -> None:
    capped: dict[str, Any] = {"features_max": (8, 12, 12)}
    ablated = [capped | {"without": frozenset({part})} for part in ("moves", "swarm")]
    for title, rules in (("Rule", RULES), ("Held-out rule", HELD_OUT_RULES)):
        print(
            f"\n| {title} | Errors | Subspaces of 30% | The same, no moves | The same, no swarm |"
        )
        print("|---|--:|--:|--:|--:|")
        for rule in rules:
            errors = []
            for changes in ({}, capped, *ablated):
                with hybrid_with(**changes):
                    errors.append(mean(moving_rule(rule, seed) for seed in SEEDS))
            print(f"| {rule} | " + " | ".join(f"{error:.1%}" for error in errors) + " |")


def report_rooms(folder: Path) -> None:
    print("| Labels | Features | Worst of ten seeds |\n|---|--:|--:|")
    for ranges in (False, True):
        for windows in (False, True):
            runs = [frozen_room(folder, seed, windows=windows, ranges=ranges) for seed in range(10)]
            labels = "as closed intervals" if ranges else "row by row"
            print(f"| {labels} | {55 if windows else 5} | {min(runs):.2%} |")


def report_ranges(folder: Path) -> None:
    print("| Stream, shuffled | Most recall lost, in points |\n|---|--:|")
    for name in ("occupancy", "skab", "electricity", "insects_gradual", "noaa_weather"):
        print(f"| {name} | {100 * recall_lost_to_range(folder, name):.1f} |")


def main() -> None:
    reports = {
        "fault": report_faults,
        "rule": report_rules,
        "room": report_rooms,
        "range": report_ranges,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(reports), help=", ".join(reports))
    arguments = parser.parse_args()
    for part in arguments.parts:
        reports[part](arguments.folder)
        print(flush=True)


if __name__ == "__main__":
    main()
