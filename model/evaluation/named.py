"""Streams that have a name: the generators of the RED-PSO paper, and river's data sets."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from river import datasets
from river.datasets import synth

from redpso.model.evaluation.stream import Stream, collect

Pairs = Iterable[tuple[Any, Any]]
GENERATED_ROWS = 100_000
NOISE = 0.1
RIVER_NOISE_OFFSET = 0.01  # river's LED and Hyperplane flip this much less than they are told to.
GRADUAL_SHARE = 0.01  # The paper's gradual drifts take 10,000 rows of a million.


def _in_turn(concepts: Sequence[Pairs], rows: int, seed: int, width: float = 0.0) -> Pairs:
    """Give each concept an equal stretch, and mix neighbours over `width` of the stream."""
    # Logistic jitter makes the sigmoid that MOA mixes its concepts by.
    position = np.arange(rows) / rows + np.random.default_rng(seed).logistic(0, width / 4, rows)
    turns = np.clip((position * len(concepts)).astype(int), 0, len(concepts) - 1)
    streams = [iter(concept) for concept in concepts]
    return (next(streams[turn]) for turn in turns)


def _sea(variants: Sequence[int], width: float, rows: int, seed: int) -> Pairs:
    concepts = [synth.SEA(v, NOISE, seed * 10 + turn) for turn, v in enumerate(variants)]
    return ((x, int(y)) for x, y in _in_turn(concepts, rows, seed, width))


def _hyperplane(rows: int, seed: int) -> Pairs:
    noise = 0.05 + RIVER_NOISE_OFFSET
    return synth.Hyperplane(seed, n_drift_features=4, mag_change=0.01, noise_percentage=noise)


def _random_tree(rows: int, seed: int) -> Iterator[tuple[Any, Any]]:
    for x, y in synth.RandomTree(seed_tree=seed, seed_sample=seed):
        yield {name: f"v{v}" if "cat" in str(name) else v for name, v in x.items()}, y


def _led(rows: int, seed: int) -> Pairs:
    noise = NOISE + RIVER_NOISE_OFFSET
    swaps = (0, 1, 3, 5)
    return _in_turn([synth.LEDDrift(seed * 10 + n, noise, True, n) for n in swaps], rows, seed)


GENERATORS: dict[str, Callable[[int, int], Pairs]] = {
    "sea-abrupt": partial(_sea, (0, 1, 2, 3), 0.0),
    "sea-gradual": partial(_sea, (0, 1, 2, 3), GRADUAL_SHARE),
    "sea-recurring": partial(_sea, (0, 1, 2, 0, 1), 0.0),
    "hyperplane": _hyperplane,
    "random-tree": _random_tree,
    "led": _led,
}
_ALIASES = {"sea": "sea-abrupt", "rtg": "random-tree"}


def _river_classification_sets() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, kind in inspect.getmembers(datasets, inspect.isclass):
        dataset: Any = kind()
        if dataset.task in (datasets.base.BINARY_CLF, datasets.base.MULTI_CLF):
            found[name.lower()] = dataset
    return {name: dataset for name, dataset in found.items() if not dataset.sparse}


def stream_names() -> list[str]:
    return [*GENERATORS, *_river_classification_sets()]


def named_stream(name: str, rows: int | None, seed: int) -> Stream | None:
    """Return the stream called `name`, if there is one. river downloads its larger sets."""
    key = name.lower().replace("_", "-").removeprefix("river:")
    if generate := GENERATORS.get(_ALIASES.get(key, key)):
        rows = rows or GENERATED_ROWS
        return collect(name, islice(generate(rows, seed), rows))
    if (dataset := _river_classification_sets().get(key.replace("-", ""))) is None:
        return None
    with redirect_stdout(sys.stderr):  # river prints the progress of a download.
        return collect(name, islice(dataset, rows))
