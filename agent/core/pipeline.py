"""Events in, predictions out. No I/O and no clock, so a replay gives the same results.

`feed` passes an event through the window and queues the model's steps; `flush` runs them in one
go. Where the flushes fall changes nothing.
"""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import count, repeat
from typing import Any
from zlib import crc32

import msgspec
import numpy as np

from redpso.agent.config import time_zone
from redpso.agent.core import events
from redpso.agent.core.classes import ClassNames
from redpso.agent.core.events import Event, PipelineSettings
from redpso.agent.monitoring.monitor import Monitor
from redpso.agent.outputs import Notice, Prediction
from redpso.model.learner import Answers, Learner, Steps
from redpso.sensors.packing import packed
from redpso.sensors.records import Alike, Reading, Row
from redpso.sensors.window import Window
from redpso.state.records import Lesson, WaitingRow

LabelledRow = tuple[WaitingRow, str | None]  # With the label that its reading carried.

NO_KNOWN_FIELD = "the row has no value in a field that the model has learned"
_MOMENTS = list[datetime]
_COUNTERS = 4096  # Sources share these by a hash of their names.


@dataclass
class Outcome:
    predictions: list[Prediction] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    learned: int = 0
    unlearned: int = 0  # Labels of more classes than the model can have.
    blocks: int = 0
    cells: int = 0  # Values in the rows that were predicted.
    blind: int = 0  # Rows that a trained model knew no field of.


