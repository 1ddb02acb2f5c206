"""The hybrid's trees: few types, eager splits, a head start, and a swarm that follows the gains."""

import numpy as np

from redpso.model.arrays import Doubles, Ints, Plain, load, dump, resized, within
from redpso.model.forest import Forest, Seedling
from redpso.model.knobs import K, arr
from redpso.model.memory import Memory
from redpso.model.replicator import replicate
from redpso.model.saplings import grow_sapling, new_bench
from redpso.model.trees import Rules
from redpso.model.variants import BLOCK_ROWS, LAYERS, Recipe

PBEST_FADE = 0.02


class EagerForest(Forest):
    rules = Rules(50.0, 3.0, 0.2, 0.7)
    splits_per_block = 16

    def __init__(self, recipe: Recipe, memory: Memory, bytes_max: int) -> None:
        self.rules = Rules(*(float(K[k]) for k in ("grace", "delta", "tie", "fade")))
        super().__init__(recipe, memory, bytes_max)
        self.relevance: Doubles = np.zeros(0)  # Per column: its share of the gains of new trees.

    def set_reduced(self, reduced: bool) -> None:
        self.reduced = reduced
        self._wake()

    def _wake(self) -> None:
        info = self.trees.info
        info["awake"] = not self.reduced
        if self.reduced:
            for layer in range(LAYERS):
                own = np.flatnonzero(info["layer"] == layer)
                info["awake"][
                    own[np.argsort(info["loss"][own], kind="stable")[: K["red_trees"]]]
                ] = 1

    def start_over(self, owners: Ints, rng: np.random.Generator) -> None:
        """Within the first block: grow every type a new tree from all the rows so far."""
        if len(owners) > len(self.owners):
            self.layers = [[] for _ in range(LAYERS)]
        self._fit_types(owners, rng)
        seedlings = [
            Seedling(layer, kind)
            for layer, particles in enumerate(self.layers)
            for kind in range(len(particles))
        ]
        self._regrow(np.zeros(0, np.int64), seedlings, rng)

    def _layer_accuracies(self, accuracies: list[list[float]]) -> Doubles:
        return np.array([max(types) for types in accuracies])

    def _scores(self) -> Doubles:
        return 1.0 - self.trees.info["loss"].astype(np.float64)

    def _fly(self, accuracies: list[list[float]], gap: float, rng: np.random.Generator) -> None:
        if "swarm" in self.recipe.without:
            return
        for particles in self.layers:
            for particle in particles:
                particle.best_accuracy = max(particle.best_accuracy - PBEST_FADE, 0.0)
        super()._fly(accuracies, gap, rng)
        relevance = np.bincount(self.owners, self.relevance)
        appeal = relevance + K.get("immig", 0.1) / len(relevance)
        for particles in self.layers:
            for particle in particles:
                held = np.zeros(len(appeal))
                held[list(particle.features)] = 1
                keys = rng.exponential(size=len(appeal)) / (appeal * (1 + held))
                particle.features = set(np.argsort(keys)[: len(particle.features)].tolist())

    def _sample(self, rng: np.random.Generator) -> Ints:
        memory = self.memory
        reach = min(int(K["recent"] * 2 ** rng.uniform(0, 4.5)), memory.count - memory.archived)
        size = min(reach, K["sample"])
        rows = memory.count - 1 - rng.permutation(reach)[:size]
        if "archive" in self.recipe.without:
            return rows
        counts = np.bincount(memory.labels[rows], minlength=self.classes)
        least = min(K.get("least", 100), K["sample"] // len(memory.by_class))
        extra = [
            rng.permutation(own[own < memory.count - reach])[:lacking]
            for own in memory.by_class
            if (lacking := least - counts[memory.labels[own[0]]]) > 0
        ]
        return np.concatenate([rows, *extra])

    def _regrow(self, kept: Ints, seedlings: list[Seedling], rng: np.random.Generator) -> None:
        room = min(K["leaves"], self.memory.count // 2 + 1)
        losses = self.trees.info["loss"]
        loss = np.sort(losses)[len(losses) // 4] if len(losses) else 0.25
        self._regroup(kept, seedlings, room if seedlings else 1)
        trees = self.trees
        room = min(room, trees.counts.shape[1])
        bench = new_bench(room, trees.columns.shape[1], self.classes)
        new = slice(len(kept), None)
        for tree in range(len(kept), len(trees.info)):
            seed = int(rng.integers(2**62))
            grow_sapling(
                trees,
                tree,
                room,
                self.memory.kept,
                self._sample(rng),
                bench,
                seed,
                arr("prior", "minrows", "mingain", "tried"),
            )
        trees.info["loss"][new] = trees.info["recent_loss"][new] = loss
        columns = len(self.owners)
        self.relevance = resized(self.relevance, (columns,))
        gains = trees.gains[new] / (trees.gains[new].sum(axis=1, keepdims=True) + 1e-9)
        if gains.any():
            gains = np.bincount(trees.columns[new].ravel(), gains.ravel(), columns)
            self.relevance += K["relpace"] * (gains / gains.sum() - self.relevance)
        self._wake()

    def snapshot(self) -> Plain:
        return super().snapshot() | dump({"relevance": self.relevance})

    def restore(self, saved: Plain, owners: Ints, classes: int) -> None:
        super().restore(saved, owners, classes)
        self.relevance = np.zeros(len(self.owners))
        load(saved, {"relevance": self.relevance})
        within(self.relevance, 0, 1, "a column's relevance")
