"""The default variant: RED-PSO's forest, a few cheap members of other kinds, and a mixer."""

from collections.abc import Callable, Sequence

import numpy as np

from redpso.model.arrays import Plain, dump, load, within
from redpso.model.batch import MEMBERS, Batch
from redpso.model.eager_forest import EagerForest
from redpso.model.ensemble import Ensemble
from redpso.model.knobs import K
from redpso.model.mixer import HYBRID_TICKET, mix, new_mixer, shares_of_say
from redpso.model.neighbours import Index, build_index, run_neighbours
from redpso.model.networks import new_nets, run_nets
from redpso.model.steps import BlockReport
from redpso.model.variants import Recipe


class Hybrid(Ensemble):
    forest_class = EagerForest
    forest: EagerForest
    maker = HYBRID_TICKET

    def __init__(self, recipe: Recipe, seed: int, bytes_max: int, threads: int) -> None:
        super().__init__(recipe, seed, bytes_max, threads)
        self.nets = new_nets(0, 0, seed)
        self.mixer = new_mixer(recipe.without)
        self._index: Index | None = None  # Built when it is next needed.

    def set_reduced(self, reduced: bool) -> None:
        super().set_reduced(reduced)
        self._index = None

    def grow(self, owners: Sequence[int], classes: int) -> None:
        super().grow(owners, classes)
        self.nets = new_nets(len(owners), classes, self.seed, self.nets)

    def run(self, batch: Batch, count: int, labels: int) -> BlockReport | None:
        if self._index is None and not self.forest.reduced:
            self._index = build_index(self.memory, self.forest.relevance)
        return super().run(batch, count, labels)

    def _run_neighbours(self, batch: Batch, count: int) -> None:
        if self._index:
            run_neighbours(self._index, self.memory.kept, batch, count)

    def _run_nets(self, batch: Batch, count: int) -> None:
        replays = K["red_replay"] if self.forest.reduced else K["replay"]
        run_nets(
            self.nets, self.memory.kept, batch, count, replays, self.seed + self.learned // 1000
        )

    def _tasks(self) -> list[Callable[[Batch, int], None]]:
        return [self._run_nets, self._run_neighbours, *super()._tasks()]

    def _vote(self, batch: Batch, count: int) -> None:
        self.forest.run(batch, count)
        self._run_neighbours(batch, count)
        self._run_nets(batch, count)

    def _decide(self, batch: Batch, count: int) -> None:
        mix(self.mixer, self.history, self.forest.weights, batch, count, self.forest.reduced)

    def _review(self, rng: np.random.Generator) -> BlockReport | None:
        self._index = None
        return super()._review(rng)

    def member_weights(self) -> dict[str, float]:
        return shares_of_say(self.mixer, self.history, reduced=self.forest.reduced)

    def _arrays(self) -> Plain:
        nets, mixer = self.nets, self.mixer
        return {
            "linear": nets.linear,
            "inner": nets.inner,
            "outer": nets.outer,
            "weights": mixer.weights,
            "energies": mixer.energies,
            "usual_jump": mixer.usual_jump,
        }

    def snapshot(self) -> Plain:
        return super().snapshot() | {"members": dump(self._arrays())}

    def restore(self, saved: Plain, owners: Sequence[int], classes: int) -> None:
        super().restore(saved, owners, classes)
        self.nets = new_nets(len(owners), classes, self.seed)
        load(saved["members"], self._arrays())
        for name, array in self._arrays().items():
            within(array, 0 if name == "energies" else -1e9, 1e9, f"the members' {name}")
