"""The learner: named rows and labels in, answers out."""

import zlib
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Doubles, Ints, Plain, require, resized, whole
from redpso.model.batch import (
    ASK,
    ASK_UNSEEN,
    ECHO,
    STEP,
    TEACH,
    TEACH_RANGE,
    TICKET_BYTES,
    TICKET_START,
    new_batch,
    pack_step,
    unpack_answer,
)
from redpso.model.ensemble import Ensemble
from redpso.model.hybrid import Hybrid
from redpso.model.scaling import COUNTER
from redpso.model.schema import Schema
from redpso.model.steps import Answers, BlockReport, Steps
from redpso.model.table import Plan, Table
from redpso.model.variants import BLOCK_ROWS, DEFAULT_VARIANT, MODES, VARIANTS
from redpso.model.verdict import DELAY, EVICTED

__all__ = ["Answers", "BlockReport", "Learner", "Steps", "warm_up"]

FORMAT = 1
MEMORY_MB = 16
MEMORY_MB_MAX = 4_096
STEP_BYTES = STEP.itemsize
ANSWER_AT = STEP.fields["answer"][1] - TICKET_START  # type: ignore[index]


@lru_cache(maxsize=4_096)
def _source(name: str) -> tuple[int, bytes]:
    """Return a source's hash, and the step that asks about a row of it."""
    source = zlib.crc32(name.encode(errors="replace"))
    return source, pack_step(ASK, 0, source, 0, b"")