class Pipeline:
    def __init__(self, settings: PipelineSettings, threads: int = 1) -> None:
        self.settings = settings
        self.learner = Learner(settings.variant, settings.seed, threads=threads)
        self.window, self._history_window = _window(settings), _window(settings)
        self.monitor = _monitor(settings)
        self.next_seq = 1
        self._threads = threads
        self._classes = ClassNames([])
        self._unnamed_readings: dict[int, int] = {}
        self._in_history = False  # Its rows say nothing about how a machine is now.
        self._outcome = Outcome()
        self._begin_run()

    def feed(self, event: Event) -> list[LabelledRow]:
        """Return the rows that `event` makes. They get their tickets at the next flush."""
        rows: list[LabelledRow] = []
        if type(event) is events.Arrived:
            if event.history != self._in_history:
                self._switch(event.history)
            for reading in event.readings:
                if event.history:
                    made = self._push_history(reading, event.now)
                else:
                    made = self.window.push(reading, event.now)
                    if not made or self.window.needs_ticks or self.window.swept:
                        self._note_sources(reading, bool(made), event.now)
                name = self._name(reading) if reading.id is None else reading.id
                for row in made:
                    rows.append(self._predict(row, row.id or name, event.now))
        elif type(event) is events.Taught:
            self._learn(event.lessons, event.now)
        elif type(event) is events.ArrivedAlike:
            if self._in_history:
                self._switch(False)
            self.window.push_alike(event.alike, event.now)
            rows += zip(self._predict_alike(event.alike, event.now), repeat(None))
        elif type(event) is events.Repeated:
            for source in filter(self.window.knows, event.sources):
                self.monitor.hear(source, event.now)
        else:
            self._switch(False)
            self._outcome.notices += self._control(event)
            if type(event) is events.Ticked and self.window.needs_ticks:
                timed = self.window.tick(event.now)
                rows = [self._predict(row, f"t{row.time:.0f}", event.now) for row in timed]
        return rows

    def flush(self) -> Outcome:
        """Return what happened since the last flush."""
        self.run()
        outcome, self._outcome = self._outcome, Outcome()
        return outcome

    def starts_new_model(self, settings: PipelineSettings) -> bool:
        """An imported model of another variant stays for as long as the config does."""
        return settings.variant not in (self.settings.variant, self.learner.variant)

    def snapshot(self) -> dict[str, Any]:
        """Return the whole state, as of the last flush."""
        return {
            "settings": msgspec.to_builtins(self.settings),
            "model": self.learner.snapshot(),
            "mode": self.learner.mode,
            "window": self.window.snapshot(),
            "history_window": self._history_window.snapshot(),
            "monitor": self.monitor.snapshot(),
            "next_seq": self.next_seq,
            "unnamed_readings": list(self._unnamed_readings.items()),
        }

    @classmethod
    def restore(cls, snapshot: dict[str, Any], threads: int = 1) -> Pipeline:
        """Raise ValueError unless `snapshot` is sound."""
        try:
            saved = msgspec.convert(snapshot, _Snapshot)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from error
        pipeline = cls(saved.settings, threads)
        pipeline._replace_learner(Learner.restore(saved.model, threads=threads))
        pipeline.learner.mode = saved.mode
        pipeline.window.restore(saved.window)
        if saved.history_window:
            pipeline._history_window.restore(saved.history_window)
        pipeline.monitor.restore(saved.monitor)
        pipeline.next_seq = saved.next_seq
        pipeline._unnamed_readings = dict(saved.unnamed_readings)
        return pipeline

    def _begin_run(self) -> None:
        self._steps = Steps()
        self._rows: list[WaitingRow] = []
        self._lessons: list[Lesson] = []
        self._lesson_arrivals: list[float] = []

    def _switch(self, in_history: bool) -> None:
        self.run()
        self._in_history = in_history

    def _note_sources(self, reading: Reading, made_rows: bool, now: float) -> None:
        window = self.window
        while window.swept:
            self.run()
            self._outcome.notices += self.monitor.forget(window.swept.pop(), now)
        is_sign_of_life = not reading.retained and window.knows(reading.source)
        if is_sign_of_life and (window.needs_ticks or not made_rows):
            self.monitor.hear(reading.source, now)

    def _push_history(self, reading: Reading, now: float) -> list[Row]:
        """Both windows must agree on which fields are counters: they feed one model."""
        self._history_window.adopt_verdicts(self.window)
        rows = self._history_window.push(reading, reading.time or now)
        self.window.adopt_verdicts(self._history_window)
        return rows

    def _name(self, reading: Reading) -> str:
        """Make an id that comes out the same when the broker delivers the reading again."""
        counter = crc32(reading.source.encode()) % _COUNTERS
        number = self._unnamed_readings[counter] = self._unnamed_readings.get(counter, 0) + 1
        return f"{number}-{crc32(msgspec.msgpack.encode((reading.time, reading.fields))):08x}"

    def _predict(self, row: Row, row_id: str, now: float) -> LabelledRow:
        fields = row.fields if type(row.fields) is tuple else packed(row.fields)
        waiting = WaitingRow(self.next_seq, row.source, row_id, row.time, now, fields)
        self.next_seq += 1
        self._rows.append(waiting)
        self._outcome.cells += len(fields[0] if type(fields) is tuple else fields)
        self._steps.predict(fields, row.source)
        return waiting, row.label

    def _predict_alike(self, alike: Alike, now: float) -> list[WaitingRow]:
        ids = alike.ids or map(self._name, alike.readings())
        times = [time or now for time in alike.times]
        fields = list(zip(repeat(alike.names), alike.doubles))
        seqs, source = count(self.next_seq), repeat(alike.source)
        rows = list(map(WaitingRow, seqs, source, ids, times, repeat(now), fields))
        self.next_seq += len(rows)
        self._rows += rows
        self._outcome.cells += len(alike.names) * len(rows)
        self._steps.predict_all(fields, alike.source)
        return rows

    def _learn(self, lessons: list[Lesson], now: float) -> None:
        for lesson in lessons:
            if (label := self._classes.of(lesson.label)) is None:
                self._outcome.unlearned += 1
                continue
            row, lesson.label = lesson.row, label
            # A row without a ticket is predicted earlier in this very run.
            ticket = row.seq - self._rows[0].seq if row.ticket is None else row.ticket
            self._steps.learn(row.fields, label, row.source, ticket, lesson.from_range)
            self._lessons.append(lesson)
            self._lesson_arrivals.append(now)

    def run(self) -> None:
        """Run the steps that are queued. What happens is kept for the next flush."""
        if not (self._rows or self._lessons):
            return
        outcome, answers = self._outcome, self.learner.run(self._steps)
        if self._rows:
            predictions = _answer(self._rows, answers, self.learner.mode)
            if not self._in_history:
                outcome.notices += self.monitor.observe(self._rows, predictions, answers.classes)
            outcome.predictions += predictions
            if any(answers.blind):
                outcome.blind += sum(each.reason == NO_KNOWN_FIELD for each in predictions)
        if self._lessons:
            outcome.notices += self.monitor.score(self._lessons, self._lesson_arrivals)
            outcome.learned += len(self._lessons)
        if answers.blocks:
            outcome.notices += self.monitor.close_blocks(answers.blocks)
            outcome.blocks += len(answers.blocks)
        self._begin_run()

    def _control(self, event: Event) -> list[Notice]:
        match event:
            case events.Ticked():
                return self.monitor.tick(event.now)
            case events.NoveltyReset():
                return self.monitor.reset_novelty(event.source, event.now)
            case events.Forgotten():
                self.window.forget(event.source)
                self.monitor.mark("forgotten", event.source, event.now)
                return self.monitor.forget(event.source, event.now)
            case events.HistoryBegan():
                self._history_window = _window(self.settings)
            case events.Connected():
                self.monitor.started(event.now, event.listened_at)
            case events.Configured():
                self._configure(event.settings)
            case events.ModeSet():
                self.learner.mode = event.mode
                self.monitor.mark("mode", f"{event.mode}: {event.cause}", event.now)
            case events.ModelReplaced():
                self._replace_learner(Learner.restore(event.model, threads=self._threads))
                self.monitor.mark("restore", event.origin, event.now)
            case events.Marked():
                self.monitor.mark(event.kind, event.text, event.now)
        return []

    def _configure(self, settings: PipelineSettings) -> None:
        if self.starts_new_model(settings) or not self.learner.learned:
            self._replace_learner(Learner(settings.variant, settings.seed, threads=self._threads))
        window, monitor = _window(settings), _monitor(settings)
        window.restore(self.window.snapshot())
        monitor.restore(self.monitor.snapshot())
        self.settings, self.window, self.monitor = settings, window, monitor
        self._history_window = _window(settings)

    def _replace_learner(self, learner: Learner) -> None:
        learner.mode = self.learner.mode
        self.learner, self._classes = learner, ClassNames(learner.classes)


