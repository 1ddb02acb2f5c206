"""The time ranges that have been labelled: for rows that come late, repeats, and margins."""

from msgspec import Struct

from redpso.state.database import Database

PER_SOURCE_MAX = 500
TOTAL_MAX = 50_000


class Range(Struct, gc=False):
    number: int
    source: str
    start: float
    stop: float
    label: str


class Ranges:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._all: dict[int, Range] = {}
        self._by_source: dict[str, list[Range]] = {}
        self._latest_stop: dict[str, float] = {}
        self.sources = self._by_source.keys()
        for record in database.read("SELECT * FROM ranges ORDER BY number"):
            self._remember(Range(*record))

    @property
    def newest(self) -> int:
        return next(reversed(self._all), 0)

    def add(self, source: str, start: float, stop: float, label: str) -> None:
        known = self._by_source.get(source)
        if known and known[-1].label == label and known[-1].start <= start <= known[-1].stop:
            span = known[-1]
            span.stop = max(span.stop, stop)
            self._latest_stop[source] = max(self._latest_stop[source], stop)
        else:
            span = Range(self.newest + 1, source, start, stop, label)
            self._remember(span)
        values = span.number, source, span.start, span.stop, label
        self._database.write("REPLACE INTO ranges VALUES (?, ?, ?, ?, ?)", *values)
        if len(self._by_source[source]) > PER_SOURCE_MAX:
            self._forget(self._by_source[source][0])
        if len(self._all) > TOTAL_MAX:
            self._forget(next(iter(self._all.values())))

    def label_at(self, source: str, time: float) -> str | None:
        """Return the last label given to this moment: no row has had the earlier ones yet."""
        if time >= self._latest_stop.get(source, time):
            return None
        spans = reversed(self._by_source[source])
        return next((span.label for span in spans if span.start <= time < span.stop), None)

    def labels_within(self, source: str, start: float, stop: float) -> set[str]:
        """Return the labels that touch this stretch. A range of no length marks one row."""
        spans = self._by_source.get(source, ())
        return {span.label for span in spans if span.start < stop and start < span.stop}

    def recalls(self, source: str, time: float) -> bool:
        """Say whether no range from `time` on is likely to have been forgotten."""
        own = self._by_source.get(source, [])
        if len(own) >= PER_SOURCE_MAX and time <= own[0].stop:
            return False
        return len(self._all) < TOTAL_MAX or time > next(iter(self._all.values())).stop

    def forget_after(self, number: int) -> None:
        while self.newest > number:
            self._forget(self._all[self.newest])

    def _remember(self, span: Range) -> None:
        self._all[span.number] = span
        self._by_source.setdefault(span.source, []).append(span)
        stop = self._latest_stop.get(span.source, span.stop)
        self._latest_stop[span.source] = max(stop, span.stop)

    def _forget(self, span: Range) -> None:
        del self._all[span.number]
        self._by_source[span.source].remove(span)
        if not self._by_source[span.source]:
            del self._by_source[span.source], self._latest_stop[span.source]
        self._database.write("DELETE FROM ranges WHERE number = ?", span.number)
