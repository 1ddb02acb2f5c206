"""A variant's parts, run together over batches of numbered rows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from redpso.model.arrays import Ints, Plain, dump, load, whole, within
from redpso.model.batch import Batch
from redpso.model.forest import Forest
from redpso.model.memory import Memory, take_in
from redpso.model.steps import BlockReport
from redpso.model.variants import BLOCK_ROWS, LAYERS, Recipe
from redpso.model.verdict import PAPER_TICKET, elect, new_history, number_rows
from redpso.model.workers import Workers

FIRST_REVIEWS = (1, 8, 32, 128, 500)  # So that the model is of use long before a block closes.
SHARED_STEPS_MIN = 64  # Fewer are done before another thread would wake.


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
        self.memory = Memory(long=recipe.hybrid, archive="archive" not in recipe.without)
        self.forest = self.forest_class(recipe, self.memory, bytes_max, self.workers)
        self.history = new_history()

    def rows_to_review(self) -> int:
        """Return how many more labels lead to the next review: mostly, the end of the block."""
        if self.learned < FIRST_REVIEWS[-1]:
            return min(rows for rows in FIRST_REVIEWS if rows > self.learned) - self.learned
        return BLOCK_ROWS - self.learned % BLOCK_ROWS

    def set_reduced(self, reduced: bool) -> None:
        self.forest.set_reduced(reduced)

    def grow(self, owners: Sequence[int], classes: int) -> None:
        """Make room for new columns and classes."""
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
        self.memory.make_room(len(self.owners), count)
        self.memory.count = take_in(self.memory.kept, self.memory.count, batch, count)
        if self.workers.helpers and count >= SHARED_STEPS_MIN:
            self.workers.do([partial(vote, batch, count) for vote in self._voters(shared=True)])
        else:
            for vote in self._voters(shared=False):
                vote(batch, count)
        self._decide(batch, count)
        due = labels == self.rows_to_review()
        self.learned += labels
        return self._review() if due else None

    def _voters(self, *, shared: bool) -> list[Callable[[Batch, int], None]]:
        """Return the parts that vote on a batch. They write to nothing in common."""
        if not shared:
            return [self.forest.run]
        return [partial(self.forest.run, first=layer, last=layer) for layer in range(LAYERS)]

    def _decide(self, batch: Batch, count: int) -> None:
        elect(self.history, self.forest.weights, self.forest.hits, batch, count)

    def _review(self) -> BlockReport | None:
        rng = self._rng()
        self.memory.review(rng, measure=True, hide_counters=False)
        return self._renew_forest(rng)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.learned])

    def _renew_forest(self, rng: np.random.Generator) -> BlockReport | None:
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
            "history": dump(self.history._asdict()),
        }

    def restore(self, saved: Plain, owners: Sequence[int], classes: int) -> None:
        self.learned = whole(saved["learned"], classes, 2**62 if classes else 0, "learned")
        self.owners, self.classes = np.array(owners, np.int64), classes
        self.memory.restore(saved["memory"], len(owners), classes)
        self.forest.restore(saved["forest"], self.owners, classes)
        load(saved["history"], self.history._asdict())
        within(self.history.totals, 0, 2**53, "a total")
        within(self.history.calibration[..., 0], 0, 1e6, "the calibration")
        within(self.history.calibration[..., 1], -1e6, 1e6, "the calibration")
