"""The hybrid's trees: few types, eager splits, a head start, and a swarm that follows the gains."""

import random
from functools import partial

import numpy as np
from numpy.typing import NDArray

from redpso.model import grove
from redpso.model.arrays import Doubles, Ints, Plain, resized, whole, within
from redpso.model.forest import Forest, Seedling
from redpso.model.memory import Memory, thinned
from redpso.model.saplings import CANDIDATES_MAX, ROWS_PER_SPLIT, grow_sapling, new_bench
from redpso.model.scout import PAIRED_COLUMNS_MAX, gains_alone, gains_in_pairs
from redpso.model.steps import BlockReport
from redpso.model.survey import SHIFTED_MAX, Findings, survey
from redpso.model.trees import Rules, Trees
from redpso.model.variants import BLOCK_ROWS, LAYERS, Recipe
from redpso.model.workers import Workers

SAPLING_LEAVES = 128
SAPLING_ROWS = 2_000
SAPLING_ROWS_PER_CLASS = 100
REACH_ROWS_MIN = 500
CHANCES = (0.7, 0.5, 0.1)  # How much of each layer's splitting is left to chance.
PLAIN_LEAVES = 4
PLAIN_GAIN_SHARE = 0.2
BYTES_PER_COLUMN_AND_CLASS = 200_000  # A small problem gains nothing from the whole allowance.
PBEST_FADE = 0.02  # Per block, so that a past success is not chased for ever.
IMMIGRATION = 0.1  # The relevance that is spread over all columns, so that any can come back.
RELEVANCE_PACE = 0.3
MANY_COLUMNS = 16
SURVEY_ROWS_MIN = 150
TELLING_SHARE = 0.2  # Of the most relevant column's.
FOUND_GAIN = 10.0  # In nats: what a column that the survey found is credited with.
NO_FINDINGS = Findings(np.zeros(0, np.int64), np.zeros(0, np.int64))


def _with_immigrants(relevance: Doubles) -> Doubles:
    return relevance + IMMIGRATION / max(len(relevance), 1)


def _are_few(marks: NDArray[np.bool_]) -> bool:
    return len(marks) >= MANY_COLUMNS and bool(3 * np.count_nonzero(marks) <= len(marks))


def _draw(odds: Doubles, rng: np.random.Generator) -> Ints:
    """Draw all places of each line, without replacement."""
    return (rng.exponential(size=odds.shape) / odds).argsort()


