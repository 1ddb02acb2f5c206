"""Takes readings and labels through the store to the pipeline, and journals what it is fed."""

from collections import deque
from collections.abc import Sequence

from msgspec.structs import astuple

from redpso.agent.core import events
from redpso.agent.core.events import Event
from redpso.agent.core.ledger import contents_of, contents_of_alike
from redpso.agent.core.pipeline import Pipeline
from redpso.agent.core.recorder import Recorder
from redpso.sensors.packing import packed
from redpso.sensors.records import Alike, IdLabel, RangeLabel, Reading
from redpso.state.database import UnavailableError
from redpso.state.range_queue import Span
from redpso.state.records import Lesson
from redpso.state.shelf import SLICE
from redpso.state.store import Store

PARKED_LABELS_MAX = 50_000
# The work on ranges that one batch, or one slice of catching up, may do, counted in lessons.
RANGE_WORK_PER_BATCH, RANGE_WORK_PER_SLICE = 20_000, 2_000
WORK_PER_RANGE = 20  # What even an empty one costs.


class Router:
    def __init__(self, pipeline: Pipeline, store: Store, recorder: Recorder) -> None:
        self.postponing = False  # Learning is put off while the CPU is short.
        self.range_work = 0  # In this batch.
        self._pipeline, self._store, self._recorder = pipeline, store, recorder
        self._totals, self._matcher = store.totals, store.matcher
        self._parked: deque[IdLabel | RangeLabel] = deque()  # They wait for a failed disk.

    def read(self, readings: list[Reading], now: float, *, history: bool = False) -> None:
        """Predict the readings that are not duplicates."""
        are_labelled = False
        for reading in readings:
            if type(reading.fields) is dict:
                reading.fields = packed(reading.fields)
            if reading.label is not None:
                are_labelled = True
        fresh = self._matcher.ids.admit(readings, contents_of(readings), self._pipeline.next_seq)
        self._totals["readings"] += len(fresh)
        if len(fresh) < len(readings):
            self._totals["duplicates"] += len(readings) - len(fresh)
            live = {reading.source for reading in readings if not reading.retained}
            self.feed(events.Repeated(now, sorted(live)))
        if are_labelled:
            for reading in fresh:  # Each is learned before the next is predicted.
                self.feed(events.Arrived(now, [reading], history))
        elif fresh:
            self.feed(events.Arrived(now, fresh, history))

    def read_alike(self, alike: Alike, now: float) -> bool:
        """Do as `read` would, all at once. Or do nothing, if a reading needs more attention."""
        if not self._pipeline.window.passes(alike):
            return False
        contents, seq = contents_of_alike(alike), self._pipeline.next_seq
        if alike.ids and not self._matcher.ids.admit_new(
            alike.source, alike.channel, alike.ids, contents, seq
        ):
            return False
        self._totals["readings"] += len(alike.times)
        self.feed(events.ArrivedAlike(now, alike))
        return True

    def label(
        self, labels: Sequence[IdLabel | RangeLabel], now: float, stale: bool = False
    ) -> None:
        """Teach the rows that `labels` name."""
        lessons, queue, label_id = [], self._store.range_queue, self._matcher.label_id
        for label in labels:
            try:
                if isinstance(label, IdLabel):
                    if lesson := label_id(label.source, label.id, label.label, stale):
                        lessons.append(lesson)
                elif queue.count or self.range_work >= RANGE_WORK_PER_BATCH:
                    queue.add(astuple(label))
                else:
                    lessons += self._match_range(astuple(label))
            except UnavailableError:
                if len(self._parked) < PARKED_LABELS_MAX:
                    self._parked.append(label)
                else:
                    self._totals["labels_lost"] += 1
        self._store.upkeep.note_faults(lessons)
        self._teach(lessons, now)

    def label_range(self, span: Span, now: float) -> int:
        """Teach a range at once, and return how many rows it gave."""
        lessons = self._match_range(span)
        self._teach(lessons, now)
        self._recorder.dirty = True
        return len(lessons)

    def feed(self, event: Event) -> None:
        """Pass `event` to the pipeline and the journal, and hold the rows that it makes."""
        rows = self._pipeline.feed(event)
        self._recorder.events.append(event)
        self._recorder.dirty = True
        if rows and not (type(event) is events.ArrivedAlike and event.alike.ids):
            self._recorder.citable_from = self._pipeline.next_seq
        if rows and (lessons := self._matcher.hold(rows)):
            self._store.upkeep.note_faults(lessons)
            self._teach(lessons, event.now)

    def catch_up(self, now: float) -> bool:
        """Do one slice of the work that can wait, and return whether there is more."""
        store = self._store
        try:
            for span in store.range_queue.drain():  # Before their rows expire or get a default.
                if self.range_work >= RANGE_WORK_PER_SLICE:
                    return True
                self.label_range(span, now)
            lessons, more = store.upkeep.step(store.journal.end - store.journal.start)
            self._teach(lessons, now)
            if store.shelf.count and self._is_learning:
                self.feed(events.Taught(now, store.shelf.take()))
                more = True
        except UnavailableError:
            return False
        parked = [self._parked.popleft() for _ in range(min(len(self._parked), SLICE))]
        self.label(parked, now)
        return more or bool(parked)

    def _match_range(self, span: Span) -> list[Lesson]:
        lessons = self._matcher.label_range(*span)
        self.range_work += len(lessons) + WORK_PER_RANGE
        return lessons

    @property
    def _is_learning(self) -> bool:
        return not (self.postponing or self._recorder.ledger.paused)

    def _teach(self, lessons: list[Lesson], now: float) -> None:
        store = self._store
        if not lessons:
            return
        if self._is_learning:
            self.feed(events.Taught(now, lessons))
            return
        self._matcher.released += [lesson.row.seq for lesson in lessons]
        self._recorder.dirty = True
        if store.database.failure:
            self._totals["labels_lost"] += len(lessons)
        else:
            store.shelf.add(lessons)
