"""Rebuild the results tables from a folder of streams: python benchmarks/results.py FOLDER

The folder holds labelled files, and may hold peers.tsv (stream, learner, delay, accuracy in
percent) with the scores of other programs on the same rows. Without it, river's ARF is the peer.
"""

import argparse
import csv
import gc
import re
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np

from redpso.agent.cli.evaluating import stream_of
from redpso.model.evaluation.prequential import Evaluation
from redpso.model.evaluation.ranks import rank
from redpso.model.learner import warm_up
from redpso.model.variants import DEFAULT_VARIANT, VARIANTS
from redpso.sensors.files import read_table

LATE = 1_000
DELAYS = (0, LATE)
SUFFIXES = {".csv", ".tsv", ".arff", ".jsonl", ".gz"}
# The targets are set on the streams of sensors and markets, and these are the others.
SECONDARY = ("kddcup99", "sea", "hyperplane", "random_tree", "led_drift")
PAPERS_BEST = "red-pso3"
# Ghomeshi, Gaber and Kovalchuk, tables S1 and S2: accuracy with labels at once, and late.
PUBLISHED = {
    ("electricity", "red1"): (90.61, 82.45),
    ("electricity", "red2"): (89.34, 81.90),
    ("electricity", "red-pso1"): (93.56, 85.51),
    ("electricity", "red-pso2"): (92.43, 84.00),
    ("electricity", "red-pso3"): (92.86, 84.18),
    ("kddcup99", "red-pso3"): (99.80, 99.77),
    ("sea", "red-pso3"): (88.50, 88.80),
    ("hyperplane", "red-pso3"): (92.54, 91.48),
    ("random_tree", "red-pso3"): (91.09, 89.81),
    ("led_drift", "red-pso3"): (76.29, 75.91),
}

Key = tuple[str, str, int]  # Stream, learner, delay.


@dataclass
class Results:
    shapes: dict[str, str] = field(default_factory=dict)
    accuracy: dict[Key, float] = field(default_factory=dict)  # In percent.
    last_window: dict[Key, float] = field(default_factory=dict)
    calibration: dict[Key, float] = field(default_factory=dict)
    speed: dict[Key, float] = field(default_factory=dict)
    reading_speed: dict[str, float] = field(default_factory=dict)
    peers: set[str] = field(default_factory=set)

    @property
    def primary(self) -> list[str]:
        return [name for name in self.shapes if name not in SECONDARY] or list(self.shapes)

    def ours(self, stream: str, delay: int) -> float:
        return self.accuracy[stream, DEFAULT_VARIANT, delay]

    def best_peer(self, stream: str, delay: int) -> tuple[float, str]:
        keys = ((stream, peer, delay) for peer in self.peers)
        return max((self.accuracy[key], key[1]) for key in keys if key in self.accuracy)


def measure(folder: Path, only: Sequence[str], seeds: int) -> Results:
    results = Results()
    if (peers := folder / "peers.tsv").exists():
        with peers.open() as file:
            for row in csv.DictReader(file, delimiter="\t"):
                key = row["stream"], row["learner"], int(row["delay"])
                results.accuracy[key] = float(row["accuracy"])
                results.peers.add(row["learner"])
    paths = {path.name.split(".")[0]: path for path in folder.iterdir() if path.suffix in SUFFIXES}
    names = only or [name for name in paths if name != "peers" and not name.endswith("_timed")]
    warm_up()
    for name in sorted(names, key=lambda name: (name in SECONDARY, name)):
        measure_stream(results, name, paths[name], seeds)
        print(f"{name} done, {time.process_time():.0f} s of CPU so far", file=sys.stderr)
    return results