class EagerForest(Forest):
    rules = Rules(grace=50.0, log_inverse_delta=3.0, tie=0.2, fade=0.7, bits_min=6.0)
    splits_per_block = 16

    def __init__(self, recipe: Recipe, memory: Memory, bytes_max: int, workers: Workers) -> None:
        super().__init__(recipe, memory, bytes_max, workers)
        self._relevance: Doubles = np.zeros(0)  # Each column's share of what cuts lately gained.
        self._focus: Doubles = np.zeros(0)  # The relevance that the other members go by.
        self._scouts = "swarm" not in recipe.without
        self._moves = self._scouts and "moves" not in recipe.without
        self._luck = 0  # Of this review's new trees.
        self._findings = NO_FINDINGS  # Of this review's survey.

    def refocus(self) -> None:
        self._focus = self._relevance.copy()

    def most_relevant(self, count: int) -> Ints:
        if count >= len(self._focus):
            return np.arange(len(self._focus))
        return np.sort(np.argsort(-self._focus, kind="stable")[:count])

    @property
    def column_weights(self) -> Doubles:
        return _with_immigrants(self._focus)

    def telling_columns(self) -> NDArray[np.bool_]:
        """Mark the few columns among many that tell all there is; failing that, mark them all."""
        everything = np.ones(len(self._relevance), np.bool_)
        if not any(map(len, self._findings)):  # Only the survey can vouch for what no tree holds.
            return everything
        telling = np.asarray(self._relevance > TELLING_SHARE * self._relevance.max())
        telling[np.concatenate(self._findings)] = True
        return telling if _are_few(telling) else everything

    def forget_relevance(self) -> None:
        self._relevance[:] = 0

    def set_reduced(self, reduced: bool) -> None:
        """In RED2 mode only the newest tree of each layer works, and it does not split."""
        self.reduced, info = reduced, self.trees.info
        info["awake"] = info["grows"] = not reduced
        newest = {layer: tree for tree, layer in enumerate(info["layer"].tolist())}
        info["awake"][list(newest.values())] = 1

    def start_over(self, owners: Ints, rng: np.random.Generator) -> None:
        """While the window is under a block long, give each type one tree grown from all of it."""
        self._luck, self._findings = int(rng.integers(2**62)), NO_FINDINGS
        if len(owners) > len(self.owners):
            self.layers = [[] for _ in self.layers]
        self._fit_types(owners, rng)
        self._follow_gains(rng)
        seedlings = [
            Seedling(layer, kind)
            for layer, particles in enumerate(self.layers)
            for kind in range(len(particles))
        ]
        self._regrow([], seedlings, rng)

    def close_block(self, number: int, owners: Ints, rng: np.random.Generator) -> BlockReport:
        self._luck, self._findings = int(rng.integers(2**62)), NO_FINDINGS
        return super().close_block(number, owners, rng)

    def _scores(self) -> Doubles:
        return 1.0 - self.trees.info["loss"].astype(np.float64)

    def _layer_accuracies(self, accuracies: list[list[float]]) -> Doubles:
        return np.array([max(types) for types in accuracies])

    def _changes(self, number: int, accuracies: list[float], sizes: list[int]) -> list[int]:
        young = self.memory.count - self.memory.archived <= 2 * BLOCK_ROWS
        changes = [1] * len(sizes) if young else super()._changes(number, accuracies, sizes)
        if self.reduced and sizes:  # Only the best type may grow.
            best = accuracies.index(max(accuracies))
            return [1 if kind == best else min(change, 0) for kind, change in enumerate(changes)]
        return changes

    def _fly(self, accuracies: list[list[float]], gap: float, rng: np.random.Generator) -> None:
        if self._moves:
            for particles in self.layers:
                for particle in particles:
                    particle.best_accuracy = max(particle.best_accuracy - PBEST_FADE, 0.0)
            super()._fly(accuracies, gap, rng)
        self._follow_gains(rng)

    def _follow_gains(self, rng: np.random.Generator) -> None:
        """Draw each type's features again by relevance, with twice the odds for those it has."""
        if self.reduced or not self._scouts or not len(self.owners):
            return
        self._scout(rng)
        appeal = np.bincount(self.owners, _with_immigrants(self._relevance)).astype(np.float64)
        if self.memory.in_runs:  # Gains are then less sure, and variety is worth more.
            appeal **= 0.25
        particles = [particle for layer in self.layers if self._moves for particle in layer]
        odds = appeal[None].repeat(len(particles), axis=0)
        for own, particle in zip(odds, particles, strict=True):
            for field in particle.features:
                own[field] *= 2
        for order, particle in zip(_draw(odds, rng), particles, strict=True):
            particle.features = set(order[: len(particle.features)].tolist())

    def _scout(self, rng: np.random.Generator) -> None:
        memory, self._relevance = self.memory, resized(self._relevance, self.owners.shape)
        rows = np.arange(max(memory.count - ROWS_PER_SPLIT, memory.archived), memory.count)
        rows = memory.balanced if memory.in_runs else rows  # The latest may all be one class.
        gains = gains_alone(memory.kept, rows, self.classes, int(rng.integers(2**62)))
        # In runs, the rows are too few independent cases for more to be read from them.
        if not memory.in_runs:
            columns = _draw(_with_immigrants(self._relevance), rng)[:PAIRED_COLUMNS_MAX]
            if "pairs" not in self.recipe.without:
                gains = np.maximum(gains, gains_in_pairs(memory.kept, rows, columns, rng))
            if len(rows) >= SURVEY_ROWS_MIN and _are_few(gains > 0):
                self._findings = survey(memory, columns, sets="parities" not in self.recipe.without)
                # If nothing stands out in the latest rows, a chance gain must not get all the say.
                weak = gains.max() < FOUND_GAIN and len(self._findings.shifted) <= SHIFTED_MAX
                found = np.concatenate(self._findings) if weak else self._findings.entangled
                gains[found] = np.maximum(gains[found], FOUND_GAIN)
        self._note_gains(gains[: len(self.owners)] ** 2)

    def _note_gains(self, gains: Doubles) -> None:
        self._relevance = resized(self._relevance, gains.shape)
        if total := gains.sum():
            self._relevance += RELEVANCE_PACE * (gains / total - self._relevance)

    def _bytes_allowed(self) -> int:
        return min(self.bytes_max, BYTES_PER_COLUMN_AND_CLASS * len(self.owners) * self.classes)

    def _grow_sapling(self, tree: int, leaves: int, first: bool) -> None:
        """Grow a new tree. Its chances do not depend on the other trees'."""
        memory, trees = self.memory, self.trees
        layer, kind = trees.info[tree].item()[:2]
        chance = random.Random(self._luck + 2**62 * (layer + LAYERS * kind))
        # Stretches of different lengths compete, so no one length need suit the stream.
        reach = int(REACH_ROWS_MIN * 2 ** chance.uniform(first, 4.5))
        size = SAPLING_ROWS // (2 if self.reduced else 1)
        sample = memory.sample(reach, size, SAPLING_ROWS_PER_CLASS, chance.getrandbits(62))
        bench = new_bench(leaves, trees.columns.shape[1], self.classes)
        lesson = (memory.kept, sample, bench, CHANCES[layer], 0.0, chance.getrandbits(62))
        grow_sapling(trees, tree, leaves, *lesson)

    def _regrow(self, kept: list[int], seedlings: list[Seedling], rng: np.random.Generator) -> None:
        memory, losses = self.memory, sorted(self.trees.info["loss"].tolist())
        leaves = min(SAPLING_LEAVES // (4 if self.reduced else 1), memory.count // 8 + 8)
        lay_gaussians = self._regroup(kept, seedlings, leaves)
        trees, new = self.trees, slice(len(kept), None)
        leaves = min(leaves, trees.counts.shape[1])
        self.set_reduced(self.reduced)
        if kept:  # Most new trees are gone before they could split, so each waits a block.
            trees.info["grows"][new] = 0
        # A tree that sleeps is left to grow by itself, once it wakes.
        saplings = [
            partial(self._grow_sapling, tree, leaves, not kept)
            for tree in reversed(range(len(kept), len(trees.info)))  # The widest first.
            if trees.info["awake"][tree]
        ]
        self.workers.do([*saplings[:1], lay_gaussians, *saplings[1:]])
        trust = losses[len(losses) // 4] if losses else 0.25  # As in a good older tree.
        trees.info["loss"][new] = trees.info["recent_loss"][new] = trust
        gains = np.bincount(trees.columns[new].ravel(), trees.gains[new].ravel(), len(self.owners))
        # Where no column tells alone, a tree's chance gains would drown what the survey found.
        shifted, entangled = map(len, self._findings)
        self._note_gains(gains * np.float64(shifted > 0 or not entangled))

    def plain_tree(self, seed: int) -> Trees:
        """Return a tree of a few leaves, from all settled rows: what holds when all else drifts."""
        columns, memory = self.most_relevant(CANDIDATES_MAX), self.memory
        trees = grove.bare_trees(1, PLAIN_LEAVES, len(columns), self.classes, bayes=False)
        trees.columns[0], trees.info["width"] = columns, len(columns)
        rows = thinned(0, memory.settled, SAPLING_ROWS // (2 if self.reduced else 1))
        bench = new_bench(PLAIN_LEAVES, len(columns), self.classes)
        grow_sapling(trees, 0, PLAIN_LEAVES, memory.kept, rows, bench, 0.0, PLAIN_GAIN_SHARE, seed)
        return trees

    def _arrays(self) -> Plain:
        return super()._arrays() | {"relevance": self._relevance, "focus": self._focus}

    def restore(self, saved: Plain, owners: Ints, classes: int) -> None:
        columns = whole(saved["columns"], 0, len(owners), "the forest's columns")
        self._relevance, self._focus = np.zeros((2, columns))
        super().restore(saved, owners, classes)
        within(self._focus, 0, 1.001, "a column's relevance")
        within(self._relevance, 0, 1.001, "a column's relevance")
