"""What an operator can ask of the engine, whether the agent is running or stopped."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from redpso.agent.config import ModeChoice
from redpso.agent.core import events
from redpso.agent.core.engine import Engine
from redpso.agent.core.status import engine_status
from redpso.agent.errors import UserError
from redpso.agent.validation import suggestion
from redpso.model.learner import Learner
from redpso.sensors.records import Reading
from redpso.sensors.values import canonical
from redpso.state import checkpoint_file
from redpso.state.checkpoints import SAVED
from redpso.state.errors import StateError
from redpso.state.outbox import Outgoing


class Command(msgspec.Struct, tag_field="command", tag=str.lower, forbid_unknown_fields=True):
    def run(self, engine: Engine) -> dict[str, Any]:
        raise NotImplementedError

    def checkpoint(self) -> str | None:
        """Why a checkpoint follows this command, if one does."""
        return None


class Status(Command):
    def run(self, engine: Engine) -> dict[str, Any]:
        return engine_status(engine, time.time())


class Report(Command):
    def run(self, engine: Engine) -> dict[str, Any]:
        return {"status": Status().run(engine), "history": engine.pipeline.monitor.history()}


class Save(Command):
    def run(self, engine: Engine) -> dict[str, Any]:
        return {}

    def checkpoint(self) -> str:
        return SAVED


class Export(Command):
    """The model alone: no window, no history, no settings."""

    def run(self, engine: Engine) -> dict[str, Any]:
        summary = engine.recorder.summary("export", requested=True)
        model = {"model": engine.pipeline.learner.snapshot()}
        return {"data": checkpoint_file.pack(summary, model)}


class Restore(Command):
    seq: int

    def run(self, engine: Engine) -> dict[str, Any]:
        _, state = engine.recorder.checkpoints.load(self.seq)
        return _replace_model(engine, state, f"checkpoint {self.seq}")

    def checkpoint(self) -> str:
        return f"restored {self.seq}"


class Import(Command):
    data: bytes
    name: str

    def run(self, engine: Engine) -> dict[str, Any]:
        _, state = checkpoint_file.unpack(self.data, self.name)
        return _replace_model(engine, state, self.name)

    def checkpoint(self) -> str:
        return "imported"


class Learning(Command):
    paused: bool
    discard: bool = False

    def run(self, engine: Engine) -> dict[str, Any]:
        store, ledger = engine.store, engine.recorder.ledger
        discarded = store.put_off if self.discard else 0
        if self.discard:
            store.shelf.clear()
            store.range_queue.clear()
        if self.discard and ledger.paused:  # They would label the rows that are still to come.
            store.matcher.ranges.forget_after(ledger.range_at_pause)
            discarded += store.matcher.early.clear()
        store.totals["labels_discarded"] += discarded
        if not ledger.paused:
            ledger.range_at_pause = store.matcher.ranges.newest
        ledger.paused = self.paused
        engine.router.feed(
            events.Marked(time.time(), "learning", "paused" if self.paused else "resumed")
        )
        return {"paused": self.paused, "put_off": store.put_off, "discarded": discarded}


class Mode(Command):
    choice: ModeChoice

    def run(self, engine: Engine) -> dict[str, Any]:
        engine.recorder.ledger.pinned = engine.config.model.mode, self.choice
        engine.recorder.dirty = True
        engine.set_mode("red-pso", "no longer pinned")
        return {"mode": engine.pipeline.learner.mode, "mode_choice": self.choice}


class Novelty(Command):
    source: str | None

    def run(self, engine: Engine) -> dict[str, Any]:
        source = None if self.source is None else _known_source(engine, self.source)
        engine.router.feed(events.NoveltyReset(time.time(), source))
        return {"reset": source}


class Forget(Command):
    source: str

    def run(self, engine: Engine) -> dict[str, Any]:
        _check_known(engine, self.source)  # Here `default` stands for no other source.
        engine.router.feed(events.Forgotten(time.time(), self.source))
        return {"forgotten": self.source}


class Label(Command):
    source: str
    start: float
    end: float
    label: str

    def run(self, engine: Engine) -> dict[str, Any]:
        before = engine.store.totals.copy()
        span = _known_source(engine, self.source), self.start, self.end, self.label
        rows = engine.router.label_range(span, time.time())
        since = engine.store.totals - before
        return {
            "rows": rows,
            "thinned": bool(since["ranges_thinned"]),
            "overlaps_other_label": bool(since["labels_corrected"]),
        }


class Train(Command):
    readings: list[Reading]
    is_first: bool = False  # Of a file's slices.

    def run(self, engine: Engine) -> dict[str, Any]:
        if engine.recorder.ledger.paused:
            raise UserError("learning is paused; run `redpso learning resume` first")
        before, first_seq = engine.store.totals.copy(), engine.pipeline.next_seq
        if self.is_first:
            engine.router.feed(events.HistoryBegan(time.time()))
        engine.router.read(self.readings, time.time(), history=True)
        engine.absorb_history()
        since, status = engine.store.totals - before, Status().run(engine)
        return {
            "rows": engine.pipeline.next_seq - first_seq,
            "learned": since["labels_learned"],
            "duplicates": since["duplicates"],
            **{name: status[name] for name in ("readings", "labels_learned", "blocks", "accuracy")},
        }


AnyCommand = (
    Status
    | Report
    | Save
    | Export
    | Restore
    | Import
    | Learning
    | Mode
    | Novelty
    | Forget
    | Label
    | Train
)


@dataclass
class Reply:
    """A command's answer, which holds once `committed` is done."""

    outgoing: list[Outgoing]
    committed: Future[bool] | None
    body: Callable[[], dict[str, Any]]