def measure_stream(results: Results, name: str, path: Path, seeds: int) -> None:
    read_table(path)  # So that the first file's time does not include loading the reader.
    began = time.process_time()
    stream = stream_of(name, read_table(path))
    results.reading_speed[name] = len(stream) / (time.process_time() - began)
    results.shapes[name] = f"{len(stream):,} x {len(stream.features)}"
    has_peers = any(key[0] == name for key in results.accuracy)
    if not has_peers:
        results.peers.add("arf")
    for delay in DELAYS:
        evaluation = Evaluation(stream, delay)
        repeats = {variant: seeds for variant in VARIANTS if (name, variant) in PUBLISHED}
        if name != "electricity":
            repeats[PAPERS_BEST] = 1
        repeats |= {DEFAULT_VARIANT: seeds, "no-change": 1}
        if not has_peers or (delay == 0 and name not in SECONDARY):
            repeats["arf"] = 1
        for learner, count in repeats.items():
            runs = [evaluation.run(learner, seed=seed) for seed in range(1, count + 1)]
            key = name, learner, delay
            results.accuracy[key] = 100 * mean(run.scores.accuracy for run in runs)
            results.last_window[key] = 100 * mean(run.right[-1_000:].mean() for run in runs)
            results.calibration[key] = mean(run.scores.calibration_error or 0 for run in runs)
            results.speed[key] = mean(run.rows_per_s for run in runs)


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    def line(cells: Sequence[object]) -> str:
        texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
        return f"| {' | '.join(texts)} |"

    rule = "|" + "---|" * left + "--:|" * (len(header) - left)
    return "\n".join([line(header), rule, *map(line, rows)])


def targets(results: Results) -> str:
    primary, ours, best = results.primary, results.ours, results.best_peer
    errors = geometric_mean(
        max(100 - ours(name, 0), 1e-3) / max(100 - best(name, 0)[0], 1e-3) for name in primary
    )
    steady = min((ours(s, 0) - results.accuracy[s, "no-change", 0], s) for s in primary)
    late = mean(ours(name, LATE) for name in primary)
    worst = min((ours(s, d) - best(s, d)[0], s, d) for s in results.shapes for d in DELAYS)
    rows = [
        ("Errors against the best peer's, labels at once (geometric mean)", "0.45 or less",
         f"{errors:.3f}", errors <= 0.45),
        ("Worst gap to no change, labels at once", "-0.2 or more",
         f"{steady[0]:+.2f} ({steady[1]})", steady[0] >= -0.2),
        ("Mean accuracy, labels late", "79.5 or more", late, late >= 79.5),
        ("Worst gap to the best peer, on every stream at either delay", "-1 or more",
         f"{worst[0]:+.2f} ({worst[1]}, delay {worst[2]:,})", worst[0] >= -1),
    ]  # fmt: skip
    verdicts = ([*row[:3], "met" if row[3] else "**missed**"] for row in rows)
    return markdown([f"`{DEFAULT_VARIANT}`", "Target", "Measured", ""], verdicts, left=4)


def accuracy(results: Results, delay: int) -> str:
    learners = (DEFAULT_VARIANT, PAPERS_BEST, "no-change")

    def figures(name: str) -> list[float]:
        own = [results.accuracy[name, learner, delay] for learner in learners]
        return [*own, results.best_peer(name, delay)[0]]

    rows: list[list[object]] = [
        [name, shape, *figures(name), results.best_peer(name, delay)[1]]
        for name, shape in results.shapes.items()
    ]
    means = np.mean([figures(name) for name in results.primary], axis=0)
    rows.insert(len(results.primary), ["**mean of the above**", "", *means, ""])
    return markdown(["Stream", "Rows x features", *learners, "Best peer", "Which"], rows)


