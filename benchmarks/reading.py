"""Time reading a file against learning it: python benchmarks/reading.py [FILE ...]

Without files, it writes its own, in several widths and forms.
"""

import argparse
import gc
import json
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path

import numpy as np

from redpso.agent.cli.evaluating import stream_of
from redpso.model.evaluation.prequential import Evaluation
from redpso.model.learner import warm_up
from redpso.model.variants import DEFAULT_VARIANT
from redpso.sensors.files import read_table

FORMS = ("plain", "untidy", "semicolons", "arff", "jsonl")
GAP_SHARE = 0.05


def lines_of(form: str, features: int, digits: int, rows: int) -> Iterator[str]:
    """The untidy form has a time, a category and empty cells."""
    rng = np.random.default_rng(features)
    values = rng.normal(size=(rows, features))
    labels = np.where(values[:, :3].sum(axis=1) + rng.normal(0, 0.3, rows) > 0, "ok", "worn")
    values *= 10 ** rng.uniform(-1, 3, features)
    names = [*(f"x{at}" for at in range(features)), "label"]
    separator = ";" if form == "semicolons" else ","
    if form == "arff":
        yield from ("@relation r", *(f"@attribute {name} numeric" for name in names[:-1]))
        yield from ("@attribute label {ok,worn}", "@data")
    elif form != "jsonl":
        yield separator.join(["time", "kind", *names] if form == "untidy" else names)
    keys = [f"{json.dumps(name)}: " for name in names]
    for at, label in enumerate(labels):
        cells = [*map(f"%.{digits}g".__mod__, values[at].tolist()), label]
        if form == "untidy":
            for gap in np.flatnonzero(rng.random(features) < GAP_SHARE):
                cells[gap] = ""
            cells[:0] = str(datetime(2026, 1, 1) + timedelta(seconds=at)), "LMH"[rng.integers(3)]
        if form == "jsonl":
            pairs = map(str.__add__, keys, [*cells[:-1], f'"{label}"'], strict=True)
            yield "{" + ", ".join(pairs) + "}"
        else:
            yield separator.join(cells).replace(".", "," if form == "semicolons" else ".")


def generated(folder: Path, widths: list[int], rows: int) -> Iterator[Path]:
    for features, digits, form in product(widths, (4, 17), FORMS):
        path = folder / f"{form}, {digits} digits"
        with path.open("w") as file:
            file.writelines(f"{line}\n" for line in lines_of(form, features, digits, rows))
        yield path
        path.unlink()


def report(path: Path, repeats: int) -> None:
    reading_s = learning_s = float("inf")
    for _ in range(repeats):
        began = time.process_time()
        table = read_table(path)
        reading_s = min(reading_s, time.process_time() - began)
        run = Evaluation(stream_of(path.name, table)).run(DEFAULT_VARIANT)
        learning_s = min(learning_s, len(table) / run.rows_per_s)
    print(
        f"| {path.name} | {len(table):,} x {len(table.features)} "
        f"| {1e6 * reading_s / len(table):.1f} | {1e6 * learning_s / len(table):.1f} "
        f"| {reading_s / learning_s:.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--features", nargs="+", type=int, default=[3, 10, 50, 150, 500])
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    arguments = parser.parse_args()
    gc.set_threshold(50_000)  # As the command does.
    warm_up()
    print(
        "| File | Rows x features | Reading, µs a row | Learning | Ratio |\n|---|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for path in arguments.files or generated(Path(folder), arguments.features, arguments.rows):
            report(path, arguments.repeats)


if __name__ == "__main__":
    main()