def execute(engine: Engine, request: dict[str, Any]) -> Reply:
    try:
        command: Command = msgspec.convert(request, AnyCommand)
        body = command.run(engine)
    except (msgspec.ValidationError, StateError) as error:
        raise UserError(str(error)) from error
    if isinstance(command, Status | Report | Export):
        return Reply([], None, lambda: body)
    outgoing = engine.flush().outgoing
    reason = command.checkpoint()
    expected_seq = engine.recorder.next_checkpoint_seq() if reason else None
    committed = engine.commit(reason, requested=reason == SAVED)
    return Reply(outgoing, committed, partial(_confirm, engine, body, committed, expected_seq))


def _confirm(
    engine: Engine, body: dict[str, Any], committed: Future[bool], checkpoint_seq: int | None
) -> dict[str, Any]:
    if not committed.result():
        raise UserError(f"done in memory, but the disk has failed: {engine.store.database.failure}")
    if checkpoint_seq is None:
        return body
    if problem := engine.recorder.why_missing(checkpoint_seq):
        raise UserError(f"no checkpoint was written: {problem}")
    return {**body, "seq": checkpoint_seq}


def _replace_model(engine: Engine, state: dict[str, Any], origin: str) -> dict[str, Any]:
    model = state.get("model")
    try:
        if not isinstance(model, dict):
            raise ValueError("it holds no model")
        learner = Learner.restore(model)
    except ValueError as error:
        raise UserError(f"{origin} cannot be used: {error}") from error
    undo_seq = engine.save_model("before a restore")
    engine.router.feed(events.ModelReplaced(time.time(), model, origin))
    return {"variant": learner.variant, "labels_learned": learner.learned, "undo_seq": undo_seq}


def _known_source(engine: Engine, name: str) -> str:
    source = name
    with suppress(ValueError):  # No source has such a name.
        source = engine.pipeline.window.source_meant_by(canonical(name))
    _check_known(engine, source)
    return source


def _check_known(engine: Engine, source: str) -> None:
    known = engine.pipeline.monitor.sources
    if source not in known and not engine.store.matcher.waiting.newest(source):
        some = f"; its sources include {', '.join(map(repr, islice(known, 5)))}" if known else ""
        hint = suggestion(source, known) or some
        raise UserError(f"the agent has seen no source named {source!r}{hint}")