class _Snapshot(msgspec.Struct):
    settings: PipelineSettings
    model: dict[str, Any]
    mode: str
    window: dict[str, Any]
    monitor: dict[str, Any]
    next_seq: int
    unnamed_readings: list[tuple[int, int]]
    history_window: dict[str, Any] | None = None  # Older checkpoints lack it.


def _window(settings: PipelineSettings) -> Window:
    return Window(settings.window, settings.limits, time_zone(settings.timezone))


def _monitor(settings: PipelineSettings) -> Monitor:
    return Monitor(settings.monitor, settings.seed, timer=settings.window.every_s is not None)


def _answer(rows: list[WaitingRow], answers: Answers, mode: str) -> list[Prediction]:
    """Give each row its ticket, and word its prediction."""
    predictions, classes = [], answers.classes
    chances = (np.rint(answers.probabilities * 1e6) / 1e6).tolist()
    times = msgspec.convert([row.time for row in rows], _MOMENTS, strict=False)  # In UTC.
    columns = answers.labels, answers.tickets, answers.classes_known, answers.blind
    places = list(enumerate(classes))
    for row, time, line, label, ticket, known, blind in zip(
        rows, times, chances, *columns, strict=True
    ):
        row.ticket = ticket
        row.predicted = label
        if known < 2 or blind or label is None:
            why = not_ready(classes[:known]) if known < 2 else NO_KNOWN_FIELD
            predictions.append(Prediction(row.id, row.source, time, None, None, {}, 0, mode, why))
            continue
        odds = {name: line[at] for at, name in places if at < known}
        predictions.append(Prediction(row.id, row.source, time, label, odds[label], odds, 0, mode))
    return predictions


def not_ready(classes: list[str]) -> str:
    if classes:
        return f"not ready: only the class {classes[0]!r} has been labelled so far"
    return "not ready: no row has been labelled yet"
