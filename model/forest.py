"""RED-PSO's three layers of types, and what happens to them when a block closes."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from redpso.model import grove, swarm
from redpso.model.arrays import (
    Doubles,
    Floats,
    Ints,
    Plain,
    Records,
    dump,
    load,
    require,
    whole,
    within,
)
from redpso.model.batch import STEP, TEACH, Batch
from redpso.model.memory import Memory
from redpso.model.replicator import FIRST_LAYER_WEIGHTS, replicate, reweigh
from redpso.model.scaling import FLOOR
from redpso.model.steps import BlockReport
from redpso.model.swarm import Particle, round_share, sample
from redpso.model.trees import Rules
from redpso.model.variants import BLOCK_ROWS, LAYERS, Recipe
from redpso.model.voting import new_work, run_trees
from redpso.model.workers import Workers


class Seedling(NamedTuple):
    layer: int
    type: int
    weight: int = 1


def _mean(scores: list[float], trees: list[int]) -> float:
    return sum(scores[tree] for tree in trees) / len(trees)


class Forest:
    """The paper's ensemble."""

    rules = Rules(grace=200.0, log_inverse_delta=math.log(1e7), tie=0.05, fade=0.0, bits_min=1.0)
    splits_per_block = 8  # Room that is kept free in every tree.

    def __init__(self, recipe: Recipe, memory: Memory, bytes_max: int, workers: Workers) -> None:
        self.workers = workers
        self.recipe = recipe
        self.memory = memory
        self.bytes_max = bytes_max
        self.bayes = not self.rules.fade
        self._set_owners(np.zeros(0, np.int64))
        self.classes = 0
        self.layers: list[list[Particle]] = [[] for _ in range(LAYERS)]
        self.weights: Doubles = np.array(FIRST_LAYER_WEIGHTS)
        self.hits: Doubles = np.zeros(LAYERS)  # Of each layer's majority, in this block.
        self.trees = grove.new_trees(0, 1, 1, 0, bayes=self.bayes)
        self.reduced = False  # RED2 mode.
        self.cramped = 0  # How often the memory limit has held the trees back.
        self._prepare()

    def _set_owners(self, owners: Ints) -> None:
        self.owners = owners  # Each column's field, at the last review.
        self._columns: dict[int, list[int]] = {}  # Each field's.
        for column, field in enumerate(owners.tolist()):
            self._columns.setdefault(field, []).append(column)

    def voter(self, batch: Batch, first: int = 0, last: int = LAYERS - 1) -> partial[None]:
        """Return a call that runs layers `first` to `last` over a number of the batch's steps."""
        return self._runner(first, last, batch.steps, batch.rows, batch.votes)

    def _runner(
        self, first: int, last: int, steps: Records, rows: Floats, votes: Floats
    ) -> partial[None]:
        scratch = (self.memory.kept.scale[FLOOR], self._work[first])
        return partial(run_trees, self.trees, first, last, self.rules, steps, rows, votes, *scratch)

    def set_reduced(self, reduced: bool) -> None:
        self.reduced = reduced

    def add_classes(self, classes: int) -> None:
        self.classes = classes
        if classes > self.trees.counts.shape[3]:
            self._regroup(list(range(len(self.trees.info))), [])()

    def start_over(self, owners: Ints, rng: np.random.Generator) -> None:
        """Within the first block: draw the types again if more fields have shown up."""
        if len(owners) > len(self.owners):
            self.layers = [[] for _ in range(LAYERS)]
            self._regrow([], self._fit_types(owners, rng), rng)

    def close_block(self, number: int, owners: Ints, rng: np.random.Generator) -> BlockReport:
        scores = self._scores().tolist()
        alive: list[int] = []
        seedlings: list[Seedling] = []
        accuracies: list[list[float]] = []
        shrank = 0
        for layer, types in enumerate(self._members()):
            accuracies.append([_mean(scores, trees) for trees in types])
            changes = self._changes(number, accuracies[layer], list(map(len, types)))
            for kind, (trees, change) in enumerate(zip(types, changes, strict=True)):
                losses = max(-change, change > 0 and len(trees) >= self.recipe.trees_max)
                alive += sorted(trees, key=scores.__getitem__)[losses:]
                shrank += change < 0
                if change > 0:
                    seedlings.append(Seedling(layer, kind, change))
        grew = len(seedlings)
        if scores:
            self.weights = reweigh(self.weights, self._layer_accuracies(accuracies))
            if self.recipe.full_speed_gap and not self.reduced:
                self._fly(accuracies, self.recipe.full_speed_gap, rng)
        self._regrow(sorted(alive), seedlings + self._fit_types(owners, rng), rng)
        self.hits[:] = self.trees.info["hits"] = self.trees.info["tested"] = 0
        return BlockReport(number, self.type_sizes(), accuracies, grew, shrank)

    def idle_report(self, number: int) -> BlockReport:
        """Report on a block that closes without any change to the trees."""
        scores, members = self._scores().tolist(), self._members()
        accuracies = [[_mean(scores, trees) for trees in types] for types in members]
        return BlockReport(number, [list(map(len, types)) for types in members], accuracies, 0, 0)

    def _scores(self) -> Doubles:
        """Return each tree's accuracy in this block (equation 8)."""
        scores: Doubles = self.trees.info["hits"] / np.maximum(self.trees.info["tested"], 1)
        return scores

    def _layer_accuracies(self, accuracies: list[list[float]]) -> Doubles:
        return self.hits / BLOCK_ROWS

    def _changes(self, number: int, accuracies: list[float], sizes: list[int]) -> list[int]:
        """Every type grows until it has half the most trees; then the replicator decides."""
        if number <= self.recipe.trees_max // 2 or not sizes:
            return [int(size < self.recipe.trees_max // 2) for size in sizes]
        return replicate(accuracies, sizes)

    def _fly(self, accuracies: list[list[float]], gap: float, rng: np.random.Generator) -> None:
        narrowest_first = sorted(range(LAYERS), key=lambda layer: self.recipe.shares[layer][1])
        for layer, beta in zip(narrowest_first, swarm.BETAS, strict=True):
            swarm.fly(self.layers[layer], accuracies[layer], beta, gap, rng)

    def _members(self) -> list[list[list[int]]]:
        """Return the trees of each type of each layer."""
        members: list[list[list[int]]] = [[[] for _ in types] for types in self.layers]
        layers, kinds = self.trees.info["layer"].tolist(), self.trees.info["type"].tolist()
        for tree, (layer, kind) in enumerate(zip(layers, kinds, strict=True)):
            members[layer][kind].append(tree)
        return members

    def type_sizes(self) -> list[list[int]]:
        return [[len(trees) for trees in types] for types in self._members()]

    def _fit_types(self, owners: Ints, rng: np.random.Generator) -> list[Seedling]:
        """Work out m and n again if there are new columns; return the trees that this calls for."""
        if len(owners) == len(self.owners) and self.layers[0]:
            return []
        self._set_owners(owners)
        fields = set(owners.tolist())
        recipe, seedlings = self.recipe, []
        # A type needs room for its trees as stumps, at the very least.
        stump = 2 * grove.leaf_bytes(len(owners), self.classes, bayes=self.bayes)
        affordable = max(1, self.bytes_max // (LAYERS * recipe.trees_max * stump))
        for layer, particles in enumerate(self.layers if fields else []):
            types, size = (round_share(share, len(fields)) for share in recipe.shares[layer])
            types = recipe.types[layer] if recipe.types else types
            size = min(size, recipe.features_max[layer]) if recipe.features_max else size
            self.cramped += types > affordable
            for particle in particles:
                lacking = max(size - len(particle.features), 0)
                particle.features = particle.features | sample(
                    fields - particle.features, lacking, rng
                )
            for kind in range(len(particles), min(types, affordable)):
                features = sample(fields, size, rng)
                particles.append(Particle(features, features))
                seedlings.append(Seedling(layer, kind))
        return seedlings

    def _bytes_allowed(self) -> int:
        return self.bytes_max

    def _regroup(self, kept: list[int], seedlings: list[Seedling], room: int = 1) -> partial[None]:
        """Lay the arrays out afresh: the `kept` trees, then an empty tree for each seedling.

        Return the work that is left, which is to fill in the Gaussians.
        """
        old, count = self.trees, len(kept) + len(seedlings)
        columns = [
            sorted(column for field in features for column in self._columns.get(field, ()))
            for features in (self.layers[layer][kind].features for layer, kind, _ in seedlings)
        ]
        widths, sizes = old.info["width"].tolist(), old.info["leaves"].tolist()
        width = max([1, *(widths[tree] for tree in kept), *map(len, columns)])
        wanted = max([room, *(sizes[tree] for tree in kept)]) + self.splits_per_block
        wanted = min(wanted, grove.LEAVES_MAX)
        per_leaf = max(count, 1) * grove.leaf_bytes(width, self.classes, bayes=self.bayes)
        leaves = max(1, min(wanted, self._bytes_allowed() // per_leaf))
        self.cramped += wanted * per_leaf > self.bytes_max
        self.trees = new = grove.bare_trees(count, leaves, width, self.classes, bayes=self.bayes)
        grove.transplant(old, kept, new)
        heads = new.info[["layer", "type", "weight", "width"]]
        for tree, (seedling, own) in enumerate(zip(seedlings, columns, strict=True), len(kept)):
            heads[tree] = (*seedling, len(own))
            new.columns[tree, : len(own)] = own
        self._prepare()
        return partial(grove.lay_gaussians, new, old, kept)

    def _regrow(self, kept: list[int], seedlings: list[Seedling], rng: np.random.Generator) -> None:
        """Keep some trees and add others, which first learn the latest block."""
        self._regroup(kept, seedlings)()
        memory = self.memory
        first = max(memory.count - BLOCK_ROWS, memory.archived)
        steps = np.zeros(memory.count - first, STEP)
        steps["role"], steps["label"] = TEACH, memory.labels[first:]
        votes = np.empty((LAYERS, len(steps), 2, self.classes), np.float32)
        self.trees.info["awake"][: len(kept)] = 0
        rows = memory.kept.values[first:]
        runners = (self._runner(layer, layer, steps, rows, votes) for layer in range(LAYERS))
        self.workers.do([partial(runner, len(steps)) for runner in runners])
        self.trees.info["awake"] = 1

    def _prepare(self) -> None:
        self._work = [new_work(self.trees.columns.shape[1]) for _ in range(LAYERS)]

    def reliance(self, columns: int) -> Doubles:
        """Return the information that the living trees' splits have gained from each column."""
        gains = np.bincount(self.trees.columns.ravel(), self.trees.gains.ravel(), columns)
        return gains[:columns].astype(np.float64)

    def _arrays(self) -> Plain:
        return {"weights": self.weights, "hits": self.hits}

    def snapshot(self) -> Plain:
        layers = [
            [
                {"features": sorted(p.features), "best": sorted(p.best), "score": p.best_accuracy}
                for p in particles
            ]
            for particles in self.layers
        ]
        sizes = {"columns": len(self.owners), "cramped": self.cramped}
        return (
            sizes | dump(self._arrays()) | {"layers": layers, "trees": grove.dump_trees(self.trees)}
        )

    def restore(self, saved: Plain, owners: Ints, classes: int) -> None:
        self.classes = classes
        self._set_owners(owners[: whole(saved["columns"], 0, len(owners), "the forest's columns")])
        self.cramped = whole(saved["cramped"], 0, 2**62, "a counter")
        fields = set(self.owners.tolist())
        require(len(saved["layers"]) == LAYERS, "there are not three layers")
        for particles, entries in zip(self.layers, saved["layers"], strict=True):
            require(bool(entries) == bool(fields), "a layer has no types")
            for entry in entries:
                features, best, score = set(entry["features"]), set(entry["best"]), entry["score"]
                require(all(type(field) is int for field in features | best), "a type's features")
                require(features and features | best <= fields, "a type's features")
                require(type(score) is float and 0 <= score <= 1, "a type's best accuracy")
                particles.append(Particle(features, best, score))
        load(saved, self._arrays())
        within(self.weights, 1e-3, 1e12, "a layer's weight")
        within(self.hits, 0, 2 * BLOCK_ROWS, "a layer's hits")
        # One leaf for each tree is allowed whatever the limit; the snapshot's own size bounds it.
        bytes_max = max(self.bytes_max, 2 * len(saved["trees"]["moments"]))
        self.trees = grove.load_trees(
            saved["trees"], len(self.owners), classes, bytes_max, bayes=self.bayes
        )
        info = self.trees.info
        types = np.array([len(particles) for particles in self.layers])
        within(info["type"], 0, types[info["layer"]] - 1, "a tree's type")
        sizes = [size for layer in self.type_sizes() for size in layer]
        within(np.array(sizes), 1, self.recipe.trees_max, "the size of a type")
        self._prepare()
