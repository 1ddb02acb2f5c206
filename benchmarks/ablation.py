"""What each part of the hybrid is worth: python benchmarks/ablation.py FOLDER [PART ...]

FOLDER holds the streams, and peers.tsv with other programs' scores on them.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean, mean

import pandas as pd
from situations import (
    RULES,
    SEEDS,
    frozen_room,
    hybrid_with,
    moving_rule,
    play,
    read,
    returning_fault,
)

from redpso.model.batch import MEMBERS
from redpso.model.learner import Learner

REAL = (
    *("electricity", "noaa_weather", "insects_gradual", "gas_drift_partial"),
    *("occupancy", "skab", "outdoor", "ai4i"),
)
OTHERS = ("kddcup99", "sea", "hyperplane", "random_tree", "led_drift")
MECHANISMS = (
    *("swarm", "moves", "pairs", "parities", "gates", "polynomial", "hard_rows"),
    *("change_detection", "small_rises", "archive", "advocate", "counter_filter"),
)
PARTS = ("nothing", *MEMBERS, "no_change", *MECHANISMS)
DELAYS = (0, 1_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--all-streams", action="store_true", help="not only the eight real ones")
    parser.add_argument("--seeds", type=int, default=len(SEEDS), help="for the streams")
    arguments = parser.parse_args()
    seeds = range(1, arguments.seeds + 1)
    folder, names = arguments.folder, REAL + OTHERS * arguments.all_streams
    streams = {name: read(folder / f"{name}.csv.gz") for name in names}
    peers = pd.read_csv(folder / "peers.tsv", sep="\t")
    best = peers[peers.learner.str.startswith("moa")].groupby(["stream", "delay"]).accuracy.max()

    def accuracy(name: str, delay: int, seed: int) -> float:
        columns, labels = streams[name]
        right = play(Learner(seed=seed), columns, labels, delay) == labels
        return 100 * float(right[delay:].mean())

    print("| Without | Error ratio | Late | Largest loss | Largest gain | Rule | Fault | Room |")
    print("|---|--:|--:|---|---|--:|--:|--:|")
    whole: dict[tuple[str, int], float] = {}
    for part in dict.fromkeys(["nothing", *arguments.parts]):
        with hybrid_with(without=frozenset({part})):
            scores = {
                (name, delay): mean(accuracy(name, delay, seed) for seed in seeds)
                for name in names
                for delay in DELAYS
            }
            rule = mean(moving_rule(rule, 1) for rule in RULES)
            recall, _ = returning_fault("counter", 1)
            room = min(frozen_room(folder, seed, windows=True, ranges=False) for seed in range(10))
        whole = whole or scores
        ratio = geometric_mean((100 - scores[name, 0]) / (100 - best[name, 0]) for name in REAL)
        late = mean(scores[name, DELAYS[1]] for name in REAL)
        changes = sorted((scores[key] - whole[key], *key) for key in scores)
        loss, gain = (
            f"{change:+.2f} {name}{' late' * bool(delay)}" if change else ""
            for change, name, delay in (changes[0], changes[-1])
        )
        cells = f"{ratio:.3f} | {late:.2f} | {loss} | {gain}"
        print(f"| `{part}` | {cells} | {rule:.1%} | {recall:.2f} | {room:.1%} |", flush=True)


if __name__ == "__main__":
    main()