def ranks(results: Results) -> str:
    groups = {"primary": results.primary, "all": list(results.shapes)}
    everyone = [DEFAULT_VARIANT, PAPERS_BEST, *sorted(results.peers), "no-change"]
    columns: dict[str, dict[str, object]] = {}
    for streams in groups.values():
        for delay in DELAYS if len(streams) > 1 else ():
            ran = [e for e in everyone if all((s, e, delay) in results.accuracy for s in streams)]
            # Rounded as the peers' figures are, so that a tie counts as one.
            table = np.round([[results.accuracy[s, e, delay] for e in ran] for s in streams], 2)
            ranking = rank(table)
            columns[f"{len(streams)} streams, delay {delay:,}"] = {
                **dict(zip(ran, ranking.average_ranks, strict=True)),
                "Friedman χ²": ranking.friedman_statistic,
                "Friedman p": f"{ranking.friedman_p:.1g}",
                "Nemenyi critical difference, 5%": ranking.critical_difference,
            }
    titles = dict.fromkeys(title for column in columns.values() for title in column)
    rows = ([title, *(column.get(title, "") for column in columns.values())] for title in titles)
    return markdown(["Average rank", *columns], rows)


def speed(results: Results) -> str:
    streams = [name for name in results.primary if (name, "arf", 0) in results.speed]
    if not streams:
        return "river's ARF was not timed on these streams."
    variants = (DEFAULT_VARIANT, PAPERS_BEST)
    ratios = {
        name: [
            results.speed[name, variant, 0] / results.speed[name, "arf", 0] for variant in variants
        ]
        for name in streams
    }
    rows = [
        [
            name,
            f"{results.reading_speed[name]:,.0f}",
            *(f"{results.speed[name, learner, 0]:,.0f}" for learner in ("arf", *variants)),
            *(f"{ratio:.1f}" for ratio in ratios[name]),
        ]
        for name in streams
    ]
    means = (f"{geometric_mean(column):.1f}" for column in zip(*ratios.values(), strict=True))
    rows.append(["**geometric mean**", "", "", "", "", *means])
    times = (f"{variant} / ARF" for variant in variants)
    return markdown(["Rows/s", "Reading the file", "river's ARF", *variants, *times], rows)


def calibration(results: Results) -> str:
    errors = {
        name: [results.calibration[name, DEFAULT_VARIANT, delay] for delay in DELAYS]
        for name in results.primary
    }
    errors["**mean**"] = np.mean(list(errors.values()), axis=0).tolist()
    rows = ([name, *(f"{error:.3f}" for error in pair)] for name, pair in errors.items())
    return markdown(["Stream", "Labels at once", "Labels late"], rows)


def paper(results: Results) -> str:
    rows = []
    for (name, variant), published in PUBLISHED.items():
        if name in results.shapes:
            row: list[object] = [name, variant]
            for delay, theirs in zip(DELAYS, published, strict=True):
                key = name, variant, delay
                row += [theirs, results.accuracy[key], results.last_window[key]]
            rows.append(row)
    halves = [
        "At once: paper",
        "ours",
        "ours, last 1,000",
        "Late: paper",
        "ours",
        "ours, last 1,000",
    ]
    return markdown(["Stream", "Variant", *halves], rows, left=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[], metavar="STREAM")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="such as docs/results.md")
    arguments = parser.parse_args()
    gc.set_threshold(50_000)  # As the command does.
    results = measure(arguments.folder, arguments.only, arguments.seeds)
    tables = {
        "seeds": f"Seeds averaged for `{DEFAULT_VARIANT}`, and for every variant on `electricity`: "
        f"{arguments.seeds}. The rest are one run.",
        "targets": targets(results),
        "at-once": accuracy(results, 0),
        "late": accuracy(results, LATE),
        "ranks": ranks(results),
        "speed": speed(results),
        "calibration": calibration(results),
        "paper": paper(results),
    }
    for name, table in tables.items():
        print(f"## {name}\n\n{table}\n")
    if arguments.write:
        page = re.sub(
            r"<!-- (\S+) -->\n.*?<!-- end -->",
            lambda marked: f"<!-- {marked[1]} -->\n{tables[marked[1]]}\n<!-- end -->",
            arguments.write.read_text(encoding="utf-8"),
            flags=re.DOTALL,
        )
        arguments.write.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
