"""A variant's parts, run together over batches of numbered rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from redpso.model.arrays import Ints, Plain, dump, load, whole, within
from redpso.model.batch import Batch
from redpso.model.forest import Forest
from redpso.model.jit import undispatched
from redpso.model.memory import Memory, take_in
from redpso.model.rehearsal import Rehearsal
from redpso.model.steps import BlockReport
from redpso.model.variants import BLOCK_ROWS, LAYERS, Recipe
from redpso.model.verdict import PAPER_TICKET, elect, new_history, number_rows
from redpso.model.workers import Workers

FIRST_REVIEWS = (1, 8, 32, 128, 500)  # So that the model is of use long before a block closes.
SHORT_STEPS = 64  # Fewer are done before another thread would wake.

Voter = Callable[[Batch], partial[None]]  # Gives a kernel that lacks only the number of steps.


def _vote(voter: Voter, batch: Batch, count: int) -> partial[None]:
    call = voter(batch)
    call(count)
    return call


class Ensemble:
    """The paper's model: three layers of trees and a weighted majority."""

    forest_class = Forest
    maker = PAPER_TICKET

    def __init__(self, recipe: Recipe, seed: int, bytes_max: int, threads: int) -> None:
        self.recipe = recipe
        self.seed = seed
        self.learned = 0
        self.owners: Ints = np.zeros(0, np.int64)  # Each column's field.
        self.classes = 0
        self.workers = Workers(threads)
        archive = "archive" not in recipe.without
        self.memory = Memory(self.workers, long=recipe.hybrid, archive=archive)
        self.forest = self.forest_class(recipe, self.memory, bytes_max, self.workers)
        self.history = new_history()
        self.rehearsal = Rehearsal(self.memory)
        self.next_review = FIRST_REVIEWS[0]
        self._ready: list[partial[Any]] = []  # The calls for a batch, while no array changes.

    def rows_to_review(self) -> int:
        """Return how many more labels lead to the next review: mostly, the end of the block."""
        if self.learned < FIRST_REVIEWS[-1]:
            return min(rows for rows in FIRST_REVIEWS if rows > self.learned) - self.learned
        return BLOCK_ROWS - self.learned % BLOCK_ROWS

    def set_reduced(self, reduced: bool) -> None:
        self.forest.set_reduced(reduced)
        self.next_review, self._ready = self.learned + self.rows_to_review(), []

    def grow(self, owners: Sequence[int], classes: int) -> None:
        """Make room for new columns and classes."""
        self._ready = []
        if len(owners) > len(self.owners):
            self.owners = np.array(owners, np.int64)
            self.memory.make_room(len(owners), 0)
        if classes > self.classes:
            self.classes = classes
            self.forest.add_classes(classes)

    def run(self, batch: Batch, count: int, labels: int) -> BlockReport | None:
        """Run `count` steps, whose `labels` new labels go no further than the next review."""
        if not self.classes:
            number_rows(self.history, batch.steps, count, self.maker)
            return None
        memory = self.memory
        if memory.count + count > len(memory.kept.tags):
            memory.make_room(len(self.owners), count)
            self._ready = []
        if not self._ready:
            self._run_afresh(batch, count)
        elif self.workers.helpers and count >= SHORT_STEPS:
            intake, *voters, decider = self._ready
            self._take_in(intake, count)
            self.workers.do([partial(voter, count) for voter in voters], then_chores=True)
            decider(count)
        else:
            memory.count = self._ready[0](memory.count, 0, count)
            for call in self._ready[1:]:
                call(count)
        if self.learned + labels < self.next_review:
            self.learned += labels
            return None
        self.learned = self.next_review
        self.next_review += self.rows_to_review()
        return self._review()

    def _take_in(self, intake: partial[int], count: int) -> None:
        """Read the batch's raw values, which the workers' chores may then overwrite."""
        work = partial(intake, self.memory.count)
        self.memory.count = self.workers.share(work, count, cells_each=len(self.owners))[-1]

    def _run_afresh(self, batch: Batch, count: int) -> None:
        intake = partial(take_in, self.memory.kept, batch)
        self._take_in(intake, count)
        votes = [partial(_vote, voter, batch, count) for voter in self._voters()]
        tasks = [*votes, partial(self._decider, batch)]
        calls = self.workers.do(tasks, then_chores=True)
        calls[-1](count)
        self._ready = [undispatched(intake), *map(undispatched, calls)]

    def _voters(self) -> list[Voter]:
        """Return the parts that vote on a batch. They write to nothing in common."""
        if not self.workers.helpers:
            return [self.forest.voter]
        widest_first = reversed(range(LAYERS))
        return [partial(self.forest.voter, first=layer, last=layer) for layer in widest_first]

    def _decider(self, batch: Batch) -> partial[None]:
        return partial(elect, self.history, self.forest.weights, self.forest.hits, batch)

    def _review(self) -> BlockReport | None:
        rng = self._rng()
        self.memory.review(rng, measure=True, hide_counters=False)
        return self._renew_forest(rng)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.learned])

    def _renew_forest(self, rng: np.random.Generator) -> BlockReport | None:
        self._ready = []
        block, rest = divmod(self.learned, BLOCK_ROWS)
        if rest:
            self.forest.start_over(self.owners, rng)
            return None
        return self.forest.close_block(block, self.owners, rng)

    def member_weights(self) -> dict[str, float]:
        return {"trees": 1.0}

    def snapshot(self) -> Plain:
        return {
            "learned": self.learned,
            "memory": self.memory.snapshot(),
            "forest": self.forest.snapshot(),
            "rehearsal": self.rehearsal.snapshot(),
            "history": dump(self.history._asdict()),
        }

    def restore(self, saved: Plain, owners: Sequence[int], classes: int) -> None:
        self.learned = whole(saved["learned"], classes, 2**62 if classes else 0, "learned")
        self.next_review = self.learned + self.rows_to_review()
        self.owners, self.classes = np.array(owners, np.int64), classes
        self.memory.restore(saved["memory"], len(owners), classes)
        self.forest.restore(saved["forest"], self.owners, classes)
        self.rehearsal.restore(saved["rehearsal"])
        load(saved["history"], self.history._asdict())
        within(self.history.totals, 0, 2**53, "a total")
        within(self.history.calibration[..., 0], 0, 1e6, "the calibration")
        within(self.history.calibration[..., 1], -1e6, 1e6, "the calibration")