class Learner:
    """Predicts and learns in runs of steps. Where the runs are cut changes no result.

    `memory_mb` limits the trees; all else has a fixed size for given features and classes.
    With more `threads`, the layers and members of a long run work side by side.
    """

    _labels: int

    def __init__(
        self,
        variant: str = DEFAULT_VARIANT,
        seed: int = 0,
        *,
        memory_mb: float = MEMORY_MB,
        threads: int = 1,
    ) -> None:
        if variant not in VARIANTS:
            raise ValueError(f"variant is {variant!r}; choose one of {', '.join(VARIANTS)}.")
        if not 0 < memory_mb <= MEMORY_MB_MAX:
            raise ValueError(f"memory_mb is {memory_mb}; set it above 0, up to {MEMORY_MB_MAX}.")
        if threads < 1:
            raise ValueError(f"threads is {threads}; set it to 1 or more.")
        self.variant = variant
        self.memory_mb = float(memory_mb)
        self._schema = Schema()
        recipe = VARIANTS[variant]
        self._ensemble = (Hybrid if recipe.hybrid else Ensemble)(
            recipe, int(seed) % 2**63, int(memory_mb * 2**20), threads
        )
        self._fit_batch()
        self._begin()

    @property
    def classes(self) -> list[str]:
        return self._schema.classes

    @property
    def learned(self) -> int:
        return self._ensemble.learned

    @property
    def blocks(self) -> int:
        return self.learned // BLOCK_ROWS

    @property
    def mode(self) -> str:
        return MODES[self._ensemble.forest.reduced]

    @mode.setter
    def mode(self, mode: str) -> None:
        if mode not in MODES:
            raise ValueError(f"mode is {mode!r}; choose one of {', '.join(MODES)}.")
        if mode != self.mode:
            self._ensemble.set_reduced(mode == "red2")

    def run(self, steps: Steps) -> Answers:
        """Make the steps in order."""
        schema, ensemble = self._schema, self._ensemble
        self._begin()
        heads, rows, asked = self._heads, self._rows, self._asked
        known_source, source, question = None, 0, b""
        for fields, label, source_name, ticket, rehearse in steps.entries:
            if source_name is not known_source:
                known_source, (source, question) = source_name, _source(source_name)
            row = fields[1] if type(fields) is tuple and fields[0] is schema.usual_names else None
            if row is None or len(row) != schema.row_bytes:
                row = schema.pack_usual(fields)
            if label is None:
                asked.append(len(heads))
                heads.append(question)
                rows.append(row or schema.pack(fields))
            else:
                number = schema.class_numbers.get(label)
                if number is None or row is None:
                    if (number := schema.adopt_class(label)) is None:
                        continue
                    schema.adopt_fields(fields)
                    if number == ensemble.classes or len(schema.owners) > len(ensemble.owners):
                        self._flush()
                        self._grow(len(schema.owners), len(schema.classes))
                    row = schema.pack(fields)
                self._labels += 1
                if type(ticket) is bytes and len(ticket) == TICKET_BYTES and not rehearse:
                    heads.append(pack_step(TEACH, number, source, len(heads), ticket))
                    rows.append(row)
                else:
                    self._put_lesson(number, source, row, ticket, rehearse)
            if len(heads) >= self._room or self._labels == self._labels_max:
                self._flush()
        self._flush()
        return self._finish(self._tickets, self._blind)

    def _put_lesson(
        self, label: int, source: int, row: bytes, ticket: bytes | int | None, rehearse: bool
    ) -> None:
        heads, rows = self._heads, self._rows
        origin, stub = len(heads), b""
        if isinstance(ticket, bytes):
            stub = ticket if len(ticket) == TICKET_BYTES else b""
        elif ticket is None:
            if not rehearse:  # Predicted now, a row of a range would only show the rows before it.
                heads.append(pack_step(ASK_UNSEEN, 0, source, 0, b""))
                rows.append(row)
        elif 0 <= ticket < len(self._tickets):
            stub = self._tickets[ticket]
        elif 0 <= ticket - len(self._tickets) < len(self._asked):
            origin = self._asked[ticket - len(self._tickets)]
        if not rehearse:
            heads.append(pack_step(TEACH, label, source, origin, stub))
            rows.append(row)
            return
        memory = self._ensemble.memory
        for echo in self._ensemble.rehearsal.mix(label, self.learned + self._labels):
            if echo is None:
                heads.append(pack_step(TEACH_RANGE, label, source, origin, stub))
                rows.append(row)
            else:
                heads.append(pack_step(ECHO, int(memory.labels[echo]), source, 0, b""))
                rows.append(memory.kept.values[echo].astype(np.float64).tobytes())

    def _flush(self) -> None:
        """Run the steps that have been put by."""
        if not self._heads:
            return
        heads, rows, asked = b"".join(self._heads), b"".join(self._rows), self._asked
        self._step_bytes[: len(heads)], self._raw_bytes[: len(rows)] = heads, rows
        self._run_batch(len(self._heads), self._labels, len(asked))
        for at in asked:
            cells, ticket = unpack_answer(self._step_bytes, at * STEP_BYTES)
            self._tickets.append(ticket)
            self._blind.append(not cells)
        self._labels = 0
        del self._heads[:], self._rows[:], asked[:]

    def run_table(
        self,
        columns: Mapping[str, NDArray[Any]],
        step_rows: Ints,
        step_labels: Sequence[str | None] | NDArray[Any],
        source: str = "default",
        *,
        tickets: Mapping[int, bytes] | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> Answers:
        """Do as `run` would, on columns of numbers (NaN is missing) or of text and None.

        Step i predicts row `step_rows[i]` if `step_labels[i]` is None, and otherwise learns it,
        with the ticket of its latest prediction in this run, or else the one in `tickets`.
        `progress` is told how many steps have been made since it was last called.
        """
        if len(step_rows) != len(step_labels):
            raise ValueError(f"{len(step_rows)} step_rows, but {len(step_labels)} step_labels.")
        self._begin()
        table = Table(columns, self._ensemble.workers)
        rows = np.array(step_rows, np.int64)
        plan = Plan(table, rows, step_labels, self._schema, tickets or {})
        start, reported, hashed = plan.start, 0, _source(source)[0]
        while start < plan.end:
            if start in plan.growth:
                self._grow(*plan.growth[start])
            batch = self._batch
            count, labels, asked = plan.fetch(start, self._labels_max, hashed, batch.steps)
            table.fill(batch.raw, plan.rows[start : start + count], self._schema)
            coming = plan.rows[start + count : plan.end][:count]
            with self._ensemble.workers.meanwhile(table.fill_ahead(batch.raw, coming)):
                self._run_batch(count, labels, asked)
            plan.keep(start, batch.steps[:count])
            start += count
            if progress:
                done = len(step_rows) * (start - plan.start) // (plan.end - plan.start)
                progress(done - reported)
                reported = done
        return self._finish(*plan.answers())

    def _begin(self) -> None:
        self._heads: list[bytes] = []  # The next batch's steps, packed, and their rows.
        self._rows: list[bytes] = []
        self._labels = 0  # Among them.
        self._labels_max = self._ensemble.next_review - self._ensemble.learned
        self._asked: list[int] = []  # The batch's steps whose answers are wanted.
        self._tickets: list[bytes] = []
        self._probabilities: list[Doubles] = []
        self._blind: list[bool] = []
        self._reports: list[BlockReport] = []

    def _grow(self, columns: int, classes: int) -> None:
        self._ensemble.grow(self._schema.owners[:columns], classes)
        self._fit_batch()

    def _fit_batch(self) -> None:
        self._batch = batch = new_batch(len(self._ensemble.owners), self._ensemble.classes)
        self._room = len(batch.steps) - 1  # A lesson may take two steps.
        self._step_bytes = batch.steps.view(np.uint8).data
        self._raw_bytes = batch.raw.reshape(-1).view(np.uint8).data

    def _run_batch(self, count: int, labels: int, asked: int) -> None:
        if report := self._ensemble.run(self._batch, count, labels):
            self._reports.append(report)
        self._labels_max = self._ensemble.next_review - self._ensemble.learned
        if asked:
            self._probabilities.append(self._batch.probabilities[:asked].copy())

    def _finish(self, tickets: list[bytes], blind: list[bool]) -> Answers:
        classes, parts = self._schema.classes, self._probabilities
        self._tickets, self._probabilities = [], []
        if len(parts) == 1 and parts[0].shape[1] == len(classes) > 0:  # As nearly always.
            answers: list[str | None] = [classes[ticket[ANSWER_AT]] for ticket in tickets]
            known = [len(classes)] * len(tickets)
            return Answers(answers, parts[0], classes, known, tickets, self._reports, blind)
        known = (
            np.repeat([part.shape[1] for part in parts], [len(part) for part in parts]).tolist()
            if parts
            else []
        )
        widened = [resized(part, (len(part), len(classes))) for part in parts]
        probabilities = np.concatenate([np.zeros((0, len(classes))), *widened])
        unanswered = bisect_right(known, 0)
        labels: list[str | None] = [None] * unanswered
        labels += [classes[ticket[ANSWER_AT]] for ticket in tickets[unanswered:]]
        return Answers(labels, probabilities, classes, known, tickets, self._reports, blind)

    def describe(self) -> Plain:
        """Return what the model now looks like, as data for JSON."""
        schema, ensemble, forest = self._schema, self._ensemble, self._ensemble.forest
        gains = np.bincount(ensemble.owners, forest.reliance(len(ensemble.owners)))
        shares = zip(schema.fields, (gains / (gains.sum() or 1)).tolist(), strict=True)
        counters = np.flatnonzero(ensemble.memory.kept.scale[COUNTER])
        tree_bytes = sum(array.nbytes for array in forest.trees)
        return {
            "variant": self.variant,
            "mode": self.mode,
            "learned": self.learned,
            "blocks": self.blocks,
            "classes": list(self.classes),
            "feature_reliance": dict(sorted(shares, key=lambda item: -item[1])),
            "set_aside": sorted(schema.set_aside),
            "counters": [schema.columns[column][0] for column in counters],
            "type_sizes": forest.type_sizes(),
            "layer_weights": forest.weights.tolist(),
            "member_weights": ensemble.member_weights(),
            "label_delay_rows": round(float(ensemble.history.totals[DELAY]), 1),
            "tree_bytes": tree_bytes,
            "memory_bytes": tree_bytes + sum(array.nbytes for array in ensemble.memory.kept),
            "overflow": schema.overflow
            | {"sources": int(ensemble.history.totals[EVICTED]), "memory": forest.cramped},
        }

    def snapshot(self) -> Plain:
        """Return a copy of the whole state, as plain data."""
        return {
            "format": FORMAT,
            "variant": self.variant,
            "seed": self._ensemble.seed,
            "memory_mb": self.memory_mb,
            "mode": self.mode,
            "schema": self._schema.snapshot(),
        } | self._ensemble.snapshot()

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle it through its snapshot."""
        threads = self._ensemble.workers.helpers + 1
        return partial(Learner.restore, threads=threads), (self.snapshot(),)

    @classmethod
    def restore(cls, snapshot: Plain, *, threads: int = 1) -> Learner:
        """Rebuild a learner from a snapshot, which need not be trusted. Raises ValueError."""
        try:
            if snapshot["format"] != FORMAT:
                raise ValueError(f"the model's snapshot is not of format {FORMAT}; upgrade redpso.")
            seed = whole(snapshot["seed"], 0, 2**63 - 1, "the seed")
            require(type(snapshot["memory_mb"]) is float, "the memory limit is no number")
            learner = cls(
                snapshot["variant"], seed, memory_mb=snapshot["memory_mb"], threads=threads
            )
            learner.mode = snapshot["mode"]
            learner._schema.restore(snapshot["schema"])
            learner._ensemble.restore(snapshot, learner._schema.owners, len(learner.classes))
        except (KeyError, IndexError, TypeError, AttributeError) as error:
            raise ValueError(f"the model's snapshot is damaged: {error!r}") from error
        learner._fit_batch()
        return learner


def warm_up() -> None:
    """Compile or load every kernel, so that none compiles in mid-stream."""
    steps = Steps()
    steps.predict({})
    for row in range(8):  # The classes alternate, since labels in runs are not scouted in pairs.
        steps.learn({"a": float(row), "b": float(row % 3)}, str(row % 2))
    for variant in ("red-pso3", "hybrid"):
        Learner(variant).run(steps)
    # One column of many decides the class, so that the gates close.
    values = np.random.default_rng(0).random((16, 501))
    columns = {str(at): column for at, column in enumerate(values)}
    Learner().run_table(columns, np.arange(501), (values[0] > 0.5).astype(str))
