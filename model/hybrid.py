"""The default variant: RED-PSO's forest, a few cheap members of other kinds, and a mixer."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from redpso.model.arrays import Ints, Plain, dump, load, require, within
from redpso.model.batch import DISCRIMINANT, Batch
from redpso.model.discriminant import (
    Discriminant,
    build_discriminant,
    run_discriminant,
    with_classes,
)
from redpso.model.eager_forest import EagerForest
from redpso.model.ensemble import FIRST_REVIEWS, Ensemble, Voter
from redpso.model.memory import ROWS_MAX
from redpso.model.mixer import (
    ENERGY,
    HYBRID_TICKET,
    Outlook,
    mix,
    new_mixer,
    shares_of_say,
)
from redpso.model.neighbours import Index, build_index, run_neighbours
from redpso.model.networks import follow_memory, new_nets, run_nets, set_gates
from redpso.model.polynomial import (
    Polynomial,
    degree_for,
    dump_polynomial,
    fit_polynomial,
    load_polynomial,
    new_polynomial,
    run_polynomial,
)
from redpso.model.steps import BlockReport
from redpso.model.trees import Trees
from redpso.model.variants import BLOCK_ROWS, Recipe

CHECK_ROWS = 250  # How often it looks for a change of concept.
EXCESS_ERRORS_MAX = 25
BLOCKS_PER_MEASURE = 4
REDUCED_REVIEWS = (1, 32, 500, 1_000, 2_000, 4_000)  # In RED2 mode, and then every sixth block.
NEIGHBOUR_COLUMNS = 48
DISCRIMINANT_COLUMNS = (128, 32)  # In the full mode, and in RED2 mode.


class Hybrid(Ensemble):
    forest_class = EagerForest
    forest: EagerForest
    maker = HYBRID_TICKET

    def __init__(self, recipe: Recipe, seed: int, bytes_max: int, threads: int) -> None:
        super().__init__(recipe, seed, bytes_max, threads)
        self.nets = new_nets(0, 0, seed)
        self.mixer = new_mixer(recipe.without)
        self._polynomial: Polynomial | None = None  # Fitted to the memory when next needed.
        self._forget_derived()

    def _forget_derived(self) -> None:
        """Drop what follows from the memory and the forest; it is rebuilt when next needed."""
        self._index: Index | None = None
        self._discriminant: Discriminant | None = None
        self._plain_tree: Trees | None = None

    def rows_to_review(self) -> int:
        rows = super().rows_to_review()
        return rows if self.forest.reduced else min(rows, CHECK_ROWS - self.learned % CHECK_ROWS)

    def set_reduced(self, reduced: bool) -> None:
        super().set_reduced(reduced)
        self._polynomial = None
        self._forget_derived()

    def grow(self, owners: Sequence[int], classes: int) -> None:
        super().grow(owners, classes)
        self.nets = new_nets(len(owners), classes, self.seed, self.nets)
        self._polynomial = None
        if self._discriminant:
            self._discriminant = with_classes(self._discriminant, classes)

    def _polynomial_columns(self) -> Ints:
        """Return the gated columns if a polynomial on them is to vote for the discriminant."""
        shown = self.nets.gates.nonzero()[0]
        fits = len(shown) < len(self.owners) and degree_for(len(shown), self.classes) > 1
        wanted = not (self.forest.reduced or "polynomial" in self.recipe.without)
        return shown if fits and wanted else shown[:0]

    def _polynomial_voter(self, batch: Batch) -> partial[None]:
        kept, self._discriminant = self.memory.kept, None  # It would miss these rows.
        if self._polynomial is None:
            self._polynomial = new_polynomial(self._polynomial_columns(), self.classes)
            known = int(batch.steps["remembered"][0])
            fit_polynomial(self._polynomial, kept, 0, known, self.classes)
        rows = (kept, batch.steps, batch.scaled, batch.opinions[DISCRIMINANT])
        return partial(run_polynomial, self._polynomial, *rows)

    def _derive_discriminant(self, known: int) -> Discriminant:
        if self._discriminant is None:
            columns = self.forest.most_relevant(DISCRIMINANT_COLUMNS[self.forest.reduced])
            self._discriminant = build_discriminant(self.memory, known, columns, self.classes)
        return self._discriminant

    def _derive_index(self, known: int) -> Index:
        if self._index is None:
            columns = self.forest.most_relevant(NEIGHBOUR_COLUMNS)
            self._index = build_index(self.memory, known, columns, self.forest.column_weights)
        return self._index

    def _discriminant_voter(self, batch: Batch) -> partial[None]:
        model = self._derive_discriminant(batch.steps["remembered"][0])
        rows = (self.memory.kept.scaled, batch.steps, batch.scaled, batch.opinions[DISCRIMINANT])
        return partial(run_discriminant, model, *rows, False)

    def _neighbours_voter(self, batch: Batch) -> partial[None]:
        rows = (self.memory.kept, batch.steps, batch.scaled, batch.opinions)
        return partial(run_neighbours, self._derive_index(batch.steps["remembered"][0]), *rows)

    def _nets_voter(self, batch: Batch) -> partial[None]:
        rows = (self.memory.kept, self.memory.balanced, batch.steps, batch.scaled, batch.opinions)
        shown = self.nets.gates.nonzero()[0].astype(np.uint64)
        seed = self.seed ^ self.learned // BLOCK_ROWS
        nets = self.nets
        if "hard_rows" in self.recipe.without:
            nets = nets._replace(hard=nets.hard[:0])
        return partial(run_nets, nets, shown, *rows, seed)

    def _voters(self) -> list[Voter]:
        others = [] if self.forest.reduced else [self._nets_voter, self._neighbours_voter]
        curved = len(self._polynomial_columns())
        first = self._polynomial_voter if curved else self._discriminant_voter
        return [first, *others, *super()._voters()]  # Short ones last.

    def _derive_plain_tree(self) -> Trees:
        if self._plain_tree is None:
            self._plain_tree = self.forest.plain_tree(self.seed)
        return self._plain_tree

    def _decider(self, batch: Batch) -> partial[None]:
        forest, memory, plain = self.forest, self.memory, self._derive_plain_tree()
        outlook = Outlook(
            np.sqrt(forest.weights + 1).astype(np.float32),
            memory.dormant[: 0 if "advocate" in self.recipe.without else None],
            plain.nodes[0],
            plain.counts[0],
            memory.in_runs,
            not (self.nets.gates.all() or "small_rises" in self.recipe.without),
            forest.reduced,
        )
        return partial(mix, self.mixer, outlook, self.history, batch)

    def _review(self) -> BlockReport | None:
        memory, forest, without = self.memory, self.forest, self.recipe.without
        block, rest = divmod(self.learned, BLOCK_ROWS)
        changed = self._forget_past_concept()
        routine = block < BLOCKS_PER_MEASURE - 1 or block % BLOCKS_PER_MEASURE == 0
        widened = len(self.owners) > len(forest.owners)
        if forest.reduced:
            due = routine = (
                self.learned in REDUCED_REVIEWS or self.learned % (6 * BLOCK_ROWS) == 4_000
            )
            due = due or (not rest and (widened or memory.count > ROWS_MAX // 2))
        elif not block:
            due = self.learned in FIRST_REVIEWS
        else:  # Within a block, only if the window was lately cut.
            due = not rest or memory.count - memory.archived < BLOCK_ROWS
        if not (due or changed):
            return None if rest else forest.idle_report(block)
        self._forget_derived()
        rng = self._rng()
        hide_counters = "counter_filter" not in without
        count = memory.count
        memory.review(rng, measure=routine or widened, hide_counters=hide_counters)
        follow_memory(self.nets, count - memory.count, memory.count)
        if changed or rest or widened or forest.reduced or block == 1:
            report = self._renew_forest(rng)
            forest.refocus()
        else:
            report = self._renew_side_by_side(rng)
        gated = self.learned > CHECK_ROWS and "gates" not in without
        gates = forest.telling_columns() if gated else np.ones_like(self.nets.gates)
        # It never forgets, so it also starts again whenever the columns are measured.
        if set_gates(self.nets, gates) or changed or routine or widened:
            self._polynomial = None
        return report

    def _renew_side_by_side(self, rng: np.random.Generator) -> BlockReport | None:
        """Once relevance has settled, the members need not wait for the scout's latest word."""
        self.forest.refocus()
        tasks: list[Callable[[], Any]] = [partial(self._renew_forest, rng)]
        if self.workers.helpers:
            derivations = (self._derive_discriminant, self._derive_index)
            tasks += [partial(derive, self.memory.count) for derive in derivations]
            tasks.append(self._derive_plain_tree)
        report: BlockReport | None = self.workers.do(tasks)[0]
        return report

    def _forget_past_concept(self) -> bool:
        """Cut the window where the error rose for good. In runs, errors come in bursts anyway."""
        watch = self.mixer.watch[0]
        if watch["excess_errors"] < EXCESS_ERRORS_MAX:
            return False
        rows = max(int(watch["excess_rows"]), EXCESS_ERRORS_MAX)
        watch["excess_errors"] = watch["excess_rows"] = 0
        if self.memory.in_runs or "change_detection" in self.recipe.without:
            return False
        watch["judged"] = 0
        self.memory.cut_window(rows)
        self.forest.forget_relevance()
        # A network learns sooner from scratch than from another concept.
        fresh = new_nets(len(self.owners), self.classes, self.seed)
        self.nets = fresh._replace(linear=self.nets.linear)
        return True

    def member_weights(self) -> dict[str, float]:
        return shares_of_say(self.mixer, self.history, reduced=self.forest.reduced)

    def _arrays(self) -> Plain:
        nets = {name: array for name, array in self.nets._asdict().items() if name != "work"}
        return nets | {"weights": self.mixer.weights, "watch": self.mixer.watch}

    def snapshot(self) -> Plain:
        polynomial = dump_polynomial(self._polynomial) if self._polynomial else {}
        return super().snapshot() | {"members": dump(self._arrays()), "polynomial": polynomial}

    def restore(self, saved: Plain, owners: Sequence[int], classes: int) -> None:
        super().restore(saved, owners, classes)
        self.nets = new_nets(len(owners), classes, self.seed)
        load(saved["members"], self._arrays())
        for name, array in self._arrays().items():
            if name != "watch":
                within(array, -1e9, 1e9, f"the members' {name}")
        within(self.nets.gates.view(np.uint8), 0, 1, "a gate")
        within(self.mixer.weights[:, :, ENERGY], 0, 1e9, "the mixer's energy")
        within(self.mixer.watch.view(np.float64), 0, 2**53, "the mixer's watch")
        if saved["polynomial"]:
            columns = self._polynomial_columns()
            require(len(columns), "a polynomial has no columns")
            self._polynomial = load_polynomial(saved["polynomial"], columns, classes)
